"""All the parts of a difference. Each is worked out when a view first asks for it."""

from dataclasses import dataclass
from functools import cached_property

from ....model.run_data import RunData
from ...timeline import period
from ..ranking import Ranking
from .code import CodeDifference, code_difference
from .curves import Parting, parting
from .facts import Facts, facts_of
from .sides import Side
from .time import PhaseTime, SlowerLine, phase_times, slower_lines


@dataclass
class Difference:
    """From the baseline to the candidate, or from the earlier of two runs to the later."""

    old: Side
    new: Side
    ranking: Ranking

    @cached_property
    def facts(self) -> Facts:
        """Parameters, the model, packages, settings, hardware and bookkeeping."""
        return facts_of(self.old, self.new, set(self.ranking.chosen))

    @cached_property
    def code(self) -> CodeDifference:
        """Whether the code differs, and how."""
        return code_difference(self.old, self.new)

    @cached_property
    def phases(self) -> list[PhaseTime]:
        """Each side's time by phase."""
        return phase_times(self.old, self.new)

    @cached_property
    def slower_lines(self) -> list[SlowerLine] | None:
        """The lines that take longer on the new side, or None where that cannot be told."""
        return slower_lines(self.old, self.new)

    @cached_property
    def parting(self) -> Parting | None:
        """Where the curves part, or None where the sides share none."""
        return parting(self.old, self.new, self.ranking.metric)


def difference_of(ranking: Ranking, runs: list[RunData], baselines: list[RunData]) -> Difference | None:
    """Of the runs against the baselines. With no baseline, there is one only between exactly two runs."""
    entry_of = {entry.run: entry for entry in ranking.entries}
    if baselines:
        old = Side("the baseline", "Baseline", [entry_of[run] for run in baselines])
        new = Side("the candidate", "Candidate", [entry_of[run] for run in runs])
    elif len(runs) == 2:
        in_order = runs[::-1] if period(runs[1])[0] < period(runs[0])[0] else runs
        old, new = (Side(entry_of[run].name, entry_of[run].name, [entry_of[run]]) for run in in_order)
    else:
        return None
    return Difference(old, new, ranking) if old.trainings and new.trainings else None
