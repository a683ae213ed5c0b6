"""Lists that are too long for a page: which entries stay, and the sentence on those that do not."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..analysis.sampling import representative_first
from .views import as_text

# Of one table of names and values. A browser lays this much out without a pause.
_MOST_ROWS = 500
_MOST_CHARACTERS = 100_000
TELLING = "those that go most closely with the score, which some will by chance"  # what `by_importance` keeps


@dataclass
class Excerpt:
    """Names with their values. One with no rows is false, and is not shown."""

    rows: list[tuple[str, str]]
    total: int
    note: str  # empty if nothing was left out

    def __bool__(self) -> bool:
        return bool(self.rows)


def excerpt(values: Mapping[str, Any], noun: str, source: str, first: Iterable[str] = ()) -> Excerpt:
    """As many values as fit a table, in their own order. `source` says where all of them are."""
    texts = fitting_texts((name, as_text(values[name])) for name in by_priority(values, first))
    rows = [(name, texts[name]) for name in values if name in texts]
    return Excerpt(rows, len(values), left_out_note(len(rows), len(values), noun, "some of each prefix", source))


def by_priority(names: Collection[str], first: Iterable[str] = ()) -> list[str]:
    """The names, led by those of them that are in `first`, and then so that every prefix has its turn."""
    known = set(names)
    return list(dict.fromkeys([*(name for name in first if name in known), *representative_first(names)]))


def fitting_texts(rows: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The first of these names and texts, until a table is full."""
    kept: dict[str, str] = {}
    characters = 0
    for name, text in rows:
        kept[name] = text
        characters += len(name) + len(text)
        if len(kept) >= _MOST_ROWS or characters >= _MOST_CHARACTERS:
            break
    return kept


def left_out_note(shown: int, total: int, noun: str, which: str, source: str) -> str:
    """Such as `Showing 5 of 9 runs: the best. --json has them all.` Empty if all are shown."""
    return f"Showing {shown:,} of {total:,} {noun}: {which}. {source} them all." if shown < total else ""
