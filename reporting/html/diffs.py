"""A unified diff as the page shows it: file by file, with numbered lines. templates/diff.html draws it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_LINES = 4000  # a browser lays this many out without a pause
_LONGEST_LINE = 1000
_OPEN_LINES = 200  # files are open at first until they add up to this
_HUNK = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_GIT_NAME = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
_NOTES = {
    "new file": "new",
    "deleted file": "deleted",
    "rename from ": "renamed",
    "new mode": "permissions changed",
    "Binary files": "binary",
}


class DiffLine(NamedTuple):
    """`kind` is "added", "removed", "hunk", or empty for context."""

    kind: str
    number: int | None  # in the new file, or for a removed line in the old
    text: str


@dataclass
class FileDiff:
    """The changes to one file."""

    name: str
    note: str = ""
    lines: list[DiffLine] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    unshown: int = 0
    is_open: bool = False


def file_diffs(diff: str) -> list[FileDiff]:
    """Takes git's format, and that of `difflib.unified_diff`. Very long lines and very many are cut."""
    files: list[FileDiff] = []
    old = new = old_left = new_left = 0
    in_git_header = False
    for line in diff.split("\n"):
        line = line.removesuffix("\r")
        # Inside a hunk, a removed "-- comment" must not pass for the next file's name.
        if (old_left > 0 or new_left > 0) and line[:1] in ("+", "-", " ", ""):
            kind = {"+": "added", "-": "removed"}.get(line[:1], "")
            files[-1].lines.append(DiffLine(kind, old if kind == "removed" else new, _clipped(line)))
            if kind != "added":
                old, old_left = old + 1, old_left - 1
            if kind != "removed":
                new, new_left = new + 1, new_left - 1
        elif line.startswith("diff --git "):
            name = _GIT_NAME.match(line[:_LONGEST_LINE])
            files.append(FileDiff(name[1] if name else _clipped(line)))
            old_left, new_left, in_git_header = 0, 0, True
        elif hunk := _HUNK.match(line):
            files = files or [FileDiff("")]
            files[-1].lines.append(DiffLine("hunk", None, _clipped(line)))
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            in_git_header = False
        elif in_git_header:
            files[-1].note = files[-1].note or _note(line)
        elif line.startswith("--- "):
            files.append(FileDiff(_name(line)))
        elif line.startswith("+++ ") and files and _name(line) not in ("", "/dev/null"):
            files[-1].name = _name(line)
    return _fitted(files)


def _fitted(files: list[FileDiff]) -> list[FileDiff]:
    shown = opened = 0
    for file in files:
        kinds = [line.kind for line in file.lines]
        file.added, file.removed = kinds.count("added"), kinds.count("removed")
        file.lines = file.lines[: _MOST_LINES - shown]
        file.unshown = len(kinds) - len(file.lines)
        shown += len(file.lines)
        file.is_open = opened + len(file.lines) <= _OPEN_LINES or len(files) == 1
        opened += len(file.lines) if file.is_open else 0
    return files


def _note(header: str) -> str:
    return next((note for start, note in _NOTES.items() if header.startswith(start)), "")


def _name(header: str) -> str:
    return _clipped(re.sub(r"^[ab]/", "", header[4:].partition("\t")[0]))


def _clipped(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
