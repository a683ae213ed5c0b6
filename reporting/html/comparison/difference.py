"""The two sentences that open a page on two runs: what changed, and what came of it."""

from ...analysis.comparison.difference.sentences import what_came_of_it, what_changed
from ...analysis.comparison.outcome import Outcome
from ..page import Page, Section

TITLE = "The difference"


def build(outcome: Outcome, page: Page) -> Section | None:
    """The results of checks come before everything, so with those the sentences open `sides` instead."""
    if outcome.difference is None or outcome.checks:
        return None
    return Section(
        [what_changed(outcome.difference), what_came_of_it(outcome.difference)], "comparison/difference.html"
    )
