"""The events of a trace in Chrome's JSON format, one at a time, so that its size does not matter to memory."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from .text import decode

_CHUNK = 2**20  # characters
_LARGEST_EVENT = 2**24  # characters; the same for all that stands before the first event
_GZIP_MARK = b"\x1f\x8b"
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_EVENTS_BEGIN = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(r"[\s,]*")
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


class DamagedTrace(Exception):
    """The events cannot be read any further. The message says why."""


def unzipped_head(path: Path) -> str:
    """The start of a gzip file's text, and nothing for any other file."""
    try:
        with gzip.open(path) as stream:
            return decode(stream.read(2**14))
    except (OSError, *_GZIP_ERRORS):
        return ""


def open_text(path: Path) -> TextIO:
    """A trace's text, zipped or not, whatever its name says."""
    with open(path, "rb") as stream:
        mark = stream.read(2)
    opener: Any = gzip.open if mark == _GZIP_MARK else open
    text: TextIO = opener(path, "rt", encoding="utf-16" if mark in _UTF16_MARKS else "utf-8-sig", errors="replace")
    return text


class EventStream:
    """Yields each event. It raises `DamagedTrace` where the list of events breaks off."""

    def __init__(self, text: TextIO) -> None:
        self.characters = 0  # read so far
        self.metadata = ""  # the text before the events, and once they are read the start of that after them
        self._text = text
        self._buffer, self._place = "", 0

    def __iter__(self) -> Iterator[Any]:
        while not (begin := _EVENTS_BEGIN.search(self._buffer)):
            if not self._read_more():
                raise DamagedTrace("it has no list of events")
        self.metadata, self._place = self._buffer[: begin.start()], begin.end()
        parse = json.JSONDecoder(strict=False).raw_decode
        while True:
            gap = _BETWEEN_EVENTS.match(self._buffer, self._place)
            self._place = gap.end() if gap else self._place
            if self._buffer.startswith("]", self._place):
                self.metadata += self._buffer[self._place :]
                return
            try:
                event, self._place = parse(self._buffer, self._place)
            except (ValueError, RecursionError):  # mostly just an event that the chunk's end cut in two
                if not self._read_more():
                    raise DamagedTrace("it is cut short or is not valid JSON") from None
            else:
                yield event

    def _read_more(self) -> bool:
        """Whether more text could be added to what is not parsed yet."""
        rest = self._buffer[self._place :]
        try:
            chunk = self._text.read(_CHUNK) if len(rest) < _LARGEST_EVENT else ""
        except _GZIP_ERRORS:
            raise DamagedTrace("its gzip data is cut short or damaged") from None
        self.characters += len(chunk)
        self._buffer, self._place = rest + chunk, 0
        return bool(chunk)
