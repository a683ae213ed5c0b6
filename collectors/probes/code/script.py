"""Finds the program's entry: a script, a notebook's cells, or the text after `python -c`."""

import inspect
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...store.code_paths import CodePaths
from .notebooks import cells_run

_SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".sbatch", ".slurm", ".jl", ".r", ".lua")
_MODULE = re.compile(r"\w+(\.\w+)*")


@dataclass(frozen=True)
class Script:
    """A file that is yet to be read, or else a text with its name. Neither, where the entry is a library's."""

    path: Path | None = None
    name: str = ""
    cells: tuple[str, ...] = ()
    is_main: bool = False  # Python read it as the process began, so all runs of this process ran the same


def script_of_this_process(paths: CodePaths) -> Script:
    """It is quick, and has to be called on the thread that opens the run."""
    cells = cells_run()
    main = getattr(sys.modules.get("__main__"), "__file__", None)
    if isinstance(main, str) and _is_own_file(main, paths):
        return Script(_real(main), is_main=cells is None)
    if cells:
        return Script(name="notebook", cells=cells)
    if sys.argv[:1] == ["-c"] and len(sys.orig_argv) > len(sys.argv):
        return Script(name="python -c", cells=(sys.orig_argv[-len(sys.argv)],), is_main=True)
    # A launcher such as a Ray worker or a profiler has called the user's function.
    files, frame = [], inspect.currentframe()
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return next((Script(_real(file)) for file in reversed(files) if _is_own_file(file, paths)), Script())


def script_of_command(command: Sequence[str], paths: CodePaths) -> Script:
    """The first word of a command line that names a script of the user's, or a module after `-m`."""
    for before, word in zip(["", *command], command, strict=False):
        files = [word] if word.lower().endswith(_SCRIPT_ENDINGS) else []
        if before == "-m" and _MODULE.fullmatch(word):
            files = [word.replace(".", os.sep) + ending for ending in (".py", f"{os.sep}__main__.py")]
        for file in files:
            if _is_own_file(file, paths):
                return Script(_real(file))
    return Script()


def _is_own_file(file: str, paths: CodePaths) -> bool:
    if file.startswith("<"):
        return False
    file = os.path.abspath(file)
    is_installed_command = os.path.dirname(file) == os.path.dirname(sys.executable)  # such as pytest or torchrun
    return not is_installed_command and paths.describe(file)[1] and os.path.isfile(file)


def _real(file: str) -> Path:
    return Path(os.path.realpath(file))
