"""What is kept of a torch.profiler trace: sums by name, and none of its events."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cost:
    """The time of all calls of one operator or kernel."""

    name: str
    calls: int
    self_seconds: float  # without the operators that it called. A kernel calls none
    total_seconds: float


@dataclass(frozen=True)
class GpuActivity:
    """How long anything ran on one GPU, on whichever stream."""

    device: str
    busy_seconds: float
    idle_share: float  # of the trace's `seconds`


@dataclass(frozen=True)
class ProfilerTrace:
    """One trace file."""

    file: str
    rank: int | None
    events: int
    complete_events: int  # those with a duration
    seconds: float  # from the first operator or kernel to the end of the last
    operators: list[Cost] = field(default_factory=list)  # the dearest first
    kernels: list[Cost] = field(default_factory=list)  # with copies and fills
    gpus: list[GpuActivity] = field(default_factory=list)
