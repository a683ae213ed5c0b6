"""Which metrics tell how well the model learned, and their best and last values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.run_data import RunData
from .curves import Curve, counted_curves, length
from .derived import is_epoch_mean
from .headline import default_metric, loss_first_choice
from .pairs import MAIN_QUANTITIES, Pair, main_pairs
from .trainings import trainings


@dataclass
class Score:
    """A metric's best and last value, and where the best was reached."""

    metric: str
    direction: str | None
    last: float
    best: float | None = None
    best_step: int | None = None
    best_epoch: int | None = None
    count: int = 0
    not_finite: int = 0
    training: int | None = None  # whose values these are, where the run holds several


class Best(NamedTuple):
    """The best value of some curves, and where it stands. An unknown step or epoch is NaN."""

    value: float
    attempt: int
    step: float
    epoch: float


def score(run: RunData, metric: str, direction: str | None = None) -> Score:
    """A metric's best and last value, in the direction given, asked for, or implied by its name.

    Of several trainings, it is that of the one with the best value, or with no such value that of the run's best.
    """
    if not run.separate_trainings:
        return _score(run, metric, direction)
    ranked = ranked_trainings(run, metric, direction)
    leader = _score(ranked[0], metric, direction)
    if leader.best is None and metric in best_training(run).traces:
        return _score(best_training(run), metric, direction)
    return leader


def judged_metric(run: RunData) -> str | None:
    """The metric that the reader asked for, or else the default one."""
    return run.focus[0] or default_metric(run)


def ranked_trainings(run: RunData, metric: str | None = None, direction: str | None = None) -> list[RunData]:
    """The run's trainings, best first. Those with no best value follow, the latest first."""
    if not run.separate_trainings:
        return [run]
    name = metric or judged_metric(run)

    def badness(training: RunData) -> tuple[float, bool, int]:
        number = training.workers[0].training
        if name is None or name not in training.traces:
            return math.inf, True, -number
        result = _score(training, name, direction)
        if result.best is None:
            return math.inf, False, -number
        return (-result.best if result.direction == "max" else result.best), False, number

    return run.memo(("ranked trainings", name, direction), lambda: sorted(trainings(run), key=badness))


def best_training(run: RunData, metric: str | None = None, direction: str | None = None) -> RunData:
    """The training with the best value of the metric, which is the run itself unless it holds several."""
    return ranked_trainings(run, metric, direction)[0]


def adopt_best_training(run: RunData, metric: str | None = None, direction: str | None = None) -> RunData:
    """Makes the parameters and logged texts of the best training those of the run, and returns the run."""
    best = best_training(run, metric, direction)
    run.params, run.texts = best.params, run.texts | best.texts
    return run


def _score(run: RunData, metric: str, direction: str | None) -> Score:
    direction = direction or run.meaning(metric).direction
    found = counted_curves(run, metric)
    result = Score(metric, direction, float(found[-1].value[-1]), training=found[-1].training)
    result.count = sum(len(curve.value) for curve in found)
    result.not_finite = result.count - sum(int(np.count_nonzero(np.isfinite(curve.value))) for curve in found)
    if best := best_value(found, direction):
        result.best, result.best_step, result.best_epoch = best.value, int_or_none(best.step), int_or_none(best.epoch)
    if result.count > 1 and result.best_step is not None and found[0].epoch[0] == found[-1].epoch[-1] == 0:
        result.best_epoch = None  # in a run of one pass, only the step says anything
    return result


def best_value(found: list[Curve], direction: str | None) -> Best | None:
    """The first of the best finite values, or None where there is none or no direction."""
    sign, best = -1 if direction == "max" else 1, None
    for curve in found if direction else ():
        finite = np.isfinite(curve.value)
        if not finite.any():
            continue
        values = curve.value if finite.all() else np.where(finite, curve.value, sign * np.inf)
        row = int(values.argmax() if direction == "max" else values.argmin())
        if best is None or sign * values[row] < sign * best.value:
            best = Best(float(values[row]), curve.attempt, curve.global_step[row], float(curve.epoch[row]))
    return best


def int_or_none(counter: float) -> int | None:
    """A step or an epoch as an integer, or None where it is unknown."""
    return int(counter) if math.isfinite(counter) else None


def is_single(run: RunData, metric: str) -> bool:
    """A result of a whole fit or evaluation, or something logged once."""
    return run.traces[metric][0].per == "call" or length(run, metric) == 1


def metric_label(run: RunData, metric: str) -> str:
    """A metric's name, marked where its values are means that could be taken for logged ones."""
    return f"{metric} (epoch mean)" if is_epoch_mean(run, metric) else metric


def shown_pairs(run: RunData) -> list[Pair]:
    """The main pairs in the order in which they are shown: that of the leading metric first."""
    leader = _leading_metric(run)
    return sorted(main_pairs(run), key=lambda pair: leader is None or leader not in pair.names)


def main_metrics(run: RunData) -> list[str]:
    """The metrics whose best values the main table gives."""
    return led_by_focus(run, [name for pair in shown_pairs(run)[:MAIN_QUANTITIES] for name in pair.scored])


def led_by_focus(run: RunData, names: list[str]) -> list[str]:
    """The metric that the reader asked for or else the headline, if the run has it, and then each other name once."""
    leader = _leading_metric(run)
    return list(dict.fromkeys([leader, *names] if leader and leader in run.traces else names))


def _leading_metric(run: RunData) -> str | None:
    """None where the pairs' own order stands, which has the loss first."""
    if run.focus[0]:
        return run.focus[0]
    headline = default_metric(run)
    return None if run.is_recorded and headline == loss_first_choice(run) else headline
