"""The scalars, media and hyperparameters in one TensorBoard event file."""

import mmap
import struct
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...model.media import MediaTrace
from ...model.run_data import Floats, Ints
from .event_media import FoundMedia
from .event_tensors import lone_number
from .protobuf import fields, intact, message, record_length, varint

_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")
_LONGEST_CHECKED = 4096  # a longer record holds an image or a graph, and checking it would only take time
_SHORTEST, _LONGEST_ALIKE, _FEWEST_ALIKE = 20, 400, 16

Span = tuple[int, int]


@dataclass
class Events:
    """What one event file holds, and what was skipped in it."""

    scalars: dict[str, tuple[Ints, Floats, Floats]] = field(default_factory=dict)  # step, time, value
    media: dict[str, list[MediaTrace]] = field(default_factory=dict)
    hparams: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_events(path: Path, first_bytes: int = 0) -> Events:
    """Reads an event file, or only its start, skipping the records that are damaged."""
    with open(path, "rb") as file:
        size = min(first_bytes, path.stat().st_size)
        data = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)  # images and graphs are never even paged in
    events = Events()
    starts, lengths = _frames(data, path, events.warnings)
    good = np.ones(len(starts), bool)
    small = lengths <= _LONGEST_CHECKED
    good[small] = intact(data, starts[small], lengths[small])
    parser = _Parser(data, events)
    damaged = parser.parse(starts[good], lengths[good]) + int(np.count_nonzero(~good))
    if damaged:
        events.warnings.append(f"{path.name}: skipped {damaged:,} of its records, which are damaged")
    events.scalars = parser.scalars()
    events.media = parser.media.traces(data, path, parser.other_plugins, events.warnings)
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
    """A tag's records are the same bytes but for time, step and value. So one is parsed, and NumPy reads its like."""

    def __init__(self, data: mmap.mmap, events: Events) -> None:
        self._data = data
        self._raw = np.frombuffer(data, np.uint8)
        self._events = events
        self.other_plugins: dict[str, str] = {}  # by tag
        self.media = FoundMedia()
        self._batches: dict[str, list[tuple[Any, ...]]] = {}  # columns of place, step, time and value
        self._rows: dict[str, list[tuple[int, int, float, float]]] = {}

    def parse(self, starts: Ints, lengths: Ints) -> int:
        """Returns how many records made no sense."""
        left = np.ones(len(starts), bool)
        plain = np.flatnonzero((lengths > _SHORTEST) & (lengths <= _LONGEST_ALIKE))
        plain = plain[(self._raw[starts[plain]] == 0x09) & (self._raw[starts[plain] + 9] == 0x10)]
        steps, bodies = self._steps(starts[plain])
        shapes = lengths[plain] * 32 + bodies
        for shape in np.unique(shapes).tolist():
            same = np.flatnonzero(shapes == shape)
            for rows in np.array_split(same, len(same) // 100_000 + 1) if len(same) >= _FEWEST_ALIKE else ():
                left[plain[rows]] = ~self._read_alike(starts[plain[rows]], steps[rows], *divmod(shape, 32))
        nonsense = 0
        for start, length in zip(starts[left].tolist(), lengths[left].tolist(), strict=True):
            found = self._event(start, length)
            nonsense += found is None
            for tag, step, time, value, _ in found or ():
                self._rows.setdefault(tag, []).append((start, step, time, value))
        return nonsense

    def scalars(self) -> dict[str, tuple[Ints, Floats, Floats]]:
        """The steps, times and values of each tag, in the order of the file."""
        for tag, rows in self._rows.items():
            self._batches.setdefault(tag, []).append(tuple(map(np.array, zip(*rows, strict=True))))
        found = []
        for tag, batches in self._batches.items():
            place, step, time, value = (np.concatenate(column) for column in zip(*batches, strict=True))
            order = np.argsort(place, kind="stable")
            found.append((place[order[0]], tag, (step[order], time[order], value[order].astype(float))))
        return {
            tag: columns for _, tag, columns in sorted(found, key=lambda one: one[0]) if tag not in self.other_plugins
        }

    def _steps(self, starts: Ints) -> tuple[Ints, Ints]:
        """Each record's step, and the offset of what follows it."""
        steps, bodies, rows = np.zeros(len(starts), np.int64), np.full(len(starts), 10), np.arange(len(starts))
        for shift in range(0, 70, 7):
            byte = self._raw[starts[rows] + bodies[rows]]
            steps[rows] |= (byte & 0x7F).astype(np.int64) << shift
            bodies[rows] += 1
            rows = rows[byte >= 0x80]
        return steps, bodies

    def _read_alike(self, starts: Ints, steps: Ints, length: int, body: int) -> Any:
        """Reads those of these equally long records that hold one 32-bit scalar, and says which they were."""
        done = np.zeros(len(starts), bool)
        sample = (self._lone_scalar(int(start), length, body) for start in starts[:: len(starts) // 4 + 1])
        at = next((found[1] for found in sample if found), None)
        if at is None:
            return done
        records = np.lib.stride_tricks.sliding_window_view(self._raw, length)[starts]
        time, value = records[:, 1:9].copy().view("<f8")[:, 0], records[:, at : at + 4].copy().view("<f4")[:, 0]
        digest = np.zeros(len(starts), np.uint64)
        for column in (*range(body, at), *range(at + 4, length)):
            digest = (digest ^ records[:, column]) * np.uint64(0x100000001B3)
        order = np.argsort(digest, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(digest[order])) + 1):
            found = self._lone_scalar(int(starts[rows[0]]), length, body) if len(rows) > 1 else None
            if found and found[1] == at:
                self._batches.setdefault(found[0], []).append((starts[rows], steps[rows], time[rows], value[rows]))
                done[rows] = True
        return done

    def _lone_scalar(self, start: int, length: int, body: int) -> tuple[str, int] | None:
        """The tag, and the value's offset."""
        found = self._event(start, length) or []
        return (
            (found[0][0], found[0][4] - start)
            if len(found) == 1 and body <= found[0][4] - start <= length - 4
            else None
        )

    def _event(self, start: int, length: int) -> list[tuple[str, int, float, float, int]] | None:
        """Tag, step, time, value and the value's place, for each scalar. None if the record makes no sense."""
        data = self._data
        try:
            event = message(data, (start, start + length))
            time = _DOUBLE.unpack_from(data, event[1][0])[0] if 1 in event else float("nan")
            step = varint(data, event[2][0])[0] if 2 in event else 0
            scalars = []
            for span in [(a, b) for number, a, b in fields(data, *event.get(5, (0, 0))) if number == 1]:
                value = message(data, span)
                tag = self._text(value.get(1))
                if found := self._scalar(tag, value):
                    scalars.append((tag, step, time, *found))
                else:
                    self.media.add(tag, value, span, step, time)
            return scalars
        except (ValueError, IndexError, KeyError, struct.error):
            return None

    def _scalar(self, tag: str, value: dict[int, Span]) -> tuple[float, int] | None:
        """The number, and where it lies if it is a plain 32-bit float."""
        data = self._data
        plugin = message(data, message(data, value.get(9, (0, 0))).get(1, (0, 0)))
        name = self._text(plugin.get(1))
        if name == "hparams":
            self._hparams(plugin.get(2, (0, 0)))
        if name not in ("", "scalars"):  # only a tag's first record names its plugin
            self.other_plugins[tag] = name
        if 2 in value:
            return _FLOAT.unpack_from(data, value[2][0])[0], value[2][0]
        return None if tag in self.other_plugins or 8 not in value else lone_number(data, value[8])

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
