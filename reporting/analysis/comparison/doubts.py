"""Reasons why the first run of a ranking may not be the best one, each as a sentence."""

import re
from collections import Counter

from ...model import units
from ...model.names import words_of
from ..directions import disagreement
from ..params import is_repeat
from . import notes
from .outcome import Outcome
from .ranking import Ranking
from .relatedness import unrelated_sentence
from .seeds import group_by_params

_MOST_CURVES = 20  # of a large sweep, so many show which way its curves go
_SHARES = re.compile(r"\b(acc|accuracy|top ?\d|f ?1|precision|recall|auc|auroc|m?iou|m?ap|dice|bleu|rouge|wer|cer)\b")


def doubts(outcome: Outcome) -> list[str]:
    """With any of these, no lead is shown in green."""
    found = [unrelated_sentence(outcome.ranking), *order_doubts(outcome.ranking)]
    found += [_several_objectives(outcome), _unseeded_repeats(outcome)]
    return list(filter(None, found))


def order_doubts(ranking: Ranking) -> list[str]:
    """Where the values that were ranked are not the ones that were meant, or not of one kind."""
    found = [notes.unseen_sentence(ranking), _several_studies(ranking), _mixed_scales(ranking)]
    return list(filter(None, [*found, _doubtful_direction(ranking)]))


def _doubtful_direction(ranking: Ranking) -> str:
    """The direction was taken from the metric's name, and in most runs its curve goes the other way."""
    if not ranking.is_direction_assumed:
        return ""
    sample = [entry for entry in ranking.entries if entry.metric and not entry.diverged]
    sample = sample[:: max(1, len(sample) // _MOST_CURVES)]
    against = [found for entry in sample if (found := disagreement(entry.training, entry.metric or ""))]
    if 2 * len(against) <= len(sample):
        return ""
    advice = f"If the name misleads, the order is upside down: pass --direction {against[0].by_curve}."
    return f"{against[0].describe()} in one run, and goes that way in most. {advice}"


def _several_studies(ranking: Ranking) -> str:
    """Trials of studies that had other aims, as when one folder was used for both."""
    aims = Counter(entry.run.objective for entry in ranking.entries if entry.run.objective and all(entry.run.objective))
    if len(aims) < 2 or ranking.by != "final":
        return ""
    listed = units.listing(
        f"the {'lowest' if direction == 'min' else 'highest'} {metric} ({units.count(count, 'trial')})"
        for (metric, direction), count in aims.most_common()
    )
    return f"These trials are of studies with different aims: {listed}. Report on each study by itself."


def _several_objectives(outcome: Outcome) -> str:
    if not (objectives := outcome.objectives) or not objectives.front or objectives.front == [0]:
        return ""
    front = notes.run_names([outcome.ranking.entries[run] for run in objectives.front])
    start = f"The study has {len(objectives.values)} objectives, and only the first one ranks."
    return f"{start} Best on {notes.param_names(list(objectives.values))} together: {front}."


def _mixed_scales(ranking: Ranking) -> str:
    """One tool logs an accuracy as 0.92 and another as 85."""
    if not ranking.metric or not _SHARES.search(" ".join(words_of(ranking.metric))):
        return ""
    highest: dict[str | None, float] = {}
    for entry in ranking.entries:
        if entry.value is not None:
            highest[entry.metric] = max(entry.value, highest.get(entry.metric, 0))
    fractions = [name for name, value in highest.items() if 0 < value <= 1]
    percentages = [name for name, value in highest.items() if 1 < value <= 100]
    if not fractions or not percentages:
        return ""
    scales = f"{percentages[0]} may be in percent and {fractions[0]} a fraction"
    return f"{scales}. They are ranked as they were logged, so the order may be wrong."


def _unseeded_repeats(outcome: Outcome) -> str:
    """Without a seed among the parameters there are no groups, but the winner's repeats still show the noise."""
    ranking, winner = outcome.ranking, outcome.ranking.winner
    if not winner or outcome.groups or outcome.baselines or outcome.code_differs:
        return ""
    ended = [one for one in ranking.entries if one is winner or (one.is_sound and one.status != "running")]
    repeats, *others = group_by_params(ended, [name for name in ranking.chosen if not is_repeat(name)])
    worst = repeats[-1]
    if worst is winner or not winner.params or not others:
        return ""
    if ranking.badness(worst.value) <= ranking.badness(others[0][0].value):
        return ""
    value = units.values([worst.value, others[0][0].value])[0]
    same = f"{notes.run_names([worst])} has the same parameters as the winner"
    return f"{same} and got {value}, behind {notes.run_names(others[0][:1])}, so the lead may be luck."
