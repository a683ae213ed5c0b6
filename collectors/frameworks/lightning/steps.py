"""How many steps a trainer has yet to take."""

import math
from typing import Any


def steps_to_come(trainer: Any, batch_index: int) -> int | None:
    """Not from `estimated_stepping_batches`, which may set the loaders up, and overlooks where a resume begins."""
    limits = []
    if trainer.max_steps not in (None, -1):
        if not trainer.lightning_module.automatic_optimization and len(trainer.optimizers) > 1:
            return None  # `max_steps` counts the updates of each optimizer, and a batch may make any number of them
        limits.append(trainer.max_steps - trainer.global_step)
    if trainer.max_epochs not in (None, -1) and math.isfinite(trainer.num_training_batches):
        per_step = trainer.accumulate_grad_batches
        per_epoch = math.ceil(trainer.num_training_batches / per_step)
        limits.append((trainer.max_epochs - trainer.current_epoch) * per_epoch - batch_index // per_step)
    return int(min(limits)) if limits else None
