"""The hot path: `log` appends to a list, and `drain` turns the lists into blocks later."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from time import perf_counter_ns
from typing import Any

from ..store.blocks import make_block
from ..store.clock import Clock
from ..store.encoding import INT64_MAX, INT64_MIN, MAX_DEPTH, LimitError, as_step, plain
from ..store.schema import Record
from ..trouble import warn_once
from .allowance import Allowance, just_refused, note_refusal
from .step_clock import StepClock

MAX_METRICS = 100_000
MAX_NAME_CHARS = 1000
_MAX_CELLS = 20_000
_MAX_IDLE = 1000
_DROPPED_NS = 2 * 10**9
_POSITION = 3  # each row starts with step, time and epoch


class _Rows(list[Any]):
    """The rows of one set of keys, end to end. Adding a row is atomic, so logging takes no lock."""

    record = ""  # the record that a row stands for; "" where each key is a metric of its own
    names: tuple[str, ...] = ()
    automatic = False
    has_unread = False


class _Unread:
    """A tensor copied on its device. Reading it at the call would stall the GPU."""

    def __init__(self, tensor: Any) -> None:
        self._copy = tensor.detach().clone()
        self._stream = sys.modules["torch"].cuda.current_stream(tensor.device) if tensor.is_cuda else None

    def read(self) -> Any:
        with self._stream or contextlib.nullcontext():
            return plain(self._copy)


class ValueBuffer:
    def __init__(self, steps: StepClock, spill: Callable[[], None]) -> None:
        self._steps = steps
        self._spill = spill
        self._last_step = steps.step - 1
        self._names: set[str] = set()
        self._allowance = Allowance()
        self.buffering = True
        self.clear()

    def clear(self) -> None:
        self._rows: dict[Any, _Rows] = {}
        self._dropped: list[tuple[int, _Rows]] = []
        self._room = _MAX_CELLS if self.buffering else 0

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        steps = self._steps
        if step is None:
            step = steps.step if steps.counting else self._last_step + 1
        elif type(step) is not int or not 0 <= step < 10**9:  # small ints compare quickest
            step = as_step(step)
        try:
            cells = values.values()
            rows = self._rows[tuple(values)]
        except (AttributeError, KeyError, TypeError):
            return self._log_slowly(values, step)
        for cell in cells:
            if type(cell) is not float and (type(cell) is not int or not INT64_MIN <= cell <= INT64_MAX):
                return self._log_slowly(values, step)
        row = [step, perf_counter_ns(), steps.epoch, *cells]
        rows += row
        self._last_step = step
        self._room = room = self._room - len(row)
        return self._spill() if room < 0 else None

    def log_row(self, record: str, values: Mapping[str, Any], step: int) -> None:
        """Buffers one record such as `train_batch_log`."""
        self._add(_cells(values), step, record)

    def log_automatic(self, name: str, value: Any) -> None:
        """For what a collector finds itself. A metric that the user logs under the same name wins."""
        steps = self._steps
        rows = self._rows.get(("", True, (name,)))
        if rows is None or type(value) is not float:
            self._add(_cells({name: value}), steps.step, automatic=True)
        else:  # the step clock's own limit makes these rows spill in time
            rows.extend((steps.step, perf_counter_ns(), steps.epoch, value))

    def _log_slowly(self, values: Mapping[str, Any], step: int) -> None:
        if type(values) is not dict and not isinstance(values, Mapping):
            raise TypeError(f"log takes a dict of names and values, not {type(values).__name__}")
        self._last_step = step
        self._add(_cells(values), step)

    def _add(self, cells: dict[str, Any], step: int, record: str = "", automatic: bool = False) -> None:
        names = tuple(cells)
        key = (record, automatic, names) if record or automatic else names
        rows = self._rows.get(key)
        if rows is None:
            if not automatic and (admitted := self._admit(cells)) is not cells:
                return self._add(admitted, step, record)
            if not cells:
                return None
            rows = _Rows()
            rows.record, rows.names, rows.automatic = record, names, automatic
            rows = self._rows.setdefault(key, rows)
        for cell in cells.values():
            if type(cell) is _Unread:
                rows.has_unread = True
            elif type(cell) in (str, list):
                chars = len(cell) if type(cell) is str else len(repr(cell))
                if not self._allowance.grants(chars, cells, cell):
                    rest = {name: other for name, other in cells.items() if other is not cell}
                    return self._add(rest, step, record, automatic)
                self._room -= chars
        rows.extend((step, perf_counter_ns(), self._steps.epoch, *cells.values()))
        self._room -= len(cells) + _POSITION
        return self._spill() if self._room < 0 else None

    def _admit(self, cells: dict[str, Any]) -> dict[str, Any]:
        for name in cells:
            if len(self._names) < MAX_METRICS and len(name) <= MAX_NAME_CHARS:
                self._names.add(name)
        if self._names.issuperset(cells):
            return cells
        warn_once(
            "metric names",
            f"{next(name for name in cells if name not in self._names)[:100]!r} is not logged: the limit is "
            f"{MAX_METRICS:,} metrics a run, with names of up to {MAX_NAME_CHARS:,} characters",
        )
        return {name: cell for name, cell in cells.items() if name in self._names}

    def drain(self, clock: Clock) -> Iterator[tuple[Record, list[Any]]]:
        """Empties the buffer into blocks, each with its rows' epochs. One thread at a time."""
        self._room = _MAX_CELLS if self.buffering else 0
        # A thread may be paused just before it adds to a list. So idle lists are dropped only when there are very
        # many, and are still drained for a while after.
        now, crowded = perf_counter_ns(), len(self._rows) > _MAX_IDLE
        sets = [rows for _, rows in self._dropped if rows]
        self._dropped = [entry for entry in self._dropped if now - entry[0] < _DROPPED_NS]
        for key, rows in list(self._rows.items()):
            if rows:
                sets.append(rows)
            elif crowded:
                self._dropped.append((now, self._rows.pop(key)))
        for rows in sets:
            flat = rows[:]
            del rows[: len(flat)]
            width = len(rows.names) + _POSITION
            data = {
                name: flat[column::width]
                for column, name in enumerate(rows.names, _POSITION)
                if not (rows.automatic and name in self._names)
            }
            if not flat or not data:
                continue
            if rows.has_unread:
                data = {name: [_read(cell) for cell in column] for name, column in data.items()}
            epochs = flat[2::width]
            yield make_block("block", rows.record, clock, flat[::width], flat[1::width], epochs, data), epochs


def _read(cell: Any) -> Any:
    try:
        return cell.read() if type(cell) is _Unread else cell
    except Exception as error:
        warn_once("device value", f"a logged tensor could not be read from its device: {error}")
        return None


def _cells(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they are now, with nested names joined by a slash."""
    cells: dict[str, Any] = {}
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    for key, value in values.items():
        try:
            if type(value) is float:
                cells[f"{key}"] = value
            elif type(value) is tensor and value.is_cpu and not value.ndim and type(number := value.item()) is float:
                cells[f"{key}"] = number
            elif _is_scalar_tensor(value) or not isinstance(value, (list, tuple, set, Mapping)):
                cells[f"{key}"] = _cell(value)
            elif not just_refused(key, value):
                cells |= _container_cells(key, value)
        except LimitError as error:
            warn_once(("value", str(error)), f"the value of {str(key)[:100]!r} is not logged: {error}")
    return cells


def _container_cells(key: str, value: Any) -> dict[str, Any]:
    since = perf_counter_ns()
    try:
        if not isinstance(value, Mapping):
            return {f"{key}": plain(value)}
        leaves = list(islice(_leaves(value, f"{key}/", 1), MAX_METRICS + 1))
        if len(leaves) > MAX_METRICS:
            raise LimitError(f"it holds more than {MAX_METRICS:,} items")
        return {name: _cell(leaf) for name, leaf in leaves if not isinstance(leaf, Mapping)}
    except LimitError:
        note_refusal(key, value, since / 1e9)
        raise


def _leaves(nested: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth >= MAX_DEPTH:
        raise LimitError(f"it nests more than {MAX_DEPTH} levels deep, or contains itself")
    for key, value in nested.items():
        yield f"{prefix}{key}", value  # inner dicts too, so that they count towards the limit
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}/", depth + 1)


def _is_scalar_tensor(value: Any) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(value, tensor) and value.numel() == 1 and not value.is_complex()


def _cell(value: Any) -> Any:
    if not _is_scalar_tensor(value):
        return plain(value)
    return value.item() if value.is_cpu else _Unread(value)
