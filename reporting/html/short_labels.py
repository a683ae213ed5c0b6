"""Long names and paths, made to fit beside an axis."""

import re
from collections import Counter

from ..model.text import told_apart

_WORDS = re.compile(r"[^/\\._\- ]*[/\\._\- ]*")


def short_labels(texts: list[str], most: int) -> list[str]:
    """A label of at most so many characters for each text. Texts that differ get labels that differ."""
    labels = told_apart(texts, most)
    # A path's last parts say most, and read better than its two ends.
    tails = {text: text[1 - most :] for text in labels if len(text) > most}
    ends = {text: f"…{tail[tail.index('/') :]}" for text, tail in tails.items() if "/" in tail[:-1]}
    counts = Counter(ends.values())
    taken = set(labels.values())
    labels |= {text: end for text, end in ends.items() if counts[end] == 1 and end not in taken}
    return [labels[text] for text in texts]


def wrapped(text: str, width: int) -> list[str]:
    """The text as lines of at most so many characters, broken after a slash, an underscore or the like."""
    lines = [""]
    for word in _WORDS.findall(text):
        for start in range(0, len(word), width):
            piece = word[start : start + width]
            if len(lines[-1]) + len(piece) > width:
                lines.append("")
            lines[-1] += piece
    return lines
