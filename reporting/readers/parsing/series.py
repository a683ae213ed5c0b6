"""Metrics that a tracker keeps apart, each with its own steps, into the traces and attempts of a run."""

from dataclasses import dataclass

import numpy as np

from ...model import units
from ...model.run_data import Floats, Ints, RunData, Trace, unknown
from .counters import first_epoch, wraps
from .rows import EPOCH_NAMES, canonical

_SHORTEST_ATTEMPT = 3  # values on average; a counter that goes back more often is merely out of order
_MOST_ATTEMPTS = 1000
_LEAP = 5  # times the usual change from one value to the next, which noise hardly reaches


@dataclass
class Series:
    """One metric's values in logged order. A time is NaN where it is unknown."""

    step: Ints
    time: Floats
    value: Floats

    def __len__(self) -> int:
        return len(self.value)

    def rows(self, which: slice | Ints) -> "Series":
        """Some of its values."""
        return Series(self.step[which], self.time[which], self.value[which])


def series_of(points: list[tuple[int, float, float]]) -> Series:
    """From (step, time, value) for each point, of which there is at least one."""
    step, time, value = zip(*points, strict=True)
    return Series(np.array(step, np.int64), np.array(time, float), np.array(value, float))


def add_series(run: RunData, found: dict[str, Series]) -> None:
    """Adds each as a metric. Where the steps of the longest go back, an attempt begins. It adds no workers."""
    if not found:
        return
    found = _with_usable_steps(found, run.warnings)
    epoch_name = next((name for name in found if canonical(name) in EPOCH_NAMES), None)
    longest = max(found, key=lambda name: (name != epoch_name, len(found[name])))
    restarts = _goes_back(found[longest])
    if len(restarts) and _counts_within_epochs(found[longest], restarts, found):
        found = {name: _counted_through(series) for name, series in found.items()}
        restarts = restarts[:0]
    parts = {name: _by_attempt(series, found[longest], restarts) for name, series in found.items()}
    epochs: dict[int, Series] = {}
    if epoch_name and epoch_name != longest and np.isin(found[longest].step, found[epoch_name].step).all():
        epochs, run.first_epoch = parts.pop(epoch_name), first_epoch(found[epoch_name].value)
    for name, by_attempt in parts.items():
        run.traces[name] = [
            Trace(one.step, one.time, one.value, _epochs_at(one.step, epochs.get(attempt)), one.step, attempt=attempt)
            for attempt, one in by_attempt.items()
        ]


def add_result(run: RunData, name: str, value: float, step: int, time: float) -> None:
    """Adds a number that has no history, such as an entry of a summary. It is never taken for a curve."""
    attempt = max((worker.attempt for worker in run.workers), default=0)
    trace = Trace(np.array([step], np.int64), np.array([time]), np.array([value], float), unknown(1), unknown(1))
    trace.attempt, trace.per = attempt, "call"
    run.traces[name] = [trace]


def _goes_back(series: Series) -> Ints:
    before, after = series.step[:-1], series.step[1:]
    return np.flatnonzero((after < before) & ~wraps(before, after)) + 1


def _with_usable_steps(found: dict[str, Series], warnings: list[str]) -> dict[str, Series]:
    usable, stepless = {}, []
    for name, series in found.items():
        backs = len(_goes_back(series))
        if len(series) > 1 and not series.step.any():
            stepless.append(name[:100])
            series = Series(np.arange(len(series)), series.time, series.value)
        elif backs > _MOST_ATTEMPTS or (backs > 1 and backs * _SHORTEST_ATTEMPT > len(series)):
            series = series.rows(np.argsort(series.step, kind="stable"))
        usable[name] = series
    if stepless:
        warnings.append(f"no step was logged with {units.listing(stepless, 3)}, so the values are numbered from 0")
    return usable


def _counts_within_epochs(longest: Series, restarts: Ints, found: dict[str, Series]) -> bool:
    """Whether the counter returns to its start each time, while another metric counts on once for each pass."""
    if (longest.step[restarts] != longest.step[0]).any() or _begins_afresh(longest.value, restarts):
        return False
    per_pass = (one for one in found.values() if len(one) > 1 and len(one) - len(restarts) in (0, 1))
    return any((np.diff(one.step) == 1).all() and not one.time[-1] < longest.time[restarts[0]] for one in per_pass)


@np.errstate(all="ignore")
def _begins_afresh(values: Floats, restarts: Ints) -> bool:
    """Whether each pass leaps back to the first value, as another fit does and another epoch does not."""
    leaps = np.abs(values[restarts] - values[restarts - 1])
    misses = np.abs(values[restarts] - values[0])
    return bool((leaps > _LEAP * np.maximum(misses, np.median(np.abs(np.diff(values))))).all())


def _counted_through(series: Series) -> Series:
    added, starts = np.zeros(len(series), np.int64), _goes_back(series)
    added[starts] = series.step[starts - 1] + 1 - np.minimum(series.step[starts], 1)
    return Series(series.step + np.cumsum(added), series.time, series.value)


def _by_attempt(series: Series, longest: Series, restarts: Ints) -> dict[int, Series]:
    """Goes by the metric's own steps where they go back as often as the longest one's, and else by the clock."""
    cuts = _goes_back(series) if len(restarts) else restarts
    if len(cuts) != len(restarts) and np.isfinite(series.time).all() and np.isfinite(longest.time).all():
        cuts = np.sort(np.searchsorted(series.time, longest.time[restarts]))
    edges = [0, *cuts[: len(restarts)].tolist(), len(series)]
    parts = (series.rows(slice(edges[attempt], edges[attempt + 1])) for attempt in range(len(edges) - 1))
    return {attempt: part for attempt, part in enumerate(parts) if len(part)}


def _epochs_at(step: Ints, epochs: Series | None) -> Floats:
    if epochs is None:
        return unknown(len(step))
    at = dict(zip(epochs.step.tolist(), epochs.value.tolist(), strict=True))
    epoch = np.array([at.get(one, np.nan) for one in step.tolist()])
    return np.where(np.abs(epoch) < 2**62, epoch, np.nan)
