"""The user's own notes and tags, under the header."""

from ...model.run_data import RunData
from ..page import Page, Section

TITLE = "Notes and tags"


def build(run: RunData, page: Page) -> Section | None:
    """Left out where there are neither."""
    return Section((run.notes, run.labels), "run/notes.html") if run.notes or run.labels else None
