"""Who won, or whether the checks passed, and what could not be read."""

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.statements import remarks, statements
from ...analysis.verdict import left_out_sentence
from ..page import Page, Section

TITLE = "Verdict"


def build(outcome: Outcome, page: Page) -> Section | None:
    """The result of each check, or else the winner and how far its lead can be trusted."""
    left_out = left_out_sentence([entry.run for entry in outcome.ranking.entries])
    view = {
        "outcome": outcome,
        "statements": statements(outcome),
        "remarks": remarks(outcome),
        "left_out": left_out,
        "warnings": page.warnings,
    }
    return Section(view, "comparison/verdict.html")
