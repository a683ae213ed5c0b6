"""The score against what it cost in time or energy, and the runs that no other beats on both."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...model.coverage import nodes_without_gpu_readings
from ...model.run_data import RunData
from ..energy import gpu_joules
from ..timeline import run_seconds
from .ranking import Entry, Ranking

_FEWEST_RUNS = 3  # two are compared side by side


@dataclass
class TradeOff:
    """One kind of cost. Runs are given by their place in the ranking."""

    cost: str  # "duration" in seconds, or "energy" in joules
    costs: dict[int, float]  # of the runs for which it was measured
    front: list[int]  # cheapest first


def trade_offs(ranking: Ranking) -> list[TradeOff]:
    """One for each kind of cost that was measured for enough runs with a score."""
    measures: dict[str, Callable[[RunData], float | None]] = {"duration": run_seconds, "energy": _whole_joules}
    scored = {run: entry for run, entry in enumerate(ranking.entries) if entry.value is not None or entry.diverged}
    found = []
    for name, measure in measures.items():
        costs = {run: cost for run, entry in scored.items() if (cost := measure(entry.run)) and 0 < cost < math.inf}
        if len(costs) >= _FEWEST_RUNS and (front := _front(ranking, costs)):
            found.append(TradeOff(name, costs, front))
    return found


def best_trade_offs(ranking: Ranking) -> dict[str, list[dict[str, Any]]]:
    """For each kind of cost, its front as plain data."""
    entries = ranking.entries
    return {
        one.cost: [
            {"name": entries[run].name, "value": entries[run].value, "cost": one.costs[run]} for run in one.front
        ]
        for one in trade_offs(ranking)
    }


def has_ended_well(entry: Entry) -> bool:
    """Whether its score and its cost are both those of a whole training."""
    return entry.is_sound and entry.status != "running"


def _whole_joules(run: RunData) -> float | None:
    """A run of which some nodes were not measured would look cheap."""
    joules = gpu_joules(run) if run.readings else None
    return None if joules is None or nodes_without_gpu_readings(run) else joules


def _front(ranking: Ranking, costs: dict[int, float]) -> list[int]:
    """The Pareto front: each is better than every run that cost less. A run that stopped early is cheap for nothing."""
    entries = ((run, ranking.entries[run]) for run in costs)
    points = [(costs[run], ranking.badness(one.value), run) for run, one in entries if has_ended_well(one)]
    front, best = [], math.inf
    for _, badness, run in sorted(points):
        if badness < best:
            front.append(run)
            best = badness
    return front
