"""The page that compares runs. Each section is a module with `TITLE` and `build(outcome, page)`."""

from types import ModuleType

from ...analysis.comparison.outcome import Outcome
from ...analysis.held_code import comparison_code_notice
from ..page import Page
from . import curves, difference, leaderboard, parameters, pictures, scaling, seeds, sides, trade_offs, verdict

# From the top of the page to its bottom.
SECTIONS: list[ModuleType] = [
    difference,
    verdict,
    sides,
    leaderboard,
    curves,
    parameters,
    trade_offs,
    pictures,
    seeds,
    scaling,
]


def comparison_page(title: str, outcome: Outcome, warnings: list[str], refresh: float | None = None) -> Page:
    """Builds a comparison's page. With `refresh`, the open page reloads itself after that many seconds."""
    page = Page(warnings=warnings, code_notice=comparison_code_notice(outcome))
    page.fill(SECTIONS, outcome, title=title, status="", subtitle=outcome.status_counts(), refresh=refresh)
    return page
