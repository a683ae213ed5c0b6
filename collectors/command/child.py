"""Starts the command, passes signals on to it, and waits for it."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping

from ..probes.code.git import recent_pids
from ..system.cgroups import MIB
from .group_signals import GroupSignals
from .relay import Relay

_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_HANDLED = (*_FORWARDED, signal.SIGWINCH, signal.SIGCHLD)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Child:
    """Make it before any thread, since it forks. It stays in our process group, so job control works as ever."""

    def __init__(self, command: list[str], environment: Mapping[str, str], relay: Relay) -> None:
        self.peak_memory = 0.0  # MiB, of the largest single process
        self.signalled_late = False
        self._relay = relay
        # Signals are held for `wait`. Threads started meanwhile inherit that, and leave them to the main thread.
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # if ignored, the kernel would throw the exit code away
        self._group_signals = GroupSignals()
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans stay in the tree that is sampled
        self._process = subprocess.Popen(
            command,
            env=environment,
            stdout=relay.inlets.get(1),
            stderr=relay.inlets.get(2),
            close_fds=False,  # MPI launchers, make and shells hand descriptors down
            preexec_fn=self._before_exec,
        )

    def wait(self) -> int:
        """The exit code, or minus the number of the signal that ended it."""
        # A handler could miss a signal that comes just before a blocking call, until the next one came.
        while self._process.returncode is None:
            number = signal.sigwait(_HANDLED)
            if number == signal.SIGCHLD:
                self._reap()
            elif number == signal.SIGWINCH:
                self._resize()
            else:
                self._forward(number)
        for late in _FORWARDED:
            signal.signal(late, self._note_late_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
        return self._process.returncode

    def _reap(self) -> None:
        """Orphans end here too. One signal may stand for several."""
        while self._process.returncode is None:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                return
            if pid == self._process.pid:
                self._process.returncode = os.waitstatus_to_exitcode(status)
            if pid == self._process.pid or pid not in recent_pids:
                self.peak_memory = max(self.peak_memory, usage.ru_maxrss * _MAXRSS_BYTES / MIB)

    def _before_exec(self) -> None:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # the one way to pass SIGKILL on
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _note_late_signal(self, *_: object) -> None:
        self.signalled_late = True

    def _forward(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if not self._group_signals.reached_group(number) or os.getpgid(self._process.pid) != os.getpgrp():
                os.kill(self._process.pid, number)

    def _resize(self) -> None:
        # The terminal told the command too, but before its own one had the new size.
        if self._relay.copy_window_size():
            with contextlib.suppress(OSError):
                os.kill(self._process.pid, signal.SIGWINCH)


def exit_like(code: int) -> int:
    """Dies of the command's signal, since that is what makes a shell leave a loop on Ctrl-C."""
    if code >= 0:
        return code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the command's
    with contextlib.suppress(OSError, ValueError):
        signal.signal(-code, signal.SIG_DFL)
    os.kill(os.getpid(), -code)
    return 128 - code  # pid 1 survives its own signals


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
