"""A run's torch.profiler traces in three lines."""

from ..analysis.profiler import Dearest, dearest_kernels, dearest_operators, idle_sentence
from ..model.run_data import RunData
from ..model.text import abridged
from .parts import sentences
from .text import Line, Need

_NAMED = 3
_LONGEST_NAME = 48


def profiler_lines(run: RunData) -> list[Line]:
    """The GPUs' idle time, and the dearest operators and kernels. Nothing for a run with no trace."""
    if not run.profiler_traces:
        return []
    lists = [_listed("operators, by self time", dearest_operators(run)), _listed("kernels", dearest_kernels(run))]
    return sentences(idle_sentence(run)) + sentences(*lists, need=Need.DETAIL)


def _listed(what: str, dearest: Dearest) -> str:
    named = [f"{abridged(cost.name, _LONGEST_NAME)} {dearest.share(cost)}" for cost in dearest.costs[:_NAMED]]
    return f"Dearest {what}: {' · '.join(named)}" if named else ""
