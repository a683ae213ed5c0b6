"""A comparison's verdict in sentences, which the page, the terminal and the JSON share."""

from collections import Counter
from dataclasses import dataclass

from ...model import units
from ...model.text import told_apart
from ..params import identity, is_repeat
from ..shown_scores import discarded_clause
from . import notes
from .doubts import doubts
from .lead import judge_lead
from .outcome import Outcome
from .ranking import Entry
from .relatedness import unrelated_sentence
from .seeds import DIVERGED, RUNNING, Group, margin_and_spread, repeat_noun

_LONGEST_NAME = 80  # Ray Tune writes a trial's parameters into its name
_WINNER_PARAMS = 4
_GROUP_PARAMS = 3
_GROUPS_NAMED = 3
_UNFINISHED = {
    "failed": "it then failed",
    "killed": "it was then killed",
    "pruned": "it was then pruned",
    "running": "it is still running",
}
# Why a run is in no mean, said of one and of several.
_VERBS = {
    RUNNING: ("is still running", "are still running"),
    "killed": ("was killed", "were killed"),
    "pruned": ("was pruned", "were pruned"),
    "no score": ("has no score", "have no score"),
    "barely begun": ("has barely begun", "have barely begun"),
}


@dataclass
class Statement:
    """One part of the verdict."""

    text: str
    level: str  # "good", or "warning" where it names no winner or gives a reason to doubt one


def statements(outcome: Outcome) -> list[Statement]:
    """Who won, and how far that can be trusted. A setting's mean comes before a single run that contradicts it."""
    if outcome.checks:  # which are the verdict then
        return []
    ranking, winner = outcome.ranking, outcome.ranking.winner
    own = outcome.group_of(winner) if winner else None
    is_lucky = own is not None and (own is not outcome.groups[0] or own.has_broken_runs)
    lead = _lead_over_repeats(outcome) if outcome.groups else None
    reasons = doubts(outcome)
    is_doubtful = not winner or not winner.is_sound or is_lucky or reasons or (lead and lead.level == "warning")
    found = [Statement(_winner_sentence(outcome, is_lucky), "warning" if is_doubtful else "good")]
    if lead:
        found.insert(0 if is_lucky else 1, Statement(lead.text, "warning") if reasons else lead)
    losses = _left_out_sentence(outcome) if outcome.groups else notes.diverged_sentence(ranking)
    return found + [Statement(text, "warning") for text in [*reasons, losses, notes.unranked_sentence(ranking)] if text]


def remarks(outcome: Outcome) -> list[str]:
    """How the runs were ranked and grouped, and why a section that might be expected is missing."""
    ranking = outcome.ranking
    found = [notes.choice_sentence(ranking), notes.spellings_sentence(ranking)]
    if not outcome.checks:
        found += [notes.passed_over_sentence(ranking), _no_groups_sentence(outcome)]
    if ranking.bookkeeping and (outcome.groups or outcome.scaling):
        found.append(f"Taken for bookkeeping, and no part of a setting: {notes.param_names(ranking.bookkeeping)}.")
    return list(filter(None, [*found, outcome.scaling_note]))


def mean_text(group: Group, rival: Group | None = None) -> str:
    """A group's mean, spread and size, with the digits that tell it from the rival."""
    spread = "" if group.spread is None else f" ± {units.value(group.spread)}"
    return f"{units.values([group.mean, rival.mean if rival else None])[0]}{spread} (n = {group.n})"


def _winner_sentence(outcome: Outcome, is_lucky: bool) -> str:
    ranking, winner = outcome.ranking, outcome.ranking.winner
    if winner is None:
        if ranking.by == "final":
            return "No trial has completed with a usable score, so there is no winner."
        return "No run has a usable score, so there is no winner."
    contenders = list(filter(ranking.may_win, ranking.entries[1:]))
    rival = contenders[0] if contenders else None
    value, behind = units.values([winner.value, rival.value if rival else None])
    names = told_apart((entry.name for entry in (winner, rival) if entry), _LONGEST_NAME)
    verb = "shares first place" if rival and rival.value == winner.value else "wins"
    if verb == "wins" and unrelated_sentence(ranking):
        verb = "comes first"
    subject = f"The best single run is {names[winner.name]}," if is_lucky else f"{names[winner.name]} {verb}"
    sentence = f"{subject} with {ranking.metric} {value}"
    if ranking.by == "best" and winner.score:
        sentence += discarded_clause(winner.training, winner.score)
        sentence += f" in training {winner.training.training.number}" if winner.training.training else ""
    if rival and ranking.badness(rival.value) >= ranking.badness(winner.value):
        sentence += f", {'level with' if rival.value == winner.value else 'ahead of'} {names[rival.name]} ({behind})"
        if level := sum(entry.value == winner.value for entry in contenders[1:]):
            sentence += f" and {level:,} more"
    apart = _winner_setting(outcome, winner, rival)
    if apart and not outcome.code_differs:
        sentence += f"; it used {apart}"
    if winner.status in _UNFINISHED:
        sentence += f", but {_UNFINISHED[winner.status]}"
    elif winner.run.status in _UNFINISHED:
        sentence += f", but another of its trainings has the status {winner.run.status}"
    if not outcome.code_differs:
        return f"{sentence}."
    cause = f" too, so the lead cannot be put down to its parameters ({apart})" if apart else ""
    return f"{sentence}. The code differs between these runs{cause}."


def _winner_setting(outcome: Outcome, winner: Entry, rival: Entry | None) -> str:
    """Its parameters: first those in which it differs from the runner-up, and a count of such that do not fit."""
    theirs = rival.params if rival else {}
    chosen = [name for name in outcome.chosen_params if not is_repeat(name)] or outcome.chosen_params
    own = [name for name in chosen if name in winner.params]
    apart = dict.fromkeys(name for name in own if identity(winner.params[name]) != identity(theirs.get(name)))
    named = sorted(own, key=lambda name: name not in apart)[:_WINNER_PARAMS]
    more = len(apart) - len(named)
    return outcome.param_labels.settings(winner.params, named) + (f" and {more:,} more" if more > 0 else "")


def _lead_over_repeats(outcome: Outcome) -> Statement:
    """How the leading setting's margin compares with the spread between its seeds or folds."""
    noun, (leader, *others) = repeat_noun(outcome.ranking), outcome.groups
    if leader.mean is None:
        return Statement(f"No setting has a mean over its {noun}s.", "warning")
    if not others:
        return Statement(_one_setting_sentence(outcome, noun), "warning")
    is_live = any(entry.status == "running" and entry.name in leader.runs for entry in outcome.ranking.entries)
    label = outcome.group_label(leader, _GROUP_PARAMS, others[0])
    text = f"Over {noun}s, {label} leads {'so far ' if is_live else ''}with {mean_text(leader, others[0])}"
    compared = margin_and_spread(outcome.groups)
    is_trusted = False
    if leader.has_broken_runs:
        text += f", but {_losses(leader, noun)}, so that lead cannot be trusted."
    elif others[0].mean is None:
        text += ". No other setting has a mean."
    elif leader.n == 1 or compared is None:
        text += f". That is one {noun} only, so it may be luck."
    else:
        judgement, is_trusted = _margin_sentence(outcome, noun, compared)
        text += f". {judgement}"
    if outcome.code_differs:
        text += " The code differs too, so the setting may not be the cause."
    return Statement(text, "good" if is_trusted and not outcome.code_differs else "warning")


def _margin_sentence(outcome: Outcome, noun: str, compared: tuple[float, float]) -> tuple[str, bool]:
    """What the leading setting's margin is worth, and whether it can be trusted."""
    leader, lead = outcome.groups[0], judge_lead(outcome.ranking, outcome.groups)
    if lead.uneven:
        other = outcome.group_label(lead.uneven, _GROUP_PARAMS, leader)
        behind = f", and on those that they share {other} is ahead" if lead.is_behind_uneven else ""
        return f"That cannot be trusted: its mean is not over the same folds as that of {other}{behind}.", False
    margin, spread = units.values(compared)
    size = "is within" if outcome.within_spread else "exceeds"
    start = f"Its margin of {margin} {size} the spread between {noun}s ({spread})"
    if lead.is_beyond_chance and not outcome.within_spread:
        return f"{start}.", True
    if lead.folds_won:
        link = "but" if outcome.within_spread else "and"
        return f"{start}, {link} it is ahead of the next setting on each of the {lead.folds_won:,} folds.", True
    return f"{start}, {'so' if outcome.within_spread else f'but with so few {noun}s'} it may be luck.", False


def _one_setting_sentence(outcome: Outcome, noun: str) -> str:
    (group,) = outcome.groups
    if outcome.code_differs:
        return f"These runs differ in their code as well as their {noun}. Their mean is {mean_text(group)}."
    if group.n == 1:
        return f"These runs share one setting, and only one {noun} counts: {mean_text(group)}."
    return f"These runs differ only in their {noun}, so the lead is within the spread: {mean_text(group)}."


def _left_out_sentence(outcome: Outcome) -> str:
    """The settings that have runs in no mean, with those that diverged first."""
    noun = repeat_noun(outcome.ranking)
    short = [group for group in outcome.groups if group.left_out]
    if not short:
        return ""
    short.sort(key=lambda group: DIVERGED not in group.left_out.values())
    parts = []
    for group in short[:_GROUPS_NAMED]:
        label = outcome.group_label(group, _GROUP_PARAMS)
        parts.append(f"{f'with {label}, ' if label else ''}{_losses(group, noun)}")
    if rest := short[_GROUPS_NAMED:]:
        count = units.count(sum(len(group.left_out) for group in rest), "run")
        parts.append(f"and {count} of {units.count(len(rest), 'more setting')}")
    return f"Left out of the {'means' if outcome.groups[1:] else 'mean'}: {'; '.join(parts)}."


def _losses(group: Group, noun: str) -> str:
    """Such as `2 of 3 seeds diverged and 1 is still running`."""
    parts: list[str] = []
    for reason, count in Counter(group.left_out.values()).most_common():
        singular, plural = _VERBS.get(reason, (reason, reason))
        if count == group.size:
            subject = f"the only {noun}" if count == 1 else f"all {count:,} {noun}s"
        else:
            subject = f"{count:,}" if parts else f"{count:,} of {group.size:,} {noun}s"
        parts.append(f"{subject} {singular if count == 1 else plural}")
    return units.listing(parts)


def _no_groups_sentence(outcome: Outcome) -> str:
    noun = repeat_noun(outcome.ranking)
    if not noun or outcome.groups:
        return ""
    others = [name for name in outcome.chosen_params if not is_repeat(name)]
    why = f"no two runs share their {notes.param_names(others)}" if others else "each side has one run"
    return f"The {noun}s differ, but {why}, so there is no mean over {noun}s."
