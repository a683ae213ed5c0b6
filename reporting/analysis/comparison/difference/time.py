"""Where two sides' time went: by phase, and the lines that got slower."""

import difflib
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

from ....model.run_data import RunData, in_phase_order
from ....model.stacks import Frame
from ...breakdown import phase_seconds
from ...profiles import profiles_of
from .sides import Side

# The sampler looks this often: about every 800th of the time so far, within these bounds.
_SAMPLES, _SHORTEST_PERIOD, _LONGEST_PERIOD = 800, 0.01, 0.5
_DEVIATIONS = 4  # of sampling noise. Many lines are tried, so three would often name one by chance
_LEAST_GROWTH = 0.2  # of the line's own time: the same code varies nearly as much from run to run
_LEAST_SHARE = 0.02  # of a step
_MOST_LINES = 10
_MOST_EDITS = 100  # lines among which to look for the old form of an edited one

LineKey = tuple[str, str]  # the function and the source text, since line numbers move with every edit


@dataclass
class PhaseTime:
    """The seconds of each side's median rank in one phase."""

    phase: str
    baseline: float
    candidate: float


@dataclass
class SlowerLine:
    """A line of the new side, with each side's seconds a step. `was` is its old text, if it was edited."""

    where: str
    function: str
    source: str
    was: str | None
    baseline: float
    candidate: float


def phase_times(old: Side, new: Side) -> list[PhaseTime]:
    """Empty unless both sides were timed."""
    ranks = [[one for run in side.studied for one in phase_seconds(run).values()] for side in (old, new)]
    phases = in_phase_order({phase for side in ranks for seconds in side for phase in seconds}) if all(ranks) else []
    return [
        PhaseTime(phase, *(statistics.median(seconds.get(phase, 0.0) for seconds in side) for side in ranks))
        for phase in phases
    ]


class _Lines:
    """One side's sampled lines, as means over its runs."""

    def __init__(self, runs: list[RunData]) -> None:
        self.frames: dict[LineKey, Frame] = {}
        self._runs: list[tuple[dict[LineKey, float], float, float]] = []  # seconds by line, steps, sampling period
        for run in runs:
            self._add(run)

    def __bool__(self) -> bool:
        return bool(self._runs)

    @property
    def steps(self) -> float:
        return statistics.mean(steps for _, steps, _ in self._runs)

    @property
    def whole_step(self) -> float:
        return statistics.mean(sum(seconds.values()) / steps for seconds, steps, _ in self._runs)

    def per_step(self, key: LineKey) -> float:
        return statistics.mean(self._each(key))

    def variance(self, key: LineKey) -> float:
        """Of `per_step`: that of counting samples, or of the repeats if they scatter more."""
        # A line that was never seen may have been missed by one sample.
        counting = [(seconds.get(key, 0) + period) * period / steps**2 for seconds, steps, period in self._runs]
        scatter = statistics.variance(self._each(key)) if len(self._runs) > 1 else 0.0
        return max(statistics.mean(counting), scatter) / len(self._runs)

    def _each(self, key: LineKey) -> list[float]:
        return [seconds.get(key, 0.0) / steps for seconds, steps, _ in self._runs]

    def _add(self, run: RunData) -> None:
        profiles = profiles_of(run, [])
        if profiles is None:
            return
        sampled = [one for one in run.workers if one.windows and one.rank == profiles.in_mean[0]]
        steps = sum(len(one.steps.step) for one in sampled if one.steps)
        if not steps:
            return
        seconds: dict[LineKey, float] = defaultdict(float)
        for (phase, frame), spent in profiles.mean.lines.items():
            if frame and phase != "startup":
                key = frame.function, frame.text or frame.where
                seconds[key] += spent
                self.frames.setdefault(key, frame)
        period = min(max(profiles.mean.seconds / _SAMPLES, _SHORTEST_PERIOD), _LONGEST_PERIOD)
        self._runs.append((seconds, steps, period))


def slower_lines(old: Side, new: Side) -> list[SlowerLine] | None:
    """The lines that cost more a step than sampling explains, the worst first. None unless both sides were sampled."""
    before, after = _Lines(old.studied), _Lines(new.studied)
    if not (before and after):
        return None
    gone = [key for key in before.frames if key not in after.frames][:_MOST_EDITS]
    least, found = _LEAST_SHARE * after.whole_step, []
    for key, frame in after.frames.items():
        if (now := after.per_step(key)) < least:
            continue
        old_key = key if key in before.frames else _earlier_form(key, gone)
        then = before.per_step(old_key)
        noise = _DEVIATIONS * math.sqrt(before.variance(old_key) + after.variance(key))
        # What is done once, such as compiling, is dearer a step in a shorter run.
        is_done_once = after.steps < before.steps and math.isclose(now * after.steps, then * before.steps, rel_tol=0.25)
        if now - then > max(noise, least, _LEAST_GROWTH * then) and not is_done_once:
            was = before.frames[old_key].source if old_key[1] != key[1] else None
            found.append(SlowerLine(frame.where, frame.function, frame.source or "", was or None, then, now))
    return sorted(found, key=lambda line: line.baseline - line.candidate)[:_MOST_LINES]


def _earlier_form(key: LineKey, gone: list[LineKey]) -> LineKey:
    """The line that was moved or edited into this one, so that a mere rewording does not count as new time."""
    function, source = key
    if moved := next((one for one in gone if one[1] == source), None):
        return moved
    alike = difflib.get_close_matches(source, [text for name, text in gone if name == function], n=1)
    return (function, alike[0]) if alike else key
