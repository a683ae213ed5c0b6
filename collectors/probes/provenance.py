"""What ran: versions, command line and git commit. Never the environment, which holds credentials.

The command line is left as it is here. The outbox masks it, and so learns the secrets in it.
"""

import contextlib
import functools
import importlib.metadata
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

from ..recording.attempt import Attempt
from ..recording.probe import Probe
from ..recording.threads import run_aside
from .code.git import Git, GitError

_PACKAGES = ["torch", "keras", "tensorflow", "jax", "numpy", "lightning", "transformers", "ray", "optuna", "horovod"]
_USUAL_GIT_SECONDS = 0.1  # training waits no longer: a later answer is recorded when it comes
_GIT_SECONDS = 2.0


class ProgramProbe(Probe):
    """Describes the program at the start of each attempt."""

    records = "the versions, the command line and the commit"

    _owed: tuple[Attempt, float] | None = None  # the attempt that has yet to learn its commit, and when it began
    _answer: list[str | None]

    def begin_attempt(self, attempt: Attempt) -> None:
        answer = self._answer = []
        run_aside(lambda: answer.append(_commit_of_program()), _USUAL_GIT_SECONDS)
        commit = answer[:1]
        self._owed = None if commit else (attempt, attempt.recorder.clock.now())
        attempt.describe("program", describe_program(commit[0] if commit else None))

    def read(self, attempt: Attempt, final: bool) -> None:
        if self._answer and (owed := self._owed):
            self._owed = None
            attempt.describe("program", describe_program(self._answer[0]), timestamp=owed[1])

    def stop(self) -> None:
        if owed := self._owed:
            attempt, began = owed
            while not self._answer and attempt.recorder.clock.now() < began + _GIT_SECONDS + _USUAL_GIT_SECONDS:
                time.sleep(0.01)
            self.read(attempt, final=True)
            attempt.recorder.flush()


def describe_program(commit: str | None) -> dict[str, Any]:
    """For the program that this process runs."""
    versions = {"python": platform.python_version(), "runfolio": _own_version()}
    for name in _PACKAGES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    if cuda := getattr(sys.modules.get("torch.version"), "cuda", None):
        versions["cuda"] = str(cuda)
    return {"versions": versions, "command": [str(part) for part in sys.argv], "git_commit": commit}


def describe_command(command: list[str]) -> dict[str, Any]:
    """For a program seen from outside, which may use another Python or none."""
    return {"versions": {"runfolio": _own_version()}, "command": list(command), "git_commit": git_commit(".")}


@functools.cache
def _own_version() -> str:
    try:
        return importlib.metadata.version("runfolio")
    except importlib.metadata.PackageNotFoundError:
        return "unknown"


def _commit_of_program() -> str | None:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return git_commit(os.path.dirname(script or "") or ".", ".")


def git_commit(*folders: str) -> str | None:
    """The commit that is checked out in the first of the folders that is in a git repository."""
    deadline = time.monotonic() + _GIT_SECONDS
    for folder in dict.fromkeys(folders):
        with contextlib.suppress(GitError):
            git = Git(Path(folder), deadline - time.monotonic())
            return git.output("rev-parse", "HEAD").decode(errors="replace").strip()
    return None
