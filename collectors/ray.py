"""`RayHub`, a run folder for Ray workers that share no disk with the driver, and `TuneCallback` for sweeps."""

from typing import TYPE_CHECKING

from .trouble import needs_extra

with needs_extra("ray"):
    import ray  # noqa: F401

from .hub.destination import RayHub

if TYPE_CHECKING:
    from .tune.callback import TuneCallback

__all__ = ["RayHub", "TuneCallback"]


def __getattr__(name: str) -> object:
    if name != "TuneCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Tune loads pandas and pyarrow, which a worker that only needs the hub should not wait for.
    from .tune.callback import TuneCallback

    return TuneCallback
