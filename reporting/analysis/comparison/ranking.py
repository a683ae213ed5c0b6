"""Which run won, and in which parameters the runs differ."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from collectors.store.secrets import mask

from ...model.names import check_direction, own_spelling
from ...model.run_data import RunData
from ..bookkeeping import bookkeeping_names
from ..curves import last_value
from ..learning import Score, best_training, score
from ..params import chosen_names, differing_names, typed_params
from ..summary import finite_or_none
from ..verdict import has_diverged
from .criterion import Criterion, choose_criterion

_BROKEN_OFF = ("failed", "killed", "pruned")


@dataclass
class Entry:
    """One run in a ranking, with its score."""

    name: str
    run: RunData
    training: RunData  # the one that the score and the parameters are of: the run itself, unless it holds several
    params: dict[str, Any]
    metric: str | None  # this run's name for the metric
    score: Score | None
    diverged: bool
    value: float | None  # what it is ranked by: its final value of a study's objective, else its best value
    status: str  # of what the value stands for: a whole trial as its study sees it, or else the training

    @property
    def best(self) -> float | None:
        """Its best value of the ranked metric, if it has one."""
        return self.score.best if self.score else None

    @property
    def is_sound(self) -> bool:
        """Whether its score may stand for its parameters."""
        return self.value is not None and not self.diverged and self.status not in _BROKEN_OFF


@dataclass
class Ranking:
    """Runs from best to worst, and the parameters in which they differ."""

    metric: str | None
    direction: str
    why: str  # how the two were chosen
    entries: list[Entry]
    differing: list[str]
    constant: dict[str, Any]
    chosen: list[str]  # those of `differing` that tell one setting from another
    by: str = "best"  # which of each run's values counts: the "best" or the "final" one
    bookkeeping: list[str] = field(default_factory=list)  # those of `differing` that are names and paths of each run
    unseen_objective: str | None = None
    is_direction_assumed: bool = False  # from the metric's name

    @property
    def winner(self) -> Entry | None:
        """The first run, if it may win."""
        return next(filter(self.may_win, self.entries[:1]), None)

    def may_win(self, entry: Entry) -> bool:
        """A run that diverged never wins, and in a study neither does a trial that was pruned or failed."""
        return entry.is_sound if self.by == "final" else entry.value is not None and not entry.diverged

    def badness(self, value: float | None) -> float:
        """Sorts values from best to worst, with a missing one last."""
        return math.inf if value is None else value if self.direction == "min" else -value


def rank(runs: list[RunData], metric: str | None, direction: str | None) -> Ranking:
    """Orders runs by their best value of the metric. With none given, a study's trials go by their final value."""
    check_direction(direction)
    criterion = choose_criterion(runs, metric, direction)
    entries = [_entry(name, run, criterion) for name, run in zip(unique_names(runs), runs, strict=True)]
    ranking = Ranking(criterion.metric, criterion.direction, criterion.why, entries, [], {}, [], criterion.by)
    ranking.unseen_objective = criterion.unseen_objective
    ranking.is_direction_assumed = criterion.is_direction_assumed
    _sort(ranking)
    _sort_out_params(ranking)
    return ranking


def unique_names(runs: list[RunData]) -> list[str]:
    """The runs' names, with the relative path or a number where two clash."""
    counts = Counter(run.name for run in runs)
    paths = [os.path.abspath(run.path) if run.path else None for run in runs]
    root = os.path.commonpath([path for path in paths if path] or ["."])
    names, used = [], Counter[str]()
    for run, path in zip(runs, paths, strict=True):
        name = mask(os.path.relpath(path, root)) if counts[run.name] > 1 and path and path != root else run.name
        used[name] += 1
        names.append(name if used[name] == 1 else f"{name} ({used[name]})")
    return names


def _entry(name: str, run: RunData, criterion: Criterion) -> Entry:
    own = own_spelling(criterion.metric, run.traces) if criterion.metric else None
    training = best_training(run, own, criterion.direction if own else None)
    result = score(training, own, criterion.direction) if own else None
    diverged = has_diverged(training) or (result is not None and not math.isfinite(result.last))
    value, status = result.best if result else None, training.status
    if criterion.by == "final":
        value = _final_value(run, own, criterion) if own else None
        status = "failed" if run.rejected_by_study and run.status == "finished" else run.status
        status = "pruned" if run.workers and run.workers[-1].status == "pruned" else status
    return Entry(name, run, training, typed_params(training), own, result, diverged, value, status)


def _final_value(run: RunData, metric: str, criterion: Criterion) -> float | None:
    """What the trial returned, where that was seen, and else the last value that it reported."""
    if run.returned is not None and run.objective and run.objective[0] == criterion.metric:
        return finite_or_none(run.returned)
    return finite_or_none(last_value(run, metric))


def _sort(ranking: Ranking) -> None:
    entries = ranking.entries
    entries.sort(key=lambda entry: ranking.badness(entry.value))
    if ranking.by == "final":  # only a complete trial has a final value, so the others follow
        entries.sort(key=lambda entry: 2 if not entry.is_sound else 1 if entry.status == "running" else 0)
    elif winner := next(filter(ranking.may_win, entries), None):
        entries.sort(key=lambda entry: entry is not winner)


def _sort_out_params(ranking: Ranking) -> None:
    # A run that could not be read has no parameters, which does not make them differ.
    described = [entry for entry in ranking.entries if entry.params]
    param_sets = [entry.params for entry in described]
    ranking.differing = differing_names(param_sets)
    ranking.constant = {name: param_sets[0].get(name) for params in param_sets for name in params}
    for name in ranking.differing:
        del ranking.constant[name]
    candidates = chosen_names(ranking.differing, param_sets)
    ranking.bookkeeping = bookkeeping_names(candidates, param_sets, [entry.run.name for entry in described])
    incidental = set(ranking.bookkeeping)
    ranking.chosen = [name for name in candidates if name not in incidental]
