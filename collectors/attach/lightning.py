"""Runs a `TrackingLogger` beside each call of a Lightning `Trainer`.

It is not among the trainer's loggers: those decide where checkpoints go, and scripts call their `experiment`.
"""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ..frameworks.guard import PARAMS, START, VALUES
from ..frameworks.patches import Patches
from .shared import ATTACH, GUARD, TRAINERS, wrap


def attach(module: ModuleType) -> None:
    """Every call goes through `_run`, on every rank, after the ranks have been launched."""
    wrap(module.Trainer, "_run", _run)


def _run(run: Callable[..., Any], trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    logger = GUARD.run(ATTACH, lambda: TRAINERS.collector(_make_logger, trainer.loggers))
    if logger is None:
        return run(trainer, model, *args, **kwargs)
    patches = Patches(GUARD)
    with TRAINERS.running(needs_loss=logger if model.automatic_optimization else None):
        GUARD.run(PARAMS, _take_hyperparameters, logger, trainer, model)
        listener = functools.partial(_log_metrics, logger, trainer)
        GUARD.run(VALUES, lambda: patches.wrap(trainer._logger_connector, "log_metrics", VALUES, before=listener))
        # The logger's cue that a call begins. Until then Lightning is still changing the callbacks.
        cue = functools.partial(logger.log_graph, model)
        GUARD.run(START, lambda: patches.wrap(trainer.strategy, "setup_environment", START, after=cue))
        try:
            result = run(trainer, model, *args, **kwargs)
        except BaseException as error:
            logger.finalize("success" if type(error).__name__ == "_TunerExitException" else "failed")
            raise
        finally:
            patches.close()
        logger.finalize("success")
        return result


def _make_logger(folder: str) -> Any:
    from ..lightning import TrackingLogger

    return TrackingLogger(folder)


def _take_hyperparameters(logger: Any, trainer: Any, model: Any) -> None:
    for owner in (trainer.datamodule, model):
        if getattr(owner, "_log_hyperparams", False):
            logger._adapter.log_params(dict(owner.hparams_initial), write=False)


def _log_metrics(logger: Any, trainer: Any, metrics: Mapping[str, Any], step: int | None = None) -> None:
    """Gives the logger what Lightning gives its own."""
    values = dict(metrics)
    if values and step is None:
        if "step" in values:
            step = int(values.pop("step"))
        else:
            values.setdefault("epoch", trainer.current_epoch)
            step = trainer.fit_loop.epoch_loop._batches_that_stepped
    if values:
        logger.log_metrics(values, step)
