"""Collectors run inside the training process and write a run folder."""

import importlib

TYPE_CHECKING = False  # importing `typing` would double the cost of importing this package
if TYPE_CHECKING:
    from .run import Run
    from .store.client import TrackingClient
    from .system.device import DeviceSpecs
    from .system.host import HostSpec
    from .system.loggers import DeviceLogger, HostLogger
    from .system.node import NodeLogger
    from .tracker import Tracker

__all__ = ["DeviceLogger", "DeviceSpecs", "HostLogger", "HostSpec", "NodeLogger", "Run", "Tracker", "TrackingClient"]

_HOMES = {
    "DeviceLogger": ".system.loggers",
    "DeviceSpecs": ".system.device",
    "HostLogger": ".system.loggers",
    "HostSpec": ".system.host",
    "NodeLogger": ".system.node",
    "Run": ".run",
    "Tracker": ".tracker",
    "TrackingClient": ".store.client",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
