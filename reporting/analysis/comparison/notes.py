"""Sentences on how runs were ranked, and on what a ranking could not take in."""

from collections import Counter

from ...model import units
from ...model.text import abridged
from ..derived import is_epoch_mean
from .ranking import Entry, Ranking

_LONGEST_NAME = 60
_NAMED = 3  # in a sentence, before the rest are counted


def choice_sentence(ranking: Ranking) -> str:
    """Which metric and direction the runs were ranked by, and why."""
    if not ranking.metric:
        return ""
    extreme = "lowest" if ranking.direction == "min" else "highest"
    if ranking.by == "final":
        sentence = f"Ranked by the {extreme} final {ranking.metric}: {ranking.why}."
        if any(entry.value is not None and not entry.is_sound for entry in ranking.entries):
            sentence += " Trials that were pruned, failed or diverged follow the others, by their last value."
        return sentence
    sentence = f"Ranked by the {extreme} {ranking.metric}: {ranking.why}."
    if any(entry.metric and is_epoch_mean(entry.training, entry.metric) for entry in ranking.entries):
        sentence += " Its best and last values are means over an epoch."
    return sentence


def unseen_sentence(ranking: Ranking) -> str:
    """That no trial has the study's objective."""
    if not ranking.unseen_objective:
        return ""
    named = "" if ranking.unseen_objective == "objective" else f", {ranking.unseen_objective},"
    instead = f" The trials are ranked by {ranking.metric} instead, so the study's own winner may be another."
    return f"The study's objective{named} was not seen in any trial.{instead if ranking.metric else ''}"


def spellings_sentence(ranking: Ranking) -> str:
    """Which names were taken for one metric."""
    counts = Counter(entry.metric.removeprefix("epoch/") for entry in ranking.entries if entry.metric)
    if len(counts) < 2:
        return ""
    names = units.listing(f"{name} ({units.count(count, 'run')})" for name, count in counts.most_common())
    return f"{names} are taken for one metric, and ranked together."


def unranked_sentence(ranking: Ranking) -> str:
    """How many runs were ranked, if some have no value of the metric."""
    unranked = [entry for entry in ranking.entries if entry.value is None]
    if not unranked or not ranking.metric:
        return ""
    total = len(ranking.entries)
    ranked = total - len(unranked)
    start = f"{ranked:,} of {total:,} {'was' if ranked == 1 else 'were'} ranked"
    lack = f"{'has' if len(unranked) == 1 else 'have'} no {'final' if ranking.by == 'final' else 'usable'}"
    return f"{start}: {run_names(unranked)} {lack} {ranking.metric}."


def diverged_sentence(ranking: Ranking) -> str:
    """Which runs diverged."""
    diverged = [entry for entry in ranking.entries if entry.diverged]
    return f"{len(diverged):,} of {len(ranking.entries):,} diverged: {run_names(diverged)}." if diverged else ""


def passed_over_sentence(ranking: Ranking) -> str:
    """The best of the runs that scored better than the winner, and why it did not win."""
    if not (winner := ranking.winner):
        return ""
    first = min(ranking.entries, key=lambda entry: ranking.badness(entry.value))
    if first is winner:
        return ""
    why = {"running": "is still running", "failed": "failed"}.get(first.status, f"was {first.status}")
    value = units.values([first.value, winner.value])[0]
    return f"{first.name} reached {value}, but {'diverged' if first.diverged else why}."


def run_names(entries: list[Entry]) -> str:
    """The first few of these runs by name, and how many more there are."""
    return units.listing((abridged(entry.name, _LONGEST_NAME) for entry in entries), _NAMED)


def param_names(names: list[str]) -> str:
    """The first few of these parameters, and how many more there are."""
    return units.listing((abridged(name, _LONGEST_NAME) for name in names), _NAMED)
