"""What a check returns, and what most checks start from."""

from dataclasses import dataclass, field

from ...model import units
from ...model.run_data import RunData
from ..gauges import MemoryGauge
from ..steps import JoinedSteps, joined_steps
from ..timeline import run_seconds
from .evidence import GPU_MEMORY, HOST_MEMORY, Evidence, Place

SEVERITIES = ("critical", "warning", "info")
ENDINGS = ("failed", "killed")  # the kinds that say how the run ended
# These have no price in seconds, or one that keeps growing: they put the whole run in doubt.
SPOIL_THE_RUN = (
    "hung",
    "not_learning",
    "stale_gradients",
    "double_softmax",
    "exploding_gradients",
    "vanishing_gradients",
    "dead_units",
    "untrained_weights",
    "wrong_mode",
    "replicas_differ",
)


@dataclass
class Finding:
    """One thing that went wrong, with what to change. docs/api.md lists the public attributes."""

    kind: str
    severity: str  # "info", "warning" or "critical"
    title: str
    advice: str
    seconds: float | None = None
    phase: str | None = None
    ranks: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    attempt: int | None = None
    layers: list[str] = field(default_factory=list)  # with "input" for the batch itself
    where: str | None = None  # "file:line"
    training: int | None = field(default=None, repr=False)  # where the run holds several
    evidence: Evidence | None = field(default=None, repr=False)
    explains: tuple[str, ...] = field(default=(), repr=False)  # kinds that are only its symptoms
    precedes: tuple[str, ...] = field(default=(), repr=False)  # kinds that it led to, and that stay findings after it
    as_symptom: str = field(default="", repr=False)  # the sentence that its cause takes over, if not the title
    absorbed: tuple[str, ...] = field(default=(), repr=False)  # the kinds of the symptoms that it has taken over


class NotChecked(Exception):
    """The run lacks what the check needs. The message says what."""


class NotApplicable(Exception):
    """The check means nothing for this run, as stragglers do for one process."""


def steady_steps(run: RunData, fewest: int) -> list[JoinedSteps]:
    """The steps of each attempt that has at least `fewest` past warm-up; raises `NotChecked` if none has."""
    if not joined_steps(run):
        raise NotChecked("no step times were recorded")
    if enough := [joined for joined in joined_steps(run) if joined.steady.sum() >= fewest]:
        return enough
    raise NotChecked("the run has too few steps")


def multi_rank_steps(run: RunData, fewest: int) -> list[JoinedSteps]:
    """Like `steady_steps`, for the attempts in which several ranks timed their steps."""
    if len({worker.rank for worker in run.workers}) < 2:
        raise NotApplicable
    if joint := [joined for joined in steady_steps(run, fewest) if len(joined.workers) > 1]:
        return joint
    raise NotChecked("fewer than two ranks timed their steps")


def costliest(found: list[Finding]) -> list[Finding]:
    """The one finding that cost the most time, or none."""
    return sorted(found, key=lambda finding: finding.seconds or 0)[-1:]


def cost(run: RunData, seconds: float) -> str:
    """Seconds as text, with their share of the run."""
    total = run_seconds(run)
    whole = "training" if run.training else "run"
    share = f" ({units.percent(min(1.0, seconds / total))} of the {whole})" if total > 0 else ""
    return units.duration(seconds) + share


def memory_evidence(gauge: MemoryGauge) -> Evidence:
    """The readings of one pool of memory."""
    return (GPU_MEMORY if gauge.is_gpu else HOST_MEMORY).at(Place(gauge.node, gauge.pool))


def on_node(run: RunData, node: str) -> str:
    """The words " on NODE", where the run has several."""
    return f" on {node}" if len(run.nodes) > 1 else ""
