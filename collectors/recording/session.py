"""One rank's recording into one folder. All collectors on that folder in this process hold the same session."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..store.schema import rank_file
from .arguments import Options
from .attempt import Attempt
from .cells import TakeValues
from .destination import Destination
from .ending import FINISHED, RUNNING, TERMINATED, Ending, child_was_terminated, ending_of, last_uncaught
from .errors import forget_warnings
from .notes import Notes
from .params import Params
from .probe import Probe
from .ranks import find_placement, has_process_group
from .recorder import Recorder
from .trainings import Training
from .workload import Workload

# How long closing waits for a GPU that delivers no logged value. After a failure it may hang, and SIGKILL follow.
_GPU_PATIENCE_SECONDS = 30.0
_GPU_PATIENCE_AFTER_FAILURE_SECONDS = 1.0
_SIGTERM_PATIENCE_SECONDS = 1.0


class Holder(Protocol):
    """A collector that keeps a session open."""

    def _end(self, ending: Ending) -> None:
        """Finishes the holder's records and releases the session. `FINISHED` at exit means only "no exception"."""

    def _ends_with_outer(self) -> bool:
        """Whether it ends with the holder around it: it is a guest, or an exception has cut its work short."""


class Session:
    """What collectors record through: `loop`, `log`, `params` and `attempt`. `open_sessions` opens and closes it."""

    def __init__(
        self,
        destination: Destination,
        options: Options,
        take_values: TakeValues,
        probes: Sequence[type[Probe]],
        default_rank: int = 0,
    ) -> None:
        self.destination = destination
        self.options = options
        placement = destination.place(find_placement(default_rank))
        recorder = Recorder(
            destination, rank_file(placement.rank), take_values, options.start_step, options.start_epoch
        )
        self._recorder = recorder
        self.loop = recorder.loop
        self.log = recorder.values.log
        self.log_row = recorder.values.log_row
        self.log_automatic = recorder.values.log_automatic
        self.logged_names = recorder.values.names
        self.trained_names: frozenset[str] = frozenset()  # those logged when a trainer last ended its training
        self.note = recorder.note
        self.note_later = recorder.note_later
        self.report = recorder.report
        self.flush = recorder.flush
        self.attempt = Attempt(recorder, placement, name=options.name)
        self.params = Params(recorder, placement.world_size)
        self.workload = Workload(options)
        self.notes = Notes()
        self.holders: list[Holder] = []
        self.mode = "train"
        self.got_sigterm = False
        self._probes = [probe(options) for probe in probes]
        self._attempt_lock = threading.RLock()
        self._training: Training | None = None
        self._ending = FINISHED
        self._ending_step = self._first_step = 0
        self._stale_error: BaseException | None = None
        self._tell_probes(lambda probe: probe.begin_attempt(self.attempt))

    @property
    def is_distributed(self) -> bool:
        """Whether this process is one rank of several."""
        return self.attempt.placement.world_size > 1

    def describe(self, name: str, facts: Mapping[str, Any]) -> None:
        """Records facts about the program, the model or the hardware."""
        self.attempt.describe(name, facts)

    def set_mode(self, mode: str) -> None:
        """Says what the run does from now on: "train", "test" or "predict"."""
        self.mode = mode
        self._tell_probes(lambda probe: probe.set_mode(mode))

    def wait_for_gpu(self) -> None:
        """Returns once the values logged so far have come from the GPU and are encoded, or that seems to hang."""
        self._recorder.wait_for_values(_GPU_PATIENCE_SECONDS)
        self._recorder.media.wait(_GPU_PATIENCE_SECONDS)

    def ending_of(self, error: BaseException | None) -> Ending:
        """How the run ends if this exception, or none, leaves it."""
        ending = ending_of(error, after_sigterm=self.got_sigterm)
        if child_was_terminated(ending) and self._sigterm_comes():
            return TERMINATED
        if error is not None and ending.status == "failed":
            self._tell_probes(lambda probe: probe.on_failure(self.attempt, error))
        return ending

    def uncaught_error(self) -> BaseException | None:
        """The exception that reached the top of the program or the notebook while the run was open, if any."""
        error = last_uncaught()
        return None if error is self._stale_error else error

    def note_ending(self, ending: Ending) -> None:
        """A holder has ended so. Only more training clears a failure: evaluating what is left of the model does not."""
        if ending is not FINISHED or self.loop.next_step > self._ending_step:
            self._ending, self._ending_step = ending, self.loop.next_step

    def turn_to(self, training: Training, start: Options) -> None:
        """What follows is about this model. No attempt holds the steps of two."""
        if training is self._training:
            return
        if self._training and (self.loop.has_stepped or self._training.has_stepped or training.has_stepped):
            self._begin_next_attempt(start, training.params)
        self._training = training
        if training.has_stepped:
            self.attempt.amend(continues=training.attempt_id)

    def begin_training(self, resumed: bool = False) -> None:
        """The model is about to be trained. After another has been, that is a training of its own."""
        self.params.continue_training()
        if self._training and not self._training.has_begun:
            self._training.has_begun = True
            if self._training.folder.any_has_stepped and not resumed:
                self.attempt.amend(new_training=True)

    def follow_process_group(self) -> None:
        """A run that opened before its launcher made the process group learns its true rank only now."""
        if self.is_distributed or self.destination.gives_ranks or not has_process_group():
            return
        with self._attempt_lock:
            attempt, placement = self.attempt, self.destination.place(find_placement())
            if placement.world_size == 1 or self.is_distributed:
                return
            attempt.placement = placement
            attempt.amend()
            self._recorder.move_to(rank_file(placement.rank))
            self._tell_probes(lambda probe: probe.begin_attempt(attempt))

    def open(self, mode: str) -> None:
        """Starts recording, for the first time or again."""
        forget_warnings((self.destination.key, "write"))
        self.got_sigterm, self._stale_error = False, last_uncaught()
        self._first_step = self.loop.next_step
        self.loop.take_thread()
        self.set_mode(mode)
        self._tell_probes(lambda probe: probe.start(self.attempt))
        self.attempt.set_status(RUNNING)
        self._recorder.start(self._tick)

    def close(self) -> None:
        """Writes everything, and how the run ended."""
        self.loop.exit_phases()
        self.follow_process_group()
        self._end_attempt(final=True)
        self._recorder.stop()
        self._tell_probes(lambda probe: probe.stop())
        self._stale_error = None

    def note_sigterm(self) -> None:
        """SIGTERM has come, and nothing has been done about it yet."""
        self.got_sigterm = True
        self._tell_probes(lambda probe: probe.on_sigterm())

    def save_for_now(self, ending: Ending) -> None:
        """Writes everything, with a status that holds only if the process ends before the next."""
        self._recorder.collect()
        self.attempt.set_status(ending, provisional=True)
        self._recorder.flush()

    def leave_to_parent(self) -> None:
        """In a forked child: from now on only what is logged here is written, at the call."""
        self.holders.clear()
        self.params.after_fork()
        self._recorder.detach()

    def _sigterm_comes(self) -> bool:
        """A scheduler signals a job's processes one by one, so a child's death can be noticed before our own signal."""
        deadline = time.monotonic() + _SIGTERM_PATIENCE_SECONDS
        while not self.got_sigterm and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.got_sigterm

    def _end_attempt(self, final: bool) -> None:
        loop = self.loop
        loop.leave_steps()
        if self._ending is FINISHED:
            self._recorder.wait_for_values(_GPU_PATIENCE_SECONDS)
            self._recorder.media.finish(_GPU_PATIENCE_SECONDS)
        else:
            self._recorder.wait_for_values(_GPU_PATIENCE_AFTER_FAILURE_SECONDS, in_all=True)
            self._recorder.media.finish(_GPU_PATIENCE_AFTER_FAILURE_SECONDS, in_all=True)
        self._recorder.collect(final=True)
        self._read(final)
        self._tell_probes(lambda probe: probe.end_attempt(self.attempt))
        self.params.write_whole()
        only_evaluated = loop.counting and loop.next_step == self._first_step and self._ending is FINISHED
        self.attempt.set_status(self._ending, only_evaluated=only_evaluated)
        if (training := self._training) and loop.has_stepped:
            training.has_stepped = training.folder.any_has_stepped = True
            training.attempt_id, training.params = self.attempt.id, self.params.as_trained()
            training.next_step, training.next_epoch = loop.next_step, loop.next_epoch

    def _begin_next_attempt(self, options: Options, params: dict[str, Any]) -> None:
        with self._attempt_lock:  # which keeps the writer thread's records in the right attempt
            if self.holders:
                self._end_attempt(final=False)
            self.params.rewind()
            self._recorder.start_over(options.start_step, options.start_epoch)
            self._ending, self._ending_step, self._first_step = FINISHED, 0, options.start_step
            placement = self.attempt.placement
            self.attempt = Attempt(self._recorder, placement, name=self.options.name)
            self._tell_probes(lambda probe: probe.begin_attempt(self.attempt))
            self.params.start_over(params)
            self.workload = Workload(self.options)
            if self.holders:
                self.attempt.set_status(RUNNING)

    def _tick(self) -> None:
        with self._attempt_lock:
            if self.holders:
                self.follow_process_group()
                self._read(final=False)
                self.attempt.beat()

    def _read(self, final: bool) -> None:
        self.params.set_seen(self.attempt.placement.world_size, self.loop.batch_size, self.loop.batches_per_update)
        self.workload.write(self.attempt, final)
        placement = self.attempt.placement  # the other ranks together may store as many pictures as the first
        self._recorder.media.share = 1 / max(1, placement.world_size - 1) if placement.rank else 1.0
        self._tell_probes(lambda probe: probe.read(self.attempt, final))

    def _tell_probes(self, tell: Callable[[Probe], None]) -> None:
        for probe in self._probes:
            try:
                tell(probe)
            except Exception as error:
                self.report(probe.records, error)
