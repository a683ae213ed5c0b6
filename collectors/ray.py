"""`RayHub`: a run folder for Ray workers that share no disk with the driver."""

from .trouble import needs_extra

with needs_extra("ray"):
    import ray  # noqa: F401

from .hub.destination import RayHub

__all__ = ["RayHub"]
