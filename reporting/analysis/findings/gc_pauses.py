"""Python's garbage collector costs a real share of the run."""

from ...model.run_data import RunData
from ..activity import collects_garbage
from ..lines import by_line, sampled_workers, samples_of
from .evidence import LINES
from .finding import Finding, NotChecked, cost

LOOKS_FOR = "garbage collection"
SHARE = 0.1  # of the sampled time after start-up, in which imports collect a lot
LEAST_COST = 0.5
ONE_LINE = 0.5  # of the collections' time


def check(run: RunData) -> list[Finding]:
    """Judges the rank that lost most: the others wait for it."""
    if not sampled_workers(run):
        raise NotChecked("no stacks were sampled")
    by_rank = {}
    for rank, workers in sampled_workers(run).items():
        samples = [sampled for sampled in samples_of(workers) if sampled.phase != "startup"]
        collections = [sampled for sampled in samples if collects_garbage(sampled.stack)]
        seconds = sum(sampled.seconds for sampled in collections)
        if seconds >= max(LEAST_COST, SHARE * sum(sampled.seconds for sampled in samples)):
            by_rank[rank] = seconds, collections
    if not by_rank:
        return []
    seconds, collections = max(by_rank.values(), key=lambda found: found[0])
    most = next((one for one in by_line(collections) if one.line and one.seconds >= ONE_LINE * seconds), None)
    line = most.line if most else None
    if line and "collect(" in line.text:
        advice = "Call gc.collect() far less often, or not at all."
    else:
        advice = (
            "Each full collection visits every Python object. Call gc.freeze() once the data and the model are built, "
            "keep large datasets in arrays rather than in lists of objects, or raise gc.set_threshold()."
        )
    set_off = f", mostly set off at {line.describe()}" if line else ""
    return [
        Finding(
            "gc_pauses",
            "warning",
            f"Python's garbage collector took {cost(run, seconds)}{set_off}.",
            advice,
            seconds,
            ranks=list(by_rank),
            where=line.where if line else None,
            evidence=LINES,
            precedes=("stall", "slowdown", "input_bound", "straggler"),
        )
    ]
