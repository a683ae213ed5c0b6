"""The calls of a torch `Trainer`, Lightning's or Hugging Face's: their attempts, steps, epochs and summaries."""

import dataclasses
from collections.abc import Callable, Mapping
from time import perf_counter_ns
from types import FrameType
from typing import Any, TypeVar

from ..ending import FINISHED, Ending
from ..ranks import Placement, find_placement
from ..recording.destination import OutputDir, as_destination
from ..session import Options, Session, as_params, hold, open_session
from ..store.encoding import LimitError, plain
from ..trouble import check_count, warn_once
from .call import Call, callers
from .cuda import time_on_device
from .module import batch_length, describe_model


class TrainerCall(Call):
    """`frame` is on the stack for as long as the call runs."""

    def __init__(self, mode: str, frame: FrameType | None, batch_size: int | None, warmup_steps: int) -> None:
        super().__init__(mode)
        self._frame = frame
        self._batch_size = batch_size
        self._warmup = warmup_steps
        self._samples = 0

    def guard(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs a method of the trainer. An exception that leaves it ends the call at once."""
        try:
            return method(*args, **kwargs)
        except BaseException as error:
            self.stop(error)
            raise

    def stop(self, error: BaseException | None = None) -> None:
        self._release(self.session.ending_of(error))

    def running(self) -> bool:
        return self.open and self._on_stack()

    def _on_stack(self) -> bool:
        return any(frame is self._frame for frame in callers())

    def _release(self, ending: Ending) -> None:
        self._frame = None  # it keeps the trainer's tensors alive
        super()._release(ending)

    def _length(self, batch: Any) -> int:
        return self._batch_size or batch_length(batch) or 0


class Evaluation(TrainerCall):
    """A validation, test or prediction outside training."""

    def begin(self) -> None:
        self._book_whole_call()
        self._began = self._timed_from = perf_counter_ns()
        self._batches = 0

    def begin_batch(self, batch: Any) -> None:
        if self._batches == self._warmup:
            self._timed_from = perf_counter_ns()
        if self._batches >= self._warmup:
            self._samples += self._length(batch)
        self._batches += 1

    def summarize(self, values: Mapping[str, Any]) -> None:
        """A `duration` or `samples_per_sec` among the values replaces ours."""
        now = perf_counter_ns()
        timing = {"duration": (now - self._began) / 1e9}
        if self._samples:
            timing["samples_per_sec"] = self._samples * 1e9 / (now - self._timed_from)
        data = timing | plain(values)
        self.session.recorder.note("metric", f"{self.mode}_log", data, step=0, global_step=self.steps.step)


class Training(TrainerCall):
    _epoch: int | None = None  # the one whose `epoch_log` is not written yet
    _epoch_complete = _stepped = _sized = False

    def begin(self, model: Any, optimizer: Any, step: int, epoch: int, resumed: bool) -> None:
        """`step` and `epoch` are the trainer's next. Unless it resumed, the run's own count never goes back."""
        steps = self.steps
        steps.next_step = step if resumed else max(steps.next_step, step)
        self._epoch_offset = 0 if resumed else max(steps.next_epoch - epoch, 0)
        self._epoch_began = steps.next_step
        self._summaries = self.session.recorder.summaries
        self._summaries.averaging = True
        self._summaries.begin_training(self._warmup)
        self._count_steps()
        time_on_device(self.session, model)
        self.session.describe("model", describe_model(model, optimizer))

    def enter_epoch(self, epoch: int) -> None:
        """An epoch lasts until the next, because trainers log, validate and save after they announce its end."""
        if epoch != self._epoch:
            self.write_epoch()
            self._summaries.begin_epoch(exactly=epoch + self._epoch_offset)
            self._epoch, self._epoch_began = epoch, self.steps.next_step

    def begin_batch(self, batch: Any, phase: str) -> None:
        self.steps.begin_step(phase)
        length = self._length(batch)
        self._samples += length
        if length and not self._sized:
            self._sized = True
            self.session.add_params({}, length)

    def finish_step(self) -> None:
        self.steps.finish_step(self._samples)
        self._samples, self._stepped = 0, True

    def end_batches(self) -> None:
        self._epoch_complete = True
        self.steps.leave_steps()

    def write_epoch(self) -> None:
        # A resumed trainer may pass through the saved epoch again without a step.
        if self._epoch is not None and self.steps.next_step > self._epoch_began:
            self.steps.leave_steps()
            self._summaries.end_epoch()
        self._epoch, self._epoch_complete = None, False

    def _release(self, ending: Ending) -> None:
        if self.open and self._stepped:
            if ending is FINISHED or self._epoch_complete:
                self.write_epoch()
            if ending is FINISHED:
                self._summaries.end_training()
        super()._release(ending)


Kind = TypeVar("Kind", bound=TrainerCall)


class TrainerRun:
    """What an adapter keeps from one call to the next. Its arguments are checked at once."""

    def __init__(
        self, output_dir: OutputDir, batch_size: int | None, warmup_steps: int, run_options: dict[str, Any]
    ) -> None:
        self._batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self._warmup_steps = check_count("warmup_steps", warmup_steps)
        self._given = as_params(run_options.pop("params", None))
        self._params = dict(self._given)
        self._options = Options(**run_options)
        self.destination = as_destination(output_dir)
        self.step_offset = 0  # from the trainer's step numbers to the run's
        self._session: Session | None = None
        self._placement: Placement | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}  # a spawned rank opens its own

    def open(self, kind: type[Kind], mode: str, frame: FrameType | None, step: int = 0, resumed: bool = False) -> Kind:
        call = kind(mode, frame, self._batch_size, self._warmup_steps)
        self._abandon_broken_calls()
        placement = find_placement()  # a trainer may have launched its ranks since the last call
        earlier = None if resumed or placement != self._placement else self._session
        options = dataclasses.replace(self._options, start_step=step + (0 if resumed else self._options.start_step))
        self._session = hold(call, self.destination, options, self._params, resume=earlier, mode=mode)
        self._placement = placement
        call.attach(self._session)
        return call

    def log(self, values: Mapping[str, Any], step: int | None) -> None:
        if self._session is None:
            self.open(TrainerCall, "train", None).stop()
        if self._session:
            # The epoch is a column of every metric, not a metric.
            self._session.recorder.values.log({key: value for key, value in values.items() if key != "epoch"}, step)

    def log_params(self, values: Any, *, write: bool) -> None:
        """Unless written now, they go to the attempt of the next call."""
        try:
            self._params |= as_params(values) | self._given
        except LimitError as error:
            warn_once(("params", str(error)), str(error))
        if write and self._session:
            self._session.add_params(self._params)
            self._session.recorder.flush()

    def _abandon_broken_calls(self) -> None:
        session = open_session(self.destination)
        for holder in list(session.holders) if session else ():
            if isinstance(holder, TrainerCall) and holder._ends_with_outer():
                holder.abandon()
