"""Whether a metric improved by more than its noise explains, and which metrics can be expected to."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model import units, vocabulary
from ..model.names import is_diagnostic, is_reward, meaning, terms_of
from ..model.run_data import Floats, RunData
from .curves import Curve, curves, stitched
from .epochs import printed_epoch
from .headline import default_metric
from .learning import int_or_none
from .pairs import main_pairs

MOST_METRICS = 6  # of each sort: a log with hundreds of per-class scores is judged by its first
SMALLEST_GAIN = {"min": 0.02, "max": 0.05}  # of the start: a score counts whole samples, so it jitters more
GAIN_OF_NOISE = 4.0  # in standard errors; several starts are tried, so three would pass too much luck
STEADY_GAIN = 0.10  # a curve too short to show its noise needs this much, with every value better than the last
STEADY_GAIN_OF_BATCHES = 0.5  # a few batches fall in a row by luck
PARTS = 8  # the level of a curve is the mean of such a part
LEAST_ROOM = 0.1  # of a score's range: however near its top, it jitters by whole samples

_OPPONENT = re.compile(
    r"\b(d|g|q\d?|pi|pg|vf|td|disc|gen|adv|[a-z]*gan|discriminator|generator|adversarial"
    r"|actor|critic|policy|value loss|surrogate)\b"
)
_NO_LEVEL = {"min", "max", "std", "var", "best", "rejected", "chosen"}  # extremes, and DPO's rewards, which may fall


@dataclass
class Progress:
    """A metric's level at the start, at its best and at the end."""

    metric: str
    start: float
    best: float
    end: float
    noise: float  # the scatter of one value
    ever_improved: bool
    ends_improved: bool

    def describe(self) -> str:
        """The change in words, as in `val_loss fell from 2.303 to 0.09412`."""
        verb = "fell" if self.end < self.start else "rose"
        start, end = units.values([self.start, self.end])
        return f"{self.metric} {verb} from {start} to {end}"


def loss_need_not_fall(run: RunData) -> bool:
    """Whether the names are those of a GAN or of reinforcement learning, where a loss chases a moving target."""
    return run.memo("loss need not fall", lambda: any(is_reward(name) or names_opponent(name) for name in run.traces))


def names_opponent(metric: str) -> bool:
    """Whether this is the loss or the learning rate of one side of a GAN, or of an actor or a critic."""
    words = meaning(metric).quantity
    return (meaning(metric).is_loss or "learning rate" in words) and bool(_OPPONENT.search(words))


def main_losses(run: RunData) -> list[tuple[str | None, str | None]]:
    """The names of the main losses, each for training and for validation."""
    pairs = [pair for pair in main_pairs(run) if (about := run.meaning(pair.scored[0])).is_loss and about.is_quality]
    return [(pair.train, pair.val) for pair in pairs if "best" not in pair.quantity.split()][:MOST_METRICS]


def main_scores(run: RunData) -> list[str]:
    """The names of the main metrics of which more is better, each on validation data where it was logged so."""
    names = [pair.scored[0] for pair in main_pairs(run) if not _NO_LEVEL & set(pair.quantity.split())]
    names = [name for name in names if not is_diagnostic(name)]
    if (headline := default_metric(run)) in names:  # among many, it must not be cut off
        names.sort(key=lambda name: name != headline)
    scores = [name for name in names if run.meaning(name).is_quality and run.meaning(name).direction == "max"]
    return scores[:MOST_METRICS]


def finite_curve(run: RunData, metric: str) -> Curve:
    """The values that led to the final model, less those that are NaN or infinite."""

    def compute() -> Curve:
        curve = stitched(run, metric)
        finite = np.isfinite(curve.value)
        if finite.all():
            return curve
        names = ("step", "global_step", "epoch", "seconds", "time", "value")
        columns: dict[str, Any] = {name: getattr(curve, name)[finite] for name in names}
        return run.scratch.keep_fields(replace(curve, low=None, high=None, **columns))

    return run.memo(("finite curve", metric), compute)


def ends_finite(run: RunData, metric: str) -> bool:
    """Whether a metric's last value is a number."""
    return bool(np.isfinite(curves(run, metric)[-1].value[-1]))


def step_at(curve: Curve, row: int) -> int:
    """The training step of one of a curve's values, or failing that its own counter."""
    step = int_or_none(curve.global_step[row])
    return int(curve.step[row]) if step is None else step


def place(run: RunData, curve: Curve, row: int) -> str:
    """Where a value was logged, as in `at step 151` or `in epoch 3 (step 151)`."""
    if curve.per != "epoch":
        return f"at step {curve.step[row]:,}"
    step = int_or_none(curve.global_step[row])
    return f"in epoch {printed_epoch(run, curve.step[row])}" + ("" if step is None else f" (step {step:,})")


def attempt_at(run: RunData, metric: str, step: int) -> int:
    """The attempt whose value of a metric counts at that place on its own counter."""
    found = curves(run, metric)
    return next((curve.attempt for curve in reversed(found) if curve.step[0] <= step), found[0].attempt)


def scatter(values: Floats) -> float:
    """The standard deviation of a curve's noise, from neighbours' differences, so that a trend adds little."""
    return 0.886 * float(np.abs(np.diff(values)).mean()) if len(values) > 1 else 0.0


def blocks(values: Floats, width: int) -> Floats:
    """The values in rows of that width. Those left over are dropped at the start, so that the end is whole."""
    return values[len(values) % width :].reshape(-1, width)


def progress(run: RunData, metric: str) -> Progress | None:
    """How far a loss or a score came, or None if it has fewer than two finite values."""
    return run.memo(("progress", metric), lambda: _progress(run, metric))


def _whole_course(run: RunData, metric: str) -> Floats:
    """The finite values, after those of attempts that were taken up where they ended, but counted from 0 again."""
    values = finite_curve(run, metric).value
    *earlier, last = curves(run, metric)
    if not len(values) or any(curve.step[0] < last.step[0] for curve in earlier):
        return values
    for curve in reversed(earlier):
        covered, gap = abs(curve.value[-1] - curve.value[0]), abs(values[0] - curve.value[-1])
        # A fresh start lies near the earlier start instead.
        if not (np.isfinite(curve.value).all() and gap < min(covered, abs(values[0] - curve.value[0]))):
            break
        values = np.concatenate([curve.value, values])
    return values


def _top(metric: str, values: Floats) -> float:
    """The most that a score can reach. Near it, a gain is measured by what there was left to gain."""
    if not terms_of(metric) & vocabulary.SHARES or is_reward(metric) or values.min() < 0:
        return np.inf
    return next((top for top in (1.0, 100.0) if values.max() <= top), np.inf)


@np.errstate(all="ignore")
def _progress(run: RunData, metric: str) -> Progress | None:
    direction = run.meaning(metric).direction
    sign = -1 if direction == "max" else 1
    badness = sign * _whole_course(run, metric)
    count = len(badness)
    if count < 2 or direction is None:
        return None
    later = badness[(count - 1) // 2 :]
    noise = max(scatter(later), float(np.std(np.diff(later))) / np.sqrt(2))  # the second allows for rare hard batches
    width = max(1, count // PARTS)
    levels = blocks(badness, width).mean(axis=1)
    best, end = float(levels[1:].min()), float(levels[-1])
    # A quick fall shows against the first values, and a slow one in a noisy curve only against many.
    sizes = sorted({1, min(3, width), min(10, width), width, max(1, count // 4)})
    starts = [(float(badness[:size].mean()), size) for size in sizes]
    is_steady = count > 2 and bool((np.diff(badness) < 0).all())
    is_of_batches = meaning(metric).split == "train" and finite_curve(run, metric).per == "step"
    steady_gain = STEADY_GAIN_OF_BATCHES if is_of_batches else STEADY_GAIN
    top = _top(metric, -badness) if direction == "max" else np.inf

    def start_above(level: float, level_size: int, noise: float) -> float | None:
        for start, size in starts:
            room = min(abs(start), max(top - abs(start), LEAST_ROOM * top))
            # One value may be an outlier, so it has to stand out twice as far.
            error = noise * np.sqrt(1 / size + 1 / level_size) * (2 if size == 1 and count > 4 * PARTS else 1)
            margin = min(GAIN_OF_NOISE * error, steady_gain * room) if is_steady else GAIN_OF_NOISE * error
            if start - level > max(SMALLEST_GAIN[direction] * room, margin):
                return start
        return None

    tail = max(1, count // 3)
    beaten = start_above(end, width, noise)
    if beaten is None:
        beaten = start_above(float(badness[-tail:].mean()), tail, noise)
    start = starts[-1][0] if beaten is None else beaten
    ends_improved = beaten is not None and end < start and ends_finite(run, metric)
    # A later explosion is no noise of the part before it.
    calmer = min(noise, scatter(badness[: max(PARTS, count // 2)]))
    ever_improved = beaten is not None or start_above(best, width, calmer) is not None
    if ends_improved and meaning(metric).split != "train" and badness[-1] < start:
        end = float(badness[-1])  # the final model's own result, as the page gives it
    return Progress(metric, sign * start, sign * best, sign * end, noise, ever_improved, ends_improved)
