"""One line of the user's code takes a large share of the steps, and it is not the model's arithmetic."""

import re

import numpy as np

from ...model import units
from ...model.run_data import RunData, Worker
from ...model.stacks import Sampled, below_own_line, own_line
from ..activity import collects_garbage, is_numerical, slow_task, waits_for_other_ranks
from ..lines import LineTime, by_line, sampled_workers, samples_of
from ..system import may_use_gpus
from .evidence import LINES, PHASE_TIMES
from .finding import Finding, NotChecked, cost, costliest, steady_steps

LOOKS_FOR = "slow lines"
FEWEST_STEPS = 10
SHARE = 0.15  # of the steps
THE_WORK_ITSELF = 0.9  # in a loop whose model cannot be seen
MUCH_IN_OTHER = 0.3
LEAST_COST = 0.75
SHORTEST = 0.001  # seconds a step. Any loop's bookkeeping takes this long, so less counts only...
LONG_IN_ALL = 30.0  # ...where it adds up to this
PURE_PYTHON = 0.9  # of a line's time with Python's lock held, which libraries of arithmetic let go
MOSTLY = 0.6
MOST_NAMED = 3
NEARBY = 10  # lines

_CALLS_A_MODEL = ("_call_impl", "backward", "call")
_MODEL_PHASES = ("forward", "backward", "optimizer", "compute")
_ARITHMETIC = re.compile(r"\b(np|numpy|torch|jnp|jax|tf|keras|ops|F)\.|@|\.(backward|step|zero_grad)\(")
_OPERATOR = re.compile(r"^(?!.*\b(for|while)\b).*[-+*/]")
_WAITS_FOR_GPU = re.compile(r"\.(item|cpu|tolist|numpy|synchronize|cuda|to|block_until_ready)\(|\b(float|if)\b")
_SIDE_WORK = re.compile(r"\b(print|open)\(|\.(write|flush|dump|savefig)\w*\(")
_NUMERICAL_LIBRARIES = ("numpy/", "scipy/", "sklearn/", "einops/", "collectors/")


def check(run: RunData) -> list[Finding]:
    """Finds the dearest such line on any rank, and otherwise explains a large share of `other`."""
    steady_steps(run, FEWEST_STEPS)
    if not any(worker.windows for worker in run.workers):
        if found := [finding for workers in run.attempts.values() if (finding := _much_in_other(run, workers[:1]))]:
            return costliest(found)
        raise NotChecked("no stacks were sampled")
    by_rank = [workers for workers in sampled_workers(run).values() if any(worker.steps for worker in workers)]
    found = [finding for workers in by_rank if (finding := _hot_line(run, workers))]
    found = found or [finding for workers in by_rank if (finding := _much_in_other(run, workers))]
    for finding in costliest(found):
        finding.ranks = [rank for one in found if one.where == finding.where for rank in one.ranks]
        if len(finding.ranks) < len(by_rank):
            who = f"{'rank' if len(finding.ranks) == 1 else 'ranks'} {units.listing(finding.ranks)}"
            finding.title = f"{finding.title.removesuffix('.')}, on {who}."
    return costliest(found)


def _hot_line(run: RunData, workers: list[Worker]) -> Finding | None:
    samples = [sampled for sampled in samples_of(workers) if sampled.in_step]
    sampled_seconds = sum(sampled.seconds for sampled in samples)
    steps = [worker.steps for worker in workers if worker.steps]
    step_seconds, count = sum(float(one.duration.sum()) for one in steps), sum(len(one.step) for one in steps)
    on_gpu = may_use_gpus(run, workers)
    for one in by_line(sampled for sampled in samples if _may_be_hot(sampled)):
        share = (one.seconds - _in_pauses(workers, one)) / max(sampled_seconds, 1e-9)
        if one.seconds < SHARE * sampled_seconds:
            break
        phase = max(one.samples, key=lambda sampled: sampled.seconds).phase
        seconds = share * step_seconds
        is_the_work = phase == "compute" and share > THE_WORK_ITSELF
        is_the_work |= phase == "compute" and _is_among_arithmetic(one, samples)
        is_dear = share >= SHARE and _matters(seconds, count)
        if one.line and is_dear and not is_the_work and _is_aside(one, phase, on_gpu):
            title = (
                f"{one.line.describe()} takes {units.percent(share)} of the steps' time, "
                f"{units.duration(seconds / count)} a step; that cost {cost(run, seconds)}."
            )
            advice = "Do it less often, make it cheaper, or move it off the training thread."
            if _python_share(one) >= PURE_PYTHON:
                advice = "It runs in pure Python. Vectorise it, do it less often, or move it into the loader's workers."
            ranks = [workers[0].rank]
            return Finding(
                "hot_spot", "warning", title, advice, seconds, phase, ranks, where=one.line.where, evidence=LINES
            )
    return None


def _matters(seconds: float, steps: int) -> bool:
    return seconds >= LEAST_COST and (seconds >= SHORTEST * steps or seconds >= LONG_IN_ALL)


def _may_be_hot(sampled: Sampled) -> bool:
    """Waits for data or other ranks, garbage collection and the user's own phases have findings of their own."""
    stack = sampled.stack
    if sampled.phase != "other" and sampled.phase not in _MODEL_PHASES:
        return False
    is_compiling = slow_task(below_own_line(stack)) == "compilation"
    return not (is_numerical(stack) or collects_garbage(stack) or waits_for_other_ranks(stack) or is_compiling)


def _in_pauses(workers: list[Worker], one: LineTime) -> float:
    """A line's time in a few long pauses, which are stalls or a hang."""
    seconds = 0.0
    for worker in workers:
        usual = float(np.median(worker.steps.duration)) if worker.steps else 0.0
        pauses = [pause for pause in worker.pauses if pause.in_step and pause.seconds > 2 * usual]
        seconds += sum(pause.seconds for pause in pauses if own_line(pause.stack) == one.line)
        if (still := worker.standstill) and still.snapshot and own_line(still.snapshot.stack) == one.line:
            seconds += still.seconds
    return seconds


def _is_aside(one: LineTime, phase: str, on_gpu: bool) -> bool:
    """Whether the line is shown to be no arithmetic. One that only calls into C could be a product of matrices."""
    source = one.line.text if one.line else ""
    called = [sampled for sampled in one.samples if _calls_other_library(sampled)]
    if sum(sampled.seconds for sampled in called) >= MOSTLY * one.seconds:
        return True
    if on_gpu and _WAITS_FOR_GPU.search(source) and _python_share(one) < PURE_PYTHON:
        return False
    if phase == "other":
        return not on_gpu or "sleep(" in source or _python_share(one) >= MOSTLY
    if _ARITHMETIC.search(source):
        return False
    in_model = any(frame.function in _CALLS_A_MODEL for frame in one.samples[0].stack)
    return (
        _python_share(one) >= PURE_PYTHON
        or bool(_SIDE_WORK.search(source))
        or ("sleep(" in source and phase != "compute" and not in_model)
    )


def _is_among_arithmetic(one: LineTime, samples: list[Sampled]) -> bool:
    """Small arrays are computed with Python's lock held, so only its neighbours tell such a line from pure Python."""
    line = one.line
    if line is None or not _OPERATOR.search(line.text) or any(map(_calls_other_library, one.samples)):
        return False
    lines = (other.line for other in by_line(samples) if other.line)
    return any(
        other[:2] == line[:2] and abs(other.line - line.line) <= NEARBY and _ARITHMETIC.search(other.text)
        for other in lines
    )


def _calls_other_library(sampled: Sampled) -> bool:
    below = below_own_line(sampled.stack)
    return bool(below) and not below[0].file.startswith(_NUMERICAL_LIBRARIES)


def _python_share(one: LineTime) -> float:
    return sum(sampled.python_seconds for sampled in one.samples) / max(one.seconds, 1e-9)


def _much_in_other(run: RunData, workers: list[Worker]) -> Finding | None:
    """A note, where the typical step spends much time outside every phase and no single line is to blame."""
    steps = [worker.steps for worker in workers if worker.steps and "other" in worker.steps.phases]
    if not steps:
        return None
    other, duration = (
        np.concatenate(parts) for parts in zip(*((one.phases["other"], one.duration) for one in steps), strict=True)
    )
    share, seconds = float(np.median(other) / np.median(duration)), float(np.median(other)) * len(other)
    if not share >= MUCH_IN_OTHER or not _matters(seconds, len(other)):
        return None
    samples = [sampled for sampled in samples_of(workers) if sampled.in_step and sampled.phase == "other"]
    total = sum(sampled.seconds for sampled in samples)
    if any(
        sum(one.seconds for one in samples if test(one.stack)) > total / 2
        for test in (waits_for_other_ranks, collects_garbage)
    ):
        return None
    lines = [one for one in by_line(samples) if one.line][:MOST_NAMED]
    named = [f"{one.line.describe()} has {units.percent(one.seconds / total)}" for one in lines if one.line and total]
    title = f"{units.percent(share)} of a typical step lies outside the model and the loader"
    advice = "Wrap the work that is meant in run.phase(name), and make the rest rarer or cheaper."
    if not named:
        advice = f"No stacks were sampled, so leave stacks=True on to see the lines. {advice}"
    title += f". Of that, {units.listing(named, MOST_NAMED)}." if named else "."
    where = lines[0].line.where if named and lines[0].line else None
    evidence = LINES if named else PHASE_TIMES
    return Finding(
        "hot_spot", "info", title, advice, seconds, "other", [workers[0].rank], where=where, evidence=evidence
    )
