"""Adds `TrackingCallback` to each `fit` and `evaluate` of Keras."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..frameworks.guard import END
from .shared import ATTACH, GUARD, TRAINERS, wrap

_DEFAULT_BATCH_SIZE = 32  # Keras's, for arrays


def attach(keras: ModuleType) -> None:
    """Keras 2 has no adapter, and is left alone."""
    if not str(getattr(keras, "__version__", "2.")).startswith(("1.", "2.")):
        for name in ("fit", "evaluate"):
            wrap(keras.Model, name, _call)


def _call(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    added = GUARD.run(ATTACH, _with_callback, method, args, kwargs)
    if added is None:
        return method(*args, **kwargs)
    callback, call = added
    with TRAINERS.running():
        try:
            return method(*call.args, **call.kwargs)
        except BaseException as error:  # of which Keras tells no callback
            for unfinished in filter(None, (callback._evaluation, callback._fit)):
                GUARD.run(END, unfinished.stop, error)
            raise


def _with_callback(method: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, inspect.BoundArguments] | None:
    try:
        call = inspect.signature(method).bind(*args, **kwargs)
    except TypeError:  # for Keras to report
        return None
    given = call.arguments.get("callbacks") or []
    if hasattr(given, "callbacks"):  # a `CallbackList`, such as the one that `fit` hands to its validation
        return None
    given = list(given) if isinstance(given, list | tuple) else [given]
    if (callback := TRAINERS.collector(_make_callback, given)) is None:
        return None
    callback._adapter.batch_size = _batch_size(call.arguments.get("x"), call.arguments.get("batch_size"))
    call.arguments["callbacks"] = [*given, callback]
    return callback, call


def _make_callback(folder: str) -> Any:
    from ..keras import TrackingCallback

    return TrackingCallback(folder)


def _batch_size(data: Any, given: Any) -> int | None:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else [data]
    are_arrays = all(hasattr(part, "shape") for part in parts)
    size = (given or _DEFAULT_BATCH_SIZE) if are_arrays else getattr(data, "batch_size", None)
    return size if type(size) is int and size > 0 else None
