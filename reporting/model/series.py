"""The long arrays of a run: logged values, step times and a node's readings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .mapped import mapped_fields

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

PHASES = ("startup", "data", "forward", "backward", "optimizer", "communication", "compute", "validation", "checkpoint")


def unknown(length: int) -> Floats:
    """A column of NaN that takes no memory."""
    return np.broadcast_to(np.float64("nan"), length)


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
