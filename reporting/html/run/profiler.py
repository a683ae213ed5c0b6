"""What torch.profiler's traces show: how long the GPUs were idle, and the dearest operators and kernels."""

from ...analysis.profiler import Dearest, dearest_kernels, dearest_operators, idle_sentence, traces_by_rank
from ...model import units
from ...model.profiler import ProfilerTrace
from ...model.run_data import RunData
from ...model.text import abridged
from ..page import Page, Section
from ..views import Table

TITLE = "Profiler"
_ROWS = 15
_LONGEST_NAME = 160
_ON_IDLE_TIME = (
    "A GPU is idle while no kernel and no copy runs on any of its streams. Profiling slows the host, so it may be "
    "idle for less of an ordinary step."
)


def build(run: RunData, page: Page) -> Section | None:
    """Left out where the run has no trace."""
    if not run.profiler_traces:
        return None
    operators, kernels = dearest_operators(run), dearest_kernels(run)
    summed = f", summed over the {len(run.profiler_traces):,} traces" if len(run.profiler_traces) > 1 else ""
    rows = [row for trace in traces_by_rank(run) for row in _trace_rows(trace)]
    blocks: list[str | Table] = [
        f"{idle_sentence(run)} {_ON_IDLE_TIME}" if kernels.costs else idle_sentence(run),
        Table(["Trace", "Rank", "Events", "Covers", "GPU", "Busy", "Idle"], rows).without_empty_columns(),
    ]
    if operators.costs:
        meaning = "An operator's self time leaves out the operators that it called, and includes any wait for a GPU."
        table = Table(["Operator", "Self time", "Share", "Calls", "Total time"], _cost_rows(operators))
        blocks += [f"{_extent(operators, 'operator')} on the host{summed}. {meaning}", table]
    if kernels.costs:
        table = Table(["Kernel or copy", "Time", "Share", "Calls"], [row[:-1] for row in _cost_rows(kernels)])
        blocks += [f"{_extent(kernels, 'kernel')} on the GPU{summed}.", table]
    return Section(blocks, id="profiler")


def _trace_rows(trace: ProfilerTrace) -> list[list[str]]:
    facts = [trace.file, "" if trace.rank is None else str(trace.rank), f"{trace.events:,}"]
    gpus = [[one.device, units.duration(one.busy_seconds), units.percent(one.idle_share)] for one in trace.gpus]
    return [[*facts, units.duration(trace.seconds), *gpu] for gpu in gpus or [["", "", ""]]]


def _cost_rows(dearest: Dearest) -> list[list[str]]:
    return [
        [
            abridged(cost.name, _LONGEST_NAME),
            units.duration(cost.self_seconds),
            dearest.share(cost),
            f"{cost.calls:,}",
            units.duration(cost.total_seconds),
        ]
        for cost in dearest.costs[:_ROWS]
    ]


def _extent(dearest: Dearest, noun: str) -> str:
    counted = units.count(len(dearest.costs), noun)
    return f"The {_ROWS} dearest of {counted}" if len(dearest.costs) > _ROWS else f"The {counted}"
