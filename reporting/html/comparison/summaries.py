"""What opens from a run's name in the leaderboard. static/board_summary.js adds its curve."""

from dataclasses import dataclass

from ...analysis.comparison.ranking import Entry
from ...analysis.findings.finding import Finding
from ...analysis.summary import summarise
from ...analysis.verdict import findings
from ..overview import Overview, overview
from ..views import as_text

MOST_IN_FULL = 100  # the others have what their row has, and what went wrong
_MOST_FINDINGS, _MOST_BRIEF_FINDINGS = 20, 3  # a run of many trainings can have hundreds
_LONGEST_ERROR, _LONGEST_BRIEF_ERROR = 2000, 600
_MOST_CHARACTERS = 500_000  # for the parameters of all runs together


@dataclass
class RunSummary:
    """One run in short."""

    location: str
    notes: str
    labels: list[str]
    findings: list[Finding]
    more_findings: int
    error: str
    warnings: list[str]
    overview: Overview | None  # None in a brief summary
    params: list[tuple[str, str]]


def summaries(entries: list[Entry], params: list[str]) -> list[RunSummary]:
    """One for each entry, with these parameters. In a large sweep, only the best runs have theirs in full."""
    longest = min(5000, max(40, _MOST_CHARACTERS // (min(MOST_IN_FULL, len(entries)) * len(params) or 1)))
    return [_summary(entry, place < MOST_IN_FULL, params, longest) for place, entry in enumerate(entries)]


def _summary(entry: Entry, in_full: bool, params: list[str], longest: int) -> RunSummary:
    run, found = entry.run, findings(entry.run)
    shown = found[: _MOST_FINDINGS if in_full else _MOST_BRIEF_FINDINGS]
    return RunSummary(
        location=run.location,
        notes=as_text(run.notes) if run.notes and in_full else "",
        labels=run.labels if in_full else [],
        findings=shown,
        more_findings=len(found) - len(shown),
        error=(run.error or "")[-(_LONGEST_ERROR if in_full else _LONGEST_BRIEF_ERROR) :],
        warnings=run.warnings[:5],
        overview=overview(run, summarise(run)) if in_full else None,
        params=[(name, as_text(entry.params[name], longest)) for name in params if in_full and name in entry.params],
    )
