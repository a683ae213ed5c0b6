"""What it took to reach a value."""

import math
from dataclasses import dataclass

import numpy as np

from ..model import units
from ..model.errors import ReportError
from ..model.names import check_direction, resolve
from ..model.run_data import RunData
from .curves import counted_curves
from .energy import gpu_joules
from .epochs import printed_epoch
from .headline import default_metric
from .learning import int_or_none, score
from .summary import finite_or_none
from .trainings import training_label, trainings


@dataclass(frozen=True)
class TimeToTarget:
    """Where a metric first reached its target, and the time and energy until then."""

    step: int
    epoch: int | None
    seconds: float | None
    joules: float | None


def time_to_target(run: RunData, metric: str, target: float, direction: str | None = None) -> TimeToTarget | None:
    """Where the mean over ranks first reached the target. Attempts add up; the time between them does not count."""
    first = _first_to_reach(run, resolve(metric, run.traces), target, direction)
    return first[0] if first else None


def _first_to_reach(
    run: RunData, metric: str, target: float, direction: str | None
) -> tuple[TimeToTarget, RunData] | None:
    """Of several trainings, the one that needed the least time counts."""
    check_direction(direction)
    if math.isnan(target):
        raise ReportError("the target must be a number")
    candidates = [training for training in trainings(run) if metric in training.traces]
    reached = [(found, one) for one in candidates if (found := _reach(one, metric, target, direction))]
    return min(reached, key=lambda pair: (pair[0].seconds or 0, pair[0].step), default=None)


def _reach(run: RunData, metric: str, target: float, direction: str | None) -> TimeToTarget | None:
    found = counted_curves(run, metric)
    # Where the name does not say which way is better, it is the way that the metric moved.
    direction = direction or run.meaning(metric).direction
    direction = direction or ("min" if found[0].value[0] > found[-1].value[-1] else "max")
    for curve in found:
        reached = np.isfinite(curve.value) & (curve.value >= target if direction == "max" else curve.value <= target)
        if reached.any():
            row = int(reached.argmax())
            step, when = int_or_none(curve.global_step[row]), float(curve.time[row])
            joules = gpu_joules(run, until=when) if math.isfinite(when) else None
            step = int(curve.step[row]) if step is None else step
            return TimeToTarget(step, int_or_none(curve.epoch[row]), finite_or_none(float(curve.seconds[row])), joules)
    return None


@dataclass(frozen=True)
class Target:
    """The answer to `--target`, in numbers and as a sentence."""

    metric: str
    value: float
    reached: TimeToTarget | None
    sentence: str


def describe_target(run: RunData, metric: str | None, value: float, direction: str | None) -> Target:
    """Whether and when the metric, by default the main one, reached the value."""
    metric = resolve(metric, run.traces) if metric else default_metric(run)
    if metric is None:
        raise ReportError("--target needs a metric, and none stands out in this run: name one with --metric")
    first = _first_to_reach(run, metric, value, direction)
    if first is None:
        best = score(run, metric, direction).best
        short = "" if best is None else f"; its best is {units.values([best, value])[0]}"
        return Target(metric, value, None, f"{metric} has not reached {units.exact(value)}{short}.")
    reached, one = first
    where = f" in {training_label(run, one.training.number)}" if one.training else ""
    knows_steps = math.isfinite(run.traces[metric][0].global_step[0]) or reached.epoch is None
    place = [f"step {reached.step:,}"] if knows_steps else []
    if reached.epoch is not None:
        place.append(f"epoch {printed_epoch(one, _epoch_of(one, metric, reached), reached.step)}")
    took = [units.duration(reached.seconds)] if reached.seconds is not None else []
    took += [f"{units.energy(reached.joules)} of GPU energy"] if reached.joules is not None else []
    after = f", after {' and '.join(took)}" if took else ""
    sentence = f"{metric} reached {units.exact(value)}{where} at {', '.join(place)}{after}."
    return Target(metric, value, reached, sentence)


def _epoch_of(run: RunData, metric: str, reached: TimeToTarget) -> float:
    """With its fraction, where the log has one."""
    logged = (
        epoch for curve in counted_curves(run, metric) for epoch in curve.epoch[curve.global_step == reached.step]
    )
    return next((float(epoch) for epoch in logged if int_or_none(epoch) == reached.epoch), reached.epoch or 0)


def goal_sentence(run: RunData) -> str:
    """When a `Tracker`'s goal was met, or nothing if none was."""
    worker = next((worker for worker in run.workers if worker.goal), None)
    if worker is None or worker.goal is None:
        return ""
    goal, where = worker.goal, f" in training {worker.training}" if run.separate_trainings else ""
    joules = gpu_joules(trainings(run)[worker.training], until=goal.time)
    energy = "" if joules is None else f", with {units.energy(joules)} of GPU energy"
    return f"Goal reached{where} at step {goal.step:,}{energy}: {goal.message}"
