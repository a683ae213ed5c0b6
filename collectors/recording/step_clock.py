"""Says which step and phase the training thread is in. It only notes the moments; the ledger does the sums."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

# A pause suspends the step that it interrupts; any other named phase is part of that step.
PAUSES = frozenset({"validation", "checkpoint", "predict"})
_MAX_MARKS = 20_000

# Bare tuples, because they are made several times a step:
#   (time, phase, step, device event)    time now goes to this phase of this step (None: between steps)
#   (0, None, (step, epoch, samples, count), None)    this step counts
#   (0, LINGER, phase, None)             see `exit`
#   (0, RELABEL, phase, None)            see `book`
#   (time, action, None, None)           see `defer`
LINGER, RELABEL = object(), object()
Mark = tuple[int, Any, Any, Any]


class StepClock:
    def __init__(self, start_step: int, start_epoch: int, spill: Callable[[], None]) -> None:
        self.marks: list[Mark] = []
        self.step = start_step  # logged values belong to this step...
        self.epoch: int | None = None  # ...and this epoch
        self.next_step = start_step
        self.next_epoch = start_epoch
        self.counting = False
        self.counter: object = None  # the hook that counts steps, where `iterate` does not
        self.in_step = False  # a step has begun that `finish_step` has not ended
        self.named: list[str] = []  # the user's open phases, innermost last
        self.record_event: Callable[[], Any] | None = None
        self.before_wait: Callable[[], None] | None = None
        self._spill = spill
        self._phase = "other"
        self._timed: int | None = None  # the step that time goes to
        self.paused = False

    def claim(self, counter: object, before_wait: Callable[[], None] | None = None) -> None:
        """From now on this hook counts the steps, and `iterate` only times the wait."""
        self.counter, self.before_wait, self.counting = counter, before_wait, True

    def release(self, outer_phases: int | None = None) -> None:
        """Ends the claim and any step under way, and drops all but so many of the open phases."""
        self.counter = self.before_wait = None
        self.in_step = False
        self.named[:] = self.named[:outer_phases]
        self.paused = not PAUSES.isdisjoint(self.named)
        self.leave_steps()

    def switch(self, phase: str) -> None:
        """Moves on within the step. Inside a named phase, that one keeps the time."""
        self._phase = phase
        self.marks.append(
            (
                perf_counter_ns(),
                self.named[-1] if self.named else phase,
                None if self.paused else self._timed,
                self.record_event and self.record_event(),
            )
        )

    def book(self, phase: str) -> None:
        """Names the time since the latest mark in hindsight."""
        if not self.named:
            self.marks.append((0, RELABEL, phase, None))
        self.switch("other")

    def await_item(self, phase: str = "data") -> None:
        """The wait counts towards the step that the item will feed."""
        if self.before_wait:
            self.before_wait()
        self._timed = self.next_step
        self.switch(phase)

    def begin_step(self, phase: str) -> None:
        """Begins the next step, or goes on with one that is accumulating."""
        self.step = self._timed = self.next_step
        self.counting = self.in_step = True
        self.switch(phase)
        if len(self.marks) > _MAX_MARKS:
            self._spill()

    def finish_step(self, samples: int | None = None, count: int = 1) -> None:
        """Counts the step. Its time and label run on until the next one begins."""
        self.marks.append((0, None, (self.next_step, self.epoch, samples, count), None))
        self.next_step += count
        self.step = self.next_step - 1
        self.in_step = False

    def leave_steps(self, phase: str = "other") -> None:
        """Time from here on lies between steps."""
        self._timed = None
        self.switch(phase)
        if not self.in_step:
            self.defer(lambda ledger, _: ledger.settle())

    def begin_epoch(self, at_least: int = 0) -> None:
        self.epoch = max(self.next_epoch, at_least)
        self.next_epoch = self.epoch + 1

    def enter(self, name: str) -> None:
        self.named.append(name)
        self._named_changed()

    def exit(self, name: str, lingers: bool = False) -> None:
        """A phase that `lingers` also gets the time until it is entered again, if nothing else comes between."""
        if name in self.named:  # by name, because threads and generators leave phases out of order
            del self.named[-1 - self.named[::-1].index(name)]
        self._named_changed()
        if lingers:
            self.marks.append((0, LINGER, name, None))

    def defer(self, action: Callable[[Any, int], object]) -> None:
        """Has the ledger call `action(ledger, now)` once it has booked everything up to now."""
        self.marks.append((perf_counter_ns(), action, None, None))

    def _named_changed(self) -> None:
        self.paused = not PAUSES.isdisjoint(self.named)
        self.switch(self._phase)
        if len(self.marks) > _MAX_MARKS:
            self._spill()
