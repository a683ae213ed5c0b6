"""Finds the whole documents in text that is not laid out one record a line, or is damaged."""

import json
import re
from typing import Any

_START = re.compile(r'"(\d{1,18})"\s{0,9}:\s{0,9}(?=\{)')
_STRUCTURE = re.compile(r'(?:[\s{},:\ufeff]|"[^\W\d][^"\n]{0,200}"(?=\s?:\s?\{))*+')  # with tables' names
_MAX_FAILURES = 1000  # each failure can cost a pass over the text


def salvage(raw: bytes) -> tuple[list[tuple[int, Any]], int]:
    """The (id, document) pairs in `raw`, and how many other characters were skipped."""
    text = raw.decode("utf-8", "surrogateescape")
    decoder = json.JSONDecoder()  # unlike orjson, it takes the bare NaN of other writers
    documents: list[tuple[int, Any]] = []
    skipped = position = last_end = failures = 0
    while failures < _MAX_FAILURES and (match := _START.search(text, position)):
        try:
            document, position = decoder.raw_decode(text, match.end())
            text[match.end() : position].encode()  # a byte that is not UTF-8 means damage
        except (ValueError, RecursionError):
            failures += 1
            position = _past_damage(text, match)
            continue
        documents.append((int(match[1]), document))
        skipped += _not_structure(text, last_end, match.start())
        last_end = position
    return documents, skipped + _not_structure(text, last_end, len(text))


def _past_damage(text: str, match: re.Match[str]) -> int:
    # Inside a record that has its own line, whatever looks like a record is the user's data.
    if text.endswith(("\n", "\n,"), 0, match.start()):
        line_end = text.find("\n", match.end())
        return len(text) if line_end < 0 else line_end
    return match.end()


def _not_structure(text: str, start: int, end: int) -> int:
    return 0 if _STRUCTURE.fullmatch(text, start, end) else end - start
