"""Walks folders and finds the runs in them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from .source import Listing, Source, list_folder


def discover(root: Path, find: Callable[[Listing], list[Source]], problems: list[str]) -> Iterator[Source]:
    """`find` gives the runs of one folder. Links are followed, but no folder twice."""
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
        sources = find(Listing(folder, files, folders))
        yield from sources
        owned = {path for source in sources for path in source.owns}
        for below in reversed(folders):
            if below in owned:
                continue
            if not below.is_symlink():
                real.append(below)
            elif not root.resolve().is_relative_to(below.resolve()):  # a link upwards would pull in the neighbours
                linked.append(below)
