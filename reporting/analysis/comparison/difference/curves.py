"""The step at which two sides' curves part by more than their noise."""

from dataclasses import dataclass

import numpy as np

from ....model.names import own_spelling
from ....model.run_data import Floats, RunData
from ...curves import Curve, stitched
from ...epochs import printed_epoch
from ...pairs import main_pairs
from .sides import Side

_FEWEST_VALUES = 4  # with fewer, nothing tells noise from a gap
_STRETCHES = 40  # the curves are compared by their means over this many
_IN_A_ROW = 3  # stretches, so that one spike is no parting
_WIDE = 4  # values in a stretch, from which its own noise can be told
_DEVIATIONS = 3
_SPREADS = 2  # of the repeats around their side's mean
_LEAST_GAP = 0.005  # of the value. Less is not to be seen in a chart
_LEAST_OF_RANGE = 0.001  # nor is this, where the curves have come down to nearly zero
_OFF_SCALE = 10  # times the calmer side's largest value
_MOST_VALUES = 200_000  # of a longer curve, evenly spaced ones do


@dataclass
class Parting:
    """How one metric's curves go together. `state` is "identical", "together", "parted" or "too short"."""

    metric: str
    state: str
    axis: str  # "step", or "epoch" where the steps are not known
    last: float  # the last place that both sides reached
    at: float | None = None  # where they part
    identical_until: float | None = None  # the last place up to which every value is the same
    meets_again: bool = False


def parting(old: Side, new: Side, judged: str | None) -> Parting | None:
    """By the training loss, which is logged most often, or else by the first main metric that shows a gap."""
    pairs = main_pairs(old.studied[0])[:1]
    names = [*(name for pair in pairs for name in (pair.train, pair.train_mean, pair.val)), judged]
    found = [one for name in dict.fromkeys(names) if name and (one := _compare(name, old.studied, new.studied))]
    order = ["parted", "together", "identical", "too short"]
    return min(found, key=lambda one: order.index(one.state), default=None)


@np.errstate(all="ignore")
def mean_curves(found: Parting, old: Side, new: Side) -> tuple[Floats, Floats, Floats]:
    """What was compared: the places on the axis, and each side's mean at them."""
    both = _both_sides(found.metric, old.studied, new.studied)
    assert both
    _, places, olds, news = both
    return places + (found.last - places[-1]), olds.mean(axis=0), news.mean(axis=0)  # epochs as they are printed


def _both_sides(metric: str, old: list[RunData], new: list[RunData]) -> tuple[str, Floats, Floats, Floats] | None:
    """The axis, the places on it, and for each side a row of values for each run."""
    before, after = _curves(metric, old), _curves(metric, new)
    if not (before and after) or (aligned := _aligned(before + after)) is None:
        return None
    axis, places, table = aligned
    return axis, places, table[: len(before)], table[len(before) :]


def _curves(metric: str, runs: list[RunData]) -> list[Curve]:
    named = ((run, own_spelling(metric, run.traces)) for run in runs)
    return [stitched(run, name) for run, name in named if name and run.traces[name][0].per != "call"]


@np.errstate(all="ignore")  # diverged runs hold values that overflow
def _compare(metric: str, old: list[RunData], new: list[RunData]) -> Parting | None:
    if (both := _both_sides(metric, old, new)) is None:
        return None
    axis, places, olds, news = both

    def place(column: int) -> float:
        return float(printed_epoch(old[0], places[column]).replace(",", "")) if axis == "epoch" else int(places[column])

    found = Parting(metric, "identical", axis, place(-1))
    differs = _differs(olds, news)
    if not differs.any():
        return found
    first = int(differs.argmax())
    found.identical_until = place(first - 1) if first else None
    finite = np.flatnonzero(np.isfinite(olds).all(axis=0) & np.isfinite(news).all(axis=0))
    found.state = "together" if len(finite) >= _FEWEST_VALUES else "too short"
    if found.state == "together" and (gap := _first_gap(olds[:, finite], news[:, finite])):
        column = int(finite[gap[0]])
        # A gap that opens soon after the first unequal value began there.
        is_sudden = first > 1 and column - first <= 2 * len(places) / _STRETCHES
        found.state, found.at, found.meets_again = "parted", place(first if is_sudden else column), gap[1]
    if np.isfinite(olds[:, -1]).all() != np.isfinite(news[:, -1]).all():
        if found.at is None or found.meets_again:
            found.at = place(finite[-1] + 1 if len(finite) else 0)
        found.state, found.meets_again = "parted", False
    return found


def _aligned(curves: list[Curve]) -> tuple[str, Floats, Floats] | None:
    """The axis, the places on it that all curves cover, and a row of values for each curve."""
    if all(np.isfinite(curve.global_step).all() for curve in curves):
        axis, columns = "step", [curve.global_step for curve in curves]
    elif len({curve.per for curve in curves}) == 1:
        axis, columns = curves[0].per, [curve.step.astype(float) for curve in curves]
    else:
        return None
    series = []
    for column, curve in zip(columns, curves, strict=True):
        if column[0] == column[-1]:  # logged without ever moving on a step
            column = column[0] + np.arange(len(column))
        places, rows = np.unique(column, return_index=True)
        series.append((places, curve.value[rows]))
    start, end = max(places[0] for places, _ in series), min(places[-1] for places, _ in series)
    sparsest = min((places[(places >= start) & (places <= end)] for places, _ in series), key=len)
    if not len(sparsest):
        return None
    sparsest = sparsest[:: len(sparsest) // _MOST_VALUES + 1]
    return axis, sparsest, np.array([np.interp(sparsest, places, values) for places, values in series])


def _differs(olds: Floats, news: Floats) -> np.ndarray:
    """For each place, whether the sides' values differ at all. The order of the repeats does not matter."""
    olds, news = np.sort(olds, axis=0), np.sort(news, axis=0)
    if len(olds) != len(news):
        olds, news = olds[[0, -1]], news[[0, -1]]
    return np.asarray(~np.isclose(olds, news, rtol=1e-12, atol=0, equal_nan=True).all(axis=0))


def _first_gap(olds: Floats, news: Floats) -> tuple[int, bool] | None:
    """The column at which a lasting gap opens, and whether it has closed by the end."""
    count = olds.shape[1]
    edges = np.linspace(0, count, min(count, _STRETCHES) + 1).astype(int)
    gaps = news.mean(axis=0) - olds.mean(axis=0)
    mean_gaps, limits = _means(gaps, edges), _noise(olds, news, edges)
    apart = np.where(np.abs(mean_gaps) > limits, np.sign(mean_gaps), 0)
    for start in np.flatnonzero(apart):
        row = slice(start, start + _IN_A_ROW)
        # At the very end there are fewer stretches, which must make up for that in size.
        is_enough = len(apart[row]) == _IN_A_ROW or (np.abs(mean_gaps[row]) > _IN_A_ROW * limits[row]).all()
        if is_enough and (apart[row] == apart[start]).all():
            # It opened where the gaps, less half the noise, stop adding up to less and begin to add up to more.
            excess = (apart[start] * gaps - np.repeat(limits, np.diff(edges)) / 2)[: edges[start + 1]]
            return int(np.append(0, np.cumsum(excess)[:-1]).argmin()), not apart[-_IN_A_ROW:].any()
    return None


def _noise(olds: Floats, news: Floats, edges: np.ndarray) -> Floats:
    """For each stretch, the largest gap between the sides' means that says nothing."""
    sides = olds.mean(axis=0), news.mean(axis=0)
    old_means, new_means = (_means(values, edges) for values in sides)
    limits = _LEAST_GAP * np.minimum(np.abs(old_means), np.abs(new_means))
    limits = np.maximum(limits, _DEVIATIONS * _roughness(old_means, new_means))
    limits = np.maximum(limits, _LEAST_OF_RANGE * min(np.ptp(old_means), np.ptp(new_means)))
    widths = np.diff(edges)
    if widths.min() >= _WIDE:
        # From the calmer side, or a curve that explodes would hide in its own noise.
        variance = np.minimum(*(_means(np.diff(values, append=values[-1]) ** 2, edges) for values in sides))
        limits = np.maximum(limits, _DEVIATIONS * np.sqrt(variance / widths))
    for repeats in (olds, news):
        if len(repeats) > 1:
            limits = np.maximum(limits, _SPREADS * _means(repeats, edges).std(axis=0, ddof=1))
    return np.asarray(limits)


def _roughness(old: Floats, new: Floats) -> float:
    """The deviation of the gap's noise. Where one side has left the other's scale, its growth would pass for that."""
    sizes = np.abs([old, new])
    on_scale = sizes.max(axis=0) <= _OFF_SCALE * sizes.max(axis=1).min()
    # Second differences leave out a gap that widens steadily. Their median is 1.65 deviations of the noise.
    bends = np.abs(np.diff((new - old)[on_scale], 2))
    return float(np.median(bends)) / 1.65 if len(bends) else 0.0


def _means(values: Floats, edges: np.ndarray) -> Floats:
    return np.asarray(np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges))
