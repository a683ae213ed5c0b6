"""Rows of named values, as W&B keeps its history and its system statistics, gathered into columns."""

import math
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from collectors.store.encoding import MAX_DEPTH

from ...parsing.columns import is_number
from ...parsing.rows import Column
from .message import Key, Message, key_of, value_of

_JSON_FOLLOWS = b"\x82\x01"  # the tag of an item's last field
_NOT_FINITE = {"NaN", "Infinity", "-Infinity"}
_Column = tuple["array[int]", "array[float]"]  # rows, and their values


class History:
    """The numbers under each name, the last text, and the names of what is neither."""

    def __init__(self) -> None:
        self.length = 0
        self._numbers: dict[Key, _Column] = defaultdict(lambda: (array("q"), array("d")))
        self._texts: dict[Key, str] = {}
        self._lists: dict[Key, None] = {}
        self._media: dict[Key, None] = {}
        self._by_start: dict[bytes, _Column] = {}

    def add_items(self, items: list[bytes]) -> None:
        """Adds a row of encoded items. Nearly all are a known name and a number, and those need no decoding."""
        row = self.length
        self.length += 1
        for item in items:
            start, _, rest = item.rpartition(_JSON_FOLLOWS)
            ends_in_json = bool(start and rest) and rest[0] == len(rest) - 1
            if ends_in_json and (column := self._by_start.get(start)):
                try:
                    column[1].append(float(rest[1:]))
                    column[0].append(row)
                    continue
                except ValueError:
                    pass
            message = Message(item)
            self.put(key := key_of(message), value_of(message))
            if ends_in_json and key in self._numbers:
                self._by_start[start] = self._numbers[key]

    def add_row(self, row: dict[str, Any]) -> None:
        """Adds a row of plain values."""
        self.length += 1
        self.put((), row)

    def put(self, key: Key, value: Any) -> None:
        """Adds a value to the latest row."""
        if key[-1:] == ("_type",):  # W&B's mark of a picture, a table, a histogram and their like
            self._media[key[:-1]] = None
        elif is_number(value) or (type(value) is str and value in _NOT_FINITE):
            rows, values = self._numbers[key]
            rows.append(self.length - 1)
            values.append(float(value))
        elif type(value) is dict and len(key) < MAX_DEPTH:
            for name, inner in value.items():
                self.put((*key, name), inner)
        elif type(value) is str:
            self._texts[key] = value
        elif value is not None:
            self._lists[key] = None

    def columns(self) -> dict[str, Column]:
        """The numbers, with nesting joined by a slash."""
        found: dict[str, Column] = {}
        for key in sorted(filter(self._is_plain, self._numbers), key=len):
            name, (rows, values) = "/".join(key), self._numbers[key]
            while name in found:
                name += " (nested)"
            found[name] = np.array(rows, np.int64), np.array(values, float)
        return found

    def names(self) -> list[str]:
        """The names under which numbers were logged."""
        return ["/".join(key) for key in self._numbers]

    def last_time(self) -> float:
        """The time of the last row that has one, or NaN."""
        stamps = self._numbers.get(("_timestamp",))
        return stamps[1][-1] if stamps else math.nan

    def texts(self) -> dict[str, str]:
        """The last text under each name."""
        return {"/".join(key): text for key, text in self._texts.items() if self._is_plain(key)}

    def unread(self) -> list[str]:
        """The names of media and lists."""
        return ["/".join(key) for key in (*self._media, *self._lists) if key and self._is_plain(key[:-1])]

    def _is_plain(self, key: Key) -> bool:
        is_internal = key[:1] == ("_wandb",)
        return not is_internal and not any(key[:depth] in self._media for depth in range(1, len(key) + 1))
