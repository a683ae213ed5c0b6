"""Which metric runs are ranked by, in which direction, and by which of its values."""

from collections import Counter
from dataclasses import dataclass

from ...model.names import is_setting, meaning, measure, own_spelling, resolve
from ...model.run_data import RunData
from ..headline import Standing, default_metric, standing

_TUNE_DEFAULT = "_metric"  # Ray Tune's name for a number that a trial returns, where only a `mode` is set


@dataclass
class Criterion:
    """What decides a ranking."""

    metric: str | None
    direction: str
    why: str  # how the two were chosen
    by: str  # "final" for a study's own objective, and otherwise "best"
    unseen_objective: str | None  # the study's objective, where it would have decided and no run has it
    is_direction_assumed: bool  # from the metric's name


def choose_criterion(runs: list[RunData], metric: str | None, direction: str | None) -> Criterion:
    """The metric that was asked for, else the study's objective, else the one that most runs are judged by."""
    objective, study_direction = _objective(runs)
    by, unseen = "best", None
    if metric is not None:
        metric, why = _asked_for(metric, runs), "as asked"
    elif objective and any(own_spelling(objective, run.traces) for run in runs):
        metric, why, by = objective, "the study's objective", "final"
    else:
        metric, unseen = _main_metric(runs), objective
        why = "the main validation metric" if metric and meaning(metric).split == "val" else "the main metric"
    by_name = meaning(metric).direction if metric else None
    is_assumed = False
    if direction:
        why += "; the direction was given"
    elif study_direction and (metric == objective or not (by_name or unseen)):
        direction, why = study_direction, f"{why}, in the study's direction"
    elif len(stated := {run.directions[metric] for run in runs if metric and metric in run.directions}) == 1:
        direction, why = stated.pop(), f"{why}, in the direction that the log gives it"
    elif by_name:
        direction, why, is_assumed = by_name, f"{why}; the direction follows from its name", True
    else:
        direction, why = "min", f"{why}; the direction is a guess, so set --direction"
    return Criterion(metric, direction, why, by, unseen, is_assumed)


def _objective(runs: list[RunData]) -> tuple[str | None, str | None]:
    objectives = Counter(run.objective for run in runs if run.objective)
    metric, direction = objectives.most_common(1)[0][0] if objectives else (None, None)
    if direction and not metric and any(_TUNE_DEFAULT in run.traces for run in runs):
        metric = _TUNE_DEFAULT
    return metric, direction


def _asked_for(metric: str, runs: list[RunData]) -> str:
    return resolve(metric, dict.fromkeys(name for run in runs for name in run.traces))


def _main_metric(runs: list[RunData]) -> str | None:
    """The spellings of one metric pool their votes, and the commonest of them names it."""
    loss_first = any(run.is_recorded for run in runs)
    chosen = [(name, run) for run in runs if (name := default_metric(run, loss_first))]
    standings = {name: standing(run, name) for name, run in dict(chosen).items()}
    votes = Counter(name for name, _ in chosen)
    votes = votes or Counter(name for run in runs for name in run.traces if not is_setting(name))
    pooled = Counter[tuple[str, str]]()
    for name, count in votes.items():
        pooled[measure(name)] += count

    def merit(name: str) -> tuple[int, ...]:
        kind = standings.get(name, Standing.UNKNOWN)
        if loss_first:
            return kind <= Standing.UNKNOWN, meaning(name).split == "val", pooled[measure(name)], votes[name]
        # A score that few of the runs logged would leave the others unranked.
        holders = sum(own_spelling(name, run.traces) is not None for run in runs) if len(votes) > 1 else 0
        is_held_out = kind <= Standing.HELD_OUT_LOSS
        return kind <= Standing.UNKNOWN, is_held_out, holders, -kind, pooled[measure(name)], votes[name]

    return max(votes, key=merit, default=None)
