"""Where one run is stored, as plain data."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Source:
    """The files of one run and their format. It holds only plain data, so another process can read it."""

    format: str  # the `__name__` of the module whose `read` takes it
    path: Path  # the run's folder, or its one file
    files: list[Path]
    key: str = ""  # which run, where the path holds several
    details: dict[str, Any] = field(default_factory=dict)  # whatever else `find` has to tell `read`
    owns: list[Path] = field(default_factory=list)  # sub-folders that belong to this run and are no runs themselves
    joined: list["Source"] = field(default_factory=list)  # other logs of the same run
    name: str = ""  # replaces the name that the reader gives
    stands_alone: bool = False  # a tracker's whole record of a run, which the logs beside it are no part of
    settings: list[Path] = field(default_factory=list)  # files of parameters beside another tool's log
    shared_settings: list[Path] = field(default_factory=list)  # those of them that other runs may claim as well

    @property
    def identity(self) -> tuple[Path, str]:
        """Equal for two sources of the same run, however their paths are spelled."""
        return self.path.resolve(), self.key

    @property
    def all_files(self) -> list[Path]:
        """Its own files, and those of the logs joined to it."""
        return self.files + [file for other in self.joined for file in other.all_files]

    def size(self) -> int:
        """The bytes of its own files, less any that have gone."""
        total = 0
        for file in self.files:
            with contextlib.suppress(OSError):
                total += file.stat().st_size
        return total
