"""Where a metric's name says that one direction is better, and its curve goes steadily the other way."""

from dataclasses import dataclass

import numpy as np

from ..model import units
from ..model.run_data import RunData
from .pairs import main_pairs
from .progress import GAIN_OF_NOISE, PARTS, blocks, ends_finite, finite_curve, loss_need_not_fall, progress, scatter

FEWEST_VALUES = 5
SMALLEST_CHANGE = 0.1  # of the start
SHARE_OF_PAIRS = 0.85  # of all pairs of levels, in which the later is the worse: a rise and then a fall has far fewer


@dataclass
class Disagreement:
    """A metric that got steadily worse by its name."""

    metric: str
    by_name: str  # "min" or "max"
    start: float
    end: float
    is_declared: bool  # it is the log that gives the direction, and not the name

    @property
    def by_curve(self) -> str:
        """The direction in which the metric would have improved."""
        return "max" if self.by_name == "min" else "min"

    def describe(self) -> str:
        """What the name says and what the curve did, with no full stop."""
        better, verb = ("lower", "rose") if self.by_name == "min" else ("higher", "fell")
        start, end = units.values([self.start, self.end])
        if self.is_declared:
            return f"The log says that a {better} {self.metric} is better, but it {verb} steadily from {start} to {end}"
        return (
            f"The name and the curve of {self.metric} disagree about its direction: "
            f"by its name {better} is better, but it {verb} steadily from {start} to {end}"
        )


@np.errstate(all="ignore")
def disagreement(run: RunData, metric: str) -> Disagreement | None:
    """None where the two agree, where the curve has no clear trend, and where the reader gave the direction."""
    about = run.meaning(metric)
    if not about.is_quality or about.direction is None or (metric == run.focus[0] and run.focus[1]):
        return None
    values = finite_curve(run, metric).value
    if len(values) < FEWEST_VALUES or not ends_finite(run, metric) or (about.is_loss and loss_need_not_fall(run)):
        return None
    sign, width = -1 if about.direction == "max" else 1, max(1, len(values) // PARTS)
    levels = blocks(sign * values, width).mean(axis=1)
    earlier, later = np.triu_indices(len(levels), 1)
    if np.mean(levels[later] > levels[earlier]) < SHARE_OF_PAIRS:
        return None
    noise = scatter(np.diff(values)) / np.sqrt(3 * width)  # from second differences, which a trend adds nothing to
    if not levels[-1] - levels[0] > max(SMALLEST_CHANGE * abs(levels[0]), GAIN_OF_NOISE * np.sqrt(2) * noise):
        return None
    if _ever_improved(run, metric) or _improved_in_training(run, metric):
        return None
    start, end = float(sign * levels[0]), float(sign * levels[-1])
    return Disagreement(metric, about.direction, start, end, is_declared=metric in run.directions)


def _ever_improved(run: RunData, metric: str) -> bool:
    return (found := progress(run, metric)) is not None and found.ever_improved


def _improved_in_training(run: RunData, metric: str) -> bool:
    """Then the name is right, and the model overfits."""
    return any(_ever_improved(run, pair.train) for pair in main_pairs(run) if pair.val == metric and pair.train)
