"""Growing numeric columns, filled from blocks and from nested records without a Python loop per value."""

from array import array
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from collectors.store.blocks import unpack
from collectors.store.encoding import MAX_DEPTH
from collectors.store.schema import Record

from ...run_data import Floats

_NAN = float("nan")
# What a well-formed line with nonsense in it can raise.
MALFORMED = (KeyError, TypeError, ValueError, OverflowError, AttributeError, IndexError)


class Table:
    """Columns of equal length. Rows are added cheaply, and `arrays` hands them over without a copy."""

    def __init__(self) -> None:
        self._growing: dict[Any, array[Any]] = {}
        self._arrays: dict[Any, NDArray[Any]] = {}
        self._block_times: list[float] = []
        self._block_rows: list[int] = []

    def add(self, columns: dict[Any, Any]) -> None:
        if not self._growing:
            self._growing = {name: array(column.typecode) for name, column in columns.items()}
        for name, column in columns.items():
            self._growing[name] += column

    def add_block(self, block: Record, columns: dict[Any, Any]) -> None:
        """Adds the columns beside the block's own `step`, `epoch` and `time`. A malformed block adds nothing."""
        gaps = array("q", block["gaps_ns"])
        rows, start = len(gaps), float(block["timestamp"])
        if any(len(column) != rows for column in columns.values()):
            raise ValueError("its columns differ in length")
        if rows:
            step, epoch = _counters("q", block["step"], rows), _counters("d", block.get("epoch"), rows)
            self.add({"step": step, "epoch": epoch, "time": gaps, **columns})
            self._block_times.append(start)
            self._block_rows.append(rows)

    def arrays(self) -> dict[Any, NDArray[Any]]:
        for name, column in self._growing.items():
            new = np.frombuffer(column, np.int64 if column.typecode == "q" else np.float64)
            if name == "time" and self._block_rows:
                new = self._times(new)
            self._arrays[name] = np.concatenate([self._arrays[name], new]) if name in self._arrays else new
        self._growing, self._block_times, self._block_rows = {}, [], []
        return self._arrays

    def _times(self, gaps: NDArray[Any]) -> Floats:
        offsets = np.cumsum(gaps)
        firsts = np.cumsum([0, *self._block_rows[:-1]])
        offsets -= np.repeat(offsets[firsts], self._block_rows)
        return np.repeat(self._block_times, self._block_rows) + offsets / 1e9


def _counters(typecode: str, packed: Any, rows: int) -> Any:
    if type(packed) in (int, type(None)):
        return array(typecode, [_NAN if packed is None and typecode == "d" else packed]) * rows
    if type(packed) is dict and rows > 100 and typecode == "q":
        return array("q", np.arange(packed["from"], packed["from"] + rows, dtype=np.int64).tobytes())
    counters = unpack(packed, rows)
    return array(typecode, [_NAN if cell is None else cell for cell in counters] if typecode == "d" else counters)


def is_number(cell: Any) -> bool:
    return type(cell) in (float, bool) or (type(cell) is int and cell.bit_length() < 1024)


def leaves(
    cells: Sequence[Any], rows: Sequence[int] | None, texts: dict[Any, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Sequence[int] | None, Any]]:
    """Splits a column of nested values into (path, rows, numbers). `rows` is None where no row is missing.

    The last value at each path that is neither a number nor a dict goes to `texts`.
    """
    try:
        numbers = array("d", cells)
    except (TypeError, OverflowError):
        pass
    else:
        yield path, rows, numbers
        return
    if len(path) > MAX_DEPTH:
        return
    if uniform := _transposed(cells):
        for key, column in uniform:
            yield from leaves(column, rows, texts, (*path, key))
        return
    groups: dict[Any, tuple[list[int], list[Any]]] = {}
    for row, cell in zip(range(len(cells)) if rows is None else rows, cells, strict=True):
        if type(cell) is dict or is_number(cell):
            for part, item in cell.items() if type(cell) is dict else [(None, cell)]:
                group = groups.setdefault(part, ([], []))
                group[0].append(row)
                group[1].append(item)
        elif cell is not None:
            texts[path] = cell
    for name, (its_rows, column) in groups.items():
        yield from leaves(column, its_rows, texts, path if name is None else (*path, name))


def _transposed(cells: Sequence[Any]) -> list[tuple[str, list[Any]]] | None:
    """The columns of dicts that all have the same keys."""
    try:
        if type(cells[0]) is dict and len(set(map(len, cells))) == 1:
            return [(key, list(map(itemgetter(key), cells))) for key in cells[0]]
    except (KeyError, TypeError):
        pass
    return None
