"""Rows of bare numbers, which take their names from a header above them, as YOLO, fastai and skorch print."""

import re
from typing import NamedTuple

from ....model.names import meaning
from .layout import NUMBER, Kind, Layout, Value
from .lines import message_of

_BAR = re.compile(r":\s+\d+(?:%.*)?$")  # a row or a header may be the title of a bar
_RULE = re.compile(r"[|│┃]")
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_NAME = re.compile(r"[A-Za-z][\w@.:/()%# -]*(?<![:.])")
_CELL = re.compile(rf"(?P<sign>[-+]?)(?:(?P<number>(?>{NUMBER.pattern}))(?P<unit>[A-Za-z%]{{0,3}})|nan|inf)", re.I)
_COUNTER = re.compile(r"\d+(?:/\d+)?")
_STEPS = ("step", "iter", "iteration")
_CLASSES = ("class", "classes")  # YOLO's validation has a row for each, under one for `all`
_OF_THE_DATA = ("Images", "Instances", "Labels", "Targets")
_YOLO_LOSSES = ("box", "obj", "cls", "seg", "total")


class Header(NamedTuple):
    """The names of a table's columns."""

    names: tuple[str, ...]

    @property
    def is_of_classes(self) -> bool:
        """Whether its rows are classes rather than steps or epochs."""
        return self.names[0].lower() in _CLASSES


def headers_of(line: str) -> list[Header]:
    """The ways to read a line as a header, since a single space may part two names or lie within one."""
    text = _cells_text(line)
    headers = []
    for names in dict.fromkeys([tuple(text.split()), tuple(_WIDE_GAP.split(text))]):
        is_counted = len(names) > 1 and names[0].lower() in ("epoch", *_STEPS, *_CLASSES)
        if is_counted and all(map(_NAME.fullmatch, names)):
            header = Header(_spelt_out(names))
            headers += [header] if any(meaning(name).is_quality for name in header.names) else []
    return headers


def row_cells(line: str) -> list[str]:
    """The cells of a line that has only numbers, and nothing for any other."""
    cells = _cells_text(line).split()
    is_row = len(cells) > 1 and (cells[0] == "all" or _COUNTER.fullmatch(cells[0]))
    return cells if is_row and all(_CELL.fullmatch(cell) or cell in "-+*" for cell in cells[1:]) else []


def row_layout(line: str, header: Header) -> Layout:
    """What each number of a row is. The header must have as many names as the row has cells."""
    layout, place = Layout(), len(NUMBER.findall(line.removesuffix(message_of(line))))
    for name, cell in zip(header.names, row_cells(line), strict=True):
        found = _CELL.fullmatch(cell)
        if name.lower() in ("epoch", *_STEPS):
            layout.counters["epoch" if name.lower() == "epoch" else "step"] = place
        elif found and ":" not in cell and not (header.is_of_classes and name in _OF_THE_DATA):
            name = f"val {name}" if header.is_of_classes else name
            if found["number"]:
                layout.values.append(Value(name, place, float(f"{found['sign']}1"), found["unit"].lower()))
            else:
                layout.values.append(Value(name, None, float(cell), ""))
        place += len(NUMBER.findall(cell))
    counter = "step" if "step" in layout.counters else ""
    layout.kind = Kind("table", counter, "epoch" in layout.counters, header.is_of_classes)
    return layout


def _cells_text(line: str) -> str:
    return _RULE.sub("  ", _BAR.sub("", message_of(line).rstrip())).strip()


def _spelt_out(names: tuple[str, ...]) -> tuple[str, ...]:
    """YOLO shortens its headers: `box` is a loss, and `Mask(P R mAP50)` repeats the names of `Box(P R mAP50)`."""
    is_yolo = "gpu_mem" in map(str.lower, names)
    spelt, group = list[str](), ""
    for name in names:
        if "(" in name and ")" not in name:
            group, _, name = name.partition("(")
        elif group:
            name = name.removesuffix(")")
        name = f"{name}_loss" if is_yolo and name in _YOLO_LOSSES else name
        spelt.append(f"{group} {name}".strip() if name in spelt else name)
    return tuple(spelt)
