"""A difference in plain words, for the page and the terminal alike."""

import re
import statistics

from ....model import units
from ....model.text import abridged
from ...params import Labels, is_repeat
from ..gate_figures import step_time
from .code import CodeDifference
from .facts import Fact
from .parts import Difference
from .sides import Side
from .time import SlowerLine

_MOST_NAMED = 3  # of each kind
_LONGEST_NAME = 60
_LEAST_CHANGE = 0.1  # in step time. Two runs of the same code often differ by less
_ENDINGS = {"failed": "failed", "killed": "was killed", "pruned": "was pruned", "running": "is still running"}
_NOUNS = {"model": "the model", "packages": "the packages", "settings": "the settings", "hardware": "the hardware"}


def what_changed(difference: Difference) -> str:
    """What was different going in. No one thing is given as the cause while another differs, or may."""
    code, differing = difference.code, difference.facts.differing
    changes = [f"the code ({_code_clause(code)})"] if code.state == "different" else []
    params = sorted(differing.get("params", []), key=lambda fact: is_repeat(fact.name))
    if {"batch_size", "num_replicas"} & {fact.name for fact in params}:
        params = [fact for fact in params if fact.name != "global_batch_size"]  # it only follows from those
    changes += [f"{abridged(fact.name, _LONGEST_NAME)} ({_from_to(fact)})" for fact in params[:_MOST_NAMED]]
    if params[_MOST_NAMED:]:
        changes.append(units.count(len(params) - _MOST_NAMED, "more parameter"))
    for kind, noun in _NOUNS.items():
        # A model differs because its code or its parameters do.
        if kind in differing and not (kind == "model" and changes):
            changes.append(f"{noun} ({_some(differing[kind])})")
    sides = f"From {difference.old.name} to {difference.new.name}"
    unknown = "; whether the code changed is not known" if code.state == "unknown" else ""
    if code.only_script_known:
        unknown = "; the script is the same, and whether other code changed is not known"
    if not changes:
        has_other = any(fact.name != "status" for fact in differing.get("bookkeeping", []))
        but = " but names, paths and the like" if has_other else ""
        return f"{sides}, nothing that was recorded changed{but}{unknown}."
    if len(changes) == 1:
        return f"{sides}, {'' if unknown or difference.facts.unknown else 'only '}{changes[0]} changed{unknown}."
    no_cause = "either" if len(changes) == 2 else "any one of them"
    return (
        f"{sides}, {units.listing(changes, 99)} changed, so the result cannot be put down to {no_cause} alone{unknown}."
    )


def what_came_of_it(difference: Difference) -> str:
    """A bad ending, the score, the time of a step and where the curves part, as far as each is known."""
    clauses = [_ending_clause(difference.old), _ending_clause(difference.new)]
    clauses += [_score_clause(difference), _speed_clause(difference), _curves_clause(difference)]
    sentence = "; ".join(filter(None, clauses))
    return f"{re.sub(r'^(the|a)(?= )', lambda word: word[0].title(), sentence)}." if sentence else ""


def curves_sentence(difference: Difference) -> str:
    """Where the curves part, and how far they were identical."""
    found = difference.parting
    if found is None:
        return "The two sides have no curve in common."
    sentence = f"T{_curves_clause(difference)[1:]}."
    if found.identical_until is not None:
        sentence += f" Their last identical values are at {found.axis} {units.value(found.identical_until)}."
    if found.state in ("identical", "together"):
        sentence += f" They were compared up to {found.axis} {units.value(found.last)}."
    return sentence


def line_sentence(line: SlowerLine) -> str:
    """One line that got slower."""
    source = f" (`{line.source}`)" if line.source else ""
    before = f"up from {units.duration(line.baseline)}" if line.baseline else "and was not seen before"
    return f"{line.where}{source} takes {units.duration(line.candidate)} a step, {before}."


def no_slower_line_sentence(difference: Difference) -> str:
    """Why no line is listed, if none is. Where the step got slower, that must not read as an all-clear."""
    if difference.slower_lines is None:
        return "Lines cannot be compared: that takes timed steps and sampled stacks on both sides."
    if difference.slower_lines:
        return ""
    if (times := _changed_step_time(difference)) and times[1] > times[0]:
        return "A step got slower, but the samples do not single out a line. Longer runs give more samples."
    return "No line got slower by more than sampling explains."


def _code_clause(code: CodeDifference) -> str:
    parts = [units.listing((abridged(name, _LONGEST_NAME) for name in code.files), _MOST_NAMED)]
    if code.files and not code.diff:  # without the texts, only some files can be told apart
        parts = [f"at least {parts[0]}"]
    if code.has_other_commit:
        parts.insert(0, f"commit {str(code.commits[0])[:8]} to {str(code.commits[1])[:8]}")
    return "; ".join(filter(None, parts)) or "uncommitted changes"


def _some(facts: list[Fact]) -> str:
    more = f", and {len(facts) - 1:,} more" if facts[1:] else ""
    return f"{abridged(facts[0].name, _LONGEST_NAME)}: {_from_to(facts[0])}{more}"


def _from_to(fact: Fact) -> str:
    labels = Labels([{fact.name: value} for value in fact.baseline + fact.candidate])
    sides = ([labels.value(fact.name, value) for value in values] for values in (fact.baseline, fact.candidate))
    return " to ".join(units.listing(texts, _MOST_NAMED) or "none" for texts in sides)


def _ending_clause(side: Side) -> str:
    unfinished = [entry.run.status for entry in side.entries if entry.run.status in _ENDINGS]
    if len(side.entries) == 1:
        return f"{side.name} {_ENDINGS[unfinished[0]]}" if unfinished else ""
    return f"{len(unfinished):,} of the {len(side.entries):,} runs of {side.name} did not finish" if unfinished else ""


def _score_clause(difference: Difference) -> str:
    sides = (difference.old, difference.new)
    if diverged := [side.name for side in sides if all(entry.diverged for entry in side.entries)]:
        return f"{units.listing(diverged)} diverged"
    old, new = ([entry.value for entry in side.sound if entry.value is not None] for side in sides)
    if not (old and new):
        return ""
    before, after = units.values([statistics.median(old), statistics.median(new)])
    subject = f"the {difference.ranking.by} {difference.ranking.metric}"
    clause = f"{subject} stayed at {after}" if before == after else f"{subject} went from {before} to {after}"
    if len(old) == len(new) == 1:
        return clause
    may_be_luck = before != after and _overlap(old, new)
    return f"{clause} by the median{', within the spread of the repeats' if may_be_luck else ''}"


def _speed_clause(difference: Difference) -> str:
    times = _changed_step_time(difference)
    return f"a step went from {units.duration(times[0])} to {units.duration(times[1])}" if times else ""


def _changed_step_time(difference: Difference) -> tuple[float, float] | None:
    old, new = (list(filter(None, map(step_time, side.studied))) for side in (difference.old, difference.new))
    if not (old and new) or _overlap(old, new):
        return None
    before, after = statistics.median(old), statistics.median(new)
    return (before, after) if abs(after - before) >= _LEAST_CHANGE * before else None


def _overlap(old: list[float], new: list[float]) -> bool:
    return min(old) <= max(new) and min(new) <= max(old)


def _curves_clause(difference: Difference) -> str:
    found = difference.parting
    if found is None:
        return ""
    subject = f"the curves of {found.metric}"
    if found.at is not None:
        return f"{subject} part at {found.axis} {units.value(found.at)}{' and meet again' if found.meets_again else ''}"
    endings = {
        "identical": "are identical",
        "together": "never part by more than their noise",
        "too short": "are too short to tell where they part",
    }
    return f"{subject} {endings[found.state]}"
