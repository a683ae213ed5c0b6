"""The difference between two sides in a few lines."""

from ..analysis.comparison.difference import Difference
from ..analysis.comparison.difference.sentences import line_sentence, what_came_of_it, what_changed
from .parts import sentences
from .text import Line, Need, Span

_DIFF_LINES = 8
_SLOWER_LINES = 2
_STYLES = {"+": "green", "-": "red"}


def difference_lines(difference: Difference | None) -> list[Line]:
    """What changed and what came of it, the first changed lines of code, and the lines that got slower."""
    if difference is None:
        return []
    slower = (f"slower: {line_sentence(line)}" for line in (difference.slower_lines or [])[:_SLOWER_LINES])
    return [
        *sentences(what_changed(difference)),
        *_diff_lines(difference.code.diff),
        *sentences(what_came_of_it(difference)),
        *sentences(*slower, need=Need.DETAIL),
    ]


def _diff_lines(diff: str) -> list[Line]:
    changed = []
    in_hunks = False  # before those, a file's names begin with the same signs
    for line in diff.split("\n"):
        in_hunks = line.startswith("@@") or (in_hunks and not line.startswith("diff --git"))
        if in_hunks and line[:1] in _STYLES and line[1:].strip():
            changed.append(Span(f"{line[0]} {line[1:].strip()}", _STYLES[line[0]]))
    shown = changed[:_DIFF_LINES]
    if len(changed) > len(shown):
        shown.append(Span(f"and {len(changed) - len(shown):,} more in the report", "dim"))
    return [Line(span, indent=4, need=Need.DETAIL, wraps=False) for span in shown]
