"""Has `faulthandler` write every thread's stack where no Python can run: in a crash, and while C code holds the lock.

The stacks go to a file beside the store, which is removed when the run closes. Whatever the user has set up, with
`faulthandler` or for these signals, is left alone. That includes `faulthandler`'s one timer, so we have our own.
"""

import contextlib
import ctypes
import dataclasses
import faulthandler
import gc
import json
import os
import signal
import sys
import threading
from pathlib import Path

from ...store.code_paths import CodePaths
from ...store.schema import LOCK_HELD_SECONDS
from .lock_timer import LockTimer

_FATAL = [
    getattr(signal, name) for name in ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL") if hasattr(signal, name)
]

_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))  # also one set from C
_open: list["Watchdog"] = []  # one at most, since signal handlers are the whole process's


class Watchdog:
    """Holds the file that the stacks go to, and the handlers that write them."""

    def __init__(self, path: Path, paths: CodePaths) -> None:
        self._path, self._paths = path, paths
        self._file = path.open("ab", buffering=0)
        self._header = b""
        self._lock = threading.RLock()
        self._crash_handlers: list[int | None] | None = None
        self._timer: LockTimer | None = None
        self._timer_handler: int | None = None
        _open.append(self)
        if not faulthandler.is_enabled() and not any(map(_handler_of, _FATAL)):
            faulthandler.enable(self._file)
            self._crash_handlers = list(map(_handler_of, _FATAL))
        self._shows_its_file = self._is_in_use()  # not in every release of Python
        if LockTimer.is_supported() and not _handler_of(signal.SIGURG):
            with contextlib.suppress(OSError):  # out of file descriptors
                self._timer = LockTimer(LOCK_HELD_SECONDS)
                faulthandler.register(signal.SIGURG, self._file)
                self._timer_handler = _handler_of(signal.SIGURG)

    @staticmethod
    def is_taken() -> bool:
        """Whether another run in this process has one."""
        return bool(_open)

    def put_off(self) -> None:
        """Python is running."""
        with self._lock:
            if self._timer and _handler_of(signal.SIGURG) != self._timer_handler:
                self._close_timer()  # the signal is the user's now
            if self._timer:
                self._timer.put_off()

    def tidy(self, training_thread: int) -> None:
        """Leaves only what a reader needs to make sense of later stacks: Python runs again, so any so far are stale."""
        header = json.dumps(dataclasses.asdict(self._paths) | {"thread": training_thread}).encode() + b"\n"
        with contextlib.suppress(OSError, ValueError):  # the store's own writes warn of a full disk
            if header != self._header or os.fstat(self._file.fileno()).st_size != len(header):
                self._file.truncate(0)
                self._file.write(header)
                self._header = header

    def move_to(self, path: Path) -> None:
        """For a new attempt."""
        with contextlib.suppress(OSError):
            self._path = self._path.replace(path)

    def close(self) -> None:
        """Removes the file, the timer, and the handlers that are still ours."""
        with self._lock:
            self._close_timer()
        self._remove_handlers()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _close_timer(self) -> None:
        timer, self._timer = self._timer, None
        if timer:
            timer.close()

    def _remove_handlers(self) -> None:
        _open.clear()
        if self._timer_handler and _handler_of(signal.SIGURG) == self._timer_handler:
            faulthandler.unregister(signal.SIGURG)
        is_still_ours = self._is_in_use() or not self._shows_its_file  # the user may have enabled it anew
        if is_still_ours and self._crash_handlers == list(map(_handler_of, _FATAL)):
            faulthandler.disable()
        if not self._is_in_use():
            self._file.close()

    def _is_in_use(self) -> bool:
        return any(held is self._file for held in gc.get_referents(faulthandler))


def _in_child() -> None:
    for watchdog in list(_open):  # a child's crash is not the run's
        watchdog._timer = None  # which the child shares with its parent
        watchdog._remove_handlers()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_in_child)
