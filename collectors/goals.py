"""Goals for `Tracker`. A goal is any callable `(name, value, tracker)` that returns a message once it is met."""

from collections.abc import Callable
from typing import Any

__all__ = ["metric_goal", "time_to_accuracy_goal"]

Goal = Callable[[str, float, Any], str | None]


def metric_goal(metric: str, threshold: float, direction: str = "max") -> Goal:
    """Met when `metric`, such as "val_loss", rises ("max") or falls ("min") to the threshold."""
    if direction not in ("min", "max"):
        raise ValueError(f"direction must be 'min' or 'max', not {direction!r}")
    threshold = float(threshold)

    def goal(name: str, value: float, tracker: Any) -> str | None:
        if name != metric or not (value >= threshold if direction == "max" else value <= threshold):
            return None
        return (
            f"{metric} reached {threshold:g} (it is {value:.4g}) in {tracker.get_total_train_time():.3f} s of training"
        )

    return goal


def time_to_accuracy_goal(threshold: float) -> Goal:
    """Met when the validation top-1 accuracy, in percent, reaches the threshold."""
    return metric_goal("val_Prec@1", threshold)
