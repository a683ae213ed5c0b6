"""Shrinks a log, and keeps its start, its end, and an even sample of each kind of line between them."""

import heapq
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass

from ..store.schema import OUTPUT_ATTEMPT, OUTPUT_LEFT_OUT

_KINDS = 4096  # lines of endless variety share these
_START_SHARE, _END_SHARE = 1 / 16, 1 / 4
_NUMBERS_AND_BARS = bytes([*b"0123456789+-.,=#> \t", *range(128, 256)])
_ATTEMPT = OUTPUT_ATTEMPT.format("").encode()
_LEFT_OUT = re.compile(re.escape(OUTPUT_LEFT_OUT).replace(r"\{\}", r"(\d{1,18})").encode() + b"\n")
_MARKER_BYTES = len(OUTPUT_LEFT_OUT) + 4


@dataclass(slots=True)
class _Line:
    """A line of the log."""

    text: bytes
    kind: int
    number: int  # among those of its kind, from 1; or 0 for one that always stays
    left_out: int  # just before it


class Thinner:
    """Lines that differ only in their numbers are of one kind. Each kind keeps every 2nd line, or 4th, and so on.

    The kind that takes the most room is thinned first, so rare lines such as a validation's stay. Lines keep their
    numbers from one call to the next, so early and late ones are thinned alike.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lines: list[_Line] = []
        self._counts: Counter[int] = Counter()
        self._strides: dict[int, int] = defaultdict(lambda: 1)
        self._left_out = 0  # after the last line

    def thin(self, added: bytes) -> bytes:
        """The whole log in about `size` bytes, given what was added to the last result."""
        self._add(added)
        lines = self._lines
        first = _count_within(lines, self._size * _START_SHARE)
        last = max(first, len(lines) - _count_within(lines[::-1], self._size * _END_SHARE))
        self._choose_strides(lines[first:last], self._size * (1 - _START_SHARE - _END_SHARE))
        self._lines, left_out = lines[:first], 0
        for place, line in enumerate(lines[first:], first):
            left_out += line.left_out
            if place < last and line.number % self._strides[line.kind]:
                left_out += 1
            else:
                line.left_out, left_out = left_out, 0
                self._lines.append(line)
        self._left_out += left_out
        parts = [marker(line.left_out) + line.text for line in self._lines]
        return b"".join([*parts, marker(self._left_out)])

    def _add(self, added: bytes) -> None:
        for text in added.splitlines(keepends=True):
            if found := _LEFT_OUT.fullmatch(text):
                self._left_out += int(found[1])
                continue
            kind = zlib.crc32(text.translate(None, _NUMBERS_AND_BARS)) % _KINDS
            self._counts[kind] += 1
            number = 0 if text.startswith(_ATTEMPT) else self._counts[kind]
            self._lines.append(_Line(text, kind, number, self._left_out))
            self._left_out = 0

    def _choose_strides(self, lines: list[_Line], room: float) -> None:
        kinds: dict[int, list[_Line]] = defaultdict(list)
        for line in lines:
            if line.number and not line.number % self._strides[line.kind]:
                kinds[line.kind].append(line)
        largest = [(-_size_of(of_kind), kind) for kind, of_kind in kinds.items()]
        heapq.heapify(largest)
        size = -sum(negative for negative, _ in largest)
        while size > room:
            negative, kind = largest[0]
            self._strides[kind] = stride = 2 * self._strides[kind]
            kinds[kind] = [line for line in kinds[kind] if not line.number % stride]
            smaller = _size_of(kinds[kind])
            size += negative + smaller
            heapq.heapreplace(largest, (-smaller, kind))


def marker(left_out: int) -> bytes:
    """The line that stands for so many, if there are any."""
    return f"{OUTPUT_LEFT_OUT.format(left_out)}\n".encode() if left_out else b""


def _size_of(lines: list[_Line]) -> int:
    return sum(len(line.text) + _MARKER_BYTES for line in lines)


def _count_within(lines: list[_Line], room: float) -> int:
    for count, line in enumerate(lines):
        room -= len(line.text) + (_MARKER_BYTES if line.left_out else 0)
        if room < 0:
            return count
    return len(lines)
