"""The page of one run. Each section is a module with `TITLE` and `build(run, page)`."""

from types import ModuleType

from ...analysis.held_code import code_notice
from ...analysis.summary import summarise
from ...analysis.target import Target
from ...model.run_data import RunData
from ..overview import header_facts
from ..page import Page
from . import (
    attempts,
    close_ups,
    code,
    ending,
    headline,
    layers,
    learning,
    lines,
    nodes,
    notes,
    parameters,
    printed,
    profiler,
    samples,
    threads,
    time,
    trainings,
    verdict,
)

# From the top of the page to its bottom.
SECTIONS: list[ModuleType] = [
    ending,
    notes,
    headline,
    verdict,
    close_ups,
    threads,
    trainings,
    learning,
    printed,
    samples,
    layers,
    time,
    lines,
    profiler,
    attempts,
    nodes,
    code,
    parameters,
]


def run_page(run: RunData, target: Target | None = None, refresh: float | None = None) -> Page:
    """Builds a run's page. With `refresh`, the open page reloads itself after that many seconds."""
    page = Page(target, run.warnings, code_notice(run))
    subtitle = " · ".join(header_facts(run, summarise(run)))
    page.fill(SECTIONS, run, title=run.name, status=run.status, subtitle=subtitle, refresh=refresh)
    return page
