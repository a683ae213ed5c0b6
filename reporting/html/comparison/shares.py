"""The share of the score that each parameter explains, as bars and in sentences."""

from dataclasses import dataclass
from typing import Any

from ...analysis.comparison.importance import FEWEST_RUNS, Effect, Importance
from ...analysis.comparison.ranking import Ranking
from ...analysis.params import FEW_PARAMS
from ...model import units
from ...model.text import abridged, told_apart

_LONGEST_NAME = 36
_MOST_NAMED = 3  # in one sentence, and the sentences on parameters that moved together
_ALL_CHANCE = "Any pattern below could be chance."
_VERDICTS = {"clear": "beyond chance", "chance": "could be chance", "too_few": "too few runs to tell"}


@dataclass
class Share:
    """The bar of one parameter, or of several that cannot be told apart."""

    label: str
    name: str
    percent: float
    text: str
    is_clear: bool


@dataclass
class Shares:
    """The answer in sentences, its bars, and how to read them."""

    answer: str
    bars: list[Share]
    note: str
    rows: list[list[Any]]  # of the CSV file


def shares(importance: Importance, ranking: Ranking) -> Shares | None:
    """None where only seeds or folds differ."""
    groups = _first_of_each_group(importance.params)
    if not groups:
        return None
    # Among many parameters and few runs, the largest shares are luck.
    if importance.limit is None and (groups[0].share is None or len(groups) > FEW_PARAMS):
        return Shares(" ".join([_too_few(importance), *_caveats(importance, [])]), [], "", [])
    shown = groups[:FEW_PARAMS]
    labels = told_apart((effect.name for effect in shown), _LONGEST_NAME)
    answer = " ".join([_finding(importance, groups), *_caveats(importance, shown)])
    rows: list[list[Any]] = [["parameter", "share", "verdict", "cannot be told from"]]
    for one in shown:
        share = "" if one.share is None else round(one.share, 4)
        rows.append([one.name, share, _VERDICTS[one.verdict], ", ".join(one.together_with[:FEW_PARAMS])])
    return Shares(answer, [_bar(one, labels[one.name]) for one in shown], _method(importance, ranking), rows)


def _first_of_each_group(effects: list[Effect]) -> list[Effect]:
    firsts, others = [], set[str]()
    for effect in effects:
        if effect.name not in others:
            firsts.append(effect)
            others.update(effect.together_with)
    return firsts


def _bar(effect: Effect, label: str) -> Share:
    if others := effect.together_with:
        label += f" or {abridged(others[0], _LONGEST_NAME)}" if len(others) == 1 else f" or {len(others):,} others"
    text = _VERDICTS["too_few"] if effect.share is None else _percent(effect.share)
    if effect.share is not None and effect.verdict != "clear":
        text += f", {_VERDICTS['chance']}"
    return Share(label, _names(effect, "or"), round(100 * (effect.share or 0), 1), text, effect.verdict == "clear")


def _percent(share: float) -> str:
    """Whole numbers, since an estimate from a sweep is no finer."""
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _names(effect: Effect, word: str) -> str:
    names = [abridged(name, 80) for name in (effect.name, *effect.together_with)]
    if len(names) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"


def _counted(importance: Importance) -> str:
    return units.count(importance.settings, "setting") if importance.settings else units.count(importance.runs, "run")


def _too_few(importance: Importance) -> str:
    if importance.is_flat:
        return "Every run that counts has the same score, so there is nothing to explain."
    if (importance.settings or importance.runs) < FEWEST_RUNS:
        return f"There are too few runs to tell which parameters matter: {_counted(importance)} to go by."
    params = units.count(len(importance.params), "parameter")
    return f"There are too few runs to tell which parameters matter: {_counted(importance)} for {params}. {_ALL_CHANCE}"


def _finding(importance: Importance, groups: list[Effect]) -> str:
    if importance.limit is None:
        return _too_few(importance)
    clear = [effect for effect in groups if effect.verdict == "clear"]
    verb = "goes with" if importance.code_differs else "explains"
    if not clear:
        return f"No parameter {verb} more of the score than chance would."
    first, *rest = [(_names(effect, "or"), _percent(effect.share or 0)) for effect in clear[:_MOST_NAMED]]
    clauses = [f"{first[0]} {verb} {first[1]} of the variation in the score", *(" ".join(one) for one in rest)]
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}." if rest else f"{clauses[0]}."


def _caveats(importance: Importance, shown: list[Effect]) -> list[str]:
    sentences = [
        f"{_names(effect, 'and')} moved together in these runs, so their effects cannot be told apart."
        for effect in shown
        if effect.together_with
    ][:_MOST_NAMED]
    if importance.code_differs:
        sentences.append("The code differs between the runs too, so no parameter can be given as the cause.")
    return sentences


def _method(importance: Importance, ranking: Ranking) -> str:
    sentences = [f"Shares are of the variation in the order of {_counted(importance)}, less what chance would give."]
    if importance.settings:
        sentences.append("The repeats of a setting count as one.")
    if left_out := len(ranking.entries) - importance.runs:
        sentences.append(f"Left out: {units.count(left_out, 'run')} that failed, still ran or had no score.")
    if any(entry.diverged for entry in ranking.entries):
        sentences.append("A run that diverged counts as last.")
    if importance.limit and importance.limit >= 0.005 and any(one.verdict == "chance" for one in importance.params):
        sentences.append(f"There are too few runs to tell a share below about {importance.limit:.0%} from chance.")
    return " ".join(sentences)
