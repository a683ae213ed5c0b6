"""Speed-up and efficiency of runs that differ in world size."""

import re
import statistics
from dataclasses import dataclass

from ...model.run_data import RunData
from ..params import differing_names, is_repeat
from ..summary import finite_or_none, throughput
from ..timeline import run_seconds
from .notes import param_names, run_names
from .ranking import Entry, Ranking
from .seeds import group_by_params

# A scaling study changes these along with the size.
_GOES_WITH_SIZE = re.compile(
    r"replicas|world_?size|nodes|gpus|ranks|nproc|num_?proc|workers|devices|batch_?size|accum"
    r"|(^|/)(lr|learning_rate|(use_)?ddp|distributed)$",
    re.IGNORECASE,
)


@dataclass
class ScalePoint:
    """The runs of one world size, against those of the smallest."""

    world_size: int
    n: int
    samples_per_sec: float | None
    duration: float | None
    speedup: float
    efficiency: float


def world_size(run: RunData) -> int:
    """How many ranks the run's last attempt had."""
    sizes = [max(worker.world_size, worker.rank + 1) for worker in next(reversed(run.attempts.values()), [])]
    replicas = run.params.get("num_replicas")
    return max([1, *sizes]) if max(sizes, default=1) > 1 or type(replicas) is not int else max(1, replicas)


def scaling(ranking: Ranking) -> tuple[list[ScalePoint], str]:
    """A point for each size, and a note on the runs that are left out, or on why there are no points."""
    readable = [entry for entry in ranking.entries if entry.run.workers]
    if _size_count(readable) < 2:
        return [], ""
    ended = [entry for entry in readable if entry.run.status in ("finished", "unknown")]
    settings = [name for name in ranking.chosen if not (is_repeat(name) or _GOES_WITH_SIZE.search(name))]
    family = max(group_by_params(ended, settings), key=_size_count, default=[])
    absent = "The runs differ in their number of ranks, but there is no speed-up to show"
    if _size_count(ended) < 2:
        return [], f"{absent}: runs of fewer than two sizes have finished."
    if _size_count(family) < 2:
        apart = differing_names([{name: entry.params.get(name) for name in settings} for entry in ended])
        return [], f"{absent}: they also differ in {param_names(apart)}."
    if not (points := _points(family)):
        return [], f"{absent}: some have neither a throughput nor a duration."
    counted = {entry.name for entry in family}
    if left_out := [entry for entry in readable if entry.name not in counted]:
        return points, f"Scaling leaves out the runs with other parameters or no finish: {run_names(left_out)}."
    return points, ""


def _size_count(entries: list[Entry]) -> int:
    return len({world_size(entry.run) for entry in entries})


def _points(family: list[Entry]) -> list[ScalePoint]:
    """Against the smallest size, by median throughput, or by duration where a run has no throughput."""
    by_size: dict[int, list[RunData]] = {}
    for entry in family:
        by_size.setdefault(world_size(entry.run), []).append(entry.run)
    sizes = sorted(by_size)
    rates = [_median([throughput(run) for run in by_size[size]]) for size in sizes]
    durations = [_median([finite_or_none(run_seconds(run)) for run in by_size[size]]) for size in sizes]
    speeds = [rate for rate in rates if rate] if all(rates) else [1 / seconds for seconds in durations if seconds]
    if len(speeds) < len(sizes):
        return []
    return [
        ScalePoint(size, len(by_size[size]), rate, seconds, speed / speeds[0], speed / speeds[0] * sizes[0] / size)
        for size, rate, seconds, speed in zip(sizes, rates, durations, speeds, strict=True)
    ]


def _median(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return statistics.median(present) if present else None
