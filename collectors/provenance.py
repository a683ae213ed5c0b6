"""What ran: versions, command line and git commit. Never the environment, which holds credentials."""

import functools
import importlib.metadata
import os
import platform
import subprocess
import sys
from typing import Any

from .store.secrets import mask_command

_PACKAGES = ["torch", "keras", "tensorflow", "jax", "numpy", "lightning", "transformers", "ray", "optuna", "horovod"]


def describe_program() -> dict[str, Any]:
    versions = {"python": platform.python_version(), "runfolio": _own_version()}
    for name in _PACKAGES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    if cuda := getattr(sys.modules.get("torch.version"), "cuda", None):
        versions["cuda"] = str(cuda)
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    commit = git_commit(os.path.dirname(script or "") or ".") or git_commit(".")
    return {"versions": versions, "command": mask_command([str(part) for part in sys.argv]), "git_commit": commit}


def describe_command(command: list[str]) -> dict[str, Any]:
    """For a program seen from outside, which may use another Python or none."""
    return {"versions": {"runfolio": _own_version()}, "command": mask_command(command), "git_commit": git_commit(".")}


@functools.cache
def _own_version() -> str:
    try:
        return importlib.metadata.version("runfolio")
    except importlib.metadata.PackageNotFoundError:
        return "unknown"


def git_commit(folder: str) -> str | None:
    try:
        result = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=2
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.decode(errors="replace").strip() if result.returncode == 0 else None
