"""Where each run lies, in terms of the paths that were asked for: a report need not tell more."""

import os
import re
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


def without_folder(messages: list[str], asked: Path) -> list[str]:
    """The messages, with absolute paths at or under what was asked for made relative to it."""
    if not messages:
        return messages
    folder = asked if asked.is_dir() else asked.parent
    spellings = sorted({os.path.abspath(folder), os.path.realpath(folder)} - {os.sep}, key=len, reverse=True)
    if folder.is_absolute() and ".." in folder.parts:
        spellings.insert(0, str(folder))
    if not spellings:
        return messages
    start = rf"(?<![\w./-])(?:{'|'.join(map(re.escape, spellings))})"
    path = re.compile(rf"{start}(?:({re.escape(os.sep)})|(?![\w.-]))")
    name = os.path.basename(os.path.abspath(folder))
    return [path.sub(lambda found: "" if found[1] else name, message) for message in messages]
