"""Which run won, by which metric, and in which parameters the runs differ."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from collectors.store.secrets import mask

from ...model.frames import data_frame
from ...model.names import check_direction, meaning, own_name, resolve
from ...model.run_data import RunData, flatten
from ..learning import Score, best_training, default_metric, score
from ..params import chosen_names, differing_names
from ..summary import finite_or_none, throughput
from ..timeline import run_seconds
from ..verdict import has_diverged

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = ["status", "best", "last", "duration", "samples_per_sec"]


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

    @property
    def best(self) -> float | None:
        """Its best value of the ranked metric, if it has one."""
        return self.score.best if self.score else None

    @property
    def is_sound(self) -> bool:
        """Whether its score may stand for its parameters."""
        return (
            self.best is not None and not self.diverged and self.training.status not in ("failed", "killed", "pruned")
        )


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

    @property
    def winner(self) -> Entry | None:
        """The first run, unless it has no score or diverged."""
        return next((entry for entry in self.entries[:1] if entry.best is not None and not entry.diverged), None)


def compare(runs: Iterable[RunData], metric: str | None = None, direction: str | None = None) -> "DataFrame":
    """A row for each run, ranked by `best`, except that a run that diverged never comes first."""
    ranking = rank(list(runs), metric, direction)
    rows = [
        [
            entry.run.status,
            entry.best,
            entry.score.last if entry.score else None,
            finite_or_none(run_seconds(entry.run)),
            throughput(entry.training),
            *(entry.params.get(name) for name in ranking.differing),
        ]
        for entry in ranking.entries
    ]
    columns = _COLUMNS + [f"params/{name}" if name in _COLUMNS else name for name in ranking.differing]
    table = data_frame(rows, [entry.name for entry in ranking.entries], columns).rename_axis("run")
    table = table.astype(dict.fromkeys(_COLUMNS[1:], float))
    table.attrs |= {"metric": ranking.metric, "direction": ranking.direction}
    return table


def rank(runs: list[RunData], metric: str | None, direction: str | None) -> Ranking:
    """Orders runs by their best value of the metric, which is chosen if none is given."""
    check_direction(direction)
    metric, direction, why = _choose(runs, metric, direction)
    entries = []
    for name, run in zip(unique_names(runs), runs, strict=True):
        own = own_name(metric, run.traces) if metric else None
        training = best_training(run, own, direction if own else None)
        result = score(training, own, direction) if own else None
        diverged = has_diverged(training) or (result is not None and not math.isfinite(result.last))
        value = result.best if result else None
        entries.append(Entry(name, run, training, flatten(training.params), own, result, diverged, value))
    sign = 1 if direction == "min" else -1
    entries.sort(key=lambda entry: math.inf if entry.best is None else sign * entry.best)
    if winner := next((entry for entry in entries if entry.best is not None and not entry.diverged), None):
        entries.sort(key=lambda entry: entry is not winner)
    # A run that could not be read has no parameters, which does not make them differ.
    described = [entry.params for entry in entries if entry.params]
    differing = differing_names(described)
    constant = {name: described[0].get(name) for params in described for name in params}
    for name in differing:
        del constant[name]
    return Ranking(metric, direction, why, entries, differing, constant, chosen_names(differing, described))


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


def _choose(runs: list[RunData], metric: str | None, direction: str | None) -> tuple[str | None, str, str]:
    names = dict.fromkeys(name for run in runs for name in run.traces)
    objectives = Counter(run.objective for run in runs if run.objective)
    objective, objective_direction = objectives.most_common(1)[0][0] if objectives else (None, None)
    if metric is not None:
        metric, why = resolve(metric, names), "as asked"
    elif objective and any(own_name(objective, run.traces) for run in runs):
        metric, why = objective, "the study's objective"
    else:
        votes = Counter(name for run in runs if (name := default_metric(run)))
        votes = votes or Counter(name for run in runs for name in run.traces)
        metric = max(votes, key=lambda name: (meaning(name).split == "val", votes[name]), default=None)
        why = "the main validation metric" if metric and meaning(metric).split == "val" else "the main metric"
    by_name = meaning(metric).direction if metric else None
    if direction:
        return metric, direction, f"{why}; the direction was given"
    if objective_direction and (metric == objective or not by_name):
        return metric, objective_direction, f"{why}, in the study's direction"
    if by_name:
        return metric, by_name, f"{why}; the direction follows from its name"
    return metric, "min", f"{why}; the direction is a guess, so set --direction"
