"""What Hugging Face's `Trainer` knows: why it stopped early, and which checkpoint is the best."""

import re
from typing import Any

from transformers import EarlyStoppingCallback

from ..calls import Training
from ..stack import self_of
from ..stopping import BestCheckpoints, note_early_stop
from .watch import trainer_frame


def note_why_it_stopped(fit: Training, args: Any, state: Any, control: Any) -> None:
    """For the end of training. The Trainer sets `should_training_stop` at its last planned step, too."""
    if not control.should_training_stop or state.global_step >= state.max_steps:
        return
    frame = trainer_frame()
    for stopper in self_of(frame).callback_handler.callbacks if frame else ():
        if isinstance(stopper, EarlyStoppingCallback):
            waited, margin = stopper.early_stopping_patience_counter, stopper.early_stopping_threshold
            if waited >= stopper.early_stopping_patience:
                note_early_stop(fit, "no_improvement", metric=_watched(args), patience=waited, min_delta=margin)
                return
    note_early_stop(fit, "asked")


def note_best_checkpoint(best: BestCheckpoints, args: Any, state: Any, step_offset: int) -> None:
    """For after a checkpoint was saved or loaded."""
    if not state.best_model_checkpoint:
        return
    step = _step_of(state.best_model_checkpoint)
    # The best value may be that of an evaluation after which nothing was saved.
    is_its_value = getattr(state, "best_global_step", None) in (None, step)
    value = state.best_metric if is_its_value else None
    best.note(_watched(args), state.best_model_checkpoint, value, None if step is None else step + step_offset)


def loaded_checkpoint(args: Any, state: Any) -> str | None:
    """The checkpoint that the Trainer has put in place of the last step's weights as it ended, if any."""
    path = state.best_model_checkpoint
    return path if path and args.load_best_model_at_end and _step_of(path) != state.global_step else None


def _step_of(checkpoint: str) -> int | None:
    named = re.search(r"-(\d+)$", checkpoint)
    return int(named[1]) if named else None


def _watched(args: Any) -> str | None:
    name = args.metric_for_best_model
    return name and f"eval_{name.removeprefix('eval_')}"
