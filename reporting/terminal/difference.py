"""The difference between two sides in a few lines."""

from itertools import dropwhile

from ..analysis.comparison.difference import Difference
from ..analysis.comparison.difference.patches import Patch, patches_of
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
    shown: list[Span] = []
    room = _DIFF_LINES
    for patch in patches_of(diff).values():
        changed = _changed_lines(patch)
        if changed and room > 0:
            shown.append(Span(patch.name, "dim"))
            shown += [Span(line, _STYLES[line[0]]) for line in changed[:room]]
        room -= len(changed)
    if room < 0:
        shown.append(Span(f"and {-room:,} more in the report", "dim"))
    return [Line(span, indent=4, need=Need.DETAIL, wraps=False) for span in shown]


def _changed_lines(patch: Patch) -> list[str]:
    """They lose only the indent that they share: a line that was moved out of a loop differs in nothing else."""
    in_hunks = dropwhile(lambda line: not line.startswith("@@"), patch.lines)  # a file's names have the same signs
    changed = [line.rstrip() for line in in_hunks if line[:1] in _STYLES and line[1:].strip()]
    texts = [line[1:].expandtabs(4) for line in changed]
    indent = min((len(text) - len(text.lstrip()) for text in texts), default=0)
    return [f"{line[0]} {text[indent:]}" for line, text in zip(changed, texts, strict=True)]
