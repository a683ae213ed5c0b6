"""`TuneCallback`: writes a run folder for each trial, on the driver."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ray.tune import Callback
from ray.tune.result import AUTO_RESULT_KEYS

from ...recording.arguments import Options
from ...recording.destination import Folder
from ...recording.ending import FINISHED, MAX_REASON_CHARS, MAX_TRACEBACK_CHARS, Ending
from ...recording.errors import warn_once
from ...recording.open_sessions import release
from ...recording.ranks import Placement
from ...store.secrets import first_words, last_lines
from ..guard import END, START, TRACEBACKS, VALUES, Guard, guarded
from ..opening import join_run
from ..values import add_params
from .tune_experiment import Experiment

_BOOKKEEPING = {*AUTO_RESULT_KEYS, "done", "should_checkpoint", "trial_id", "experiment_id", "experiment_tag"}
_OBJECTIVE = "the objective of the experiment"
_PRUNING = "which trials were pruned"


class TuneCallback(Callback):
    """Records each trial's config, results and ending in its own sub-folder of `output_dir`."""

    def __init__(
        self,
        output_dir: str | os.PathLike[str],
        *,
        code: bool = True,
        notes: str | None = None,
        tags: Iterable[str] = (),
    ) -> None:
        if not isinstance(output_dir, str | os.PathLike):
            raise TypeError(f"output_dir must be the path of a folder, not {type(output_dir).__name__}")
        self._options = Options(system=False, code=code, notes=notes, tags=tags)
        self._root = Path(Folder(output_dir).key)
        self._runs: dict[str, _TrialRun] = {}
        self._experiment: Experiment | None = None
        self._guard = Guard()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runs": {}, "_experiment": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"_guard": Guard(), "_options": Options(system=False)} | state)  # new since 0.1

    def setup(self, *args: Any, **info: Any) -> None:
        self._guard.restart()
        self._experiment = None  # one callback may serve several experiments in turn

    @guarded(START)
    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if run := self._runs.get(trial.trial_id):
            add_params(run.session, trial.config)  # a scheduler may change the config of a paused trial
        else:
            self._run_of(trial)

    @guarded(VALUES)
    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if run := self._run_of(trial):
            objective, _ = self._objective()
            values = {name: value for name, value in result.items() if name not in _BOOKKEEPING or name == objective}
            try:
                run.session.log(values, result.get("training_iteration"))
            except (TypeError, ValueError):  # a trial may report a `training_iteration` of its own
                run.session.log(values)

    @guarded(END)
    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        pruner = self._guard.run(_PRUNING, lambda: self._find_experiment().pruner_of(trial))
        self._end(trial, Ending("pruned", f"stopped early by {pruner}") if pruner else FINISHED)

    @guarded(END)
    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._fail(trial)

    @guarded(END)
    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._fail(trial)

    @guarded(END)
    def on_experiment_end(self, trials: list[Any], **info: Any) -> None:
        # Tune calls no hook for the trials that it ends along with the experiment.
        planned = self._experiment is not None and self._experiment.met_stop_condition
        for trial in trials:
            if trial.trial_id not in self._runs:
                continue
            if trial.status == "ERROR":
                self._fail(trial)
            else:
                self._end(trial, FINISHED if planned else Ending("killed", "the experiment ended first"))

    def _find_experiment(self) -> Experiment:
        # Not in `setup`, which is called before Tune has restored its own state.
        self._experiment = self._experiment or Experiment()
        return self._experiment

    def _objective(self) -> tuple[str | None, str | None]:
        experiment = self._guard.run(_OBJECTIVE, self._find_experiment)
        return (experiment.metric, experiment.mode) if experiment else (None, None)

    def _report(self, what: str, cause: Exception | str) -> None:
        for run in self._runs.values():
            run.session.report(what, cause)

    def _run_of(self, trial: Any) -> "_TrialRun | None":
        if trial.trial_id not in self._runs:
            metric, direction = self._objective()
            try:
                run = _TrialRun(self._root / f"trial_{trial.trial_id}", self._options)
            except OSError as error:
                warn_once((self._root, "trial"), f"a trial is not being recorded: {error}")
                return None
            self._runs[trial.trial_id] = run
            self._guard.report_to(self._report)
            add_params(run.session, trial.config)
            if metric or direction:
                run.session.describe("objective", {"metric": metric, "direction": direction})
        return self._runs[trial.trial_id]

    def _fail(self, trial: Any) -> None:
        self._end(trial, self._guard.run(TRACEBACKS, _failure_of, trial) or Ending("failed"))

    def _end(self, trial: Any, ending: Ending) -> None:
        if run := self._run_of(trial):  # a trial can fail without having started
            del self._runs[trial.trial_id]
            run._end(ending)


class _TrialRun:
    """Holds a trial's run open on the driver."""

    def __init__(self, path: Path, options: Options) -> None:
        self.session = join_run(self, _TrialFolder(path), options, {})

    def _end(self, ending: Ending) -> None:
        release(self.session, self, ending)

    def _ends_with_outer(self) -> bool:
        return False


class _TrialFolder(Folder):
    """A trial's folder, which the driver writes on its behalf."""

    def place(self, found: Placement) -> Placement:
        # The driver's node and rank are not the trial's.
        return dataclasses.replace(found, rank=0, world_size=1, node="", launch="", restart=0)


def _failure_of(trial: Any) -> Ending:
    try:
        # The driver's own copy: `trial.get_error()` reads the storage, which may not have it yet.
        failures = Path(trial.error_file).read_text(errors="replace")
    except (OSError, TypeError):
        return Ending("failed", "Tune kept no traceback")
    latest = re.split(r"(?m)^Failure # \d+ .*\n", failures)[-1]
    text = re.sub(r"\x1b\[[\d;]*m", "", latest).strip()
    # The exception is the first unindented line after the last frame. A dead worker has no frames.
    raised = re.findall(r'(?m)^ +File ".*\n(?: .*\n)*(\S.*)', text)
    reason = raised[-1] if raised else text.partition("\n")[0]
    return Ending("failed", first_words(reason, MAX_REASON_CHARS), last_lines(text, MAX_TRACEBACK_CHARS))
