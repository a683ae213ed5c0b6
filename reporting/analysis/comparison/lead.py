"""Whether the leading setting's margin is more than the luck of its seeds or folds."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

from ..params import identity, repeat_kind
from .ranking import Ranking
from .seeds import Group

# Student's t that chance exceeds once in 20 times, in either direction, from 1 degree of freedom on.
_T_LIMITS = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)
_FEWEST_PAIRS = 3


@dataclass
class Lead:
    """What speaks for the leading setting, and what against it."""

    is_beyond_chance: bool  # its margin over the next, given how many runs each has
    folds_won: int  # the number of folds, if it is ahead of the next on every one and by more than chance; else 0
    uneven: Group | None  # a setting that could lead as well, and whose mean is over other folds
    is_behind_uneven: bool  # on the folds that those two share


def judge_lead(ranking: Ranking, groups: list[Group]) -> Lead:
    """For groups from best to worst, of which the first two have a mean."""
    leader, *others = (group for group in groups if group.mean is not None)
    folds = _scores_by_fold(ranking, groups)
    ours = folds[0]
    gains = [[theirs[fold] - ours[fold] for fold in ours if fold in theirs] for theirs in folds[1:]]
    is_beyond_chance = _differ(leader, others[0])
    # Folds differ in how hard they are, so a setting that lacks a hard one looks better than it is.
    for other, theirs, gain in zip(others, folds[1:], gains, strict=False):
        if theirs.keys() != ours.keys() and (other is others[0] or sum(gain) < 0):
            return Lead(is_beyond_chance, 0, other, sum(gain) < 0)
    return Lead(is_beyond_chance, len(ours) if _is_steady(gains[0]) else 0, None, False)


def _scores_by_fold(ranking: Ranking, groups: list[Group]) -> list[dict[Any, float]]:
    """For each group, its mean on each fold, with lower for better. Where no folds differ, all runs are of one."""
    names = [name for name in ranking.differing if repeat_kind(name) == "fold"]
    entries = {entry.name: entry for entry in ranking.entries}
    found = []
    for group in groups:
        scores: dict[Any, list[float]] = {}
        for entry in map(entries.__getitem__, group.runs):
            fold = tuple(identity(entry.params.get(name)) for name in names)
            scores.setdefault(fold, []).append(ranking.badness(entry.value))
        found.append({fold: statistics.fmean(values) for fold, values in scores.items()})
    return found


def _differ(one: Group, other: Group) -> bool:
    """A t-test on two means, with their spreads pooled."""
    freedom = one.n + other.n - 2
    if freedom < 1 or one.mean is None or other.mean is None:
        return False
    pooled = math.hypot(*((group.spread or 0) * math.sqrt((group.n - 1) / freedom) for group in (one, other)))
    return abs(one.mean - other.mean) > _t_limit(freedom) * pooled * math.sqrt(1 / one.n + 1 / other.n)


def _is_steady(gains: list[float]) -> bool:
    """A paired t-test, which leaves out how the folds differ from each other."""
    if len(gains) < _FEWEST_PAIRS or not all(0 < gain < math.inf for gain in gains):
        return False
    return statistics.mean(gains) > _t_limit(len(gains) - 1) * statistics.stdev(gains) / math.sqrt(len(gains))


def _t_limit(freedom: int) -> float:
    # Past the table, this is within 0.02 of the exact value.
    return _T_LIMITS[freedom - 1] if freedom <= len(_T_LIMITS) else 1.96 + 2.6 / freedom
