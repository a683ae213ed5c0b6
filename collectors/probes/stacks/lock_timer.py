"""A timer that raises SIGURG once C code has held Python's lock for long, and never while Python runs.

`faulthandler` answers the signal by reading every thread's frames, which can crash the process if they are moving.
One timer will not do: it also expires while a job is suspended, and would fire just as Python resumes. So there are
two in a row, each for half the time. The second is started only when a thread wakes from the first, and is stopped as
soon as that thread gets Python's lock. The thread must do both steps without the lock, and glibc's `makecontext` is
the one way to chain two C calls that needs no compiled code of ours.
"""

import ctypes
import os
import platform
import signal
import sys
import threading
from typing import Any

_SIGEV_THREAD_ID, _CLOCK_MONOTONIC = 4, 1
_MACHINES = ("x86_64", "aarch64", "ppc64le")  # where `ucontext_t` starts as below, and arguments may be pointers
_STACK_BYTES = 2**17
_STOP_SECONDS = 1.0


class _SigEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("thread", ctypes.c_int),
        ("padding", ctypes.c_byte * 64),
    )


class _Context(ctypes.Structure):
    _fields_ = (
        ("flags", ctypes.c_ulong),
        ("next", ctypes.c_void_p),
        ("stack", ctypes.c_void_p),
        ("stack_flags", ctypes.c_int),
        ("stack_bytes", ctypes.c_size_t),
        ("registers", ctypes.c_longdouble * 512),
    )


class LockTimer:
    """Its signal goes to a thread of its own, and so interrupts nothing of the user's."""

    def __init__(self, seconds: float) -> None:
        self._half = _once_after(seconds / 2)
        self._libc: Any = ctypes.PyDLL(None)  # its calls keep the lock, which may be slow to get back
        self._timers: Any = self._libc if hasattr(self._libc, "timer_create") else ctypes.PyDLL("librt.so.1")
        self._first = self._libc.timerfd_create(_CLOCK_MONOTONIC, os.O_CLOEXEC)
        if self._first < 0:
            raise OSError("no timer could be made")
        self._is_open = True
        self.put_off()
        self._thread = threading.Thread(target=self._work, name="runfolio-lock-timer", daemon=True)
        self._thread.start()

    @staticmethod
    def is_supported() -> bool:
        """Whether this system has all that it takes."""
        return (
            sys.platform == "linux" and platform.machine() in _MACHINES and hasattr(ctypes.PyDLL(None), "makecontext")
        )

    def put_off(self) -> None:
        """Python is running."""
        if self._is_open:
            self._libc.timerfd_settime(self._first, 0, self._half, None)

    def close(self) -> None:
        """Ends the thread, and with it the timers."""
        if self._is_open:
            self._is_open = False
            self._libc.timerfd_settime(self._first, 0, _once_after(1e-6), None)
            self._thread.join(_STOP_SECONDS)
            if not self._thread.is_alive() and self._has_its_file():
                os.close(self._first)

    def _has_its_file(self) -> bool:
        """A program may close every file, and the number may then be one of its own."""
        return not self._libc.timerfd_gettime(self._first, _once_after(0))

    def _work(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGURG})
        # SIGURG is ignored by default, so a stray one can do no harm.
        event, second = _SigEvent(None, signal.SIGURG, _SIGEV_THREAD_ID, threading.get_native_id()), ctypes.c_void_p()
        if self._timers.timer_create(_CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(second)):
            return
        wait = (self._libc.read, ctypes.c_long(self._first), ctypes.create_string_buffer(8), ctypes.c_size_t(8))
        start_second = (self._timers.timer_settime, second, ctypes.c_long(0), self._half, None)
        while self._is_open and self._has_its_file():
            self._call_without_the_lock(wait, start_second)
            self._timers.timer_settime(second, 0, _once_after(0), None)
        self._timers.timer_delete(second)

    def _call_without_the_lock(self, *calls: tuple[Any, ...]) -> None:
        """Makes these calls in turn. Each is a C function and its arguments."""
        contexts = [_Context() for _ in range(len(calls) + 1)]  # the last is where to come back to
        stacks = [ctypes.create_string_buffer(_STACK_BYTES) for _ in calls]
        for context, following, stack, (function, *arguments) in zip(
            contexts, contexts[1:], stacks, calls, strict=False
        ):
            if self._libc.getcontext(ctypes.byref(context)):
                raise OSError("calls cannot be chained here")
            context.next = ctypes.addressof(following)
            context.stack, context.stack_bytes = ctypes.addressof(stack), _STACK_BYTES
            self._libc.makecontext(ctypes.byref(context), function, len(arguments), *arguments)
        ctypes.CDLL(None).swapcontext(ctypes.byref(contexts[-1]), ctypes.byref(contexts[0]))


def _once_after(seconds: float) -> ctypes.Array[ctypes.c_long]:
    """An `itimerspec`. A time of 0 stops a timer."""
    return (ctypes.c_long * 4)(0, 0, *divmod(round(seconds * 1e9), 10**9))
