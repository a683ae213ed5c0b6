"""Adds `TrackingCallback` to each call of a Hugging Face `Trainer`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .shared import ATTACH, GUARD, TRAINERS, wrap


def attach(module: ModuleType) -> None:
    """The callback is there only for the length of a call."""
    for name in ("train", "evaluate", "predict"):
        wrap(module.Trainer, name, _call)


def _call(method: Callable[..., Any], trainer: Any, *args: Any, **kwargs: Any) -> Any:
    callback = GUARD.run(ATTACH, _add_callback, trainer)
    if callback is None:
        return method(trainer, *args, **kwargs)
    try:
        with TRAINERS.running(needs_loss=callback, name_loss=lambda: _name_loss(trainer)):
            return method(trainer, *args, **kwargs)
    finally:
        trainer.remove_callback(type(callback))


def _name_loss(trainer: Any) -> str:
    """The trainer's own `loss` is a mean over many steps, which must not share a curve with those of single steps."""
    args, state = trainer.args, trainer.state
    logs_by_steps = args.logging_strategy == "steps" and state.logging_steps <= state.max_steps
    if logs_by_steps and state.logging_steps == 1:
        return "loss"  # the same values
    return "batch_loss" if logs_by_steps or args.logging_strategy == "epoch" or args.logging_first_step else "loss"


def _add_callback(trainer: Any) -> Any:
    callbacks = trainer.callback_handler.callbacks
    if callback := TRAINERS.collector(_make_callback, callbacks):
        callbacks.insert(max(1, len(callbacks) - 1), callback)  # before the printer, which takes entries out of logs
    return callback


def _make_callback(folder: str) -> Any:
    from ..transformers import TrackingCallback

    return TrackingCallback(folder)
