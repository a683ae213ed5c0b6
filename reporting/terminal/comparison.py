"""Several runs in a few lines: the winner or the checks, a row for each run, and their findings."""

from ..analysis.comparison.outcome import Outcome
from ..analysis.comparison.ranking import Entry
from ..analysis.comparison.statements import remarks, statements
from ..analysis.curves import stitched
from ..analysis.findings.finding import SEVERITIES
from ..analysis.trainings import is_live
from ..analysis.verdict import findings, left_out_sentence
from ..model import units
from ..model.text import told_apart
from .difference import difference_lines
from .drawing import sparkline
from .parts import current_training, finding_lines, note_lines, or_note, progress_facts, sentences
from .text import STYLE_OF, Layout, Line, Need, Span, readable

_TOP_RUNS = 12
_SPARK_WIDTH = 16
_HEADINGS = ("run", "status", "step", "left", "last step", "score", "curve")
_FIRST_TO_GO = ("curve", "left", "score", "last step", "step")  # in a narrow window


def comparison_view(title: str, outcome: Outcome, notes: list[str], layout: Layout) -> list[Line]:
    """The result of each check, or else the winner; then the runs, their findings and the first notes."""
    entries = outcome.ranking.entries
    checks = [f"{'pass' if check.passed else 'FAIL'}: {check.metric}: {check.reason}" for check in outcome.checks]
    candidates = [entry for entry in entries if entry.run not in outcome.baselines]
    found = [(entry, one) for entry in candidates for one in findings(entry.run) if one.severity != "info"]
    # What still runs can still be saved, so it comes first.
    found.sort(key=lambda pair: (not is_live(pair[0].run), SEVERITIES.index(pair[1].severity)))
    return [
        Line(Span(title, "bold"), f": {outcome.status_counts()}", indent=0, need=Need.ESSENTIAL),
        *sentences(*checks),
        *or_note("the difference", lambda: difference_lines(outcome.difference)),
        *([] if checks else sentences(*(one.text for one in statements(outcome)), *remarks(outcome))),
        *or_note("the runs", lambda: _table(entries, outcome.ranking.by, layout)),
        *finding_lines([(entry.name, finding) for entry, finding in found]),
        *sentences(left_out_sentence([entry.run for entry in entries])),
        *note_lines(notes),
    ]


def _table(entries: list[Entry], by: str, layout: Layout) -> list[Line]:
    """The runs that are alive, then the others, each from best to worst."""
    shown = sorted(entries, key=lambda entry: not is_live(entry.run))[:_TOP_RUNS]
    names = told_apart((readable(entry.name) for entry in shown), max(8, layout.width // 3), "..")
    scores = units.values(entry.value for entry in shown)
    cells = [
        _cells(entry, names[readable(entry.name)], score, layout) for entry, score in zip(shown, scores, strict=True)
    ]
    rows = [dict(zip(_HEADINGS, map(readable, row), strict=True)) for row in cells]
    titles = {heading: heading for heading in _HEADINGS} | {"score": by}
    widths = {
        heading: max(len(titles[heading]), *(len(row[heading]) for row in rows))
        for heading in _HEADINGS
        if any(row[heading] for row in rows)
    }
    for heading in _FIRST_TO_GO:
        if sum(width + 2 for width in widths.values()) > layout.width:
            widths.pop(heading, None)

    def line(row: dict[str, str], styles: dict[str, str], need: Need) -> Line:
        cells = [Span(f"{row[name]:<{width}}  ", styles.get(name, "")) for name, width in widths.items()]
        return Line(*cells, need=need, wraps=False)

    lines = [line(titles, dict.fromkeys(widths, "dim"), Need.USEFUL)]
    for entry, row in zip(shown, rows, strict=True):
        styles = {"status": STYLE_OF.get(row["status"], ""), "curve": "cyan"}
        lines.append(line(row, styles, Need.USEFUL if is_live(entry.run) else Need.DETAIL))
    if len(entries) > len(shown):
        lines.append(Line(f"and {units.count(len(entries) - len(shown), 'more run')} in the report"))
    return lines


def _cells(entry: Entry, name: str, score: str, layout: Layout) -> list[str]:
    steps, left, since = progress_facts(current_training(entry.run))
    has_curve = entry.metric is not None and entry.metric in entry.training.traces
    return [
        name,
        entry.run.status,
        steps,
        left,
        f"{since} ago" if since else "",
        score,
        sparkline(stitched(entry.training, str(entry.metric)).value, _SPARK_WIDTH, layout) if has_curve else "",
    ]
