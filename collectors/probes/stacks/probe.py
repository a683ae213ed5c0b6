"""Turns the sampler's looks at the training thread into `stacks` records."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from ...recording.attempt import Attempt
from ...recording.probe import Probe
from ...recording.splits import UNSPLIT
from ...store.schema import stacks_file
from . import loaders
from .frames import FrameNames, Stack, all_stacks, stack_of
from .garbage import GarbageClock
from .pauses import PATIENCE_SECONDS, SHORTEST_PAUSE, Pause, PauseLimits
from .phases import StackPhases
from .profile import COLLECTING_GARBAGE, Profile
from .sampler import Sample, Sampler
from .watchdog import Watchdog

# A short run needs many samples to be read at all, and a long one can take its time.
_SHORTEST_PERIOD, _LONGEST_PERIOD, _PERIOD_BEFORE_STEPS = 0.01, 0.5, 0.03
SAMPLES_BEFORE_SLOWING = 800
_FIRST_RECORD_SECONDS = 2.0
_RECORD_GROWTH = 1.4  # each record of samples comes this much later than the last, so a month takes about 40
_STEPS_TO_JUDGE_A_HANG = 12  # written at once: while C code holds Python's lock, nothing more can be
_ALIVE_SECONDS = 0.5
_MOST_THREADS = 64


class StackProbe(Probe):
    """On unless the option `stacks` is off. Only the writer thread reads source files for records, or writes."""

    records = "the lines that take the time"
    _sampler: Sampler | None = None
    _watchdog: Watchdog | None = None
    _attempt: Attempt | None = None

    def begin_attempt(self, attempt: Attempt) -> None:
        if not self.options.stacks:
            return
        if self._attempt is None:
            self._lock = threading.RLock()
            self._names = FrameNames()
            self._limits = PauseLimits()
            self._unwritten: deque[Callable[[], None]] = deque()
        with self._lock:
            self._attempt, self._recorder, self._loop = attempt, attempt.recorder, attempt.recorder.loop
            self._profile = Profile(self._names)
            self._phases = StackPhases()
            self._pause: Pause | None = None
            self._began = time.monotonic()
            self._trains_since: float | None = None
            self._record_after = _FIRST_RECORD_SECONDS
            self._first_step = self._recorder.step
            self._write_at_step: int | None = self._loop.next_step + _STEPS_TO_JUDGE_A_HANG
            self._is_precise, self._has_sigterm_snapshot = True, False
        attempt.describe("stacks", {"sampled": True})
        if self._watchdog and (path := self._recorder.destination.local_path(stacks_file(attempt.id))):
            self._watchdog.move_to(path)

    def start(self, attempt: Attempt) -> None:
        if self._attempt is None:
            return
        self._garbage = GarbageClock()
        self._resumed_at, self._alive_at, self._cpu_seconds = 0, 0.0, time.process_time()
        self._sampler = Sampler(lambda: self._loop.thread, self._period, self._on_sample, self._on_error)
        loaders.listen(self)
        if not Watchdog.is_taken() and (path := self._recorder.destination.local_path(stacks_file(attempt.id))):
            self._watchdog = Watchdog(path, self._names.paths)
            self._watchdog.tidy(self._loop.thread)

    def on_sigterm(self) -> None:
        if self._sampler and not self._has_sigterm_snapshot:
            self._has_sigterm_snapshot = True
            snapshots = [self._snapshot("sigterm", self._pause)]
            if time.process_time() - self._cpu_seconds > PATIENCE_SECONDS / 2 and (pause := self._unseen_pause()):
                snapshots.append(self._snapshot("quiet", pause))
            for describe in snapshots:  # not left to `read`, since the user's handler may leave at once
                self._recorder.note_later("stacks", "threads", (), describe)

    def _unseen_pause(self) -> Pause | None:
        """C code such as a regular expression kept the sampler from running, and yet let the signal's handler run."""
        since = self._last_progress()
        stack = stack_of(self._loop.thread)
        pause = Pause(since, self._recorder.step, *self._where(stack), is_idle=False)
        pause.add(stack, (time.perf_counter_ns() - since) / 1e9)
        return pause if pause.seconds >= PATIENCE_SECONDS else None

    def _last_progress(self) -> int:
        return max(self._loop.moved_at, self._recorder.ledger.since, self._recorder.logged_at, self._resumed_at)

    def read(self, attempt: Attempt, final: bool) -> None:
        if not self._sampler:
            return
        if self._watchdog:
            self._watchdog.tidy(self._loop.thread)
        # Until a pause is known to be a stall or a hang, its samples would make its line look slow in every step.
        is_unclear = (pause := self._pause) and pause.seconds > SHORTEST_PAUSE and not pause.has_snapshot
        age = time.monotonic() - self._began
        if age >= self._record_after and (not is_unclear or age > self._record_after + 2 * PATIENCE_SECONDS):
            self._record_after = max(age * _RECORD_GROWTH, age + _FIRST_RECORD_SECONDS)
            self._queue_samples()
        self._write()

    def end_attempt(self, attempt: Attempt) -> None:
        if self._sampler:
            with self._lock:
                self._end_pause()
            self._queue_samples()
            self._write()

    def stop(self) -> None:
        sampler, watchdog, self._sampler, self._watchdog = self._sampler, self._watchdog, None, None
        if watchdog:
            watchdog.close()
        if sampler:
            sampler.stop()
            self._garbage.stop()
            loaders.stop_listening(self)
            self._pause = None

    def _write(self) -> None:
        while self._unwritten:
            self._unwritten.popleft()()

    def _queue_samples(self) -> None:
        with self._lock:
            profile, step = self._profile, self._recorder.step
            if data := profile.take():
                data |= {"first_step": self._first_step, "is_precise": self._is_precise}
                self._first_step = step
                self._unwritten.append(lambda: self._note("samples", profile.describe_nodes(data), step))

    def _note(self, name: str, data: dict[str, Any], step: int) -> None:
        self._recorder.note("stacks", name, data, step=step)

    # On the sampler's thread

    def _period(self) -> float:
        if self._trains_since is None:
            return _PERIOD_BEFORE_STEPS
        period = (time.monotonic() - self._trains_since) / SAMPLES_BEFORE_SLOWING
        return min(max(period, _SHORTEST_PERIOD), _LONGEST_PERIOD)

    def _where(self, stack: Stack) -> tuple[str, bool]:
        phase, in_step = self._loop.where()
        if self._loop.is_light and phase == UNSPLIT:
            return self._phases.phase_of(stack, phase), in_step
        return phase, in_step

    def _on_error(self, error: Exception) -> None:
        self._garbage.stop()
        self._recorder.report(self.records, error)

    def _on_sample(self, sample: Sample) -> None:
        loop, (phase, in_step) = self._loop, self._where(sample.stack)
        if in_step and not loop.is_light and not loop.named_phases and phase != "data" and not self._pause:
            self._phases.learn(sample.stack, phase)
        if sample.time > self._alive_at + _ALIVE_SECONDS:
            self._alive_at, self._cpu_seconds = sample.time, time.process_time()
            if watchdog := self._watchdog:
                watchdog.put_off()
        if self._trains_since is None and (loop.has_stepped or loop.in_step or self._recorder.has_trained):
            self._trains_since = time.monotonic()
        if self._write_at_step is not None and loop.next_step >= self._write_at_step:
            self._write_at_step = None
            self._recorder.write_soon()
        if self._trains_since is None and phase == "other":
            phase = "startup"
        if sample.was_suspended:
            self._note_suspension(sample, phase, in_step)
            return
        collecting, collected_at = self._garbage.take(sample.time)
        with self._lock:
            self._is_precise &= sample.is_precise
            pause = self._follow_pause(sample, phase, in_step)
            if pause and pause.is_idle:
                return
            collecting = min(collecting, sample.seconds + sample.late)
            if collecting:  # a sample that had to wait for a collection sees the line that set it off
                cause = sample.stack if collected_at > sample.time - sample.late else ()
                self._profile.add(phase, in_step, (*cause, COLLECTING_GARBAGE), collecting, True)
            self._profile.add(phase, in_step, sample.stack, max(0.0, sample.seconds - collecting), sample.in_python)

    def _note_suspension(self, sample: Sample, phase: str, in_step: bool) -> None:
        """Like the time in a debugger, it is nobody's fault, and the wait for a hang begins anew."""
        with self._lock:
            self._end_pause()
            self._resumed_at = time.perf_counter_ns()
            self._pause = Pause(
                round((sample.time - sample.late) * 1e9), self._recorder.step, phase, in_step, is_idle=True
            )
            self._pause.add(sample.stack, sample.late)
            self._end_pause()

    def _follow_pause(self, sample: Sample, phase: str, in_step: bool) -> Pause | None:
        """The pause under way, if the loop has not moved on since about the last sample."""
        pause, since = self._pause, self._last_progress()
        has_moved = pause is None or since != pause.since
        quiet = (time.perf_counter_ns() - since) / 1e9
        is_idle = quiet > SHORTEST_PAUSE / 2 and self._names.waits_for_a_person(sample.stack)
        if pause is None or has_moved or is_idle != pause.is_idle:
            self._end_pause()
            if quiet <= SHORTEST_PAUSE / 2:
                return None
            pause = self._pause = Pause(since, self._recorder.step, phase, in_step, is_idle)
            pause.snapshot_after = self._limits.patience(phase)
            pause.add(sample.stack, quiet if has_moved else sample.seconds)
        else:
            pause.add(sample.stack, sample.seconds)
        if pause.seconds >= pause.snapshot_after and not is_idle:
            pause.snapshot_after, pause.has_snapshot = 2 * pause.seconds, True
            describe, step = self._snapshot("quiet", pause), pause.step
            self._unwritten.append(lambda: self._note("threads", describe(), step))
        return pause

    def _end_pause(self) -> None:
        pause, self._pause = self._pause, None
        if pause is None or pause.seconds < SHORTEST_PAUSE:
            return
        line, stack = self._main_line(pause)
        if self._limits.keeps(pause, line):
            data = self._position(pause) | {"is_idle": pause.is_idle}
            describe = self._names.describe_stack
            self._unwritten.append(lambda: self._note("pause", data | {"stack": describe(stack)}, pause.step))

    def _main_line(self, pause: Pause) -> tuple[object, Stack]:
        """The user's line that took most of a pause, and the commonest stack there."""
        own = {stack: [frame for frame in stack if self._names.file(frame[0])[1]][-1:] for stack in pause.stacks}
        lines: Counter[object] = Counter()
        for stack, milliseconds in pause.stacks.items():
            lines[tuple(own[stack])] += milliseconds if stack else 0
        line = lines.most_common(1)[0][0]
        return line, next(stack for stack, _ in pause.stacks.most_common() if tuple(own[stack]) == line)

    def _position(self, pause: Pause) -> dict[str, Any]:
        since = self._recorder.clock.at(pause.since)
        return {"since": since, "seconds": round(pause.seconds, 3), "phase": pause.phase, "in_step": pause.in_step}

    def _snapshot(self, cause: str, pause: Pause | None) -> Callable[[], dict[str, Any]]:
        """Takes every thread's stack now. What it returns makes the record's data, and may wait."""
        names = {thread.ident: thread.name for thread in threading.enumerate()}
        stacks = all_stacks()
        training = stacks.pop(self._loop.thread, ())
        others = [(names.get(thread, ""), stack) for thread, stack in stacks.items()]
        phase, in_step = self._where(training)
        data: dict[str, Any] = {"cause": cause, "phase": phase, "in_step": in_step}
        if pause:
            data |= self._position(pause) | {"stillness": round(pause.stillness, 2)}
            if self._loop.record_event:  # the host runs ahead, so it is the GPU's phase that hangs
                data["phase"] = self._recorder.ledger.phase

        def describe() -> dict[str, Any]:
            stored = self._names.describe_stack
            threads = [[name, stored(stack)] for name, stack in others if not self._is_ours(name, stack)]
            workers = [[f"loader worker {pid}", stored(stack)] for pid, stack in loaders.worker_stacks().items()]
            return data | {"stack": stored(training), "threads": threads[:_MOST_THREADS], "loaders": workers}

        return describe

    def _is_ours(self, thread_name: str, stack: Stack) -> bool:
        return (
            thread_name.startswith("runfolio")
            or not stack
            or self._names.file(stack[0][0])[0].startswith("collectors/")
        )
