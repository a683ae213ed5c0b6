"""Everything that a comparison concludes, in numbers. `statements.py` puts it into sentences."""

from dataclasses import dataclass, field
from functools import cached_property

from ...model.run_data import RunData
from ...model.text import told_apart
from ..params import Labels, identity
from ..summary import describe_statuses
from ..target import TimeToTarget, time_to_target
from .difference import Difference, code_differs
from .gate import Check
from .importance import Importance, by_importance, importance_of, scored_runs
from .objectives import Objectives, several_objectives
from .ranking import Entry, Ranking, rank
from .scaling import ScalePoint, scaling
from .seeds import Group, margin_and_spread, seed_groups

_LABEL_PARAMS = 3
_LABEL_NAME = 64  # characters, as in the leaderboard


@dataclass
class Outcome:
    """The ranking of several runs, with their seed groups, scaling and checks."""

    ranking: Ranking
    scaling: list[ScalePoint]
    scaling_note: str  # on the runs that scaling leaves out, or on why there is none
    target: float | None
    reached: dict[str, TimeToTarget | None]
    baselines: list[RunData] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    difference: Difference | None = None  # between two runs, or from the baseline to the candidate

    @cached_property
    def groups(self) -> list[Group]:
        """The settings that were run with several seeds or folds, best first. A baseline's are groups of their own."""
        return seed_groups(self.ranking, set(self.baselines))

    @cached_property
    def objectives(self) -> Objectives | None:
        """Each trial's results and the best trade-offs, where a study has several objectives."""
        return several_objectives(self.ranking)

    @cached_property
    def code_differs(self) -> bool:
        """Whether some of the runs are known to have run different code."""
        return code_differs([entry.run for entry in self.ranking.entries])

    @cached_property
    def differing_params(self) -> list[str]:
        """The parameters in which the runs differ, with bookkeeping last. Of many, the most telling come first."""
        bookkeeping = set(self.ranking.bookkeeping)
        settings = [name for name in self.ranking.differing if name not in bookkeeping]
        return by_importance(settings, scored_runs(self.ranking)) + self.ranking.bookkeeping

    @cached_property
    def chosen_params(self) -> list[str]:
        """The differing parameters that are choices, rather than names or consequences of other ones."""
        known = set(self.ranking.chosen)
        chosen = [name for name in self.differing_params if name in known]
        return [
            name for name in chosen if name != "global_batch_size" or not {"batch_size", "num_replicas"} & set(chosen)
        ]

    @cached_property
    def importance(self) -> Importance:
        """How much of the score each chosen parameter explains."""
        return importance_of(self.ranking, self.chosen_params, self.code_differs)

    @cached_property
    def param_labels(self) -> Labels:
        """Writes these runs' parameters for legends and sentences."""
        return Labels([entry.params for entry in self.ranking.entries])

    @property
    def within_spread(self) -> bool | None:
        """Whether the leading setting's margin could be luck, or None without a margin and a spread to judge by."""
        if len(self.groups) == 1 and self.groups[0].n > 1:
            return True
        compared = margin_and_spread(self.groups)
        return None if compared is None else compared[0] <= compared[1]

    def status_counts(self) -> str:
        """How many runs there are, and how they ended."""
        return describe_statuses([entry.run.status for entry in self.ranking.entries], "run")

    def group_of(self, entry: Entry) -> Group | None:
        """The group that has the run's setting, whether or not the run counts in its mean."""
        return next((one for one in self.groups if entry.name in one.runs or entry.name in one.left_out), None)

    def group_label(self, group: Group, most: int, rival: Group | None = None) -> str:
        """A group's setting, by at most so many of its parameters: first those that tell it from the rival."""
        names = [name for name in self.differing_params if name in group.params]
        if rival and len(names) > most:
            names.sort(key=lambda name: identity(group.params[name]) == identity(rival.params[name]))
        setting = self.param_labels.settings(group.params, names[:most])
        if not self.baselines:
            return setting
        side = "the baseline" if group.baseline else "the candidate"
        return f"{side} ({setting})" if setting else side

    def labels(self) -> list[str]:
        """Each entry's label in charts: its name, whether it is a baseline, and its first differing parameters."""
        names, baselines = self.chosen_params[:_LABEL_PARAMS], set(self.baselines)
        brief = told_apart((entry.name for entry in self.ranking.entries), _LABEL_NAME)
        labels = []
        for entry in self.ranking.entries:
            name = brief[entry.name] + (" (baseline)" if entry.run in baselines else "")
            settings = self.param_labels.settings(entry.params, names)
            labels.append(f"{name}: {settings}" if settings else name)
        return labels


def compare_runs(runs: list[RunData], metric: str | None, direction: str | None, target: float | None) -> Outcome:
    """Ranks the runs, and finds their scaling and their times to the target."""
    ranking = rank(runs, metric, direction)
    reached = {
        entry.name: time_to_target(entry.run, entry.metric, target, ranking.direction) if entry.metric else None
        for entry in ranking.entries
        if target is not None
    }
    return Outcome(ranking, *scaling(ranking), target, reached)
