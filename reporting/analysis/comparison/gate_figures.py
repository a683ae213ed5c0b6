"""The one number of a run that a check judges. Speed is that of the whole run, and quality that of its end."""

import difflib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...model import units
from ...model.names import meaning, own_name
from ...model.run_data import Floats, RunData
from ..curves import curves, stitched
from ..learning import best_training
from ..pace import pace
from ..steps import joined_steps
from ..summary import finite_or_none, samples_per_sec
from ..system import number_at
from ..timeline import latest_trained, run_seconds

_TIME = re.compile(r"duration|time|latency|seconds", re.IGNORECASE)
_TIME_OF_ONE = re.compile(r"step|batch|epoch|iter|duration|latency", re.IGNORECASE)
_TIME_SO_FAR = re.compile(r"total|elapsed|cumulative|since", re.IGNORECASE)


class NoFigure(Exception):
    """The run has no such number. The message completes a sentence about the run, as in "has no timed steps"."""


@dataclass(frozen=True)
class Measured:
    """A figure of the whole run that nobody has to log."""

    of: Callable[[RunData], float | None]
    direction: str
    text: Callable[[float], str]
    lacks: str  # what a run without it is said to lack
    logged_as: tuple[str, ...] = ()  # stand in for it where no step was timed, as in other tools' logs


def step_time(run: RunData) -> float | None:
    """The mean seconds of a step past warm-up, over all attempts of the best training."""
    steady = [joined.duration[joined.steady] for joined in joined_steps(best_training(run))]
    count = sum(map(len, steady))
    return finite_or_none(sum(float(seconds.sum()) for seconds in steady) / count) if count else None


def _samples_per_sec(run: RunData) -> float | None:
    training = best_training(run)
    if counted := sum(samples_per_sec(worker) or 0 for worker in latest_trained(training)):
        return counted
    # A plain `Run` counts no samples, but may have its batch size as a parameter.
    size, seconds = number_at(training.params, "global_batch_size"), step_time(run)
    return size / seconds if size and seconds else None


_DURATION = Measured(lambda run: finite_or_none(run_seconds(run)), "min", units.duration, "recorded times")
_THROUGHPUT = Measured(
    _samples_per_sec,
    "max",
    units.number,
    "timed steps with a batch_size; step_time and duration need none",
    ("train/samples_per_sec", "epoch/samples_per_sec", "train_samples_per_second"),
)
MEASURED = {
    "duration": _DURATION,
    "train/duration": _DURATION,
    "samples_per_sec": _THROUGHPUT,
    "train/samples_per_sec": _THROUGHPUT,
    "step_time": Measured(step_time, "min", units.duration, "timed steps past its warm-up"),
    "tokens_per_sec": Measured(
        lambda run: pace(run).tokens_per_sec, "max", units.number, "tokens_per_sample with counted samples"
    ),
    "flops_per_sec": Measured(
        lambda run: pace(run).flops_per_sec, "max", units.flops, "flops_per_sample with counted samples"
    ),
}


class Figure:
    """Reads one metric off each of some runs, in the same way for all of them."""

    def __init__(self, metric: str, runs: list[RunData]) -> None:
        self._metric = metric
        # A name that the user logged is theirs.
        self.measured = None if runs and all(metric in run.traces for run in runs) else MEASURED.get(metric)
        self.is_total = MEASURED.get(metric) is _DURATION  # it grows with the number of steps
        about = runs[0].meaning(metric) if runs else meaning(metric)
        self.direction = self.measured.direction if self.measured else about.direction
        self._is_rate = about.direction == "max" and not about.is_quality
        is_time = about.direction == "min" and not about.is_quality and bool(_TIME.search(metric))
        self._is_time = is_time and not _is_clock(metric, runs)

    @property
    def is_of_whole_run(self) -> bool:
        """Whether every step or epoch counts, rather than the last."""
        return bool(self.measured) or self._is_rate or self._is_time

    def texts(self, values: list[float]) -> list[str]:
        """The values with their unit, or else with the digits that tell them apart."""
        return list(map(self.measured.text, values)) if self.measured else units.values(values)

    def of(self, run: RunData) -> float:
        """The run's number. Raises `NoFigure` where it has none."""
        if not self.measured:
            if name := own_name(self._metric, run.traces):
                return self._logged(run, name)
            close = difflib.get_close_matches(self._metric, dict.fromkeys([*run.traces, *MEASURED]), n=3)
            raise NoFigure("has no such metric" + (f"; the closest are {', '.join(close)}" if close else ""))
        if (value := self.measured.of(run)) is not None:
            return value
        for name in (*self.measured.logged_as, own_name(self._metric, run.traces)):
            if name and name in run.traces:
                return self._logged(run, name)
        raise NoFigure(f"has no {self.measured.lacks}")

    def _logged(self, run: RunData, name: str) -> float:
        training = best_training(run)
        if name not in training.traces:
            raise NoFigure("did not log it in its best training")
        trained = [worker.attempt for worker in training.workers if not worker.only_evaluated]
        last = curves(training, name)[-1]
        if last.attempt < max(trained, default=0):
            raise NoFigure("did not log it in its last attempt")
        if not math.isfinite(last.value[-1]):
            raise NoFigure(f"ends on {units.number(last.value[-1])}")
        if not (self._is_rate or self._is_time):
            return float(last.value[-1])
        if self.is_total:  # a value for each call or epoch
            return sum(float(np.nansum(curve.value)) for curve in curves(training, name))
        values = stitched(training, name).value
        values = values[np.isfinite(values)]
        return _overall_rate(values) if self._is_rate else float((values / len(values)).sum())


@np.errstate(over="ignore")
def _overall_rate(rates: Floats) -> float:
    """All the work over all the time, if each value stands for as much work. A rate of 0 was logged before any."""
    rates = rates[rates > 0]
    return float(1 / (1 / rates).mean()) if len(rates) > 1 else float(rates.sum())


def _is_clock(metric: str, runs: list[RunData]) -> bool:
    """Whether a logged time runs on from the start, so that its last value is the whole run's."""
    if _TIME_SO_FAR.search(metric):
        return True
    if _TIME_OF_ONE.search(metric):
        return False
    named = ((run, own_name(metric, run.traces)) for run in runs)
    series = (curves(run, name)[-1].value for run, name in named if name)
    return not any((values[1:] < values[:-1]).any() for values in series)
