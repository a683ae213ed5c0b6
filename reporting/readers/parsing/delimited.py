"""Tables of text, and the numbers in their cells, as spreadsheets and locales spell them."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...model.errors import ReportError
from ...model.names import meaning
from ...model.run_data import Floats, Ints
from .text import lines_text

_DELIMITERS = ",;\t|"
_ANY_DELIMITER = re.compile(f"[{_DELIMITERS}]")
_HEADER_WITHIN = 40  # lines
_MISSING = frozenset({"", "na", "n/a", "[n/a]", "#n/a", "null", "none", "-", "[not supported]", "#na#"})
_DECIMAL_COMMA = re.compile(
    r"[-+]?(0,\d+|\d{4,},\d+|[\d.]*\d,(\d{1,2}|\d{4,})|\d+,\d+e[-+]?\d+|\d{1,3}(\.\d{3})+,\d+)(e[-+]?\d+)?",
    re.IGNORECASE,
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d+)?") for mark in ",. '"}

IsHeader = Callable[[list[str]], bool]


@dataclass
class Header:
    """A table's first line: where it is, how it is split, and its names."""

    line: int
    delimiter: str
    names: list[str]


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.split()) for cell in cells]


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _first_lines(text: str) -> list[str]:
    return text[:200_000].split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]


def delimited_lines(text: str) -> Iterator[str]:
    """The lines that could be a header of several columns."""
    return filter(_ANY_DELIMITER.search, _first_lines(text))


def find_header(text: str, is_header: IsHeader) -> Header | None:
    """The last line that reads as a header before the rows begin. Titles and comments may stand above it."""
    found = None
    for number, line in enumerate(_first_lines(text)):
        delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in line] or [","]
        splits = [(_names(_split(line.lstrip("# "), delimiter)), delimiter) for delimiter in delimiters]
        headers = [(names, delimiter) for names, delimiter in splits if is_header(names)]
        if headers:
            names, delimiter = max(headers, key=lambda one: len(one[0]))
            found = Header(number, delimiter, names)
        elif found and any(character.isdigit() for character in line):
            break
    return found


@dataclass
class Section:
    """The rows under one header."""

    names: list[str]
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


def sections(path: Path, text: str, header: Header, is_header: IsHeader, warnings: list[str]) -> list[Section]:
    """A repeated header starts another section. Rows that do not fit theirs are skipped with a warning."""
    found, misfits = [Section(header.names)], []
    lines = text.split("\n")
    for number, cells in _records(path, lines, header):
        section = found[-1]
        width = len(section.names)
        if not cells or not cells[0][:1].isdigit():
            if not "".join(cells).strip(" \t-=") or cells[0].lstrip().startswith("# "):
                continue
            if is_header(names := _names(cells)):
                found.append(Section(names))
                continue
        if len(cells) < width and cells[-1] == "#na#":  # fastai's row for an epoch that was not validated
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            if any(cell.strip() for cell in cells[width:]) or any(section.names[len(cells) :]):
                misfits.append(number)
                continue
            cells = (cells + [""] * width)[:width]
        section.rows.append(cells)
        section.lines.append(number)
    cut = _last_cell_is_cut(found, len(lines))
    if cut or misfits[-1:] == [len(lines)]:
        misfits = [number for number in misfits if number != len(lines)]
        if cut:
            del found[-1].rows[-1], found[-1].lines[-1]
        warnings.append(f"{path.name}: skipped the last line, which has no line end and looks half-written")
    elif cut is None:
        warnings.append(f"{path.name}: the last line has no line end, so its last value may be cut short")
    if misfits:
        warnings.append(f"{path.name}: skipped {lines_text(misfits)}: its cells do not match the header's columns")
    return [section for section in found if section.rows]


def _records(path: Path, lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[header.line + 1 :], delimiter=header.delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield header.line + 1 + reader.line_num, cells
    except csv.Error as error:
        raise ReportError(f"{path}, line {header.line + 1 + reader.line_num}: {error}; is a quote left open?") from None


def _last_cell_is_cut(found: list[Section], last_line: int) -> bool | None:
    """Judges a file that ends without a line end by the length of the cells above. None where that does not tell."""
    if found[-1].lines[-1:] != [last_line]:
        return False
    *above, last = (len(row[-1].strip()) for section in found[-9:] for row in section.rows[-9:])
    if above and last < min(above) and (last == 0 or last < min(above) - 2):
        return True
    return False if above and last >= max(above) else None


class Numbers:
    """Reads the cells of one file. Whether a comma is a decimal mark is decided for the file as a whole."""

    def __init__(self, path: Path, found: list[Section], warnings: list[str]) -> None:
        self._path = path
        self._warnings = warnings
        cells = [cell.strip() for section in found for row in section.rows[:2000] for cell in row]
        cells = [cell.split(" ")[0] if cell[-1:].isalpha() or cell[-1:] == "%" else cell for cell in cells]
        self._decimal_comma = any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in cells)
        self._decimal_point = any(re.fullmatch(r"[-+]?[\d,]*\.\d+(e[-+]?\d+)?", cell) for cell in cells)

    def column(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> tuple[Ints, Floats] | None:
        """The rows that hold a number, and those numbers. None for a column of text."""
        rows = [row for row, cell in enumerate(cells) if cell]
        if not self._decimal_comma:
            try:
                return np.array(rows, np.int64), np.array([float(cells[row]) for row in rows], float)
            except ValueError:
                pass
        rows = [row for row in rows if cells[row].strip().lower() not in _MISSING]
        parsed = [(row, self._number(cells[row], lines[row])) for row in rows]
        good = [(row, value) for row, value in parsed if value is not None]
        if len(good) < len(rows):
            bad = [row for row, value in parsed if value is None]
            if not good and not any(
                cells[row].lstrip("(-+$ ")[:1].isdigit() and meaning(name).is_quality for row in bad[:5]
            ):
                return None
            where = lines_text([lines[row] for row in bad])
            problem = f"{cells[bad[0]][:40]!r} in column {name!r} is no number"
            self._warnings.append(f"{self._path.name}: {problem}, so its value in {where} is left out")
        return np.array([row for row, _ in good], np.int64), np.array([value for _, value in good], float)

    def _number(self, cell: str, line: int) -> float | None:
        text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("∞", "inf")
        if _EITHER.fullmatch(text) and not self._decimal_comma and not self._decimal_point:
            raise ReportError(
                f"{self._path}, line {line}: {text!r} could have a decimal comma or a thousands comma; "
                "save the file with decimal points and no thousands separator"
            )
        for mark in (" ", "'", "." if self._decimal_comma else ","):
            if _GROUPED[mark].fullmatch(text):
                text = text.replace(mark, "")
        try:
            return float(text.replace(",", ".") if self._decimal_comma else text)
        except ValueError:
            return None
