"""Walks folders and finds the runs in them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from .source import Source

_NEVER_RUNS = frozenset({"__pycache__", "node_modules", "site-packages"})


def discover(
    root: Path, find: Callable[[Path, list[Path], list[Path]], list[Source]], problems: list[str]
) -> Iterator[Source]:
    """`find(folder, files, folders)` gives the runs of one folder. Links are followed, but no folder twice."""
    seen: set[tuple[int, int]] = set()
    real = [root]
    linked: list[Path] = []
    while real or linked:
        folder = (real or linked).pop()  # real paths first, so that a run is not named after a link such as "latest"
        try:
            status = folder.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            files, folders = list_folder(folder)
        except OSError as error:
            problems.append(f"{folder} cannot be read ({error.strerror})")
            continue
        sources = find(folder, files, folders)
        yield from sources
        owned = {path for source in sources for path in source.owns}
        for below in reversed(folders):
            if below in owned:
                continue
            if not below.is_symlink():
                real.append(below)
            elif not root.resolve().is_relative_to(below.resolve()):  # a link upwards would pull in the neighbours
                linked.append(below)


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
