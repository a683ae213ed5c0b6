"""Hears what a trial returned, which a study learns only after the trial's run has closed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from .guard import Guard
from .patches import Patches

SIGTERM_MUST_WAIT = True  # it holds a lock
RESULT = "the value that the trial returned"
Listener = Callable[[str, Sequence[float]], object]

_STATUS_OF_STATE = {"COMPLETE": "finished", "PRUNED": "pruned"}
_lock = threading.Lock()  # trials in threads share their sampler


def on_result(trial: Any, listener: Listener) -> None:
    """Calls the listener with the trial's status and values, once its study is told them in this process."""
    sampler = trial.study.sampler
    with _lock:
        waiting = getattr(vars(sampler).get("after_trial"), "before", None)
        if not isinstance(waiting, _Waiting):
            waiting = _Waiting(sampler)
        waiting.listeners[trial.study.study_name, trial.number] = listener


class _Waiting:
    """Wraps a sampler's `after_trial`, which `optimize` and `tell` both call, while any trial is waited for."""

    def __init__(self, sampler: Any) -> None:
        self.listeners: dict[tuple[str, int], Listener] = {}
        self._patches = Patches(Guard())
        self._patches.wrap(sampler, "after_trial", RESULT, before=self)

    def __call__(self, study: Any, trial: Any, state: Any, values: Sequence[float] | None) -> None:
        with _lock:
            listener = self.listeners.pop((study.study_name, trial.number), None)
            if not self.listeners:
                self._patches.close()
        if listener:
            status = _STATUS_OF_STATE.get(state.name, "failed")
            listener(status, values if values and status == "finished" else ())
