"""What a format is shown of a folder, so that it can claim its own files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .parsing.text import decode

_HEAD_BYTES = 2**16
_NEVER_LOGS = {".html", ".py", ".ipynb", ".md", ".png", ".jpg", ".jpeg", ".wav", ".npy", ".npz", ".damaged"}
_NEVER_RUNS = frozenset({"__pycache__", "node_modules", "site-packages"})
_MOST_MISSES = 300  # files of one family in a row that are no logs, before the rest are taken for a data set
_SERIES = 100  # more names than this that differ only in their numbers are a family of their own
_DIGITS = re.compile(r"\d+")
_KNOWN_NAME = re.compile(r"(^|_)(logs|host|devices)\.json$|^(result|trainer_state)\.json$|^metrics\.csv$|tfevents")
_LOG_LIKE_NAME = re.compile(r"log|metric|history|progress|result|train|gpu|smi", re.IGNORECASE)


@dataclass
class Listing:
    """One folder's files and sub-folders, with the start of each file read at most once."""

    folder: Path
    files: list[Path]
    folders: list[Path]
    asked_for: bool = False  # the user named the one file
    set_aside: list[Path] = field(default_factory=list)  # sub-folders in which a format knows that there is no run
    notes: list[str] = field(default_factory=list)  # on what a format found here and left out
    _taken: set[Path] = field(default_factory=set)
    _heads: dict[Path, tuple[bytes, str]] = field(default_factory=dict)

    def claim(self, test: Callable[[Path], object]) -> list[Path]:
        """Takes the files that pass the test away from the readers that come later."""
        claimed = []
        for family in self._families:
            misses = 0
            for file in family:
                if file in self._taken:
                    continue
                if test(file):
                    claimed.append(file)
                    misses = 0
                elif (misses := misses + 1) == _MOST_MISSES:
                    break
        self._taken.update(claimed)
        return sorted(claimed)

    @cached_property
    def _families(self) -> list[list[Path]]:
        """Files grouped by their names, so that a data set cannot use up the patience that a log beside it needs."""
        shapes: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            shapes[_DIGITS.sub("0", file.name)].append(file)
        families: dict[object, list[Path]] = defaultdict(list)
        for shape, files in shapes.items():
            ending = os.path.splitext(shape)[1].lower()
            if ending in _NEVER_LOGS and not self.asked_for:
                continue
            is_apart = len(files) > _SERIES or _KNOWN_NAME.search(shape)
            families[shape if is_apart else (ending, bool(_LOG_LIKE_NAME.search(shape)))] += files
        return list(families.values())

    def raw_head(self, file: Path) -> bytes:
        """The first 64 bytes of a file."""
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
    """A folder's files, and those of its sub-folders that could hold runs."""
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
