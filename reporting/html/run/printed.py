"""The curves that were read from printed text, each with a line to check that reading against."""

from ...analysis.printed import printed_metrics, printed_sentence
from ...model.run_data import RunData
from ..page import Page, Section

TITLE = "Read from text"


def build(run: RunData, page: Page) -> Section | None:
    """Left out where no curve comes from text."""
    names_by_line: dict[str, list[str]] = {}
    for name in printed_metrics(run):
        names_by_line.setdefault(run.printed[name], []).append(name)
    if not names_by_line:
        return None
    sentences = [f"{printed_sentence(run)} Names, units and rounding are as printed.", *run.printed_notes]
    return Section((sentences, names_by_line), "run/printed.html", id="printed")
