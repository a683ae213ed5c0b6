"""Which runs are the best trade-offs between score and cost."""

import math

from reporting.analysis.comparison.ranking import rank
from reporting.analysis.comparison.trade_offs import best_trade_offs

from .made_up import MadeUp


def run(name, seconds, loss, watts=None, status=None):
    made = MadeUp(steps=10, forward=seconds / 10).logs(val_loss=[0.5 if math.isnan(loss) else loss, loss])
    if watts:
        made.gpu()._samples("gpu_0/power", [1000 * watts] * 10)
    if status:
        made.ends(status, "")
    made._run.name = name
    return made._run


def fronts(runs, direction=None):
    found = best_trade_offs(rank(runs, "val_loss", direction))
    return {cost: [point["name"] for point in front] for cost, front in found.items()}


def test_the_front_holds_only_runs_that_ended_well_and_that_none_beats():
    runs = [
        run("quick", 10, 3),
        run("middle", 20, 2),
        run("slower", 25, 2),
        run("wasteful", 30, 2.5),
        run("best", 40, 1),
    ]
    runs += [run(status, 1, 1.5, status=status) for status in ("failed", "killed", "pruned", "running")]
    runs.append(run("diverged", 2, math.nan))
    assert fronts(runs) == {"duration": ["quick", "middle", "best"]}
    assert fronts(runs, "max") == {"duration": ["quick"]}


def test_energy_counts_only_where_it_was_measured():
    runs = [run("hot", 10, 3, watts=700), run("cool", 20, 2, watts=100), run("best", 40, 1, watts=300)]
    runs.append(run("unmeasured", 15, 2.5))
    assert fronts(runs) == {"duration": ["hot", "unmeasured", "cool", "best"], "energy": ["cool", "best"]}
    assert list(fronts(runs[1:])) == ["duration"]
