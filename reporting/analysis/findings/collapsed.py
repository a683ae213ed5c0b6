"""A score or a return fell far and stayed down."""

import numpy as np

from ...model import units
from ...model.names import is_reward, meaning
from ...model.run_data import Floats, RunData
from ..changes import advice_on, changes_before, right_after
from ..medians import median
from ..progress import attempt_at, blocks, finite_curve, main_scores, place, scatter, step_at
from ..summary import finite_or_none
from .evidence import Evidence
from .finding import Finding, NotChecked

LOOKS_FOR = "a collapsing score"
FEWEST_VALUES = 6
LEVELS = 50  # stretches that a long curve is cut into
FEWEST_DOWN = 3  # levels at the end, and at least...
SHARE_DOWN = 0.1  # ...this share of them: returns often dip and come back
FALL_OF_BEST = 0.3
FALL_OF_RANGE = 0.6  # of the way from the best back to the lowest level before it
FALL_OF_NOISE = 5.0
SMALLEST_FALL = 0.1  # of a score from 0 to 1: near chance, a score halves by luck
SMALLEST_FALL_IN_POINTS = 5.0  # of one that goes beyond 1
REGAINED = 0.25  # of the fall: a score that has climbed this far again is learning a harder task
TRAINING_FALL_OF_BEST = 0.7  # mixup or a curriculum lowers a score on the training data on purpose

_TRADED_OFF = {
    "precision",
    "prec",
    "recall",
    "sensitivity",
    "specificity",
    "tpr",
}  # either may fall while the other rises
_FOR_RETURNS = (
    "Go back to the checkpoint before the fall. Make the policy's updates smaller (learning rate, clip range or KL "
    "limit), and check any schedule of exploration or entropy."
)
_FOR_SCORES = (
    "Go back to the checkpoint before the fall. Check whether the training data or its labels change there, shuffle "
    "across the whole data set, or lower the learning rate."
)


def check(run: RunData) -> list[Finding]:
    """Holds the end of each main score against the best level that it had reached."""
    names = [name for name in main_scores(run) if not _TRADED_OFF & set(meaning(name).quantity.split())]
    if not names:
        raise NotChecked("no score or return was logged")
    names = [name for name in names if len(finite_curve(run, name).value) >= FEWEST_VALUES]
    if not names:
        raise NotChecked("too few scores were logged")
    # The parts of a reward, and scores on the training data, may fall while the whole improves.
    names = [name for name in names if meaning(name).split != "train"] or [min(names, key=len)]
    found = [finding for name in names if (finding := _collapse(run, name))]
    return sorted(found, key=lambda finding: finding.severity == "info")[:1]


def _collapse(run: RunData, name: str) -> Finding | None:
    curve = finite_curve(run, name)
    width = max(1, len(curve.value) // LEVELS)
    levels = blocks(curve.value, width).mean(axis=1)
    held = np.minimum(levels[:-1], levels[1:])  # one lucky value is no level to fall from
    top = int(held.argmax())
    tail = levels[-max(FEWEST_DOWN, int(SHARE_DOWN * len(levels))) :]
    best, end = float(held[top]), float(median(tail))
    fall, halfway = best - end, (best + end) / 2
    if fall <= _smallest_fall(name, levels[: top + 2], best) or tail.max() >= halfway:
        return None
    last_up = int(np.flatnonzero(levels >= halfway)[-1])
    down = levels[last_up + 1 :]
    # A score that was as low now and then before is only unsteady.
    since_up = levels[int(np.argmax(levels >= halfway)) : last_up + 1]
    noise = max(min(scatter(since_up), scatter(levels[top : last_up + 1])), scatter(down[len(down) // 3 :]))
    if fall <= FALL_OF_NOISE * noise or np.mean(since_up < halfway) > 0.3:
        return None
    begin = len(curve.value) % width + last_up * width
    row = begin + _first_down(curve.value[begin : begin + 2 * width], halfway)
    changes = changes_before(run, curve, row)
    trough = float(np.maximum(down[:-1], down[1:]).min())
    is_climbing = end - trough > max(REGAINED * (best - trough), 2 * noise)
    may_be_meant = meaning(name).split == "train" and not is_reward(name) and fall < TRAINING_FALL_OF_BEST * abs(best)
    best_text, low_text, end_text = units.values([best, trough if is_climbing else end, end])
    fell = f"{name} fell from {best_text} to {low_text}"
    outcome = f"has climbed back to {end_text}" if is_climbing else "stayed down"
    advice = f"{advice_on(changes)} {_FOR_RETURNS if is_reward(name) else _FOR_SCORES}".strip()
    if is_note := is_climbing or may_be_meant:
        advice = f"That is no fault if the task was meant to get harder there. If not: {advice}"
    return Finding(
        "collapsed",
        "info" if is_note else "warning",
        f"{fell} {place(run, curve, row)}{right_after(changes)}, and {outcome}.",
        advice,
        None if is_note else finite_or_none(float(curve.seconds[-1] - curve.seconds[row])) or None,
        steps=[step_at(curve, row)],
        attempt=attempt_at(run, name, int(curve.step[row])),
        evidence=Evidence("metric", name),
        precedes=("overfitting",),
        as_symptom=f"With it, {fell}.",
    )


def _smallest_fall(name: str, until_best: Floats, best: float) -> float:
    absolute = 0 if is_reward(name) else SMALLEST_FALL if best <= 1 else SMALLEST_FALL_IN_POINTS
    return max(absolute, FALL_OF_BEST * abs(best), FALL_OF_RANGE * (best - float(until_best.min())))


def _first_down(values: Floats, halfway: float) -> int:
    """The row that best parts the values into those above and those below."""
    above = np.concatenate([[0], np.cumsum(values - halfway)])
    return min(int(above.argmax()), len(values) - 1)
