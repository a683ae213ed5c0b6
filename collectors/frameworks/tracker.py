"""Translates a `Tracker`'s calls into the loop's events, so that they fill the same phases as a hook's."""

from collections.abc import Callable
from typing import Any

from ..recording.arguments import Options
from ..recording.destination import OutputDir, as_destination
from ..recording.ending import FINISHED, Ending
from ..recording.loop import Loop
from ..recording.open_sessions import latest_session, release
from ..recording.session import Session
from .guard import END, EPOCHS, START, STEPS, VALUES, Guard, guarded
from .opening import join_run
from .own_collectors import OWN_COLLECTORS


class TrackerRun:
    """Holds the run in `output_dir`, or is a guest of the open one. With neither, it does nothing.

    `settle` is called as the run closes, and returns the training means of the epoch that is still open.
    """

    def __init__(
        self,
        output_dir: OutputDir | None,
        rank: int,
        run_id: Any,
        settle: Callable[[], dict[str, float]],
        options: Options,
    ) -> None:
        self._guard = Guard()
        self._is_guest = output_dir is None
        self._run_id, self._options = run_id, options
        self._settle = settle
        self._session: Session | None = None
        self._validated_epoch: int | None = None
        self._samples = 0  # of the step under way
        if output_dir is None:
            self.attach()
        else:
            OWN_COLLECTORS.announce()
            self._adopt(join_run(self, as_destination(output_dir), options, {}, default_rank=rank))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}  # a tracker from a checkpoint keeps its totals, and is no part of a run

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_guard": Guard(), "_validated_epoch": None, "_options": Options()} | state)  # new since 0.1

    @guarded(START)
    def attach(self) -> None:
        """Joins the open run, if this is a guest that has none."""
        if self._session is None and self._is_guest and (session := latest_session()):
            self._adopt(join_run(self, session.destination, session.options, {}))

    def _adopt(self, session: Session) -> None:
        self._session = session
        self._guard.report_to(session.report)
        session.notes.add(self._options, session.attempt)
        session.describe("tracker", {"run_id": self._run_id})
        if session.loop.owner is None:  # a hook on the same run knows better
            session.loop.begin_training(self, warmup_steps=1, averaging=False)
            self._guard.when_off(STEPS, session.loop.stop_timing)

    def _own_loop(self) -> Loop | None:
        """The loop, if it is this tracker that counts the run's steps."""
        if self._session is None:
            self.attach()
        return self._session.loop if self._session and self._session.loop.owner is self else None

    @guarded(STEPS)
    def begin_step(self, epoch: int) -> None:
        """A training batch begins."""
        if loop := self._own_loop():
            loop.enter_epoch(epoch)
            loop.begin_step("other")
            loop.end_step_later()
            self._samples = 0

    @guarded(STEPS)
    def book(self, phase: str) -> None:
        """Names the time since the latest mark."""
        if loop := self._own_loop():
            loop.book_as(phase)

    @guarded(VALUES)
    def log_training(self, epoch: int, name: str, value: float, weight: float) -> None:
        """Logs a batch's value. Its weight, and above all the loss's, is taken for the batch's size."""
        if loop := self._own_loop():
            loop.enter_epoch(epoch)
            if loop.in_step and weight > 1 and (name == "train_loss" or not self._samples):
                loop.set_samples(int(weight))
                self._samples = int(weight)
        if self._session:
            self._session.log({name: value}, self._step(self._session.loop))

    @guarded(VALUES)
    def log_media(self, name: str, value: Any) -> None:
        """Logs a picture, a histogram or a table."""
        self._own_loop()
        if self._session:
            self._session.log({name: value}, self._step(self._session.loop))

    @guarded(STEPS)
    def enter_validation(self) -> None:
        """A validation begins."""
        if loop := self._own_loop():
            loop.leave_steps()
        if self._session:
            self._session.loop.enter_phase("validation")

    @guarded(STEPS)
    def exit_validation(self) -> None:
        """The validation is over."""
        if self._session:
            self._session.loop.exit_phase("validation")

    @guarded(VALUES)
    def log_validation(self, epoch: int, means: dict[str, float]) -> None:
        """Logs a validation's means, and adds them to their epoch's summary if that is not written yet."""
        if loop := self._own_loop():
            if epoch != loop.epoch:
                loop.begin_epoch(epoch)
            loop.add_to_epoch(means)
            self._validated_epoch = epoch
        if self._session:
            self._session.log(means, self._step(self._session.loop))
        if loop and loop.epoch_is_complete:
            loop.end_epoch()

    @guarded(EPOCHS)
    def end_epoch(self, epoch: int, means: dict[str, float]) -> None:
        """The epoch's training is over, with these means."""
        if loop := self._own_loop():
            loop.enter_epoch(epoch)
            loop.add_to_epoch(means)
            loop.end_batches()
            if self._validated_epoch == epoch:  # otherwise its validation may still come
                loop.end_epoch()

    @guarded(VALUES)
    def reach_goal(self, message: str) -> None:
        """Records that the goal was met."""
        if self._session:
            self._session.note("goal", "reached", message, step=self._session.loop.step)

    def close(self, error: BaseException | None) -> None:
        """Lets go of the run for good."""
        if self._session:
            self._end(self._session.ending_of(error))
        self._is_guest = False

    def _ends_with_outer(self) -> bool:
        return True

    def _end(self, ending: Ending) -> None:
        session = self._session
        if session and self in session.holders:
            self._finish_records(ending)
            self._session = None
            release(session, self, ending)

    @guarded(END)
    def _finish_records(self, ending: Ending) -> None:
        means = self._settle()
        if loop := self._own_loop():
            loop.leave_steps()
            if not loop.epoch_is_complete:
                loop.add_to_epoch(means)
            loop.end_training(ending is FINISHED)

    def _step(self, loop: Loop) -> int | None:
        """Values recorded with no batch marked would all land on step 0, so they go by their epoch."""
        return loop.epoch if loop.owner is self and not loop.next_step and not loop.in_step else None
