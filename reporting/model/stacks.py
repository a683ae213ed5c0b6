"""Where a worker's training thread was: its sampled stacks, its pauses, and every thread's stack in a hang."""

from dataclasses import dataclass, field
from typing import NamedTuple

GARBAGE_COLLECTOR = "<garbage collector>"  # the file of the frame that ends a stack during a collection


class Frame(NamedTuple):
    """One call. A library's file is named from its package on, as in `torch/nn/modules/linear.py`."""

    file: str
    function: str
    line: int  # 0 in samples of a library
    source: str | None  # None in a library, and empty where the user's file could not be read
    withheld: str = ""  # the source, where --no-code has emptied that

    @property
    def text(self) -> str:
        """The source line, for an analysis to judge by. What is shown is `source`."""
        return self.source or self.withheld

    @property
    def is_own(self) -> bool:
        """Whether this is the user's code."""
        return self.source is not None

    @property
    def where(self) -> str:
        """As `Finding.where` has it."""
        return f"{self.file}:{self.line}"

    def describe(self) -> str:
        """For a sentence: train.py:88 (`lock.acquire()`)."""
        return f"{self.where} (`{self.source}`)" if self.source else self.where


Stack = tuple[Frame, ...]  # outermost first


def own_line(stack: Stack) -> Frame | None:
    """The innermost frame of the user's own code. A comprehension counts as the line that holds it."""
    line = None
    for frame in reversed(stack):
        if frame.is_own and (line is None or (line.function.startswith("<") and frame.where == line.where)):
            line = frame
        elif line:
            break
    return line


def below_own_line(stack: Stack) -> Stack:
    """The library frames that the user's innermost line has called."""
    return stack[next((place + 1 for place in reversed(range(len(stack))) if stack[place].is_own), 0) :]


class Sampled(NamedTuple):
    """The time that one stack took in one phase."""

    phase: str
    in_step: bool  # or else between steps
    stack: Stack
    seconds: float
    python_seconds: float  # of those, with Python's lock held. Known on Linux, and otherwise 0


@dataclass
class Window:
    """The samples of a stretch of steps. Each window lasts about 40% of the time before it."""

    first_step: int
    last_step: int
    samples: list[Sampled]
    is_precise: bool = True  # or else short stretches of pure Python were booked to the call after them


@dataclass
class Pause:
    """A stretch of 0.2 s or more in which the loop did not move on. Of many at one line, only some are stored."""

    step: int  # the step under way, or else the latest
    phase: str
    in_step: bool
    since: float
    seconds: float
    stack: Stack  # the commonest at the user's line that took most of it
    is_idle: bool = False  # in a debugger, at a prompt, or between a notebook's cells


@dataclass
class Snapshot:
    """Every thread's stack at one moment."""

    cause: str  # "quiet" after no progress, "sigterm", "lock" where C code held Python's lock, or "crash"
    time: float
    step: int | None
    phase: str
    stack: Stack  # the training thread's
    threads: list[tuple[str, Stack]] = field(default_factory=list)  # the others, with their names
    loaders: list[tuple[str, Stack]] = field(default_factory=list)  # DataLoader workers
    in_step: bool = True
    stillness: float = 1.0  # the share of the pause that was spent in one chain of functions
    error: str = ""  # of a crash, such as "Segmentation fault"


@dataclass
class Standstill:
    """A worker had made no progress for `seconds` when it was last heard of. Time while suspended does not count."""

    since: float
    seconds: float
    step: int | None
    phase: str
    snapshot: Snapshot | None  # None where only heartbeats tell
