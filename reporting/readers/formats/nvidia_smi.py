"""Logs of `nvidia-smi --query-gpu=… --format=csv`, under our names and units."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import NothingToRead, ReportError
from ...model.run_data import Floats, Readings, RunData
from ...model.units import MIB
from ..listing import Listing
from ..parsing.delimited import Numbers, Section, find_header, sections
from ..parsing.text import read_text
from ..source import Source

LOOKS_FOR = "nvidia-smi logs"
_FIELDS = {
    "utilization.gpu": ("utilization/gpu", 1),
    "utilization.memory": ("utilization/memory", 1),
    "memory.used": ("memory/used", MIB),
    "memory.free": ("memory/free", MIB),
    "memory.total": ("memory/total", MIB),
    "power.draw": ("power", 1000),
    "power.draw.average": ("power", 1000),
    "power.draw.instant": ("power", 1000),
    "power.limit": ("power_limit", 1000),
    "temperature.gpu": ("temperature", 1),
    "clocks.current.sm": ("clocks/sm", 1),
    "clocks.current.memory": ("clocks/memory", 1),
}
_IDENTITIES = ("index", "uuid", "pci.bus_id", "serial")
_TIMES = ("time", "unix_time", "unixtime", "epoch_time", "ts", "datetime", "date")  # as a wrapper script may name it
_UNIT = re.compile(r"(?<!\s)\s*+(%|W|MiB|MHz)\s*+$", re.IGNORECASE)
_HEADERLESS = re.compile(
    r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}, [^,\n]+(, [^,\n]+)*\n|([^,\n]+, )*[\d.]+ (%|W|MiB)(, [^,\n]+)*\n"
)


def find(listing: Listing) -> list[Source]:
    """Each log of GPU readings is a source of its own."""

    def is_log(file: Path) -> bool:
        head = listing.head(file)[:4000]
        if any(map(head.lower().__contains__, ("utilization.", "memory.", "power.", "temperature.", "clocks."))):
            return find_header(head, _is_header) is not None
        return all(_HEADERLESS.fullmatch(line + "\n") for line in head.strip().split("\n")[:2])

    return [Source(__name__, file, [file]) for file in listing.claim(is_log)]


def _key(name: str) -> str:
    return name.partition("[")[0].strip().lower()


def _is_header(names: list[str]) -> bool:
    return any(_key(name) in _FIELDS and re.fullmatch(r"[\w.]+ ?(\[\w*%?\])?", name) for name in names)


def read(source: Source) -> RunData:
    """Reads a log into one node, which is named after the file."""
    path = source.files[0]
    run, text = RunData(path.name, source=path.name), read_text(path)
    header = find_header(text, _is_header)
    if header is None:
        raise ReportError(
            f"{path} looks like an nvidia-smi log with no header line, so its columns are ambiguous: add the header "
            "line at the top (the fields of --query-gpu, in order), or log without noheader"
        )
    found = sections(path, text, header, _is_header, run.warnings)
    if not found:
        raise NothingToRead(f"{path} holds no samples")
    keys = dict.fromkeys(_key(name) for section in found for name in section.names)
    cells = {key: [cell for section in found for cell in _column(section, key)] for key in keys}
    lines = [line for section in found for line in section.lines]
    clocks = [key for key in _TIMES if key in cells and np.isfinite(_moment(cells[key][0]))]
    if clocks and "timestamp" not in cells:
        cells["timestamp"] = cells.pop(clocks[0])
    time = np.array([_moment(cell) for cell in cells.get("timestamp", [""] * len(lines))])
    if "timestamp" in cells and np.isnan(time).any():
        row = int(np.isnan(time).argmax())
        problem = f"the timestamp {cells['timestamp'][row]!r} in line {lines[row]} is neither year first nor Unix time"
        run.warnings.append(f"{path.name}: {problem}, so times are left out")
        time[:] = np.nan
    cards, numbers = _cards(cells, time, found), Numbers(path, found, run.warnings)
    readings = run.readings[path.stem] = {}
    for key, column in cells.items():
        if not key or key in (*_IDENTITIES, "timestamp", "name"):
            continue
        parsed = numbers.column(key, [_UNIT.sub("", cell) for cell in column], lines)
        if parsed is None:
            continue
        rows, values = parsed
        name, scale = _FIELDS.get(key, (key.replace(".", "/"), 1))
        for card in np.unique(cards[rows]):
            own = np.flatnonzero(cards[rows] == card)
            own = own[np.argsort(time[rows[own]], kind="stable")]
            readings.setdefault(f"gpu_{card}/{name}", Readings(time[rows[own]], values[own] * scale))
    read_fields = {name.partition("/")[2] for name in readings}
    run.warnings += [
        f"{path.name}: the column {key} holds no number, only text such as {column[0].strip()[:40]!r}"
        for key, column in cells.items()
        if key in _FIELDS and _FIELDS[key][0] not in read_fields and not column[0].strip().startswith("[")
    ]
    first_rows = dict(zip(*np.unique(cards, return_index=True), strict=True))
    facts = {
        f"gpu_{card}": {key: cells[key][row].strip() for key in ("name", "uuid") if key in cells}
        for card, row in first_rows.items()
    }
    run.nodes[path.stem] = {"gpu_count": len(facts), **facts}
    return run


def _column(section: Section, key: str) -> list[str]:
    index = next((index for index, name in enumerate(section.names) if _key(name) == key), None)
    return [""] * len(section.rows) if index is None else [row[index] for row in section.rows]


def _moment(text: str) -> float:
    """nvidia-smi writes local time with no zone, so it is read in this machine's. Scripts write Unix time."""
    if re.fullmatch(r"\d{10}(\d{3}){0,3}([.,]\d+)?|\d\.\d{9,}e\+?\d+", text := text.strip(), re.IGNORECASE):
        number = float(text.replace(",", "."))
        return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= number / unit < 1e10), float("nan"))
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-")).timestamp()
    except (ValueError, OverflowError, OSError):
        return float("nan")


def _cards(cells: dict[str, list[str]], time: Floats, found: list[Section]) -> Any:
    """Which GPU each row is of. With no column for it, the rows of one query come in a burst, or under one header."""
    if key := next((key for key in _IDENTITIES if key in cells), None):
        labels = [cell.strip() for cell in cells[key]]
        order = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        by_number = key == "index" and all(re.fullmatch(r"[0-9]{1,4}", label) for label in order)
        return np.array([int(label) if by_number else order[label] for label in labels])
    starts = np.cumsum([0] + [len(section.rows) for section in found[:-1]])
    gaps = np.diff(time)
    if len(gaps) > 2 and np.isfinite(gaps).all():
        starts = np.flatnonzero(np.append(True, gaps > min(0.25 * np.quantile(gaps, 0.95), 0.5)))
    size, count = Counter(np.diff(np.append(starts, len(time))).tolist()).most_common(1)[0]
    if len(starts) < 2 or size > 16 or count < 0.8 * (len(starts) - 1):
        return np.zeros(len(time), np.int64)
    rows = np.arange(len(time))
    return (rows - starts[np.searchsorted(starts, rows, side="right") - 1]) % size
