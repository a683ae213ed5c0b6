"""Turns two diffs against one commit into the diff from the one working tree to the other.

The commit's files are not at hand. But the trees differ only where a diff has a hunk, and hunks quote those lines.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+\d{1,12}(?:,\d{1,12})? @@")
_NAMES = re.compile(r'diff --git "?a/(.*?)"? "?b/(.*?)"?$')
_LONGEST_HEADER = 1000
_CONTEXT = 3


@dataclass
class Hunk:
    """Lines of the commit's file from number `start` on, and what stands in their place."""

    start: int
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


@dataclass
class Patch:
    """What one diff does to one file."""

    name: str  # in the working tree
    lines: list[str] = field(default_factory=list)  # as git wrote them
    hunks: list[Hunk] = field(default_factory=list)

    def says(self, start: str) -> bool:
        """Whether a line of git's own begins so. Those of the file begin with a sign or a space."""
        return any(line.startswith(start) for line in self.lines)

    @property
    def lacks_text(self) -> bool:
        """Whether the file's lines changed but were not kept: it is binary, too large or deleted."""
        return not self.hunks and (self.says("index ") or self.says("deleted file"))


def patches_of(diff: str) -> dict[str, Patch]:
    """The files of a diff in git's format, by their names in the commit."""
    patches: dict[str, Patch] = {}
    patch = None
    for line in diff.removesuffix("\n").split("\n"):
        if names := _NAMES.match(line[:_LONGEST_HEADER]):
            patch = patches[names[1]] = Patch(names[2])
        if patch is None:
            continue
        patch.lines.append(line)
        if numbers := _HUNK.match(line):
            # A hunk that only adds is numbered by the line before it.
            patch.hunks.append(Hunk(int(numbers[1]) + (1 if numbers[2] == "0" else 0)))
        elif patch.hunks:
            if line[:1] in ("-", " ", ""):
                patch.hunks[-1].before.append(line[1:])
            if line[:1] in ("+", " ", ""):
                patch.hunks[-1].after.append(line[1:])
    return patches


def between_patches(name: str, old: Patch | None, new: Patch | None) -> list[str]:
    """One file's diff from the old working tree to the new, in git's format. Empty where it is the same in both."""
    if old and new and old.lines == new.lines:
        return []
    if new and not old:
        return new.lines
    assert old
    other = new or Patch(name)
    header = [f"diff --git a/{old.name} b/{other.name}"]
    is_added = old.says("new file") or other.says("new file")
    in_old, in_new = (not one.says("deleted file") if one else not is_added for one in (old, new))
    if in_old != in_new:
        header.append("new file" if in_new else "deleted file")
    elif old.name != other.name:
        header.append(f"rename from {old.name}")
    elif old.says("Binary files") or other.says("Binary files"):
        header.append("Binary files differ")
    elif old.says("new mode") != other.says("new mode"):
        header.append("new mode")
    if old.lacks_text or other.lacks_text:
        return header
    hunks = list(_hunks_between(old.hunks, other.hunks))
    return header + hunks if hunks or len(header) > 1 else []


def between_texts(old_name: str, old: str, new_name: str, new: str) -> list[str]:
    """The diff between two whole files, in git's format. Empty where their lines are the same."""
    before, after = (text.removesuffix("\n").split("\n") for text in (old, new))
    hunks = list(_unified(before, after, 1, 1))
    renamed = [f"rename from {old_name}"] if old_name != new_name else []
    return [f"diff --git a/{old_name} b/{new_name}", *renamed, *hunks] if hunks else []


def _hunks_between(old: list[Hunk], new: list[Hunk]) -> Iterator[str]:
    old_shift = new_shift = 0  # how far earlier hunks have moved the lines
    for start, quoted in _stretches(old + new):
        before, after = _applied(old, start, quoted), _applied(new, start, quoted)
        yield from _unified(before, after, start + old_shift, start + new_shift)
        old_shift += len(before) - len(quoted)
        new_shift += len(after) - len(quoted)


def _stretches(hunks: list[Hunk]) -> list[tuple[int, list[str]]]:
    """The unbroken stretches of the commit's file that the hunks quote, each with its first line's number."""
    found: list[tuple[int, list[str]]] = []
    for hunk in sorted(hunks, key=lambda hunk: hunk.start):
        if found and hunk.start <= (end := found[-1][0] + len(found[-1][1])):
            found[-1][1].extend(hunk.before[end - hunk.start :])
        else:
            found.append((hunk.start, list(hunk.before)))
    return found


def _applied(hunks: list[Hunk], start: int, quoted: list[str]) -> list[str]:
    lines = list(quoted)
    for hunk in reversed(hunks):
        if 0 <= (place := hunk.start - start) <= len(quoted):
            lines[place : place + len(hunk.before)] = hunk.after
    return lines


def _unified(old: list[str], new: list[str], old_start: int, new_start: int) -> Iterator[str]:
    """As `difflib.unified_diff`, for stretches that begin at these line numbers."""
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        old_range = _range(old_start + first[1], last[2] - first[1])
        new_range = _range(new_start + first[3], last[4] - first[3])
        yield f"@@ -{old_range} +{new_range} @@"
        for kind, old_from, old_to, new_from, new_to in group:
            if kind == "equal":
                yield from (f" {line}" for line in old[old_from:old_to])
            else:
                yield from (f"-{line}" for line in old[old_from:old_to])
                yield from (f"+{line}" for line in new[new_from:new_to])


def _range(start: int, count: int) -> str:
    return f"{start if count else start - 1},{count}"
