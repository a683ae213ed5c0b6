"""The scalars and hyperparameters in one TensorBoard event file."""

import mmap
import struct
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...run_data import Floats, Ints
from .protobuf import fields, intact, message, record_length, varint

_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")
_TENSOR_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 10: "?", 19: "<f2"}
_LONGEST_CHECKED = 4096  # a longer record holds an image or a graph, and checking it would only take time

Span = tuple[int, int]


@dataclass
class Events:
    scalars: dict[str, tuple[Ints, Floats, Floats]] = field(default_factory=dict)  # step, time, value
    hparams: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_events(path: Path) -> Events:
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # images and graphs are never even paged in
    events = Events()
    starts, lengths = _frames(data, path, events.warnings)
    good = np.ones(len(starts), bool)
    small = lengths <= _LONGEST_CHECKED
    good[small] = intact(data, starts[small], lengths[small])
    parser = _Parser(data, events)
    damaged = parser.parse(starts[good].tolist(), lengths[good].tolist()) + int(np.count_nonzero(~good))
    if damaged:
        events.warnings.append(f"{path.name}: skipped {damaged:,} of its records, which are damaged")
    for tag, cells in parser.series.items():
        if cells:
            events.scalars[tag] = (np.array(cells[::3], np.int64), np.array(cells[1::3]), np.array(cells[2::3], float))
    return events


def _frames(data: mmap.mmap, path: Path, warnings: list[str]) -> tuple[Ints, Ints]:
    starts, lengths = array("q"), array("q")
    known: dict[bytes, int] = {}
    at, size, skipped = 0, len(data), 0
    while at < size:
        header = data[at : at + 12]
        length = known.get(header)
        if length is None and (length := record_length(header)) is not None:
            known[header] = length
        if length is not None and at + length + 16 <= size:
            starts.append(at + 12)
            lengths.append(length)
            at += length + 16
            continue
        # Carry on at the next header like one already seen.
        later = [found for one in list(known)[:50] if (found := data.find(one, at + 1, at + 2**20)) > 0]
        if not later:
            warnings.append(f"{path.name}: skipped its last {size - at:,} bytes, a record that is torn")
            break
        skipped, at = skipped + min(later) - at, min(later)
    if skipped:
        warnings.append(f"{path.name}: skipped {skipped:,} damaged bytes")
    return np.array(starts, np.int64), np.array(lengths, np.int64)


class _Parser:
    def __init__(self, data: mmap.mmap, events: Events) -> None:
        self.series: dict[str, list[Any]] = {}  # step, time, value, step, …
        self._data = data
        self._events = events
        self._other_plugins: set[str] = set()
        # A scalar's summary is the same bytes each time but for the value. By length: where the value may lie.
        self._offsets: dict[int, list[int]] = {}
        self._templates: dict[tuple[bytes, bytes], list[Any]] = {}

    def parse(self, starts: list[int], lengths: list[int]) -> int:
        """Returns how many records made no sense."""
        data, offsets, templates = self._data, self._offsets, self._templates
        time_at, value_at, nonsense = _DOUBLE.unpack_from, _FLOAT.unpack_from, 0
        step_bytes, step = b"\xff", 0
        for start, length in zip(starts, lengths, strict=True):
            try:
                record = data[start : start + min(length, _LONGEST_CHECKED)]
                if not record.startswith(step_bytes, 9):  # several scalars in a row share their step
                    step, after = varint(record, 10) if record[9:10] == b"\x10" else (0, 9)
                    step_bytes = record[9 : after + 1]
                body = 8 + len(step_bytes)
                for offset in offsets.get(length - body, ()) if record[0] == 9 else ():
                    at = body + offset
                    cells = templates.get((record[body:at], record[at + 4 :]))
                    if cells is not None:
                        cells += (step, time_at(record, 1)[0], value_at(record, at)[0])
                        break
                else:
                    self._event(start, start + length, start + body)
            except (ValueError, IndexError, KeyError, struct.error):
                nonsense, step_bytes = nonsense + 1, b"\xff"
        return nonsense

    def _event(self, start: int, end: int, body: int) -> None:
        data = self._data
        event = message(data, (start, end))
        if 5 not in event:
            return
        time = _DOUBLE.unpack_from(data, event[1][0])[0] if 1 in event else float("nan")
        step = varint(data, event[2][0])[0] if 2 in event else 0
        values = [message(data, (first, last)) for number, first, last in fields(data, *event[5]) if number == 1]
        for value in values:
            tag = self._text(value.get(1))
            if found := self._scalar(tag, value):
                cells = self.series.setdefault(tag, [])
                cells += (step, time, found[0])
                at = found[1]
                if (
                    at
                    and len(values) == 1
                    and data[start] == 9
                    and data[body] == 0x2A
                    and end - start <= _LONGEST_CHECKED
                ):
                    self._templates[data[body:at], data[at + 4 : end]] = cells
                    if at - body not in self._offsets.setdefault(end - body, []):
                        self._offsets[end - body].append(at - body)

    def _scalar(self, tag: str, value: dict[int, Span]) -> tuple[float, int] | None:
        """The number, and where it lies if it is a plain 32-bit float."""
        data = self._data
        plugin = message(data, message(data, value.get(9, (0, 0))).get(1, (0, 0)))
        name = self._text(plugin.get(1))
        if name == "hparams":
            self._hparams(plugin.get(2, (0, 0)))
        if name not in ("", "scalars"):  # only a tag's first record names its plugin
            self._other_plugins.add(tag)
        if 2 in value:
            return _FLOAT.unpack_from(data, value[2][0])[0], value[2][0]
        tensor = message(data, value.get(8, (0, 0)))
        if tag in self._other_plugins or 1 not in tensor or 2 in message(data, tensor.get(2, (0, 0))):
            return None
        kind = _TENSOR_TYPES.get(varint(data, tensor[1][0])[0])
        if kind and (span := tensor.get(4) or tensor.get(5) or tensor.get(6)):
            return float(np.frombuffer(data[span[0] : span[1]], kind)[0]), span[0] * (kind == "<f4")
        if kind and (span := tensor.get(7) or tensor.get(10) or tensor.get(11)):
            return float(varint(data, span[0])[0]), 0
        return None

    def _hparams(self, content: Span) -> None:
        data = self._data
        for number, start, end in fields(data, *message(data, content).get(3, (0, 0))):
            if number == 1:
                entry = message(data, (start, end))
                value = message(data, entry.get(2, (0, 0)))
                found: Any = self._text(value[3]) if 3 in value else bool(data[value[4][0]]) if 4 in value else None
                if 2 in value:
                    found = _DOUBLE.unpack_from(data, value[2][0])[0]
                    found = int(found) if found.is_integer() else found  # the format has no integers
                self._events.hparams[self._text(entry.get(1))] = found

    def _text(self, span: Span | None) -> str:
        return self._data[span[0] : span[1]].decode(errors="replace") if span else ""
