"""Asks git in a way that takes no lock, starts none of the repository's own programs, and can be given up."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from pathlib import Path

import psutil

_MOST_BYTES = 32 * 2**20
_POLL_SECONDS = 0.05
_TOO_LATE = "git did not answer in time"
_SETTINGS = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "core.quotePath=false",
    "core.bigFileThreshold=1m",  # larger files count as binary, and are not compared line by line
    "diff.suppressBlankEmpty=false",
)
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_DIFF_OPTS": "", "LC_ALL": "C"}

recent_pids: deque[int] = deque(maxlen=32)  # so that `record-run` does not take git for a part of its command


class GitError(Exception):
    """Git gave no answer. The message says why."""


def repository_of(folder: Path) -> Path | None:
    """The top of the working tree that holds the folder, if any."""
    return next((one for one in (folder, *folder.parents) if os.path.exists(one / ".git")), None)


class Git:
    """Commands in one folder, which share one time limit."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.filters: set[str] = set()
        self._deadline = time.monotonic() + seconds
        self._settings = list(_SETTINGS)
        self._process: subprocess.Popen[bytes] | None = None

    def turn_off_filters(self) -> None:
        """Git would pass changed files through programs such as git-lfs, which write into the repository."""
        names = self.fields("config", "-z", "--name-only", "--list")
        self.filters = {name[len("filter.") :].rpartition(".")[0] for name in names if name.startswith("filter.")}
        for name in self.filters:
            self._settings += [f"filter.{name}.clean=", f"filter.{name}.process=", f"filter.{name}.required=false"]

    def give_up(self) -> None:
        """Ends the command under way, and refuses more. Any thread may call it."""
        self._deadline = 0.0
        if process := self._process:
            _kill(process)

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.output(*arguments)).split("\0")[:-1]

    def output(self, *arguments: str) -> bytes:
        """What the command prints."""
        program = shutil.which("git")
        if program is None:
            raise GitError("git is not installed")
        if time.monotonic() > self._deadline:
            raise GitError(_TOO_LATE)
        settings = [part for setting in self._settings for part in ("-c", setting)]
        command = [program, "-C", str(self.folder), "--no-pager", "--literal-pathspecs", *settings, *arguments]
        try:
            # No pipes: a loader's worker that is forked just now would hold them open for good. Without `close_fds`,
            # Python uses posix_spawn, which needs no pipe of its own and does not copy a large process.
            with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
                environment = os.environ | _ENVIRONMENT
                self._process = process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment, close_fds=False
                )
                recent_pids.append(process.pid)
                self._wait(process, out.fileno())
                out.seek(0)
                err.seek(0)
                # The exit code reads 0 where the program reaps all children itself, as `record-run` does.
                said = err.read(10_000).decode(errors="replace").splitlines()
                complaint = next((line[:200] for line in said if line.startswith("fatal: ")), "")
                if process.returncode or complaint:
                    raise GitError(f"git failed: {complaint or f'exit code {process.returncode}'}")
                return out.read()
        except OSError as error:
            raise GitError(f"git could not be run: {error.strerror}") from None

    def _wait(self, process: "subprocess.Popen[bytes]", output: int) -> None:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            is_late, is_long = time.monotonic() > self._deadline, os.fstat(output).st_size > _MOST_BYTES
            if is_late or is_long:
                _kill(process)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                raise GitError(_TOO_LATE if is_late else "git's answer was too long")
            if process.returncode is not None:
                return


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
