"""A log's text in pieces of whole lines, as a terminal would show them, and what loggers put before each line."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

_PIECE_BYTES = 2**21
LONGEST_LINE = 4000  # a longer one is data
_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07)?")
_BAR = re.compile("[\u2580-\u259f\u2501\u2578\u257a][\u2580-\u259f\u2501\u2578\u257a ]*")
_AFTER_A_BAR = re.compile(r"(\[[\d:]+<[^\]\n]{1,500}\])(?=[^\n])")  # tqdm leaves its line open
_LOOKALIKES = {"\xa0": " ", "\u2212": "-", "\uff1a": ": ", "\uff0c": ", ", "\uff1b": "; "}
_UNSEEN = ("\x08", "\0", "\ufeff")

RANK = re.compile(
    r"\s*(?:\[(?:rank|default|node) ?(\d+)\]:?|\[\d+,(\d+)\]<std\w+>:|\[(\d+)\](?:<std\w+>)?:|(\d+): (?=.*\d))", re.I
)
NAMED_RANK = re.compile(r"[\[(]?\b(?:global_)?rank[ :=_]{0,2}(\d+)(?:/\d+)?\b[\])]?", re.IGNORECASE)
TIMESTAMP = re.compile(
    r"(?<![\d.])(?:(?P<year>\d{4})[-/])?(?P<month>\d\d)[-/](?P<day>\d\d)(?:/(?P<late_year>\d{4}))?[ T_]+"
    r"(?P<clock>\d\d:\d\d:\d\d(?:[.,]\d+)?)(?P<zone>Z|[+-]\d\d:?\d\d)?"
)
# Up to a logger's level, with the file and line that may follow it.
LOGGER = re.compile(
    r"[^=]{0,120}?\b(?:INFO|DEBUG|WARNING|WARN|NOTICE)\b(?::[\w.]+:(?!\s)|[\w|.:]*\]|\s*\|\s*[\w.]+:[\w<>]+:\d+ -)?"
    r"|\s*[IW]\d{4} [\d:.]+ +\d+ [\w./]+:\d+\]|\s*\[[\d/ -]*\d\d:\d\d[\d:,.]*[\w. ]*\]|\s*\(\w+ pid=[^)]*\)"
)


def pieces(path: Path) -> Iterator[str]:
    """The file's text without colours, in pieces that end with a line. Each redrawing of a bar is a line."""
    with open(path, "rb") as stream:
        raw = stream.read(_PIECE_BYTES)
        decoder, rest = codecs.getincrementaldecoder(encoding_of(raw))("replace"), ""
        while raw:
            text = rest + decoder.decode(raw)
            end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            yield plain(text[:end])
            rest, raw = text[end:][: 16 * LONGEST_LINE], stream.read(_PIECE_BYTES)
    if rest:
        yield plain(rest)


def encoding_of(start: bytes) -> str:
    """PowerShell redirects output as UTF-16."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[0:64:2].count(0), start[1:64:2].count(0)
    if min(even, odd) == 0 and max(even, odd) > 16:
        return "utf-16-be" if even else "utf-16-le"
    return "utf-8"


def plain(text: str) -> str:
    """Text without escapes and backspaces, and with every drawn bar of one length."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "%|" in text:
        text = _AFTER_A_BAR.sub("\\1\n", text)
    for character in _UNSEEN:
        text = text.replace(character, "")
    if text.isascii():
        return text
    for character, usual in _LOOKALIKES.items():
        text = text.replace(character, usual)
    return _BAR.sub("━ ", text)


def message_of(line: str) -> str:
    """A line without its rank, time and logger."""
    if rank := RANK.match(line):
        line = line[rank.end() :]
    stamp, logger = TIMESTAMP.search(line, 0, 60), LOGGER.match(line)
    end = max(stamp.end() if stamp and stamp.start() < 3 else 0, logger.end() if logger else 0)
    return line[end:].lstrip("]:|->").removeprefix(" -") if end else line
