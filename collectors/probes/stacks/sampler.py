"""A thread that looks at the training thread's stack at random moments. It uses no signal and no timer.

To look, it needs Python's lock. Busy Python code gives that up only after the interpreter's switch interval, or at its
next call into a library, so samples would land on such calls and miss the Python before them. Hence the interval is
shortened for the few milliseconds around each sample.
"""

import ctypes
import os
import platform
import random
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from .frames import Stack, stack_of

if sys.platform == "linux":
    import resource

_DEFAULT_INTERVAL_US, _SHORT_INTERVAL_US = 5000, 47
_LEAD_SECONDS = 0.007  # getting the lock in order to shorten the interval can itself take a whole default one
_STOP_SECONDS = 1.0
_SUSPENDED_SECONDS = 1.0
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274, "ppc64le": 355}  # the system call's number
_TIME_SLICE_NS = 100_000


class Sample(NamedTuple):
    """One look at the training thread. It stands for `seconds`, and came `late` by so many."""

    stack: Stack
    time: float  # from `perf_counter`
    seconds: float
    late: float
    in_python: bool  # the thread held Python's lock, where that can be told
    is_precise: bool  # false where the user has set the switch interval, which is then left alone
    was_suspended: bool  # since the last sample, as by Ctrl-Z


class Sampler:
    """Calls `on_sample` on its own thread, about every `period()` seconds, with the stack of `thread()`."""

    def __init__(
        self,
        thread: Callable[[], int],
        period: Callable[[], float],
        on_sample: Callable[[Sample], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._target, self._period = thread, period
        self._on_sample, self._on_error = on_sample, on_error
        self._random = random.Random()  # a fixed rate could beat with the steps
        self._running = threading.Lock()
        self._running.acquire()
        self._thread = threading.Thread(target=self._work, name="runfolio-stacks", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ends the thread."""
        self._running.release()
        self._thread.join(_STOP_SECONDS)

    def _work(self) -> None:
        try:
            _ask_to_wake_promptly()
            covered = time.perf_counter()
            due = covered + self._gap()
            self._waits, self._cpu_seconds = _waits_so_far(), time.process_time()
            while True:
                if due - time.perf_counter() > _LEAD_SECONDS and not self._sleep_until(due - _LEAD_SECONDS):
                    return
                is_precise, waits = _shorten_interval(), _waits_so_far()
                has_slept = due > time.perf_counter()
                if not self._sleep_until(due):
                    return
                stack = stack_of(self._target())
                now = time.perf_counter()
                in_python = _waits_so_far() - waits > has_slept or (not has_slept and sys.platform == "linux")
                _restore_interval()
                # Moments that passed while one long call held the lock all belong to that call.
                late, last = now - due, due
                while (due := last + self._gap()) < now:
                    last = due
                self._on_sample(
                    Sample(stack, now, last - covered, late, in_python, is_precise, self._was_suspended(late))
                )
                covered = last
        except Exception as error:
            self._on_error(error)
        finally:
            _restore_interval()

    def _was_suspended(self, late: float) -> bool:
        """A thread that waits for Python's lock wakes many times a second to ask again, and a suspended one never."""
        waits, cpu_seconds = self._waits, self._cpu_seconds
        self._waits, self._cpu_seconds = _waits_so_far(), time.process_time()
        return (
            late > _SUSPENDED_SECONDS
            and self._waits - waits < 10 * late
            and self._cpu_seconds - cpu_seconds < late / 10
        )

    def _gap(self) -> float:
        return self._period() * self._random.uniform(0.5, 1.5)

    def _sleep_until(self, moment: float) -> bool:
        """False once the sampler is stopped."""
        return not self._running.acquire(timeout=max(0.0, moment - time.perf_counter()))


def _ask_to_wake_promptly() -> None:
    """On busy cores this thread would wake only when the training thread sleeps, and so see too much of its waits.

    From Linux 6.12 a thread that asks for short time slices gets them sooner. It gets no more time in all.
    """
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(platform.machine())) and os.sched_getscheduler(0) == 0:
        nice = os.getpriority(os.PRIO_PROCESS, threading.get_native_id())
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, _TIME_SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)


def _interval_us() -> int:
    return round(sys.getswitchinterval() * 1e6)


def _shorten_interval() -> bool:
    if is_ours := _interval_us() in (_DEFAULT_INTERVAL_US, _SHORT_INTERVAL_US):
        sys.setswitchinterval((_SHORT_INTERVAL_US + 0.5) / 1e6)
    return is_ours


def _restore_interval() -> None:
    if _interval_us() == _SHORT_INTERVAL_US:
        sys.setswitchinterval(_DEFAULT_INTERVAL_US / 1e6)


def _waits_so_far() -> int:
    """How often this thread has blocked. Sleeping is once, and any more is a wait for Python's lock."""
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return 0


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_restore_interval)
