"""Finds the installed copies of Lightning, and the trainer that is calling a logger."""

import functools
import importlib
import importlib.util
import sys

from ..adapter import Adapter
from ..patches import pickled_as
from ..stack import frames_of, self_of
from .watch import Watch

# Lightning is published twice, as two copies whose classes do not know each other.
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def logger_classes() -> tuple[type, ...]:
    """The `Logger` of each copy of Lightning that the program has imported, or else of one that is installed."""
    names = [name for name in _PACKAGES if sys.modules.get(name)]
    installed = (name for name in _PACKAGES if importlib.util.find_spec(name.partition(".")[0]))
    return tuple(importlib.import_module(name).loggers.Logger for name in names or [next(installed, _PACKAGES[0])])


def watch_running_trainer(adapter: Adapter, outer: Watch | None) -> Watch | None:
    """Joins the trainer that is calling, unless `outer` has. Lightning never tells a logger its trainer."""
    frames = list(frames_of("lightning", "pytorch_lightning"))
    for trainer in map(self_of, frames):
        for package in filter(None, map(sys.modules.get, _PACKAGES)):
            if isinstance(trainer, package.Trainer) and trainer.state.status == "running":
                if outer and outer.trainer is trainer:
                    return None
                outermost = next(frame for frame in reversed(frames) if self_of(frame) is trainer)
                return _watch_class(package.Callback)(adapter, trainer, outermost, outer)
    return None


@functools.cache
def _watch_class(callback: type) -> type[Watch]:
    return type("Watch", (Watch, callback), {"__reduce__": lambda _: pickled_as(callback())})
