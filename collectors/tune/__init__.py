"""Ray Tune's trials as run folders. The public name is `collectors.ray.TuneCallback`."""

from ..trouble import needs_extra

with needs_extra("ray"):
    try:
        import ray.tune  # noqa: F401
    except ImportError as error:  # Tune rewords a missing dependency as a plain ImportError
        missing = error.__cause__ or error
        if not isinstance(missing, ModuleNotFoundError):
            raise
        raise missing from None
