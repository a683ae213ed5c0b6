"""What a reader is shown of a folder, and what it says of it before it reads anything."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..run_data import RunData
from .parsing.text import decode

_HEAD_BYTES = 2**16
_NEVER_LOGS = {".html", ".py", ".ipynb", ".md", ".png", ".jpg", ".jpeg", ".wav", ".npy", ".npz", ".damaged"}
_NEVER_RUNS = frozenset({"__pycache__", "node_modules", "site-packages"})
_PATIENCE = 300  # files with one ending that are looked into before the rest are taken for a data set


@dataclass
class Source:
    """The files of one run, and how to read them."""

    path: Path  # the run's folder, or its one file
    files: list[Path]
    read: Callable[[], RunData]
    owns: list[Path] = field(default_factory=list)  # sub-folders that belong to this run and are no runs themselves
    is_store: bool = False


@dataclass
class Listing:
    folder: Path
    files: list[Path]  # those that no reader has claimed yet
    folders: list[Path]
    asked_for: bool = False  # the user named the one file
    _heads: dict[Path, tuple[bytes, str]] = field(default_factory=dict)

    def claim(self, test: Callable[[Path], object]) -> list[Path]:
        """Takes the files that pass the test away from the readers that come later."""
        claimed, misses = [], Counter[str]()
        for file in self.files:
            if (
                self.asked_for
                or (file.suffix.lower() not in _NEVER_LOGS and misses[file.suffix] < _PATIENCE)
                or "log" in file.stem
            ):
                if test(file):
                    claimed.append(file)
                else:
                    misses[file.suffix] += 1
        taken = set(claimed)
        self.files = [file for file in self.files if file not in taken]
        return claimed

    def raw_head(self, file: Path) -> bytes:
        return self._head(file)[0]

    def head(self, file: Path) -> str:
        """The start of a text file, and nothing for any other."""
        return self._head(file)[1]

    def _head(self, file: Path) -> tuple[bytes, str]:
        if file not in self._heads:
            try:
                with open(file, "rb") as stream:
                    raw = stream.read(_HEAD_BYTES)
            except OSError:
                raw = b""
            is_store = raw.startswith(b'{"_default": {')
            text = decode(raw[: 300 if is_store else None]) if b"\0\0\0\0" not in raw[:64] else ""
            self._heads[file] = raw[:64], "" if text.count("\0") > 4 else text
        return self._heads[file]


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_file():
                    files.append(entry.name)
                elif entry.is_dir() and not entry.name.startswith(".") and entry.name not in _NEVER_RUNS:
                    folders.append(entry.name)
            except OSError:  # a link that leads to itself
                continue
    return [folder / name for name in sorted(files)], [folder / name for name in sorted(folders)]
