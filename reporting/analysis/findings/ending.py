"""Shared by `failed` and `killed`: who ended, where, and whether memory was running out."""

from dataclasses import dataclass

from ...model import units
from ...model.run_data import RunData, Worker
from .. import gauges
from ..crashes import where_it_ended
from ..hangs import hang_of
from .evidence import CURVES, Evidence
from .finding import Finding, memory_evidence

NEARLY_FULL = 0.85


@dataclass
class LastMemory:
    """How full a pool of memory was when a worker ended."""

    clause: str  # for the title
    evidence: Evidence


def subject(run: RunData, worker: Worker) -> str:
    """Who ended, as the start of a sentence: the run, or one of its ranks."""
    if len(run.attempts.get(worker.attempt, ())) < 2 and worker.world_size < 2:
        return "The run"
    return f"Rank {worker.rank}" + (f" on {worker.node}" if worker.node and len(run.nodes) > 1 else "")


def at_step(worker: Worker) -> str:
    """The words " at step N", if the worker's last step is known."""
    return "" if worker.last_step is None else f" at step {worker.last_step:,}"


def at_line(worker: Worker) -> str:
    """The words " (train.py:88)", if the user's line is known."""
    return f" ({where})" if (where := where_it_ended(worker)) else ""


def how_to_resume(run: RunData) -> str:
    """Only our collectors have a `start_step`."""
    return "resume into the same folder with start_step" if run.is_recorded else "resume from the last checkpoint"


def advice_after_hang(run: RunData, worker: Worker) -> str:
    """Points to the hang that the worker's attempt ended in. Empty if there was none."""
    hang = hang_of(run, worker.attempt)
    # The others may have stood still only because this one had ended.
    if hang is None or any(one is worker for one in hang.ended):
        return ""
    return f"The job had made no progress for {units.duration(hang.seconds)} by then, so mend that hang first."


def last_memory(run: RunData, worker: Worker, *, with_gpus: bool, suspected: bool = False) -> LastMemory | None:
    """The fullest pool, if its last reading was near the limit or if the error itself speaks of memory."""
    last = []
    for gauge in gauges.memory_gauges(run):
        if (gauge.node == worker.node or len(run.nodes) == 1) and (with_gpus or not gauge.is_gpu):
            used = gauge.used.value[~(gauge.used.time > worker.end + 1)][-2:]  # the very last may follow the clean-up
            if len(used):
                last.append((used.max() / gauge.limit, gauge, used.max()))
    if not last:
        return None
    share, gauge, used = max(last, key=lambda entry: entry[0])
    if share < NEARLY_FULL and not suspected:
        return None
    clause = f"; {gauge.label} was last at {units.size(used)} of {units.size(gauge.limit)} ({units.percent(share)})"
    return LastMemory(clause, memory_evidence(gauge))


def ending_finding(worker: Worker, title: str, advice: str, memory: LastMemory | None) -> Finding:
    """The critical finding on a worker that failed or was killed."""
    steps = [] if worker.last_step is None else [worker.last_step]
    evidence = memory.evidence if memory else CURVES
    return Finding(
        worker.status,
        "critical",
        title,
        advice,
        ranks=[worker.rank],
        steps=steps,
        attempt=worker.attempt,
        where=where_it_ended(worker),
        evidence=evidence,
    )
