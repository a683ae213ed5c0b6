"""Who did the work, and how it ended: each rank in each attempt, and the trainings that they make up."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from .code import Code
from .layers import LayerHistory, Observation
from .series import StepTimes
from .stacks import Pause, Snapshot, Stack, Standstill, Window


@dataclass
class Span:
    """Time between steps that belongs to a named phase."""

    phase: str
    step: int
    time: float
    duration: float


@dataclass
class Goal:
    """A `Tracker`'s goal, and when it was met."""

    message: str
    step: int
    time: float


@dataclass
class Worker:
    """One rank in one attempt, as torchrun and Ray Train use the word."""

    rank: int = 0
    attempt: int = 0
    training: int = 0
    world_size: int = 1
    node: str = ""
    start: float = math.nan
    end: float = math.nan
    seconds: float = math.nan  # less than end - start where a callback let go of the run between calls
    status: str = "unknown"
    reason: str | None = None
    error: str | None = None
    where: str | None = None  # the user's innermost line in the traceback, as "file:line"
    process: dict[str, Any] | None = None  # by which to ask whether it still lives
    ended_silently: bool = False  # it recorded no end, as after SIGKILL
    failure_order: tuple[int, float] | None = None  # of ranks that failed together, the lowest was the cause
    lost_a_peer: bool = False  # it failed in talking to another rank
    only_evaluated: bool = False
    continues: bool = False  # with the very model of an earlier attempt, still in memory
    last_step: int | None = None
    steps: StepTimes | None = None
    spans: list[Span] = field(default_factory=list)
    idle: list[Span] = field(default_factory=list)  # between a callback's calls
    goal: Goal | None = None
    changed_params: list[str] = field(default_factory=list)  # since the attempt before
    output: str = ""
    provenance: dict[str, Any] = field(default_factory=dict)
    code: Code | None = None  # only rank 0 records it
    layers: LayerHistory | None = None
    observations: list[Observation] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)  # of sampled stacks
    pauses: list[Pause] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)  # the latest of each cause
    standstill: Standstill | None = None
    ids: list[str] = field(default_factory=list)  # of its attempt in the store, and of the commands that it ran in


def change_stacks(worker: Worker, stack: Callable[[Stack], Stack], name: Callable[[str], str] = str) -> None:
    """Replaces each of the worker's stacks, and the name of each thread, by what these functions make of it."""

    def snapshot(one: Snapshot) -> Snapshot:
        threads, loaders = ([(name(whose), stack(its)) for whose, its in to] for to in (one.threads, one.loaders))
        return replace(one, stack=stack(one.stack), threads=threads, loaders=loaders)

    worker.windows = [
        replace(window, samples=[one._replace(stack=stack(one.stack)) for one in window.samples])
        for window in worker.windows
    ]
    worker.pauses = [replace(pause, stack=stack(pause.stack)) for pause in worker.pauses]
    worker.snapshots = list(map(snapshot, worker.snapshots))
    if worker.standstill and worker.standstill.snapshot:
        worker.standstill = replace(worker.standstill, snapshot=snapshot(worker.standstill.snapshot))


def failures(workers: list[Worker]) -> list[Worker]:
    """The workers that failed or were killed, with the likeliest cause of the others' end first."""
    broken = [worker for worker in workers if worker.status in ("failed", "killed")]
    return sorted(broken, key=lambda worker: worker.failure_order or ())


def worst_status(workers: list[Worker]) -> str:
    """The status of an attempt, which is that of the worker that fared worst."""
    worst_first = ["failed", "killed", "pruned", "running", "unknown", "finished"]
    return min((worker.status for worker in workers), key=worst_first.index)


@dataclass
class Training:
    """One model's training, over all its restarts: a fold, a trial or a job among several that share a folder."""

    number: int
    attempts: list[int]
    status: str = "unknown"
    error: str | None = None
    first_failure: Worker | None = None
    params: dict[str, Any] = field(default_factory=dict)
    texts: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # as given to its collector
    array_task: str = ""
