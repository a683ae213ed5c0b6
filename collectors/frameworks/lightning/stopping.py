"""What a Lightning trainer's callbacks know: why it stopped early, and which checkpoint is the best."""

import math
from typing import Any

from ..calls import Training
from ..stopping import BEST_CHECKPOINT, BestCheckpoints, note_early_stop


def note_why_it_stopped(fit: Training, trainer: Any) -> None:
    """For the end of training."""
    if not trainer.should_stop:
        return
    for stopper in trainer.early_stopping_callbacks:
        if facts := _verdict(stopper, trainer.callback_metrics.get(stopper.monitor)):
            note_early_stop(fit, metric=stopper.monitor, **facts)
            return
    # By name, because each copy of Lightning has a class of its own.
    timers = (one for one in trainer.callbacks if any(kind.__name__ == "Timer" for kind in type(one).__mro__))
    for timer in (one for one in timers if hasattr(one, "time_remaining")):
        if (left := timer.time_remaining()) is not None and left <= 0:
            note_early_stop(fit, "time_limit", limit=round(timer.time_elapsed() + left, 2))
            return
    note_early_stop(fit, "asked")


def _verdict(stopper: Any, logged: Any) -> dict[str, Any] | None:
    """`EarlyStopping`'s own tests in its own order, since older releases keep no reason."""
    if logged is None:
        return None
    value, sign = float(logged), 1 if stopper.mode == "max" else -1
    if stopper.check_finite and not math.isfinite(value):
        return {"cause": "not_finite"}
    if stopper.stopping_threshold is not None and sign * value > sign * stopper.stopping_threshold:
        return {"cause": "threshold", "limit": stopper.stopping_threshold}
    if stopper.divergence_threshold is not None and sign * value < sign * stopper.divergence_threshold:
        return {"cause": "divergence", "limit": stopper.divergence_threshold}
    if stopper.wait_count >= max(1, stopper.patience):
        return {"cause": "no_improvement", "patience": stopper.wait_count, "min_delta": abs(stopper.min_delta)}
    return None


class CheckpointWatch:
    """Asks each `ModelCheckpoint` that watches a metric for its best, whenever the trainer has saved."""

    def __init__(self, fit: Training, trainer: Any) -> None:
        self._fit, self._trainer, self._best = fit, trainer, BestCheckpoints(fit)
        self._has_failed = False
        self._note(None)  # one from before a resume
        fit.patches.wrap(trainer, "save_checkpoint", BEST_CHECKPOINT, on_error=self._fail, after=self._end)

    def _fail(self, error: BaseException) -> None:
        self._has_failed = True  # the callback now names a file that was never written

    def _end(self) -> None:
        if not self._has_failed:
            self._note(self._fit.loop.step)

    def _note(self, step: int | None) -> None:
        savers = [one for one in self._trainer.checkpoint_callbacks if getattr(one, "monitor", None)]
        for saver in {one.monitor: one for one in reversed(savers)}.values():
            score = getattr(saver, "best_model_score", None)
            if score is not None and saver.best_model_path and math.isfinite(score):
                self._best.note(saver.monitor, saver.best_model_path, score, step)
