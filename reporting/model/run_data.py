"""What every reader produces and every analysis takes. Its parts can be imported from here too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from . import tables
from .code import Code
from .media import MediaTrace
from .names import Meaning, meaning, with_direction
from .profiler import ProfilerTrace
from .scratch import Scratch
from .series import PHASES, Floats, Ints, Readings, StepTimes, Trace, in_phase_order, unknown
from .workers import Goal, Span, Training, Worker, failures, worst_status

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["RunData", "flatten"]
__all__ += ["PHASES", "Floats", "Ints", "Readings", "StepTimes", "Trace", "in_phase_order", "unknown"]
__all__ += ["Goal", "Span", "Training", "Worker", "failures", "worst_status"]

T = TypeVar("T")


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


@dataclass(eq=False, repr=False)
class RunData:
    """One run. docs/api.md lists the public attributes; the others may change between releases."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # how the log falls short of the run, as in "is cut short"
    status: str = "unknown"
    error: str | None = None
    traces: dict[str, list[Trace]] = field(default_factory=dict)
    texts: dict[str, Any] = field(default_factory=dict)  # the last of each logged value that is not a number
    media_traces: dict[str, list[MediaTrace]] = field(default_factory=dict)
    profiler_traces: list[ProfilerTrace] = field(default_factory=list)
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
    params_are_text: bool = False  # the tool keeps a 20 as "20"
    is_recorded: bool = False  # by our own collectors, rather than read from another tool's log
    step_count: int | None = None  # where a log says how many steps were done, but not when
    source: str = ""
    source_is_text: bool = False  # all of it was read from printed output
    printed: dict[str, str] = field(default_factory=dict)  # each metric that was read from text, and one of its lines
    printed_extras: set[str] = field(default_factory=set)  # those of them that must not displace a recorded headline
    printed_notes: list[str] = field(default_factory=list)  # what reading that text had to assume
    path: Path | None = None
    location: str = ""  # the path as a report shows it: masked, and relative to what was asked for
    key: str = ""  # which of the runs at that path, where it holds several
    focus: tuple[str | None, str | None] = (None, None)  # the metric and direction that the reader asked for
    directions: dict[str, str] = field(default_factory=dict)  # "min" or "max", where the log itself says so
    objective: tuple[str | None, str | None] | None = None  # a study's own metric and direction
    returned: float | None = None  # the value of that metric which the study was told, where that was seen
    rejected_by_study: bool = False  # it counts the trial as failed, as when it returned NaN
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

    def stated_direction(self, metric: str) -> str | None:
        """The direction that the reader asked for, or else the one that the log gives this metric."""
        return (self.focus[1] if metric == self.focus[0] else None) or self.directions.get(metric)

    def meaning(self, metric: str) -> Meaning:
        """What a metric's name says, except where its direction was stated for it or for its twin on other data."""
        about = meaning(metric)
        if not (self.directions or self.focus[1]):
            return about
        direction = self.stated_direction(metric) or self.memo("directions", self._by_quantity).get(about.quantity)
        return with_direction(metric, direction) if direction else about

    def _by_quantity(self) -> dict[str, str | None]:
        stated = [*self.directions, *(self.focus[:1] if self.focus[1] else ())]
        return {meaning(name).quantity: self.stated_direction(name) for name in stated if name}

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
        return tables.metrics(self.traces)

    @cached_property
    def system(self) -> "DataFrame":
        """Every reading of every node, a row each."""
        return tables.system(self.readings)

    @cached_property
    def steps(self) -> "DataFrame":
        """Every timed step of every rank, with its seconds in each phase."""
        return tables.steps(self.workers)

    @cached_property
    def layers(self) -> "DataFrame":
        """Every value that a probe measured in a layer, a row each."""
        return tables.layers(self.workers)

    @cached_property
    def media(self) -> "DataFrame":
        """Every logged picture, histogram, table, confusion matrix and text, a row each."""
        return tables.media(self.media_traces)

    @cached_property
    def hot_spots(self) -> "DataFrame":
        """The sampled time by the innermost line of the user's own code, the most first."""
        return tables.hot_spots(self.workers)

    def __repr__(self) -> str:
        return f"<RunData {self.name!r}: {self.status}, {len(self.traces)} metrics, {len(self.nodes)} nodes>"

    def _repr_html_(self) -> str | None:
        return RunData.notebook_view(self) if RunData.notebook_view else None
