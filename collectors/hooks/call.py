"""What the framework callbacks share: holding the run for one call, such as a `fit`, and undoing every hook after."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ..ending import FINISHED, Ending
from ..session import Session

_UNFINISHED = Ending("failed", "an exception ended the call before the framework reported its end")


def callers() -> Iterator[FrameType]:
    frame = sys._getframe().f_back
    while frame:
        yield frame
        frame = frame.f_back


class Patches(contextlib.ExitStack):
    """Changes to a framework's objects, all undone by `close`."""

    def intercept(self, owner: Any, name: str, through: Callable[..., Any]) -> None:
        """Sends calls of a method to `through(method, *arguments)`. One that this version lacks is passed over."""
        inner, own = getattr(owner, name, None), vars(owner).get(name)
        if inner is None:
            return

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return through(inner, *args, **kwargs)

        def restore() -> None:
            if vars(owner).get(name) is wrapper:
                del vars(owner)[name]
                vars(owner).update({name: own} if own else {})

        vars(owner)[name] = wrapper  # through `__dict__`, because Keras tracks what is assigned to a model
        self.callback(restore)

    def wrap(self, owner: Any, name: str, before: Callable[[], None], after: Callable[[], None] | None = None) -> None:
        def through(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            before()
            try:
                return method(*args, **kwargs)
            finally:
                if after:
                    after()

        self.intercept(owner, name, through)


class Call:
    """Holds the session while the framework runs. `mode` is "train", "test" or "predict"."""

    session: Session

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.thread = threading.get_ident()
        self.open = True
        self.patches = Patches()

    def attach(self, session: Session) -> None:
        self.session = session
        self.steps = session.recorder.steps
        self.steps.counting = True
        if session.node:
            self.patches.callback(session.node.set_prefix, session.node.prefix)
            session.node.set_prefix(self.mode)

    def book_method(self, owner: Any, name: str, phase: str) -> None:
        self.patches.wrap(owner, name, lambda: self.steps.enter(phase), lambda: self.steps.exit(phase))

    def abandon(self) -> None:
        """For a framework that fires no hook after an exception, so that we learn of it only later."""
        self._end(self.session.ending_of(self.session.uncaught_error()))

    def _end(self, ending: Ending) -> None:
        self._release(_UNFINISHED if ending is FINISHED else ending)

    def _ends_with_outer(self) -> bool:
        return self.thread == threading.get_ident() and not self._on_stack()

    def _on_stack(self) -> bool:
        raise NotImplementedError

    def _release(self, ending: Ending) -> None:
        if self.open:
            self.open = False
            self.patches.close()
            self.session.release(self, ending)

    def _book_whole_call(self) -> None:
        phase = "validation" if self.mode == "test" else "predict"
        self.steps.enter(phase)
        self.patches.callback(self.steps.exit, phase)

    def _count_steps(self) -> None:
        self.steps.claim(self)
        self.patches.callback(self._stop_counting, len(self.steps.named))

    def _stop_counting(self, outer_phases: int) -> None:
        steps = self.steps
        # We may hear of an exception late, so the time since the last mark was not spent in the phase that it names.
        steps.defer(lambda ledger, _: ledger.disown())
        steps.release(outer_phases)
