"""What the parts of `--attach` share within one process."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..frameworks.guard import PARAMS, Guard
from ..frameworks.own_collectors import OWN_COLLECTORS
from .environment import FOLDER_VARIABLE
from .variables import find_settings

if TYPE_CHECKING:
    from ..frameworks.adapter import Adapter

ATTACH = "this training"

FOLDER = os.environ.get(FOLDER_VARIABLE, "")
GUARD = Guard()


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replaces a class's method or a module's function with `around(original, *arguments)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    setattr(owner, name, wrapper)


class Trainers:
    """Knows when a framework runs the loop. Its adapter then records, and nobody looks for a hand-written one."""

    def __init__(self) -> None:
        self.is_running = False
        self.adapter: Adapter | None = None  # while it needs the loss of each step from us
        self.name_loss: Callable[[], str] | None = None  # where the trainer may have another use for `loss`
        self.listeners: list[Callable[[], object]] = []  # told as a call begins and ends
        self._collectors: dict[Callable[[str], Any], Any] = {}

    def collector(self, make: Callable[[str], Any], given: list[Any]) -> Any:
        """Our callback or logger for the call that begins, beside those `given`, or None if it gets none."""
        if any(kind.__module__.startswith("collectors.") for one in given for kind in type(one).__mro__):
            OWN_COLLECTORS.announce()  # one that was unpickled, as in a spawned rank, has not said so
        if self.is_running or OWN_COLLECTORS.exist:
            return None
        if make not in self._collectors:
            with OWN_COLLECTORS.attaching():
                self._collectors[make] = make(FOLDER)
        collector = self._collectors[make]
        GUARD.run(PARAMS, lambda: collector._adapter.log_params(find_settings(), write=False))
        return collector

    @contextlib.contextmanager
    def running(self, needs_loss: Any = None, name_loss: Callable[[], str] | None = None) -> Iterator[None]:
        """For the length of a call. The collector that `needs_loss` is told what `backward` is called on."""
        self.is_running, self.adapter = True, needs_loss and needs_loss._adapter
        self.name_loss = name_loss
        self._tell()
        try:
            yield
        finally:
            self.is_running, self.adapter, self.name_loss = False, None, None
            self._tell()

    def _tell(self) -> None:
        for listener in self.listeners:
            GUARD.run(ATTACH, listener)


TRAINERS = Trainers()
