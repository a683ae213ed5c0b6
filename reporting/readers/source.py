"""What a reader says of a folder before it reads anything."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..run_data import RunData

Progress = Callable[[int], object] | None


@dataclass
class Source:
    """The files of one run, and how to read them."""

    path: Path  # the run's folder, or its one file
    files: list[Path]
    read: Callable[[], RunData]
    owns: list[Path] = field(default_factory=list)  # sub-folders that belong to this run and are no runs themselves
