"""Users' text, made fit to stand inside ours."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

# Control codes but for tabs and line ends, and the characters that reverse or isolate what follows them.
_DISTURBING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTEXT = 4  # characters that stay on either side of a difference


def visible(text: str) -> str:
    """The text with each character that would disturb its surroundings written as an escape, such as `\\u202e`."""
    return _DISTURBING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def abridged(text: str, most: int) -> str:
    """At most so many characters. The middle goes, since names tend to differ at either end."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def told_apart(texts: Iterable[str], most: int) -> dict[str, str]:
    """Each text with its abridged form. Those that would read alike keep the part in which they differ."""
    alike = defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[abridged(text, most)].append(text)
    found, used = {}, Counter[str]()
    for brief, group in alike.items():
        for text, one in zip(group, _differing_parts(group, most) if len(group) > 1 else [brief], strict=True):
            used[one] += 1
            number = f" ({used[one]})" if used[one] > 1 else ""
            found[text] = abridged(one, most - len(number)) + number
    return found


def _differing_parts(texts: list[str], most: int) -> list[str]:
    start = max(0, len(os.path.commonprefix(texts)) - _CONTEXT)
    ending = max(0, len(os.path.commonprefix([text[start:][::-1] for text in texts])) - _CONTEXT)
    head = f"{texts[0][: min(start, most // 4)]}…" if start else ""
    tail = "…" if ending else ""
    return [head + abridged(text[start : len(text) - ending], most - len(head) - len(tail)) + tail for text in texts]
