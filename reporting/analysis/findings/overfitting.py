"""Validation has worsened well past its best while training improves."""

import numpy as np

from ...model import units
from ...model.run_data import RunData
from ..curves import Curve, stitched
from ..epochs import printed_epoch
from ..learning import int_or_none
from ..medians import median
from ..pairs import main_pairs
from ..summary import finite_or_none
from .evidence import Evidence
from .finding import Finding, NotChecked

LOOKS_FOR = "overfitting"
FEWEST_VALIDATIONS = 5
FEWEST_PAST_BEST = 3
WORSE_BY = {"min": 0.10, "max": 0.03}  # of the best value: a loss has more room than an accuracy
WORSE_BY_OF_GAIN = 0.05  # of all that was gained until the best
WORSE_BY_OF_NOISE = 4.0
WORSE_BY_OF_DIP = 1.5  # of how far the best lies below its neighbours
TRAINING_BETTER_BY = {"min": 0.02, "max": 0.005}


def check(run: RunData) -> list[Finding]:
    """Holds the main validation metric against its best, and against the training metric."""
    pairs = [(pair.train_mean, pair.val) for pair in main_pairs(run) if pair.train_mean and pair.val]
    pairs = [(train, val) for train, val in pairs if run.meaning(val).direction]
    if not pairs:
        raise NotChecked("no metric was logged for both training and validation")
    # Several validation sets share the one training metric, and any of them may show it.
    sets = [(train, val) for train, val in pairs if train == pairs[0][0]]
    sets = [(train, val) for train, val in sets if len(stitched(run, val).value) >= FEWEST_VALIDATIONS]
    if not sets:
        raise NotChecked("the run has too few validations")
    return [finding for train, val in sets for finding in _overfitting(run, train, val)][:1]


def _overfitting(run: RunData, train_name: str, name: str) -> list[Finding]:
    direction = run.meaning(name).direction or "min"
    sign = 1 if direction == "min" else -1
    val = stitched(run, name)
    badness = sign * val.value
    best = int(np.argmin(badness))
    if not np.isfinite(badness).all() or len(badness) - 1 - best < FEWEST_PAST_BEST:
        return []
    # A lucky low in a noisy curve is no level to fall from, so the noise is measured and allowed for.
    bends = np.diff(badness[max(0, best - 1) :], 2)  # centred, since the U itself is no noise
    noise = 1.4826 * median(np.abs(bends - median(bends))) / np.sqrt(6)
    tail = badness[-max(FEWEST_PAST_BEST, len(badness) // 10) :]
    worse = (tail.mean() if (np.diff(badness[best:]) > 0).all() else median(tail)) - badness[best]
    beside = min(median(badness[max(0, best - 2) : best + 3]), badness[best + 1 : best + 3].mean()) - badness[best]
    margins = WORSE_BY[direction] * abs(badness[best]), WORSE_BY_OF_GAIN * (badness[0] - badness[best])
    if worse <= max(*margins, WORSE_BY_OF_NOISE * noise, WORSE_BY_OF_DIP * beside):
        return []
    then, now = _training_then_and_now(stitched(run, train_name), val, best)
    if not sign * (then - now) > TRAINING_BETTER_BY[direction] * abs(then):
        return []
    epoch, step = int_or_none(val.epoch[best]), int_or_none(val.global_step[best])
    has_epochs = epoch is not None and val.epoch[0] != val.epoch[-1]
    checkpoint = f"step {val.step[best]:,}"
    if has_epochs:
        checkpoint = f"epoch {printed_epoch(run, val.epoch[best], val.global_step[best])}"
    place = f"{checkpoint} and step {step:,}" if has_epochs and step is not None else checkpoint
    at_best, at_end = units.values(val.value[[best, -1]])
    title = (
        f"{name} was best at {place} ({at_best}) and has worsened to {at_end}, "
        f"while {train_name} improved from {' to '.join(units.values([then, now]))}."
    )
    advice = f"Keep the checkpoint of {checkpoint} and stop early, or add data, augmentation, dropout or weight decay."
    seconds = finite_or_none(float(val.seconds[-1] - val.seconds[best]))
    steps = [int(val.step[best]) if step is None else step]
    return [Finding("overfitting", "warning", title, advice, seconds, steps=steps, evidence=Evidence("metric", name))]


def _training_then_and_now(train: Curve, val: Curve, best: int) -> tuple[float, float]:
    axes = (
        name
        for name in ("global_step", "epoch", "time")
        if np.isfinite(getattr(train, name)[0] + getattr(val, name)[best])
    )
    axis = next(axes, "step")
    end = max(1, int(np.searchsorted(getattr(train, axis), getattr(val, axis)[best], side="right")))
    window = max(1, len(train.value) // len(val.value))
    return float(train.value[max(0, end - window) : end].mean()), float(train.value[-window:].mean())
