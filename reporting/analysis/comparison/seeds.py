"""Runs that differ only in their seed or fold, and whether the leader's margin is more than luck."""

import statistics
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ...model.run_data import RunData
from ..params import identity, is_repeat, repeat_kind
from .ranking import Entry, Ranking

DIVERGED, RUNNING = "diverged", "still running"
# Shares of the values that the furthest run has logged:
_FAR_ENOUGH = 0.5  # while all runs still run, those that have come this far are compared
_BARELY_BEGUN = 0.2  # in a log that does not say how it ended. Early stopping seldom makes seeds differ so much


@dataclass
class Group:
    """Runs that differ only in their seed or fold, with the mean of the values that they are ranked by."""

    params: dict[str, Any]
    runs: list[str]  # those in the mean
    n: int
    mean: float | None  # None where no run counts
    spread: float | None  # the sample standard deviation
    left_out: dict[str, str]  # the other runs, each with the reason
    baseline: bool

    @property
    def size(self) -> int:
        """How many runs have this setting, counted or not."""
        return self.n + len(self.left_out)

    @property
    def has_broken_runs(self) -> bool:
        """Whether its mean is only that of the runs that survived."""
        return any(reason in (DIVERGED, "failed", "pruned") for reason in self.left_out.values())


def group_by_params(entries: list[Entry], names: list[str]) -> list[list[Entry]]:
    """The entries, grouped by their values of these parameters."""
    grouped: dict[tuple[Any, ...], list[Entry]] = {}
    for entry in entries:
        grouped.setdefault(tuple(identity(entry.params.get(name)) for name in names), []).append(entry)
    return list(grouped.values())


def repeat_noun(ranking: Ranking) -> str:
    """What these runs' repeats are: "seed", "fold" or, with both, "repeat". Empty if no such parameter differs."""
    kinds = {kind for name in ranking.differing if (kind := repeat_kind(name))}
    return "repeat" if len(kinds) > 1 else "".join(kinds)


def seed_groups(ranking: Ranking, baselines: Collection[RunData] = ()) -> list[Group]:
    """Best mean first, and those with none last. Empty unless some setting was run with several seeds or folds."""
    if not repeat_noun(ranking):
        return []
    settings = [name for name in ranking.chosen if not is_repeat(name)]
    described = [entry for entry in ranking.entries if entry.params]
    has_ended = any(entry.is_sound and entry.status != "running" for entry in described)
    needed = None if has_ended else _FAR_ENOUGH * max(map(_progress, described))
    groups = []
    for is_baseline in (False, True):
        side = [entry for entry in described if (entry.run in baselines) == is_baseline]
        groups += [_group(members, settings, is_baseline, needed) for members in group_by_params(side, settings)]
    groups.sort(key=lambda group: ranking.badness(group.mean))
    return groups if any(group.size > 1 for group in groups) else []


def margin_and_spread(groups: list[Group]) -> tuple[float, float] | None:
    """The leading group's lead over the next, and the spread to hold it against, where there are both."""
    means = [group.mean for group in groups[:2] if group.mean is not None]
    every = [group.spread for group in groups if group.spread is not None]
    if len(means) < 2 or not every:
        return None
    own = [group.spread for group in groups[:2] if group.spread is not None]
    return abs(means[0] - means[1]), max(own or [statistics.median(every)])


def _group(members: list[Entry], settings: list[str], is_baseline: bool, needed: float | None) -> Group:
    furthest = max(map(_progress, members))
    left_out = {entry.name: reason for entry in members if (reason := _why_left_out(entry, furthest, needed))}
    counted = {entry.name: entry.value for entry in members if entry.name not in left_out and entry.value is not None}
    values = list(counted.values())
    mean, spread = statistics.mean(values) if values else None, statistics.stdev(values) if values[1:] else None
    params = {name: members[0].params.get(name) for name in settings}
    return Group(params, list(counted), len(counted), mean, spread, left_out, is_baseline)


def _why_left_out(entry: Entry, furthest: int, needed: float | None) -> str:
    """`needed` is the progress from which a run that still runs is counted, if any is."""
    if entry.diverged:
        return DIVERGED
    if entry.status in ("failed", "killed", "pruned"):
        return entry.status
    if entry.status == "running" and (needed is None or entry.value is None or _progress(entry) < needed):
        return RUNNING
    if entry.value is None:
        return "no score"
    return "barely begun" if entry.status == "unknown" and _progress(entry) <= _BARELY_BEGUN * furthest else ""


def _progress(entry: Entry) -> int:
    return entry.score.count if entry.score else 0
