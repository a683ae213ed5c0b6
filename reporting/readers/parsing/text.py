"""Text and JSON in whatever encoding and line ends an editor, a shell or a spreadsheet left them."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import orjson

from collectors.store.encoding import LimitError, plain

from ...model.errors import ReportError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def decode(raw: bytes) -> str:
    """Bytes as text with plain line ends and no colours, in the encoding that they seem to have."""
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), None)
    even, odd = raw[0:64:2].count(0), raw[1:64:2].count(0)
    if encoding is None and min(even, odd) == 0 and max(even, odd) > len(raw[:64]) / 4:
        encoding = "utf-16-be" if even else "utf-16-le"
    text = raw.decode(encoding or "utf-8", "replace")
    if encoding is None and "\ufffd" in text[:-1] and text.replace("\ufffd", "").isascii():
        text = raw.decode("cp1252", "replace")
    if "\r" in text:
        text = re.sub(r"(?<!\r)\r++\n", "\n", text) if "\r\r" in text else text.replace("\r\n", "\n")
        text = text.replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    # Appending in PowerShell repeats the mark, and a crash can leave a tail of zeros.
    return text.replace("\ufeff", "").rstrip("\0")


def read_text(path: Path) -> str:
    """A file's text, in whatever encoding it was saved."""
    return decode(path.read_bytes())


def parse_json(text: str) -> Any:
    """Parses JSON, bare NaN included. Raises `ValueError` for anything else."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            return json.loads(text, strict=False)  # it takes the bare NaN that Python writes
        except RecursionError:
            raise ValueError("it nests too deeply") from None


def read_json(path: Path) -> Any:
    """A JSON file's value, or a `ReportError` that names the file."""
    try:
        return parse_json(read_text(path))
    except ValueError as error:
        raise ReportError(f"{path} is not valid JSON ({error})") from None


def json_rows(path: Path, warnings: list[str]) -> list[dict[str, Any]]:
    """The objects of a JSON Lines file, or of a JSON list."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        return [row for row in read_json(path) if type(row) is dict]
    rows, damaged = [], []
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            try:
                row = parse_json(line.rstrip(", \t"))
            except ValueError:
                row = None
            if type(row) is dict:
                rows.append(row)
            else:
                damaged.append(number)
    if damaged == [len(lines)]:
        warnings.append(f"{path.name}: skipped the last line, which is half-written")
    elif damaged:
        warnings.append(f"{path.name}: skipped {lines_text(damaged)}: not a JSON object")
    return rows


def lines_text(numbers: list[int]) -> str:
    """Line numbers for a warning, as in `line 7 and 2 more`."""
    return f"line {numbers[0]}" + (f" and {len(numbers) - 1:,} more" if len(numbers) > 1 else "")


def as_params(values: Any, path: Path, warnings: list[str]) -> dict[str, Any]:
    """Another tool's parameters as plain values, or none and a warning where they are past the format's limits."""
    try:
        return plain(values) if isinstance(values, dict) else {}
    except LimitError as error:
        warnings.append(f"{path.name}: its parameters are left out, because {error}")
        return {}
