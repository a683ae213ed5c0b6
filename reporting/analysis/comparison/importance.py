"""How much of the score each parameter explains, and where the runs cannot tell."""

import math
from dataclasses import dataclass
from typing import Literal

from ..params import FEW_PARAMS, chosen_names, differing_names, is_repeat
from ..sampling import representative_first
from .design import Scored, design
from .ranking import Entry, Ranking
from .regression import fit

Verdict = Literal["clear", "chance", "too_few"]

FEWEST_RUNS = 6  # fewer fall into a perfect order by chance too often
_TOO_COARSE = 0.5  # where even a parameter with this share could be chance, finding none says nothing


@dataclass
class Effect:
    """What one parameter explains."""

    name: str
    share: float | None  # of the variation in the runs' order, beyond chance; None where it cannot be estimated
    verdict: Verdict
    together_with: list[str]  # parameters that these runs cannot tell from it. They have one share between them


@dataclass
class Importance:
    """The parameters, from the one that explains most."""

    params: list[Effect]
    runs: int  # that were counted
    settings: int | None  # their number, where repeats were averaged
    limit: float | None  # a smaller share could be chance; None where the runs are too few to tell anything
    is_flat: bool  # whether all have the same score
    code_differs: bool = False  # then no parameter may be given as the cause


def by_importance(names: list[str], scored: Scored) -> list[str]:
    """Of many parameters, first those that explain most of the score. A few keep their order.

    `scored` has each run's parameters and its score. This chooses what to show, and is no evidence of a cause.
    """
    if len(names) <= FEW_PARAMS:
        return names
    chosen = chosen_names(representative_first(names), [params for params, _ in scored])
    return list(dict.fromkeys([*(effect.name for effect in importance(chosen, scored).params), *names]))


def importance_of(ranking: Ranking, names: list[str], code_differs: bool) -> Importance:
    """What these parameters explain of the score that the runs are ranked by.

    One in which only runs without a score differ is left out.
    """
    scored = scored_runs(ranking)
    varied = set(differing_names([params for params, score in scored if score is not None]))
    found = importance([name for name in names if name in varied], scored)
    found.code_differs = code_differs
    return found


def scored_runs(ranking: Ranking) -> Scored:
    """A run that diverged comes last whatever it scored. One that failed or still runs has no score to count."""
    worst = math.inf if ranking.direction == "min" else -math.inf

    def score(entry: Entry) -> float | None:
        if entry.diverged:
            return worst
        return None if entry.status in ("failed", "killed", "running") else entry.value

    return [(entry.params, score(entry)) for entry in ranking.entries if entry.params]


def importance(names: list[str], scored: Scored) -> Importance:
    """Seeds and folds are left out: what they change is the noise that the others are held against."""
    table = design([name for name in names if not is_repeat(name)], scored)
    found = fit(table.terms, table.response)
    scores = [score for _, score in scored if score is not None and not math.isnan(score)]
    rows, runs = len(table.response), len(scores)
    clear = found.clear if rows >= FEWEST_RUNS else []
    can_tell = bool(clear) or (rows >= FEWEST_RUNS and found.limit < _TOO_COARSE)

    effects: list[Effect] = []
    listed: set[int] = set()

    def add(places: list[int], share: float | None, verdict: Verdict) -> None:
        together = [name for place in places if place not in listed for name in table.factors[place].names]
        listed.update(places)
        # The first names them all, so that a thousand that moved together do not make a million names.
        for name in together:
            effects.append(Effect(name, share, verdict, together[1:] if name == together[0] else together[:1]))

    # Rounded, so that equal ones keep their order on any machine.
    shares, strengths = found.shares.round(9).tolist(), found.strengths.round(9).tolist()
    for place in sorted(clear, key=lambda at: -shares[at]):
        add([place, *found.rivals[place]], shares[place], "clear")
    for place in sorted(range(len(shares)), key=lambda at: (at not in found.clear, -shares[at], -strengths[at])):
        if rows >= FEWEST_RUNS and math.isfinite(strengths[place]):
            add([place], shares[place], "chance" if can_tell else "too_few")
        else:
            add([place], None, "too_few")
    settings, is_flat = rows if rows < runs else None, runs > 1 and len(set(scores)) == 1
    return Importance(effects, runs, settings, found.limit if can_tell else None, is_flat)
