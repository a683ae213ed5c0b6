"""Everything that a comparison concludes, in numbers and in sentences."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from ...model import units
from ...model.run_data import RunData
from ..learning import is_epoch_mean
from ..params import Labels, identity
from ..shown_scores import discarded_clause
from ..summary import describe_statuses
from ..target import TimeToTarget, time_to_target
from .gate import Check
from .importance import by_importance, scored_runs
from .ranking import Entry, Ranking, rank
from .scaling import ScalePoint, scaling
from .seeds import SEED, Group, margin_and_spread, seed_groups

_LABEL_PARAMS = 3


@dataclass
class Outcome:
    """The ranking of several runs, with their seed groups, scaling and checks."""

    ranking: Ranking
    groups: list[Group]
    scaling: list[ScalePoint]
    target: float | None
    reached: dict[str, TimeToTarget | None]
    baselines: list[RunData] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @cached_property
    def differing_params(self) -> list[str]:
        """The parameters in which the runs differ. Of many, those that go with the score come first."""
        return by_importance(self.ranking.differing, scored_runs(self.ranking))

    @cached_property
    def chosen_params(self) -> list[str]:
        """The differing parameters that are choices, rather than names or consequences of other ones."""
        known = set(self.ranking.chosen)
        chosen = [name for name in self.differing_params if name in known]
        return [
            name for name in chosen if name != "global_batch_size" or not {"batch_size", "num_replicas"} & set(chosen)
        ]

    @cached_property
    def param_labels(self) -> Labels:
        """Writes these runs' parameters for legends and sentences."""
        return Labels([entry.params for entry in self.ranking.entries])

    @property
    def within_spread(self) -> bool | None:
        """Whether the leading setting's margin could be luck, or None without seed groups."""
        if len(self.groups) < 2:
            return True if self.groups else None
        margin, spread = margin_and_spread(self.groups)
        return margin <= spread

    def status_counts(self) -> str:
        """How many runs there are, and how they ended."""
        return describe_statuses([entry.run.status for entry in self.ranking.entries], "run")

    def winner_sentence(self) -> str:
        """Who won, by how much and with which parameters."""
        ranking, winner = self.ranking, self.ranking.winner
        if winner is None or winner.best is None:
            return "No run has a usable score, so there is no winner."
        others = [entry for entry in ranking.entries[1:] if entry.best is not None and not entry.diverged]
        best, *behind = units.values(entry.best for entry in (winner, *others[:1]))
        sentence = f"{winner.name} wins with {ranking.metric} {best}"
        if winner.score:
            sentence += discarded_clause(winner.training, winner.score)
        if winner.training.training:
            sentence += f" in training {winner.training.training.number}"
        if others and others[0].best is not None:
            tie = others[0].best == winner.best
            sentence += f", {'level with' if tie else 'ahead of'} {others[0].name} ({behind[0]})"
        if apart := self.param_labels.settings(winner.params, self._sets_apart(winner, others)[: _LABEL_PARAMS + 1]):
            sentence += f"; it used {apart}"
        unfinished = {
            "failed": "it then failed",
            "killed": "it was then killed",
            "pruned": "it was then pruned",
            "running": "it is still running",
        }
        if winner.training.status in unfinished:
            return f"{sentence}, but {unfinished[winner.training.status]}."
        if winner.run.status in unfinished:
            return f"{sentence}, but another of its trainings has the status {winner.run.status}."
        return f"{sentence}."

    def choice_sentence(self) -> str:
        """Which metric and direction the runs were ranked by, and why."""
        ranking = self.ranking
        best = "lowest" if ranking.direction == "min" else "highest"
        if not ranking.metric:
            return ""
        sentence = f"Ranked by the {best} {ranking.metric}: {ranking.why}."
        if any(entry.metric and is_epoch_mean(entry.training, entry.metric) for entry in ranking.entries):
            sentence += " Its best and last values are means over an epoch."
        return sentence

    def trust_sentence(self) -> str:
        """How the lead compares with the spread between seeds."""
        if not self.groups:
            return ""
        leader = self.groups[0]
        if len(self.groups) == 1:
            return f"These runs differ only in their seed, so the lead is within the spread: {mean_text(leader)}."
        margin, spread = margin_and_spread(self.groups)
        who = f"Over seeds, {self.group_label(leader, _LABEL_PARAMS)} leads with {mean_text(leader)}"
        relation = "is within the spread between seeds" if self.within_spread else "exceeds the spread between seeds"
        ending = ", so it may be luck." if self.within_spread else "."
        margin_text, spread_text = units.values([margin, spread])
        return f"{who}. Its margin of {margin_text} {relation} ({spread_text}){ending}"

    def group_label(self, group: Group, most: int) -> str:
        """A seed group's setting, by at most so many of its parameters."""
        names = [name for name in self.differing_params if name in group.params]
        return self.param_labels.settings(group.params, names[:most])

    def labels(self) -> list[str]:
        """Each entry's label in charts: what differs, with the name where that is not enough."""
        chosen_params = self.chosen_params[:_LABEL_PARAMS]
        texts = [self.param_labels.settings(entry.params, chosen_params) for entry in self.ranking.entries]
        counts = Counter(texts)
        return [
            text if text and counts[text] == 1 else f"{entry.name} {text}".strip()
            for entry, text in zip(self.ranking.entries, texts, strict=True)
        ]

    def _sets_apart(self, winner: Entry, others: list[Entry]) -> list[str]:
        """First those in which it differs from the runner-up."""
        rival = others[0].params if others else {}
        chosen = [name for name in self.chosen_params if not SEED.search(name)] or self.chosen_params
        return sorted(chosen, key=lambda name: identity(winner.params.get(name)) == identity(rival.get(name)))


def compare_runs(runs: list[RunData], metric: str | None, direction: str | None, target: float | None) -> Outcome:
    """Ranks the runs, and finds their seed groups, their scaling and their times to the target."""
    ranking = rank(runs, metric, direction)
    reached = {
        entry.name: time_to_target(entry.run, entry.metric, target, ranking.direction) if entry.metric else None
        for entry in ranking.entries
        if target is not None
    }
    return Outcome(ranking, seed_groups(ranking), scaling(ranking), target, reached)


def mean_text(group: Group) -> str:
    """A seed group's mean, spread and size."""
    spread = "" if group.spread is None else f" ± {units.value(group.spread)}"
    return f"{units.value(group.mean)}{spread} (n = {group.n})"
