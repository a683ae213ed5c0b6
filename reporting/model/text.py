"""Users' text, made fit to stand inside ours."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

# Control codes but for tabs and line ends, and the characters that reverse or isolate what follows them.
_DISTURBING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTEXT = 4  # characters that stay on either side of a difference
_WORDS = re.compile(r"[^/\\._\- ]*[/\\._\- ]*")


def visible(text: str) -> str:
    """The text with each character that would disturb its surroundings written as an escape, such as `\\u202e`."""
    return _DISTURBING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def abridged(text: str, most: int, gap: str = "…") -> str:
    """At most so many characters. The middle goes, since names tend to differ at either end."""
    if len(text) <= most:
        return text
    room = max(0, most - len(gap))
    return f"{text[: room - room // 2]}{gap}{text[len(text) - room // 2 :]}"


def told_apart(texts: Iterable[str], most: int, gap: str = "…") -> dict[str, str]:
    """Each text with its abridged form. Those that would read alike keep the part in which they differ.

    A path keeps its last parts where they tell it from the others, since they read better than its two ends.
    """
    alike = defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[abridged(text, most, gap)].append(text)
    found: dict[str, str] = {}
    for brief, group in alike.items():
        found.update(zip(group, _differing_parts(group, most, gap) if group[1:] else [brief], strict=True))
    taken = set()
    for place, (text, brief) in enumerate(found.items(), 1):
        if brief in taken:  # they differ in more places than fit
            found[text] = f"{abridged(text, most - len(f' ({place})'), gap)} ({place})"
        taken.add(found[text])
    ends = {text: end for text in found if len(text) > most and (end := _last_parts(text, most, gap))}
    counts = Counter(ends.values())
    return found | {text: end for text, end in ends.items() if counts[end] == 1 and end not in taken}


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


def _last_parts(text: str, most: int, gap: str) -> str:
    """Nothing for a sentence that has a slash in it, or where the parts that fit would leave most of the room empty."""
    tail = text[len(text) - max(0, most - len(gap)) :]
    end = gap + tail[tail.index("/") :] if "/" in tail and " " not in text else ""
    return end if len(end) > most / 2 else ""


def _shared_start(texts: list[str]) -> int:
    first, last = min(texts), max(texts)
    return next((place for place, letter in enumerate(first) if letter != last[place]), len(first))


def _differing_parts(texts: list[str], most: int, gap: str) -> list[str]:
    start = max(0, _shared_start(texts) - _CONTEXT)
    ending = max(0, _shared_start([text[start:][::-1] for text in texts]) - _CONTEXT)
    head, tail = texts[0][: min(start, most // 4)] + gap if start else "", gap if ending else ""
    room = most - len(head) - len(tail)
    return [head + abridged(text[start : len(text) - ending], room, gap) + tail for text in texts]
