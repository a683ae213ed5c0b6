"""Where each run lies, in terms of the paths that were asked for: a report need not tell more."""

import os
from pathlib import Path


def prefixes(paths: list[Path]) -> list[Path]:
    """For each of several paths, as much of its end as tells it from the others. One path needs none."""
    whole = [Path(os.path.abspath(path)).parts[1:] for path in paths]
    length = 0
    while len({parts[max(0, len(parts) - length) :] for parts in whole}) < len(set(whole)):
        length += 1
    return [Path(*parts[max(0, len(parts) - length) :]) for parts in whole]


def location(found: Path, asked: Path, prefix: Path) -> str:
    """The path of a run that was found at or under `asked`."""
    relative = prefix / os.path.relpath(found, asked)
    return relative.as_posix() if relative.parts else os.path.basename(os.path.abspath(found))
