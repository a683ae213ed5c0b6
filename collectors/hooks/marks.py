"""Feeds a `Tracker`'s marks into a run, so that they fill the same phases as a hook's."""

from collections.abc import Callable
from typing import Any

from ..ending import FINISHED, Ending
from ..recording.destination import OutputDir, as_destination
from ..session import Options, Session, hold, latest_session


class MarkedRun:
    """Holds the run in `output_dir`, or is a guest of the open one. With neither, it does nothing."""

    def __init__(
        self, output_dir: OutputDir | None, rank: int, run_id: Any, settle: Callable[[], dict[str, float]]
    ) -> None:
        self._is_guest = output_dir is None
        self._run_id = run_id
        self._settle = settle
        self._session: Session | None = None
        self._epoch: int | None = None  # the one whose `epoch_log` is not written yet
        self._epoch_values: dict[str, float] = {}
        self._epoch_ended = self._validated = self._in_step = False
        self._samples = 0
        if output_dir is None:
            self.attach()
        else:
            self._adopt(hold(self, as_destination(output_dir), Options(), {}, rank=rank))

    def attach(self) -> Session | None:
        if self._session is None and self._is_guest and (session := latest_session()):
            self._adopt(hold(self, session.destination, session.options, {}))
        return self._session

    def _adopt(self, session: Session) -> None:
        self._session = session
        session.describe("tracker", {"run_id": self._run_id})
        steps = session.recorder.steps
        if steps.counter is None:  # a hook on the same run knows better
            steps.claim(self, lambda: self._finish_step(session.recorder))  # `iterate` may surround marked batches
            session.recorder.summaries.begin_training(warmup_steps=1)

    def _counting(self) -> Any:
        """The recorder, if it is this tracker that counts the run's steps."""
        session = self._session or self.attach()
        return session.recorder if session and session.recorder.steps.counter is self else None

    def begin_step(self, epoch: int) -> None:
        if recorder := self._counting():
            self._finish_step(recorder)
            self._enter_epoch(recorder, epoch)
            recorder.steps.begin_step("other")
            self._in_step = True

    def book(self, phase: str) -> None:
        if recorder := self._counting():
            recorder.steps.book(phase)

    def log_training(self, epoch: int, name: str, value: float, weight: float) -> None:
        if recorder := self._counting():
            self._enter_epoch(recorder, epoch)
            if weight > 1 and (name == "train_loss" or not self._samples):
                self._samples = int(weight)
        if self._session:
            self._session.recorder.values.log({name: value}, self._step())

    def enter_validation(self) -> None:
        if recorder := self._counting():
            self._leave_steps(recorder)
        if self._session:
            self._session.recorder.steps.enter("validation")

    def exit_validation(self) -> None:
        if self._session:
            self._session.recorder.steps.exit("validation")

    def log_validation(self, epoch: int, means: dict[str, float]) -> None:
        if recorder := self._counting():
            if epoch != recorder.steps.epoch:
                self._enter_epoch(recorder, epoch)
            if self._epoch is not None:
                self._epoch_values |= means
                self._validated = True
        if self._session:
            self._session.recorder.values.log(means, self._step())
        if recorder and self._epoch_ended:
            self._write_epoch(recorder)

    def end_epoch(self, epoch: int, means: dict[str, float]) -> None:
        if recorder := self._counting():
            self._leave_steps(recorder)
            self._enter_epoch(recorder, epoch)
            self._epoch_values |= means
            self._epoch_ended = True
            if self._validated:  # otherwise its validation may still come
                self._write_epoch(recorder)

    def reach_goal(self, message: str) -> None:
        if self._session:
            self._session.recorder.note("goal", "reached", message, step=self._session.recorder.steps.step)

    def close(self, error: BaseException | None) -> None:
        if self._session:
            self._end(self._session.ending_of(error))
        self._is_guest = False

    def _ends_with_outer(self) -> bool:
        return True

    def _end(self, ending: Ending) -> None:
        session = self._session
        if session is None or self not in session.holders:
            return
        means = self._settle()
        if recorder := self._counting():
            self._leave_steps(recorder)
            if self._epoch_ended or ending is FINISHED:
                self._epoch_values = means | self._epoch_values
                self._write_epoch(recorder)
            if ending is FINISHED and recorder.steps.epoch is not None:
                recorder.summaries.end_training()
            recorder.steps.release()
        self._session = None
        session.release(self, ending)

    def _step(self) -> int | None:
        """Values recorded with no batch marked would all land on step 0, so they go by their epoch."""
        steps = self._session.recorder.steps if self._session else None
        return steps.epoch if steps and steps.counter is self and not steps.next_step and not self._in_step else None

    def _finish_step(self, recorder: Any) -> None:
        if self._in_step:
            recorder.steps.finish_step(self._samples)
        self._in_step, self._samples = False, 0

    def _leave_steps(self, recorder: Any) -> None:
        self._finish_step(recorder)
        recorder.steps.leave_steps()

    def _enter_epoch(self, recorder: Any, epoch: int) -> None:
        if epoch != self._epoch:
            self._write_epoch(recorder)
            recorder.summaries.begin_epoch(exactly=epoch)
            self._epoch = epoch

    def _write_epoch(self, recorder: Any) -> None:
        if self._epoch is not None:
            recorder.steps.epoch = self._epoch  # `iterate` may have moved on already
            recorder.summaries.end_epoch(self._epoch_values)
        self._epoch, self._epoch_values = None, {}
        self._epoch_ended = self._validated = False
