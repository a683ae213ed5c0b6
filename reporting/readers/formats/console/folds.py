"""Tells the folds, trials or seeds of one job from restarts, by the number that the text gives each."""

from bisect import bisect_right

import numpy as np

from .curves import Curves
from .selection import Printed

Mark = tuple[str, int]  # such as ("fold", 2)
_WORDS = ("fold", "trial", "seed")


def without_summary(found: list[Printed], marks: dict[int, Mark]) -> list[Printed]:
    """A closing list of each fold's result would otherwise count as the last fold's."""
    last = max((int(one.lines[-1]) for one in found if one.kind.counter or one.kind.has_epoch), default=-1)
    before = max((line for line in marks if line <= last), default=None)
    if before is None:
        return found
    word, number = marks[before]
    others = [line for line, mark in marks.items() if line > last and mark[0] == word and mark[1] != number]
    kept = (one.only(~np.isin(one.lines, others)) for one in found) if others else found
    return [one for one in kept if len(one.lines)]


def trainings_of(curves: Curves, marks: dict[int, Mark]) -> dict[int, dict[str, int]]:
    """For each attempt, the numbers that set its training apart. It is empty for a log of one training."""
    attempts = sorted(curves.spans)
    if len(attempts) < 2:
        return {}
    apart: dict[int, dict[str, int]] = {attempt: {} for attempt in attempts}
    for word in _WORDS:
        own = {line: number for line, (its_word, number) in marks.items() if its_word == word}
        numbers = _numbers([curves.spans[attempt][0] for attempt in attempts], own)
        # A resumed job may draw a new seed.
        if len(set(numbers)) > 1 and (word != "seed" or _all_begin_alike(curves)):
            for attempt, number in zip(attempts, numbers, strict=True):
                apart[attempt][word] = number
    return apart if any(apart.values()) else {}


def _numbers(starts: list[int], marks: dict[int, int]) -> list[int]:
    """A number is printed as a training begins, or else as it ends, as Optuna does."""
    lines = sorted(marks)
    places = [bisect_right(lines, start) for start in starts]
    if places[0]:
        return [marks[lines[place - 1]] for place in places]
    numbers = [marks[lines[place]] for place in places if place < len(lines)]
    if len(set(numbers)) < 2:
        return []
    return numbers + [max(numbers) + 1] * (len(starts) - len(numbers))  # the last has not ended


def _all_begin_alike(curves: Curves) -> bool:
    traces = next(iter(curves.traces.values()))
    return len({int(trace.step[0]) for trace in traces}) == 1
