"""Where values lie along the axis of a plain SVG figure, and which of them get a label."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..model import units
from ..model.text import told_apart

_LOG_FROM = 20  # the ratio of the largest value to the smallest
_MOST_TICKS = 6
_MOST_CATEGORY_TICKS = 12
_LONGEST_LABEL = 18
_CLOSEST = 8  # percent of the axis: the height of a label
_SLOT, _MOST_SLOTS = 14, 56  # percent of the axis for a value that stands beside the numbers, and for all such
_WARPS: dict[str, Callable[[float], float]] = {
    "": lambda value: value,
    "log scale": lambda value: math.log10(max(value, 1e-300)),
    "log scale towards 1": lambda value: -math.log10(max(1 - value, 1e-300)),  # as for a momentum or a decay
}
_EVEN = "evenly spaced"


@dataclass
class Tick:
    """A label on an axis."""

    at: float  # percent along the axis
    text: str


@dataclass(frozen=True)
class Aside:
    """Stands in for a value that has a place of its own at one end of the axis."""

    text: str
    is_high: bool = False
    last: bool = False  # whether it lies farthest from the numbers


NOT_SET = Aside("not set", last=True)
_ZERO = Aside("0")


def is_number(value: Any) -> bool:
    """Whether the value is a number that an axis can place."""
    return type(value) in (int, float) and abs(value) < 1e300


class Scale:
    """Numbers lie on a linear or logarithmic stretch, and every other value has a place of its own beside it.

    With `spread`, a few numbers that would crowd are spaced evenly. `measured` numbers get only round labels.
    """

    def __init__(
        self, values: Iterable[Any], log: bool | None = None, spread: bool = False, measured: bool = False
    ) -> None:
        listed, self._is_measured = list(values), measured
        self._numbers = numbers = sorted({value for value in listed if is_number(value)})
        others = {_aside(value) for value in listed if not is_number(value)}
        # A weight decay of 0 beside 1e-5 to 0.1 must not cost the log scale.
        starts_at_zero = spread and len(numbers) > _MOST_TICKS and numbers[0] == 0
        self._is_zero_aside = starts_at_zero and _crowd_at_the_start(numbers[1:])
        if self._is_zero_aside:
            others.add(_ZERO)
            del numbers[0]
        self._lay_out(sorted(others, key=_order))
        self.note = ""  # says what kind of scale it is, unless linear
        if numbers:
            self._choose(log, spread)

    @property
    def log(self) -> bool:
        """Whether it is logarithmic."""
        return self.note == "log scale"

    def place(self, value: Any) -> float:
        """In percent. A number beyond the axis is put at its edge."""
        if not is_number(value):
            return self._slots[_aside(value)]
        if value == 0 and self._is_zero_aside:
            return self._slots[_ZERO]
        share = (self._warp(value) - self._low) / (self._high - self._low) if self._high > self._low else 0.5
        return round(min(100.0, max(0.0, self._start + self._length * share)), 1)

    def ticks(self) -> list[Tick]:
        """A few labels, in order: the values themselves where they fit, or else round numbers."""
        numbers = self._numbers if self._are_apart() else self._round_values()
        numbers = numbers[:: 1 if self._length > 50 or self._are_apart() else 2]
        ticks = list(map(Tick, map(self.place, numbers), units.values(numbers)))
        most = _MOST_TICKS if self._numbers else _MOST_CATEGORY_TICKS
        shown = list(self._slots)[:: math.ceil(len(self._slots) / most) or 1]
        texts = told_apart((one.text for one in shown), _LONGEST_LABEL)
        ticks += [Tick(self._slots[one], texts[one.text]) for one in shown]
        return sorted(ticks, key=lambda tick: tick.at)

    def _lay_out(self, others: list[Aside]) -> None:
        """Shares the axis between the values that stand aside and the numbers."""
        width = min(_SLOT * len(others), _MOST_SLOTS) if self._numbers else 100
        slot = width / max(1, len(others))
        self._slots = {
            one: round(slot * (index + 0.5) + (100 - width if one.is_high else 0), 1)
            for index, one in enumerate(others)
        }
        self._start, self._length = slot * sum(not one.is_high for one in others) + 5, 90 - width

    def _choose(self, log: bool | None, spread: bool) -> None:
        numbers = self._numbers
        possible = ["log scale"] * (numbers[0] > 0) + ["log scale towards 1"] * (numbers[0] >= 0 and numbers[-1] < 1)
        if "log scale" in possible and (_crowd_at_the_start(numbers) if log is None else log):
            first = "log scale"
        elif "log scale towards 1" in possible and _crowd_at_the_start([1 - one for one in reversed(numbers)]):
            first = "log scale towards 1" if log is None else ""
        else:
            first = ""
        for note in [first, *possible, _EVEN] if spread and len(numbers) <= _MOST_TICKS else [first]:
            self._use(note)
            if self._are_apart():
                return

    def _use(self, note: str) -> None:
        self.note = note
        self._warp = self._numbers.index if note == _EVEN else _WARPS[note]
        self._low, self._high = self._warp(self._numbers[0]), self._warp(self._numbers[-1])

    def _are_apart(self) -> bool:
        """Whether each number can have a label."""
        if len(self._numbers) > (1 if self._is_measured else _MOST_TICKS):
            return False
        return self.note == _EVEN or all(b - a >= _CLOSEST for a, b in pairwise(map(self.place, self._numbers)))

    def _round_values(self) -> list[float]:
        low, high = self._numbers[0], self._numbers[-1]
        if self.log:
            return _round_powers(low, high) or [low, high]
        if self.note:
            return [round(1 - one, 15) for one in reversed(_round_powers(1 - high, 1 - low))] or [low, high]
        rough = max((high - low) / 4, 1e-300)
        power = 10.0 ** math.floor(math.log10(rough))
        gap = next(m * power for m in (1, 2, 5, 10) if m * power >= 0.8 * rough)
        steps = range(math.ceil(low / gap - 1e-9), math.floor(high / gap + 1e-9) + 1)
        return [n * gap for n in steps[:_MOST_TICKS]]


def _aside(value: Any) -> Aside:
    return value if isinstance(value, Aside) else Aside(str(value))


def _order(aside: Aside) -> tuple[bool, bool, bool, str]:
    return aside.is_high, aside.last == aside.is_high, aside == _ZERO, aside.text


def _crowd_at_the_start(numbers: list[float]) -> bool:
    """Whether sorted positive numbers call for a log scale."""
    low, middle, high = numbers[0], numbers[(len(numbers) - 1) // 2], numbers[-1]
    return high >= _LOG_FROM * low and middle - low < (high - low) / 3


def _round_powers(low: float, high: float) -> list[float]:
    """Round numbers for a log scale, or none if fewer than two lie in the range."""
    start, end = math.log10(max(low, 1e-300)), math.log10(max(high, 1e-300))
    multiples = (1,) if end - start > 2.2 else (1, 3) if end - start > 1.5 else (1, 2, 5)
    values = (m * 10.0**power for power in range(math.floor(start), math.ceil(end) + 1) for m in multiples)
    inside = [value for value in values if low * (1 - 1e-9) <= value <= high * (1 + 1e-9)]
    return inside[:: len(inside) // _MOST_TICKS + 1] if len(inside) > 1 else []
