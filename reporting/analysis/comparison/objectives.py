"""A study with several objectives: each trial's results, and the trials that no other beats on all of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .ranking import Entry, Ranking
from .trade_offs import has_ended_well


@dataclass
class Objectives:
    """Trials are given by their place in the ranking."""

    values: dict[str, list[float | None]]  # for each objective, what each trial returned. The first one ranks
    front: list[int]


def several_objectives(ranking: Ranking) -> Objectives | None:
    """None unless the runs are ranked by the first of a study's several objectives."""
    if ranking.by != "final":
        return None
    recorded = list(map(_recorded, ranking.entries))
    stated = (_part(facts, "directions") for facts in recorded if facts.get("metric") == ranking.metric)
    directions = next(filter(None, stated), {})
    if len(directions) < 2:
        return None
    values = {name: [_number(_part(facts, "returned").get(name)) for facts in recorded] for name in directions}
    signs = [-1 if direction == "max" else 1 for direction in directions.values()]
    badness = np.array(list(values.values()), float).T * signs
    is_complete = np.array(list(map(has_ended_well, ranking.entries))) & ~np.isnan(badness).any(axis=1)
    rivals = badness[is_complete]

    def is_beaten(own: Any) -> bool:
        return bool(((rivals <= own).all(axis=1) & (rivals < own).any(axis=1)).any())

    return Objectives(values, [int(run) for run in np.flatnonzero(is_complete) if not is_beaten(badness[run])])


def _recorded(entry: Entry) -> dict[str, Any]:
    return next(filter(None, (_part(worker.provenance, "objective") for worker in reversed(entry.run.workers))), {})


def _part(facts: dict[str, Any], key: str) -> dict[str, Any]:
    part = facts.get(key)
    return part if isinstance(part, dict) else {}


def _number(value: Any) -> float | None:
    return value if type(value) is float and not math.isnan(value) else None
