"""A metric's best value as the page and the terminal tell it. The JSON and every ranking keep the plain best."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model import units
from ..model.run_data import Floats, RunData
from .curves import Curve, counted_curves
from .epochs import place
from .learning import Score, best_value
from .restarts import Attempt, attempts
from .trainings import trainings

_FEWEST_TO_SMOOTH = 30  # values
_SHARE_TURNING = 0.1  # of its values. Pure noise turns at two in three, and a clean curve hardly ever
_WINDOWS = 20  # so many fit into the curve, within the bounds below
_NARROWEST, _WIDEST = 5, 1000
_MEASURED = re.compile(r"(epoch|train|test|predict)(_batch)?(_log)*/(duration|samples_per_sec)")


@dataclass
class ShownScore:
    """A metric's best and last value as text, with the digits that tell them apart."""

    best: str  # empty where there is none
    last: str
    where: str  # as in `epoch 10, step 1,999`
    window: int = 1  # the best is the mean of this many values in a row
    discarded: str = ""  # a better value from steps that a restart did again, with its attempt

    @property
    def is_smoothed(self) -> bool:
        """Whether the best is a mean, because single values of the metric are good by luck."""
        return self.window > 1


def metric_texts(name: str, values: list[float | None]) -> list[str]:
    """Values of one metric that are shown together. Those that we measured get their unit."""
    if not _MEASURED.fullmatch(name):
        return units.values(values)
    if name.endswith("duration"):
        return ["" if value is None else units.duration(value) for value in values]
    return ["" if value is None else f"{units.number(value)} samples/s" for value in values]


def shown_score(run: RunData, plain: Score) -> ShownScore:
    """The best among the values that led to the final model, smoothed if the metric is that of single batches."""
    if run.separate_trainings and plain.training is not None:
        run = trainings(run)[plain.training]
    if plain.best is None:
        return ShownScore("", metric_texts(plain.metric, [plain.last])[0], "")
    every = counted_curves(run, plain.metric)
    kept, window = _kept(run, every), _window(run, plain.metric, every)
    best = best_value([_smoothed(curve, window) for curve in kept], plain.direction)
    overall = best if kept is every else best_value([_smoothed(curve, window) for curve in every], plain.direction)
    if overall is None:  # no stretch between restarts and NaNs is long enough to smooth
        window, best, overall = 1, best_value(kept, plain.direction), best_value(every, plain.direction)
    assert overall is not None
    shown = best or overall
    best_text, last_text, overall_text = metric_texts(plain.metric, [shown.value, plain.last, overall.value])
    # In a run of one pass, only the step says anything.
    is_one_pass = math.isfinite(shown.step) and every[0].epoch[0] == every[-1].epoch[-1] == 0
    where = place(run, None if is_one_pass else shown.epoch, shown.step)
    if best is None:
        where = f"{where} of attempt {overall.attempt}, which a restart discarded".removeprefix(" of ")
    discarded = ""
    if overall.value != shown.value:
        discarded = f"{overall_text} in attempt {overall.attempt}, which a restart discarded"
    return ShownScore(best_text, last_text, where, window, discarded)


def discarded_clause(training: RunData, plain: Score) -> str:
    """For a sentence that gives the plain best: its attempt, if a restart did those steps again."""
    every = counted_curves(training, plain.metric)
    kept, overall = best_value(_kept(training, every), plain.direction), best_value(every, plain.direction)
    if overall is None or (kept and kept.value == overall.value):
        return ""
    return f" in steps of attempt {overall.attempt} that a restart discarded"


def _kept(run: RunData, found: list[Curve]) -> list[Curve]:
    """The curves without the steps that a later attempt did again. It is the same list if there are none."""
    if len(run.attempts) < 2:
        return found
    by_attempt = {curve.attempt: curve for curve in found}
    restarts = {one.number: one for one in attempts(run) if one.is_restart}
    counts_steps = all(_lies_within(by_attempt.get(one.number), one) for one in attempts(run))
    kept, has_lost = [], False
    resumed = logged_again = math.inf
    for number in sorted({*restarts, *by_attempt}, reverse=True):
        if curve := by_attempt.get(number):
            # A value at the very step of the resume may be the checkpoint's own, unless it was logged again.
            stays = (curve.step < logged_again) & ~(curve.global_step > resumed)
            has_lost |= not stays.all()
            kept.append(curve if stays.all() else _rows(curve, stays))
        if restart := restarts.get(number):
            if counts_steps and restart.first_step is not None:
                resumed = min(resumed, restart.first_step)
            logged_again = min(logged_again, curve.step[0] if curve else math.inf)
    return kept[::-1] if has_lost else found


def _lies_within(curve: Curve | None, attempt: Attempt) -> bool:
    """Otherwise the metric has a count of its own, such as tokens, and cannot be held against the attempt's steps."""
    return curve is None or attempt.last_step is None or not curve.global_step[-1] > attempt.last_step + 1


def _rows(curve: Curve, rows: Any) -> Curve:
    names = ("step", "global_step", "epoch", "seconds", "time", "value")
    return replace(curve, low=None, high=None, **{name: getattr(curve, name)[rows] for name in names})


def _window(run: RunData, metric: str, found: list[Curve]) -> int:
    """How many values to average: 1 unless this is a noisy measure of quality on training batches."""
    curve, about = max(found, key=lambda one: len(one.value)), run.meaning(metric)
    count = len(curve.value)
    if count < _FEWEST_TO_SMOOTH or curve.per != "step" or about.split != "train":
        return 1
    if not (about.is_quality or (metric == run.focus[0] and about.direction is None)):
        return 1
    is_once_an_epoch = metric.endswith("_epoch") or curve.epoch[-1] - curve.epoch[0] >= count - 1
    if is_once_an_epoch or _turns(curve.value) < _SHARE_TURNING * count:
        return 1
    return min(_WIDEST, max(_NARROWEST, count // _WINDOWS))


def _turns(values: Floats) -> int:
    rises = values[1:] > values[:-1]
    rises = rises[values[1:] != values[:-1]]
    return int(np.count_nonzero(rises[1:] != rises[:-1]))


@np.errstate(all="ignore")
def _smoothed(curve: Curve, window: int) -> Curve:
    """The mean of each `window` values in a row, at the last of them."""
    if window == 1:
        return curve
    if len(curve.value) < window:
        return _rows(curve, slice(0))
    return replace(_rows(curve, slice(window - 1, None)), value=_window_sums(curve.value / window, window))


def _window_sums(values: Floats, window: int) -> Floats:
    """Each is the end of one block and the start of the next. A running total would keep a NaN or a spike for good."""
    blocks = np.zeros((len(values) // window + 1, window))
    blocks.reshape(-1)[: len(values)] = values
    sums = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1]
    sums[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return sums.reshape(-1)[: len(values) - window + 1]
