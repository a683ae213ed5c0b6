"""Two runs side by side, or a candidate beside its baseline: what differs going in, and in time and curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...analysis.comparison.difference import Difference
from ...analysis.comparison.difference.curves import mean_curves
from ...analysis.comparison.difference.facts import Fact
from ...analysis.comparison.difference.sentences import (
    curves_sentence,
    no_slower_line_sentence,
    what_came_of_it,
    what_changed,
)
from ...analysis.comparison.outcome import Outcome
from ...model import units
from ...model.text import abridged
from ..bars import Bar, Segment, stacked_bars
from ..diffs import FileDiff, file_diffs
from ..excerpts import Excerpt, by_priority, excerpt, fitting_texts, left_out_note
from ..frames import clipped
from ..page import Page, Section
from ..payload import Part, Payload
from ..views import Chart, Line, Table, as_text

TITLE = "Difference"
_SOURCE = "--json has the parameters, and the runs' own files have"
_KINDS = {
    "params": "Parameters",
    "model": "Model",
    "packages": "Packages",
    "settings": "Settings that change results",
    "hardware": "Hardware",
}
_NOUNS = {"params": "parameters", "packages": "packages", "settings": "settings", "hardware": "hardware"}
_LONGEST_HEADING = 32
_MANY_ROWS = 12  # a longer table scrolls, so that it does not push the code off the screen


@dataclass
class Changes:
    """The differences of one kind."""

    title: str
    table: Table
    note: str  # on those that were left out

    @property
    def is_long(self) -> bool:
        """Whether the table should scroll."""
        return len(self.table.rows) > _MANY_ROWS


@dataclass
class CodeView:
    """How the code differs."""

    sentence: str  # where there is no diff to speak for itself
    notes: list[str]
    files: list[FileDiff]
    uncommitted: list[tuple[str, list[FileDiff]]]  # a side's name, and its changes to its own commit


@dataclass
class TimeView:
    """Where each side's time went."""

    bars: list[Bar]
    legend: list[Segment]
    phases: Table


@dataclass
class SideBySide:
    """All that templates/comparison/sides.html shows."""

    lead: list[str]
    changes: list[Changes]
    unchanged: str
    code: CodeView
    time: TimeView | None
    lines: Table
    lines_note: str
    curves_note: str
    chart: Chart | None
    bookkeeping: Changes
    same: Excerpt


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out unless there is a baseline, or there are exactly two runs."""
    difference = outcome.difference
    if difference is None:
        return None
    facts = difference.facts
    headings = [abridged(side.heading, _LONGEST_HEADING) for side in (difference.old, difference.new)]
    view = SideBySide(
        lead=[what_changed(difference), what_came_of_it(difference)] if outcome.checks else [],
        changes=[
            _changes(title, facts.differing[kind], headings)
            for kind, title in _KINDS.items()
            if kind in facts.differing
        ],
        unchanged=_unchanged(difference),
        code=_code(difference),
        time=_time(difference, headings),
        lines=_lines(difference, headings),
        lines_note=no_slower_line_sentence(difference),
        curves_note=curves_sentence(difference),
        chart=_chart(difference, page.payload),
        bookkeeping=_changes("Names, paths and the like", facts.differing.get("bookkeeping", []), headings),
        same=_same(difference),
    )
    return Section(view, "comparison/sides.html", "sides")


def _text(values: list[Any]) -> str:
    return units.listing(map(as_text, values))


def _changes(title: str, facts: list[Fact], headings: list[str]) -> Changes:
    texts = {fact.name: [_text(fact.baseline), _text(fact.candidate)] for fact in facts}
    shown = fitting_texts((name, "".join(texts[name])) for name in by_priority(texts))
    rows = [[name, *(text or "–" for text in pair)] for name, pair in texts.items() if name in shown]
    note = left_out_note(len(rows), len(texts), "differences", "some of each prefix", "--json has")
    return Changes(title, Table(["Name", *headings], rows, 3), note)


def _unchanged(difference: Difference) -> str:
    """Which kinds are the same, and of which that is not known."""
    facts = difference.facts
    same = [
        noun for kind, noun in _NOUNS.items() if kind not in (*facts.differing, *facts.unknown) and kind in facts.same
    ]
    sentences = [f"The same on both sides: {units.listing(same)}."] if same else []
    if facts.unknown:
        unknown = (_NOUNS[kind] for kind in facts.unknown)
        sentences.append(f"Not recorded on both sides, so there may be more differences: {units.listing(unknown)}.")
    return " ".join(sentences)


def _same(difference: Difference) -> Excerpt:
    same = difference.facts.same
    values: dict[str, str] = {}
    for kind in ("params", "model", "hardware", "settings", "bookkeeping", "packages"):
        for fact in same.get(kind, []):
            values[f"{fact.name} ({kind})" if fact.name in values else fact.name] = _text(fact.baseline)
    # These are few, and must not drown among the parameters and packages.
    first = [fact.name for kind in ("model", "hardware", "settings", "bookkeeping") for fact in same.get(kind, [])]
    return excerpt(values, "values", _SOURCE, first)


def _code(difference: Difference) -> CodeView:
    code = difference.code
    opening = {"same": "The code is the same.", "unknown": "Whether the code differs is not known."}
    own = zip((difference.old.name, difference.new.name), code.uncommitted, strict=True)
    uncommitted = [(name, file_diffs(diff)) for name, diff in own if diff]
    return CodeView(
        opening.get(code.state, "" if code.diff else "The code differs."),
        code.notes,
        file_diffs(code.diff),
        uncommitted,
    )


def _time(difference: Difference, headings: list[str]) -> TimeView | None:
    times = difference.phases
    if not times:
        return None
    phases = [one.phase for one in times]
    old, new = np.array([one.baseline for one in times]), np.array([one.candidate for one in times])
    bars = stacked_bars(phases, {difference.old.heading: old, difference.new.heading: new})
    rows = [[one.phase, *_before_and_after(one.baseline, one.candidate)] for one in times]
    legend = stacked_bars(phases, {"": old + new})[0].segments
    return TimeView(bars, legend, Table(["Phase", *headings, "Change"], rows))


def _before_and_after(old: float, new: float) -> list[str]:
    sign = "+" if new > old else "−" if new < old else ""
    return [units.duration(old), units.duration(new), sign + units.duration(abs(new - old))]


def _lines(difference: Difference, headings: list[str]) -> Table:
    rows = []
    for line in difference.slower_lines or []:
        source = clipped(line.source) + (f"\nwas: {clipped(line.was)}" if line.was else "")
        before, *others = _before_and_after(line.baseline, line.candidate)
        rows.append(
            [clipped(f"{line.where} in {line.function}"), source, before if line.baseline else "not seen", *others]
        )
    return Table(["Line", "Source", *headings, "Change"], rows, 2).without_empty_columns() if rows else Table([], [])


def _chart(difference: Difference, payload: Payload) -> Chart | None:
    """Only where the curves part. Otherwise the sentence says it all."""
    found = difference.parting
    if found is None or found.at is None:
        return None
    places, *means = mean_curves(found, difference.old, difference.new)
    lines = []
    for side, values, color in zip((difference.old, difference.new), means, ("phase-startup", "ink"), strict=True):
        label = abridged(side.heading, _LONGEST_HEADING) + (" (mean)" if len(side.studied) > 1 else "")
        lines.append(Line(payload.add("steps", [Part({found.axis: places}, values)]), label, color))
    shaded = [] if found.meets_again else [("apart", found.at, found.last)]
    return Chart("parting", found.metric, lines, found.axis, shaded=shaded)
