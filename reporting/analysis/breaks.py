"""What workers did after each of their steps: named phases, and time that nothing accounts for."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..model.mapped import MappedDict
from ..model.run_data import Floats, Ints, RunData, Span, Worker
from ..model.stacks import Pause, Stack, below_own_line, own_line
from .activity import slow_task, waits_for_other_ranks

TIMES_USUAL = 3.0
SHORTEST = 0.2  # a busy machine takes the CPU away for less than this
# Long turns of a phase are meant where they are more than: (how many, what share of its turns).
REGULAR = (2, 0.05)
SHORTEST_AT_THE_END = 2.5  # any script takes a moment to wind up
LONGEST_UNSEEN_END = 60.0  # without stacks, a longer one is taken for other work, or a notebook left open

_WINDS_UP = re.compile(r"(?<![a-z])(save|savefig|dump|export|upload|eval|evaluate|test|predict|plot|show)(?![a-z])")


@dataclass
class Between:
    """The seconds after each step."""

    named: MappedDict[int]  # by row, in all named phases together; absent where there are none
    gaps: MappedDict[int]  # by row, in none
    longest: dict[str, Floats]  # by phase, on any rank


def after_steps(worker: Worker, last_logged: float) -> tuple[dict[str, Floats], Floats, Floats]:
    """The seconds after each of a worker's steps: in each named phase, in all of them, and in none."""
    assert worker.steps
    by_phase = _named_breaks(worker)
    named = sum(by_phase.values(), np.zeros(len(worker.steps.step)))
    return by_phase, named, _unaccounted(worker, named, last_logged)


def steps_before(worker: Worker, times: list[float]) -> Ints:
    """For each time, the index of the worker's last step that had begun by then, or -1."""
    assert worker.steps
    return np.searchsorted(worker.steps.time, times) - 1


def pauses_by_step(worker: Worker) -> dict[int, list[Pause]]:
    """The stored pauses in and after each step, by its index."""
    found = defaultdict(list)
    middles = [pause.since + pause.seconds / 2 for pause in worker.pauses]
    for index, pause in zip(steps_before(worker, middles).tolist(), worker.pauses, strict=True):
        found[index].append(pause)
    return dict(found)


def _named_breaks(worker: Worker) -> dict[str, Floats]:
    """The seconds of each named phase after each step."""
    by_phase = defaultdict(list)
    for span in worker.spans:
        by_phase[span.phase].append(span)
    return {phase: after_each_step(worker, spans) for phase, spans in by_phase.items()}


def _unaccounted(worker: Worker, named: Floats, last_logged: float) -> Floats:
    """The seconds after each step that belong to no step and no phase. A script's ordinary ending is left out."""
    assert worker.steps
    gaps = np.diff(worker.steps.time, append=worker.end) - worker.steps.duration - named
    if worker.idle:
        gaps -= after_each_step(worker, worker.idle)
    if not _stalls_at_the_end(worker, float(gaps[-1]), last_logged):
        gaps[-1] = 0
    return np.maximum(gaps, 0)


def excused(worker: Worker) -> list[Span]:
    """The waits for a person, and the pause that the worker was in at its end, which is for `hung` to judge."""
    found = [Span(one.phase, one.step, one.since, one.seconds) for one in worker.pauses if one.is_idle]
    still = worker.standstill
    # A heartbeat may be older than the latest step.
    if still and not (worker.steps and worker.steps.time[-1] > still.since + SHORTEST):
        found.append(Span(still.phase, still.step or 0, still.since, max(still.seconds, worker.end - still.since)))
    return found


def unusual_turns(phase: str, seconds: Floats) -> Floats:
    """For a phase that comes now and then, by how much a turn exceeded the usual one, and 0 for ordinary turns."""
    excess, turns = np.zeros(len(seconds)), np.flatnonzero(seconds)
    if len(turns) < 2:
        return excess
    usual = np.quantile(seconds[turns], 0.5, method="lower")
    slow = turns[(seconds[turns] > TIMES_USUAL * usual) & (seconds[turns] - usual > SHORTEST)]
    if phase in ("validation", "predict"):  # the first may compile, and one after the last step may be the test
        slow = slow[(slow != turns[0]) & (slow != len(seconds) - 1)]
    if len(slow) <= max(REGULAR[0], REGULAR[1] * len(turns)):
        excess[slow] = seconds[slow] - usual
    return excess


def winds_up(stack: Stack) -> bool:
    """Whether a stack shows what scripts do at their end: saving, testing, or work in a library such as plotting."""
    line = own_line(stack)
    called = {frame.file.partition("/")[0].removesuffix(".py") for frame in below_own_line(stack)}
    names = [frame.function for frame in stack if frame.is_own and not frame.function.startswith("test_")]
    return bool(
        slow_task(stack)
        or waits_for_other_ranks(stack)
        or {name for name in called if not name.startswith("<")} - sys.stdlib_module_names
        or any(frame.function == "_call_impl" for frame in stack)
        or _WINDS_UP.search(" ".join([*names, line.text.partition("#")[0] if line else ""]))
    )


def _stalls_at_the_end(worker: Worker, seconds: float, last_logged: float) -> bool:
    assert worker.steps
    if worker.status != "finished" or not seconds >= SHORTEST_AT_THE_END:
        return False
    if worker.windows or worker.pauses:
        pauses = pauses_by_step(worker).get(len(worker.steps.step) - 1, [])
        unnamed = [pause for pause in pauses if pause.phase == "other" and not pause.in_step and not pause.is_idle]
        return sum(pause.seconds for pause in unnamed if not winds_up(pause.stack)) >= seconds / 2
    # Work that ends in a logged value was a test.
    return seconds <= LONGEST_UNSEEN_END and last_logged < worker.end - seconds / 2


def last_logged_times(run: RunData) -> dict[int, float]:
    """When each attempt last logged a value, other than the summaries that closing a run writes."""
    last: dict[int, float] = {}
    for trace in (trace for traces in run.traces.values() for trace in traces):
        if trace.per == "step" and len(trace.time):
            last[trace.attempt] = max(last.get(trace.attempt, -np.inf), float(trace.time[-1]))
    return last


def after_each_step(worker: Worker, spans: list[Span]) -> Floats:
    """The seconds of the spans that lie in or after each step."""
    assert worker.steps
    after = steps_before(worker, [span.time + span.duration / 2 for span in spans])
    seconds = np.array([span.duration for span in spans])
    return np.bincount(after[after >= 0], seconds[after >= 0], len(worker.steps.step)).astype(float)
