"""Takes the numbers out of a log's lines. Lines of one shape are read together, so a long log costs little per line."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from ....model.run_data import Floats, Ints
from .layout import NUMBER, TRAINING_MARK, Kind, Layout, layout_of
from .lines import LONGEST_LINE
from .settings import lists_settings
from .tables import Header, headers_of, row_cells, row_layout

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_WORTH_A_LOOK = re.compile(
    rb"loss|acc|epoch|step|it(?:er|r|/s|\b)|ppl|perplex|reward|return|val|test|batch|update|episode|round|0 ?/ ?0"
    rb"|nll|mse|mae|auc|bleu|iou|dice|psnr|prec|top|map|f0|wer"
)
_MAY_BE_HEADER = re.compile(rb"(?:epoch|step|iter|iteration|class|classes)[\s|]+[^\s0]")
_MAY_BE_MARKED = re.compile(rb"fold|trial|seed")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_SCALES = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "min": 60.0, "h": 3600.0, "m": 1e6, "g": 1e9, "b": 1e9}
_SCALES |= {f"{letter}b": 1e3**power for power, letter in enumerate("kmgt", 1)}
_SCALES |= {f"{letter}ib": 1024.0**power for power, letter in enumerate("kmgt", 1)}
_COUNTERS = ("epoch", "epochs", "step", "total", "percent", "rank")
_MOST_SHAPES = 50_000
_MOST_SERIES = 2000
_MOST_EXAMPLES = 50
_DAY = 86_400


@dataclass
class Series:
    """One name's values in lines of one kind."""

    unit: str  # that of the first line, to which the others are converted
    lines: list[Ints] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)
    examples: dict[int, str] = field(default_factory=dict)  # some of its lines, by their numbers
    unreadable: int = 0  # numbers such as 1.2.3


@dataclass
class Scan:
    """What has been found in a log so far, in batches of lines of one layout."""

    written: float = field(default_factory=time.time)  # when the file was, for timestamps that have no year
    line_count: int = 0
    batches: list[tuple[Kind, Ints, dict[str, Floats]]] = field(default_factory=list)  # lines, and their counters
    series: dict[tuple[str, Kind], Series] = field(default_factory=dict)
    labels: dict[Kind, str] = field(default_factory=dict)
    marks: dict[int, tuple[str, int]] = field(default_factory=dict)  # such as `Fold 2`, by line
    assumed_year: bool = False
    has_too_many: bool = False
    _layouts: dict[object, Layout | None] = field(default_factory=dict)
    _headers: dict[tuple[int, bool], Header] = field(default_factory=dict)  # the latest of each width and sort

    def add(self, text: str) -> None:
        """Reads the next whole lines."""
        lines = text.removesuffix("\n").split("\n") if text else []
        alike: dict[bytes, list[int]] = defaultdict(list)
        for number, shape in zip(range(len(lines)), _shapes(text), strict=False):
            alike[shape].append(number)
        if len(self._layouts) > _MOST_SHAPES:
            self._layouts.clear()
        self._add_marks(alike, lines)
        self._add_tables(alike, lines)
        for shape, numbers in alike.items():
            if shape not in self._layouts:
                example = lines[numbers[0]]
                if len(example) > LONGEST_LINE or b":::MLLOG" in shape or not _WORTH_A_LOOK.search(shape.lower()):
                    continue
                self._layouts[shape] = None if lists_settings(example) else layout_of(example)
            if layout := self._layouts[shape]:
                self._add_alike(shape, layout, [lines[number] for number in numbers], np.array(numbers))
        self.line_count += len(lines)

    def _add_marks(self, alike: dict[bytes, list[int]], lines: list[str]) -> None:
        for shape, numbers in alike.items():
            if len(shape) < LONGEST_LINE and _MAY_BE_MARKED.search(shape.lower()):
                found = ((number, TRAINING_MARK.search(lines[number])) for number in numbers)
                self.marks |= {self.line_count + at: (one[1].lower(), int(one[2])) for at, one in found if one}

    def _add_tables(self, alike: dict[bytes, list[int]], lines: list[str]) -> None:
        """Takes away the rows that stand under a header of their width."""
        headers: dict[int, list[Header]] = {}
        for shape, numbers in list(alike.items()):
            may_be = len(shape) < LONGEST_LINE and _MAY_BE_HEADER.search(shape.lower())
            if may_be and (found := headers_of(lines[numbers[0]])):
                headers |= dict.fromkeys(alike.pop(shape), found)
        rows: dict[int, tuple[bytes, tuple[int, bool]]] = {}
        for shape, numbers in alike.items() if headers or self._headers else ():
            if len(shape) < LONGEST_LINE and (cells := row_cells(lines[numbers[0]])):
                rows |= dict.fromkeys(numbers, (shape, (len(cells), cells[0] == "all")))
        under: dict[tuple[bytes, Header], list[int]] = defaultdict(list)
        for number in sorted([*headers, *rows]):
            if number in headers:
                self._headers |= {(len(one.names), one.is_of_classes): one for one in headers[number]}
            elif header := self._headers.get(rows[number][1]):
                under[rows[number][0], header].append(number)
        for (shape, header), numbers in under.items():
            alike.pop(shape, None)
            layout = row_layout(lines[numbers[0]], header)
            self._add_alike(shape, layout, [lines[number] for number in numbers], np.array(numbers))

    def _add_alike(self, shape: bytes, layout: Layout, lines: list[str], numbers: Ints) -> None:
        """Names may hold digits too, so lines of one shape can still differ in them."""
        cells = NUMBER.findall("\n".join(lines))
        width = len(cells) // len(lines)
        named: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, digits in enumerate(zip(*(cells[place::width] for place in layout.in_names), strict=True)):
            named[digits].append(row)
        if not named:
            self._add_batch(layout, lines[0], cells, width, numbers)
        for digits, rows in named.items():
            if (shape, digits) not in self._layouts:
                self._layouts[shape, digits] = layout_of(lines[rows[0]])
            if own := self._layouts[shape, digits]:
                its = (
                    cells
                    if len(named) == 1
                    else [one for row in rows for one in cells[row * width : (row + 1) * width]]
                )
                self._add_batch(own, lines[rows[0]], its, width, numbers[rows])

    def _add_batch(self, layout: Layout, example: str, cells: list[str], width: int, numbers: Ints) -> None:
        numbers = numbers + self.line_count
        texts = {name: cells[place::width] for name, place in layout.counters.items()}
        counters: dict[str, Floats] = {name: _floats(texts[name]) for name in _COUNTERS if name in texts}
        if {"month", "day", "clock"} <= texts.keys():
            counters["time"] = self._times(texts, layout.zone)
        self.batches.append((layout.kind, numbers, counters))
        self.labels.setdefault(layout.kind, layout.label)
        for name, place, factor, unit in layout.values:
            if (name, layout.kind) not in self.series and len(self.series) >= _MOST_SERIES:
                self.has_too_many = True
                continue
            series = self.series.setdefault((name, layout.kind), Series(unit))
            if len(series.examples) < _MOST_EXAMPLES:
                series.examples[int(numbers[0])] = example
            if place is None:
                lines, values = numbers, np.full(len(numbers), factor)
            else:
                values = _floats(cells[place::width]) * (factor * (_SCALES.get(unit, 1) / _SCALES.get(series.unit, 1)))
                lines = numbers
                if (unreadable := np.isnan(values)).any():
                    series.unreadable += int(unreadable.sum())
                    lines, values = numbers[~unreadable], values[~unreadable]
            series.lines.append(lines)
            series.values.append(values)

    def _times(self, texts: dict[str, list[str]], zone: str) -> Floats:
        self.assumed_year |= "year" not in texts
        years = texts.get("year") or [""] * len(texts["day"])
        minutes: dict[tuple[str, ...], float] = {}
        times = []
        for year, month, day, clock in zip(years, texts["month"], texts["day"], texts["clock"], strict=True):
            if (key := (year, month, day, clock[:5])) not in minutes:
                minutes[key] = self._minute(year, f"{month}-{day} {clock[:5]}{zone}")
            times.append(minutes[key])
        return np.array(times) + _floats([clock[6:].replace(",", ".") for clock in texts["clock"]])

    def _minute(self, year: str, rest: str) -> float:
        """With no year, the latest that does not put the moment after the file was written."""
        try:
            latest = datetime.fromtimestamp(self.written).year
            moment = datetime.fromisoformat(f"{year or latest}-{rest}").timestamp()
            return moment if year or moment <= self.written + _DAY else self._minute(str(latest - 1), rest)
        except (ValueError, OverflowError, OSError):
            return math.nan


def _shapes(text: str) -> list[bytes]:
    """Each line with every run of digits as one 0, and every run of spaces as at most two."""
    shapes = text.encode(errors="replace").translate(_ZEROS)
    for long, short in ((b"0000", b"0"), (b"00", b"0"), (b"      ", b"  "), (b"   ", b"  ")):
        while long in shapes:
            shapes = shapes.replace(long, short)
    return shapes.split(b"\n")


def _floats(texts: Sequence[str]) -> Floats:
    try:
        return np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return np.fromiter(map(_float, texts), float, len(texts))


def _float(text: str) -> float:
    try:
        return float(text.replace(",", "" if _THOUSANDS.fullmatch(text) else "."))
    except ValueError:
        return math.nan
