"""Gathers a program's code on a thread of its own, in parts, so that a slow git costs only the diff."""

import contextlib
import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from ...store.code_paths import CodePaths
from ...store.secrets import Masker, holds_secrets, mask_source
from .changes import Changes, listed, read_changes
from .git import Git, GitError, repository_of
from .notebooks import CELL_MARK
from .packages import installed_packages
from .script import Script
from .tree import file_checksums, tree_digest

MAX_SCRIPT_CHARS = 100_000
_GIT_SECONDS = 60.0
_MOST_IMPORTED = 100
_LARGEST_IMPORTED = 2**20
_CLOCK_SLACK_SECONDS = 0.1


class Capture:
    """`parts` fills with the data of the `code` records. Without `is_own_process`, the program is another process."""

    def __init__(self, script: Script, paths: CodePaths, is_own_process: bool = True) -> None:
        self.id = os.urandom(4).hex()
        self.script = script
        self.parts: dict[str, dict[str, Any]] = {}
        self.has_script = threading.Event()  # and the packages
        self.is_done = threading.Event()
        self.was_given_up = False
        self.pid = os.getpid()
        self._paths, self._is_own_process = paths, is_own_process
        self._working_folder = Path.cwd()
        self._root: Path | None = None
        self._git: Git | None = None
        self._masker = Masker()
        self._environment = dict(os.environ)
        threading.Thread(target=self._work, name="runfolio-code", daemon=True).start()

    def give_up(self) -> None:
        """Ends git, which must not outlive the process."""
        self.was_given_up = True
        if git := self._git:
            git.give_up()

    def _work(self) -> None:
        self._add("script", "the script", self._script)
        if self._is_own_process:
            self._add("packages", "the packages", lambda: {"list": installed_packages()})
        self.has_script.set()
        self._add("changes", "the uncommitted changes", self._changes)
        self.is_done.set()

    def _add(self, part: str, subject: str, gather: Callable[[], dict[str, Any]]) -> None:
        try:
            data = gather()
        except Exception as error:
            data = {"left_out": [f"{subject} ({getattr(error, 'strerror', None) or repr(error)})"]}
        self.parts = self.parts | {part: data | {"id": self.id}}  # replaced whole, since other threads read it

    def _script(self) -> dict[str, Any]:
        self._masker.learn_environment(self._environment)
        self._environment = {}
        path = self.script.path
        self._root = (path and repository_of(path.parent)) or repository_of(self._working_folder)
        left_out: list[str] = []
        if path:
            name, text = self._name(path), _start_of_file(path, left_out)
        elif self.script.cells:
            name, text = self.script.name, _latest_cells(self.script, left_out)
        else:
            return {"left_out": ["the script (no file of yours was seen to start the run)"]}
        is_python = path is None or path.suffix == ".py"
        text = self._masker.settled(lambda: mask_source(text, self._masker, is_python))
        return {"name": name, "text": text, "left_out": left_out, "changed_late": self._changed_late([path])}

    def _changes(self) -> dict[str, Any]:
        imported = self._imported_files()
        changes, tracked, checksums = Changes(), set(), {}
        try:
            git = self._start_git()
            changes = read_changes(git, self._masker)
            if inside := [self._name(path) for path in imported if path.is_relative_to(git.folder)]:
                tracked = set(git.fields("ls-files", "-z", "--", *inside))
            untracked = [name for name in map(self._name, imported) if name not in tracked]
            among = f", among them the imported {listed(untracked)}" if untracked else ""
            left_out = [*changes.left_out(), f"all other files that git does not track{among}"]
            checksums = file_checksums(git, changes)
        except GitError as error:
            left_out = [f"changes to other files ({error})"]
        return {
            "commit": changes.commit,
            "dirty": changes.dirty,
            "diff": changes.diff,
            "left_out": left_out,
            "changed_late": self._changed_late(list(imported)),
            "file_digests": {name: _digest(path) for path in imported if (name := self._name(path)) not in tracked},
            "tracked_digests": {name: checksums[name][:12] for name in sorted(tracked & checksums.keys())},
            "tree": tree_digest(checksums),
        }

    def _start_git(self) -> Git:
        if self._root is None:
            raise GitError("there is no git repository")
        if self._root == Path(os.path.realpath(os.path.expanduser("~"))):
            raise GitError("the git repository is the whole home folder")
        self._git = Git(self._root, _GIT_SECONDS)
        if self.was_given_up:
            self._git.give_up()
        return self._git

    def _name(self, path: Path) -> str:
        """From the top of the repository, or else from the script's folder."""
        folders = self._root, self.script.path and self.script.path.parent, self._working_folder
        folder = next((one for one in folders if one and path.is_relative_to(one)), path.parent)
        return path.relative_to(folder).as_posix()

    def _imported_files(self) -> list[Path]:
        """The user's own modules beside the script or in its repository."""
        project = self.script.path.parent if self.script.path else self._working_folder
        folders = tuple(os.path.join(folder, "") for folder in (project, self._root) if folder)
        files = set()
        for module in list(sys.modules.values()) if self._is_own_process else ():
            with contextlib.suppress(AttributeError, OSError):
                file = object.__getattribute__(module, "__dict__").get("__file__")  # which wakes no lazy module
                if isinstance(file, str) and file.startswith(folders) and file.endswith(".py"):
                    is_own = self._paths.describe(file)[1] and not holds_secrets(file)
                    if is_own and os.path.getsize(file) <= _LARGEST_IMPORTED:
                        files.add(Path(file))
        return sorted(files - {self.script.path})[:_MOST_IMPORTED]

    def _changed_late(self, paths: list[Path | None]) -> list[str]:
        """Python may have read these before they were saved. In a notebook, editing as it runs is the rule."""
        if not self.script.is_main:
            return []
        try:
            began = _process_start() + _CLOCK_SLACK_SECONDS
            return [self._name(path) for path in paths if path and began < path.stat().st_mtime <= time.time()]
        except (OSError, psutil.Error):
            return []


def _process_start() -> float:
    created = psutil.Process().create_time()
    if sys.platform == "linux":  # where that is rounded to the second of the boot
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + created - psutil.boot_time()
    return created


def _start_of_file(path: Path, left_out: list[str]) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_SCRIPT_CHARS + 1)
    if "\0" in text:
        left_out.append("the script (binary)")
        return ""
    return _whole_lines(text, left_out)


def _latest_cells(script: Script, left_out: list[str]) -> str:
    mark = f"{CELL_MARK}\n" if script.name == "notebook" else ""
    kept: list[str] = []
    room = MAX_SCRIPT_CHARS
    for cell in reversed(script.cells):
        text = f"{mark}{cell.rstrip()}\n"
        room -= len(text) + 1
        if room < 0 and kept:
            left_out.append(f"the first {len(script.cells) - len(kept):,} cells (too long)")
            break
        kept.append(text)
    return _whole_lines("\n".join(reversed(kept)), left_out)


def _whole_lines(text: str, left_out: list[str]) -> str:
    """A cut inside a line could leave a part of a secret that nothing recognises."""
    if len(text) <= MAX_SCRIPT_CHARS:
        return text
    text = text[: text.rfind("\n", 0, MAX_SCRIPT_CHARS) + 1]
    lines = text.count("\n")
    left_out.append(f"the script after line {lines:,} (too long)")
    return text


def _digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    except OSError:
        return ""
