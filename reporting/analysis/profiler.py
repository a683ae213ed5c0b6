"""A run's torch.profiler traces together: the dearest operators and kernels, and how long its GPUs were idle."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..model import units
from ..model.profiler import Cost, ProfilerTrace
from ..model.run_data import RunData

MOST_LISTED = 50  # operators, and kernels, in the JSON of each trace


@dataclass
class Dearest:
    """Operators or kernels, summed over all traces, the dearest first."""

    costs: list[Cost]
    seconds: float  # the self time of them all

    def share(self, cost: Cost) -> str:
        """One's part of the self time of all, as a percentage."""
        return units.percent(cost.self_seconds / self.seconds if self.seconds else 0.0)


def dearest_operators(run: RunData) -> Dearest:
    """By their self time on the host."""
    return _summed(cost for trace in run.profiler_traces for cost in trace.operators)


def dearest_kernels(run: RunData) -> Dearest:
    """By their time on a GPU."""
    return _summed(cost for trace in run.profiler_traces for cost in trace.kernels)


def traces_by_rank(run: RunData) -> list[ProfilerTrace]:
    """The run's traces in the order in which they are shown."""
    return sorted(run.profiler_traces, key=lambda trace: (trace.rank or 0, trace.file))


def trace_numbers(run: RunData) -> list[ProfilerTrace]:
    """The traces for the JSON, each with its dearest operators and kernels."""
    return [
        replace(trace, operators=trace.operators[:MOST_LISTED], kernels=trace.kernels[:MOST_LISTED])
        for trace in traces_by_rank(run)
    ]


def idle_sentence(run: RunData) -> str:
    """The share of the traced time in which no kernel and no copy ran."""
    traces = traces_by_rank(run)
    gpus = [(gpu, trace) for trace in traces for gpu in trace.gpus]
    seconds = units.duration(max(trace.seconds for trace in traces))
    if not gpus and len(traces) == 1:
        return f"The profiler's trace covers {seconds}, and holds no GPU kernel or copy."
    if not gpus:
        return f"The profiler's {len(traces):,} traces cover up to {seconds} each, and hold no GPU kernel or copy."
    gpu, trace = max(gpus, key=lambda pair: pair[0].idle_share)
    most = units.percent(gpu.idle_share)
    if len(gpus) == 1:
        return f"The GPU was idle for {most} of the {units.duration(trace.seconds)} that the profiler traced."
    least = units.percent(min(one.idle_share for one, _ in gpus))
    if least == most:
        return f"The GPUs were each idle for {most} of the time that the profiler traced."
    where = f"in {trace.file}" if trace.rank is None else f"of rank {trace.rank}"
    shares = f"The GPUs were idle for {least} to {most} of the time that the profiler traced"
    return f"{shares}; the idlest was GPU {gpu.device} {where}."


def _summed(costs: Iterable[Cost]) -> Dearest:
    by_name: dict[str, list[Cost]] = defaultdict(list)
    for cost in costs:
        by_name[cost.name].append(cost)
    summed = [
        Cost(
            name,
            sum(one.calls for one in alike),
            sum(one.self_seconds for one in alike),
            sum(one.total_seconds for one in alike),
        )
        for name, alike in by_name.items()
    ]
    return Dearest(sorted(summed, key=lambda cost: -cost.self_seconds), sum(one.self_seconds for one in summed))
