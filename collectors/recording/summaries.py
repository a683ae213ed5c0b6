"""Writes `epoch_log` and `train_log`, off the training thread and in step with the ledger."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

from ..store.clock import Clock
from ..store.encoding import plain
from ..store.schema import Record
from .ledger import Ledger
from .step_clock import StepClock


class Summaries:
    def __init__(self, steps: StepClock, clock: Clock, put: Callable[[Record], None]) -> None:
        self.averaging = False  # whether summaries carry the means of logged values
        self._steps = steps
        self._clock = clock
        self._put = put
        self._begun: dict[str, tuple[int, int, int]] = {}
        self._sums: dict[int | None, dict[str, tuple[float, int]]] = {}
        self._final: dict[str, Any] = {}

    def begin_training(self, warmup_steps: int) -> None:
        def reset(ledger: Ledger, _: int) -> None:
            ledger.warmup_left = warmup_steps

        self._steps.defer(reset)
        self._begin("train_log")

    def end_training(self, values: Mapping[str, Any] | None = None) -> None:
        self._end("train_log", 0, values)

    def begin_epoch(self, at_least: int = 0, exactly: int | None = None) -> None:
        if exactly is not None:
            self._steps.next_epoch = exactly
        self._steps.begin_epoch(at_least)
        self._begin("epoch_log")

    def end_epoch(self, values: Mapping[str, Any] | None = None) -> None:
        self._end("epoch_log", self._steps.epoch or 0, values)

    def observe(self, block: Record, epochs: list[int | None]) -> None:
        """Adds a block of logged values to its epochs' means."""
        if not self.averaging or block["name"]:
            return
        start = 0
        for epoch, rows in groupby(epochs):
            end = start + len(list(rows))
            sums = self._sums.setdefault(epoch, {})
            for name, column in block["data"].items():
                numbers = [cell for cell in column[start:end] if _is_number(cell)]
                if numbers and epoch is None:
                    self._final[name] = numbers[-1]
                elif numbers:
                    total, count = sums.get(name, (0.0, 0))
                    sums[name] = (total + sum(numbers), count + len(numbers))
            start = end

    def _begin(self, name: str) -> None:
        def begin(ledger: Ledger, now: int) -> None:
            self._begun[name] = (now, ledger.samples, ledger.nanoseconds)

        self._steps.defer(begin)

    def _end(self, name: str, step: int, values: Mapping[str, Any] | None) -> None:
        given = plain(values or {})
        position = {"step": step, "epoch": self._steps.epoch, "global_step": self._steps.step}

        def end(ledger: Ledger, now: int) -> None:
            if name not in self._begun:
                return
            start, samples, nanoseconds = self._begun.pop(name)
            if name == "epoch_log":
                found = {key: total / count for key, (total, count) in self._sums.pop(step, {}).items()} | given
                self._final |= found
            else:
                found, self._final = self._final | given, {}
            timing: dict[str, float] = {"duration": (now - start) / 1e9}
            if ledger.nanoseconds > nanoseconds:
                timing["samples_per_sec"] = (ledger.samples - samples) * 1e9 / (ledger.nanoseconds - nanoseconds)
            data = timing | found | timing
            self._put({"type": "metric", "name": name, "data": data, **position, "timestamp": self._clock.at(now)})

        self._steps.defer(end)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) or (isinstance(cell, int) and cell.bit_length() < 1000)
