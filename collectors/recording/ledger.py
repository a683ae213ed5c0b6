"""Turns the step clock's marks into per-step times, and spans for the time between steps."""

from collections import deque
from collections.abc import Iterator
from time import perf_counter_ns
from typing import Any

from ..store.blocks import make_block
from ..store.clock import Clock
from ..store.schema import Record
from ..trouble import warn_once
from .step_clock import LINGER, RELABEL, Mark

_MAX_WAITING = 100_000  # marks whose device events are not done; past this the device is taken to hang


class Ledger:
    def __init__(self) -> None:
        self.warmup_left = 0
        self.samples = 0  # with `nanoseconds`: the totals of the steps past warm-up
        self.nanoseconds = 0
        self.phase = "other"
        self.since = perf_counter_ns()
        self._waiting: deque[Mark] = deque()
        self._event: Any = None
        self._lingering: str | None = None
        self._timed: int | None = None
        self._counted = 0  # the latest step that finished; spans are labelled with it
        self._step = 0  # the latest step that had time booked, and that step's state:
        self._start = 0
        self._phases: dict[str, int] = {}
        self._finish: tuple[int, int | None, int | None, int] | None = None
        self._steps: list[tuple[int, int, int | None, int, dict[str, int]]] = []
        self._spans: list[tuple[int, int, str, int]] = []

    def book(self, marks: list[Mark], final: bool = False) -> None:
        """Books marks up to the first whose device event is not done. `final` uses the host's time for those."""
        waiting = self._waiting
        waiting.extend(marks)
        final = final or len(waiting) > _MAX_WAITING
        while waiting:
            mark = now, phase, step, event = waiting.popleft()
            if phase is None:
                self._finish, self._counted = step, step[0] + step[3] - 1
                continue
            if phase is RELABEL:
                self.phase = step
                continue
            if phase is LINGER:
                self._lingering = step
                continue
            if type(phase) is not str:
                phase(self, max(now, self.since))
                continue
            if event is not None:
                device_now = self._device_time(event, now)
                if device_now is None and not final:
                    waiting.appendleft(mark)
                    return
                now, event = (now, None) if device_now is None else (device_now, event)
            self._event = event
            if phase == self._lingering:
                self.phase, self._timed = phase, None
            self._lingering = None
            if now > self.since:
                if self._timed is not None:
                    self._phases[self.phase] = self._phases.get(self.phase, 0) + now - self.since
                elif self.phase != "other":
                    self._add_span(now)
                self.since = now
            if step is not None and (step != self._step or not self._phases):
                if self._phases:
                    self.settle()
                self._step, self._start = step, self.since
            self.phase, self._timed = phase, step

    def disown(self) -> None:
        """The time since the latest mark belongs to no step and no phase."""
        self.phase, self._timed = "other", None

    def _add_span(self, end: int) -> None:
        start = self.since
        if self._spans and self._spans[-1][2] == self.phase and self._spans[-1][1] + self._spans[-1][3] == start:
            start = self._spans.pop()[1]
        self._spans.append((self._counted, start, self.phase, end - start))

    def _device_time(self, event: Any, host_now: int) -> int | None:
        try:
            if not event.query():
                return None
            if self._event is None:
                return host_now
            return self.since + round(self._event.elapsed_time(event) * 1e6)
        except Exception as error:
            warn_once("device events", f"CUDA events failed ({error}), so phases are timed on the host")
            return host_now

    def settle(self) -> None:
        """Closes the books on the current step. Time of a step that never finished goes to spans."""
        phases, finish = self._phases, self._finish
        self._phases, self._finish = {}, None
        if "forward" in phases and "compute" in phases:  # with a finer split, compute is what is left over
            phases["other"] = phases.get("other", 0) + phases.pop("compute")
        if finish is None:
            self._spans += [(self._counted, self._start, name, ns) for name, ns in phases.items() if name != "other"]
            return
        step, epoch, samples, count = finish
        total = sum(phases.values())
        if self.warmup_left > 0:
            self.warmup_left -= count
            samples = None
        elif samples:
            self.samples += samples
            self.nanoseconds += total
        if count == 1:
            self._steps.append((step, self._start, epoch, samples or 0, phases))
            return
        share = {name: ns // count for name, ns in phases.items()}
        self._steps += [
            (step + n, self._start + total * n // count, epoch, (samples or 0) // count, share) for n in range(count)
        ]

    def drain(self, clock: Clock) -> Iterator[Record]:
        if self._steps:
            steps, starts, epochs, samples, phases = map(list, zip(*self._steps, strict=True))
            self._steps = []
            names = dict.fromkeys(name for row in phases for name in row)
            data = {name: [(row.get(name, 0) + 500) // 1000 for row in phases] for name in names}
            yield {**make_block("steps", "microseconds", clock, steps, starts, epochs, data), "samples": samples}
        if self._spans:
            steps, starts, labels, lengths = map(list, zip(*self._spans, strict=True))
            self._spans = []
            data = {"phase": labels, "duration": [(ns + 500) // 1000 for ns in lengths]}
            yield make_block("spans", "microseconds", clock, steps, starts, [None], data)
