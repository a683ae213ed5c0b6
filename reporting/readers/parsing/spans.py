"""Named stretches of time on threads or devices, and their sums."""

from array import array
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ...model.profiler import Cost

NANOSECOND = 1e-9


@dataclass(slots=True)
class _OpenCall:
    """A call that later ones may lie within."""

    name: int
    end: int
    children: int = 0
    has_namesake: bool = False  # among its children


class Spans:
    """Spans in nanoseconds, at 24 bytes each. A lane is a thread or a device."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self.lanes: dict[Hashable, int] = {}
        self._name, self._lane = array("i"), array("i")
        self._start, self._end = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._name)

    def add(self, name: str, lane: Hashable, start: int, end: int) -> None:
        """Adds one span."""
        self._name.append(self.names.setdefault(name, len(self.names)))
        self._lane.append(self.lanes.setdefault(lane, len(self.lanes)))
        self._start.append(start)
        self._end.append(end)

    def bounds(self) -> list[int]:
        """The first start and the last end, or nothing if there is no span."""
        return [int(np.min(self._start)), int(np.max(self._end))] if len(self) else []

    def costs(self) -> list[Cost]:
        """The sums by name, of spans that do not lie within each other."""
        names = np.asarray(self._name)
        seconds = np.bincount(names, np.subtract(self._end, self._start) * NANOSECOND).tolist()
        return self._dearest_first(np.bincount(names).tolist(), seconds, seconds)

    def nested_costs(self) -> list[Cost]:
        """The sums by name, where a span that begins within another of its lane was called by that one."""
        calls, own, total = ([0] * len(self.names) for _ in range(3))
        stack: list[_OpenCall] = []

        def close() -> None:
            call = stack.pop()
            # As in torch's own table, an operator that only hands on to its namesake is one call.
            calls[call.name] += not (call.children == 1 and call.has_namesake)

        lane = None
        for row in np.lexsort((np.negative(self._end), np.asarray(self._start), np.asarray(self._lane))).data:
            name, start, end = self._name[row], self._start[row], self._end[row]
            while stack and (self._lane[row] != lane or start >= stack[-1].end):
                close()
            lane, is_within_namesake = self._lane[row], False
            if stack:
                caller = stack[-1]
                end = min(end, caller.end)  # rounding can take it a little past that
                is_within_namesake = caller.name == name
                own[caller.name] -= end - start
                caller.children += 1
                caller.has_namesake |= is_within_namesake
            own[name] += end - start
            total[name] += 0 if is_within_namesake else end - start
            stack.append(_OpenCall(name, end))
        while stack:
            close()
        return self._dearest_first(calls, [one * NANOSECOND for one in own], [one * NANOSECOND for one in total])

    def busy_seconds(self) -> dict[Hashable, float]:
        """For each lane, the time that at least one of its spans covers."""
        lanes, starts, ends = np.asarray(self._lane), np.asarray(self._start), np.asarray(self._end)
        order = np.lexsort((starts, lanes))
        busy = {}
        for lane, rows in zip(self.lanes, np.split(order, np.cumsum(np.bincount(lanes))[:-1]), strict=False):
            reached = np.maximum.accumulate(ends[rows])
            gaps = np.maximum(0, starts[rows][1:] - reached[:-1]).sum()
            busy[lane] = float(reached[-1] - starts[rows[0]] - gaps) * NANOSECOND
        return busy

    def _dearest_first(self, calls: list[int], own: list[float], total: list[float]) -> list[Cost]:
        costs = map(Cost, self.names, calls, own, total)
        return sorted(costs, key=lambda cost: -cost.self_seconds)
