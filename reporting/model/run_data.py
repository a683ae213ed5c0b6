"""What every reader produces and every analysis takes."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from .code import Code
from .frames import data_frame
from .layers import MEASURES, LayerHistory, Observation
from .mapped import mapped_fields
from .media import MediaTrace
from .scratch import Scratch
from .stacks import Pause, Snapshot, Standstill, Window, own_line

if TYPE_CHECKING:
    from pandas import DataFrame

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
T = TypeVar("T")

PHASES = ("startup", "data", "forward", "backward", "optimizer", "communication", "compute", "validation", "checkpoint")


def unknown(length: int) -> Floats:
    """A column of NaN that takes no memory."""
    return np.broadcast_to(np.float64("nan"), length)


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one, with their keys joined by a slash. Where two names clash, the nested one is marked so."""
    plain = {f"{prefix}{key}" for key, value in values.items() if not (isinstance(value, dict) and value)}
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if not (isinstance(value, dict) and value):
            flat[f"{prefix}{key}"] = value
            continue
        for name, leaf in flatten(value, f"{prefix}{key}/").items():
            while name in plain or name in flat:
                name += " (nested)"
            flat[name] = leaf
    return flat


def in_phase_order(names: Collection[str]) -> list[str]:
    """The standard phases, then the user's own, then `other`."""
    standard = [name for name in PHASES if name in names]
    own = sorted(name for name in names if name not in PHASES and name != "other")
    return standard + own + (["other"] if "other" in names else [])


@mapped_fields("step", "time", "value", "epoch", "global_step")
@dataclass
class Trace:
    """One metric's values from one rank in one attempt, in logged order."""

    step: Ints
    time: Floats
    value: Floats
    epoch: Floats
    global_step: NDArray[Any]
    rank: int = 0
    attempt: int = 0
    per: str = "step"  # what one value stands for: a "step", an "epoch", or a whole "call" such as a fit
    additive: bool = False  # ranks add up, as throughputs do, rather than average


@mapped_fields("step", "time", "epoch", "samples", "phases", "duration")
@dataclass
class StepTimes:
    """One worker's steps: when each began, and its seconds in each phase."""

    step: Ints
    time: Floats
    epoch: Floats
    samples: Floats  # 0 in warm-up, and where unknown
    phases: dict[str, Floats]
    duration: Any = None  # the seconds of each step, which are added up unless given

    def __post_init__(self) -> None:
        if self.duration is None:
            self.duration = sum(self.phases.values(), np.zeros(len(self.step)))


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


@mapped_fields("time", "value", "mode")
@dataclass
class Readings:
    """One of a node's sampled quantities, in time order."""

    time: Floats
    value: Floats
    mode: NDArray[Any] | None = None  # for each sample, its execution mode's place in `mode_names`
    mode_names: Sequence[str] = ("",)

    def modes(self) -> NDArray[np.object_]:
        """The execution mode of each sample, which is empty where it is unknown."""
        names = np.array(self.mode_names, object)
        return names[np.zeros(len(self.time), int) if self.mode is None else self.mode]


@dataclass(eq=False, repr=False)
class RunData:
    """One run. docs/api.md lists the public attributes; the others may change between releases."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    status: str = "unknown"
    error: str | None = None
    traces: dict[str, list[Trace]] = field(default_factory=dict)
    texts: dict[str, Any] = field(default_factory=dict)  # the last of each logged value that is not a number
    media_traces: dict[str, list[MediaTrace]] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)  # named values from a store's client or another tool
    notes: str | None = None  # the user's `notes`
    labels: list[str] = field(default_factory=list)  # the user's `tags`
    code_withheld: bool = False  # by --no-code
    readings: dict[str, dict[str, Readings]] = field(default_factory=dict)
    memory_peaks: dict[str, float] = field(default_factory=dict)  # node -> bytes, as the kernel counted them
    workers: list[Worker] = field(default_factory=list)
    first_failure: Worker | None = None  # the worker whose failure or kill ended the run
    separate_trainings: list[Training] = field(default_factory=list)  # empty unless the run holds several
    training: Training | None = None  # set where this is only one training of such a run
    first_step: int = 0  # 1 where the tool counts from 1
    first_epoch: int = 0
    framework: str = ""  # "keras", where the shape of another tool's log shows that Keras wrote it
    step_count: int | None = None  # where a log says how many steps were done, but not when
    source: str = ""
    path: Path | None = None
    location: str = ""  # the path as a report shows it: masked, and relative to what was asked for
    key: str = ""  # which of the runs at that path, where it holds several
    focus: tuple[str | None, str | None] = (None, None)  # the metric and direction that the reader asked for
    objective: tuple[str | None, str | None] | None = None  # a study's own metric and direction
    scratch: Scratch = field(default_factory=Scratch)  # for long arrays that are computed from it
    _memo: dict[Any, Any] = field(default_factory=dict)

    # The package sets this when it is imported, because the model must not import a view.
    notebook_view: ClassVar[Callable[["RunData"], str] | None] = None

    def memo(self, key: Any, compute: Callable[[], T]) -> T:
        """Computes something about this run once, and remembers it under the key."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def set_focus(self, metric: str | None, direction: str | None) -> None:
        """Judges the run by this metric from now on, and forgets what was computed for another."""
        self.focus = (metric, direction)
        self._memo.clear()

    @property
    def errors(self) -> list[str | None]:
        """For each attempt, the traceback of the rank that failed first, or None."""
        return [
            next((worker.error for worker in failures(one) if worker.error), None) for one in self.attempts.values()
        ]

    @property
    def code(self) -> Code | None:
        """That of the last attempt that recorded any."""
        return next((worker.code for worker in reversed(self.workers) if worker.code), None)

    @cached_property
    def attempts(self) -> dict[int, list[Worker]]:
        """The workers of each attempt, by rank."""
        grouped: dict[int, list[Worker]] = {}
        for worker in sorted(self.workers, key=lambda worker: (worker.attempt, worker.rank)):
            grouped.setdefault(worker.attempt, []).append(worker)
        return grouped

    @cached_property
    def metrics(self) -> "DataFrame":
        """Every logged number, a row each."""
        named = [(name, trace) for name, traces in self.traces.items() for trace in traces]
        lengths = [len(trace.step) for _, trace in named]
        return data_frame(
            {
                "metric": _repeated([name for name, _ in named], lengths, object),
                "step": _joined([trace.step for _, trace in named], np.int64),
                "time": _joined([trace.time for _, trace in named]),
                "value": _joined([trace.value for _, trace in named]),
                "rank": _repeated([trace.rank for _, trace in named], lengths),
                "attempt": _repeated([trace.attempt for _, trace in named], lengths),
                "epoch": _joined([trace.epoch for _, trace in named]),
                "global_step": _joined([trace.global_step for _, trace in named]),
            },
            copy=False,
        )

    @cached_property
    def system(self) -> "DataFrame":
        """Every reading of every node, a row each."""
        named = [(node, name, one) for node, readings in self.readings.items() for name, one in readings.items()]
        lengths = [len(one.time) for *_, one in named]
        return data_frame(
            {
                "node": _repeated([node for node, *_ in named], lengths, object),
                "mode": _joined([one.modes() for *_, one in named], object),
                "metric": _repeated([name for _, name, _ in named], lengths, object),
                "time": _joined([one.time for *_, one in named]),
                "value": _joined([one.value for *_, one in named]),
            },
            copy=False,
        )

    @cached_property
    def steps(self) -> "DataFrame":
        """Every timed step of every rank, with its seconds in each phase."""
        timed = [(worker, worker.steps) for worker in self.workers if worker.steps]
        lengths = [len(steps.step) for _, steps in timed]
        columns = {
            "rank": _repeated([worker.rank for worker, _ in timed], lengths),
            "attempt": _repeated([worker.attempt for worker, _ in timed], lengths),
            "step": _joined([steps.step for _, steps in timed], np.int64),
            "time": _joined([steps.time for _, steps in timed]),
            "duration": _joined([steps.duration for _, steps in timed]),
        }
        for phase in in_phase_order({name for _, steps in timed for name in steps.phases} - set(columns)):
            columns[phase] = _joined([steps.phases.get(phase, np.zeros(len(steps.step))) for _, steps in timed])
        return data_frame(columns, copy=False)

    @cached_property
    def layers(self) -> "DataFrame":
        """Every value that a probe measured in a layer, a row each."""
        probed = [(worker, worker.layers, name) for worker in self.workers if worker.layers for name in MEASURES]
        steps, layers, values = [], [], []
        for _, history, quantity in probed:
            probe, layer = np.nonzero(history.has_value(quantity))
            steps.append(history.step[probe])
            layers.append(np.array(history.names, object)[layer])
            values.append(history.quantities[quantity][probe, layer])
        lengths = [len(step) for step in steps]
        return data_frame(
            {
                "rank": _repeated([worker.rank for worker, *_ in probed], lengths),
                "attempt": _repeated([worker.attempt for worker, *_ in probed], lengths),
                "step": _joined(steps, np.int64),
                "layer": _joined(layers, object),
                "quantity": _repeated([quantity for *_, quantity in probed], lengths, object),
                "value": _joined(values),
            },
            copy=False,
        )

    @cached_property
    def media(self) -> "DataFrame":
        """Every logged picture, histogram, table, confusion matrix and text, a row each."""
        rows = []
        for name, traces in self.media_traces.items():
            for trace in traces:
                steps = trace.step
                for row in np.argsort(trace.time, kind="stable"):
                    value = trace.value(row)
                    for one in value if type(value) is tuple else [value]:
                        rows.append((name, trace.kind, int(steps[row]), trace.rank, trace.attempt, one))
        frame = data_frame(rows, columns=["name", "kind", "step", "rank", "attempt", "value"], dtype=object)
        return frame.astype(dict.fromkeys(["step", "rank", "attempt"], "int64"))

    @cached_property
    def hot_spots(self) -> "DataFrame":
        """The sampled time by the innermost line of the user's own code, the most first."""
        seconds: dict[tuple[int, str, str, int, str], float] = defaultdict(float)
        for worker in self.workers:
            for sampled in (one for window in worker.windows for one in window.samples):
                if line := own_line(sampled.stack):
                    seconds[worker.rank, sampled.phase, line.file, line.line, line.function] += sampled.seconds
        rows = sorted(((*key, total) for key, total in seconds.items()), key=lambda row: -row[-1])
        kinds = {
            "rank": "int64",
            "phase": object,
            "file": object,
            "line": "int64",
            "function": object,
            "seconds": float,
        }
        return data_frame(rows, columns=list(kinds)).astype(kinds)

    def __repr__(self) -> str:
        return f"<RunData {self.name!r}: {self.status}, {len(self.traces)} metrics, {len(self.nodes)} nodes>"

    def _repr_html_(self) -> str | None:
        return RunData.notebook_view(self) if RunData.notebook_view else None


def _joined(parts: list[Any], dtype: Any = np.float64) -> NDArray[Any]:
    return np.concatenate(parts, dtype=dtype) if parts else np.empty(0, dtype)


def _repeated(values: list[Any], lengths: list[int], dtype: Any = np.int64) -> NDArray[Any]:
    return np.repeat(np.array(values, dtype), np.array(lengths, np.int64))
