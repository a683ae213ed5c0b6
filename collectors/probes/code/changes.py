"""How a working tree differs from its commit, staged or not, without what must not or cannot be kept."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ...store.secrets import MASK, Masker, holds_secrets, mask_patch
from .git import Git, GitError
from .notebooks import notebook_patch

MAX_DIFF_CHARS = 200_000
MAX_PATCH_CHARS = 60_000  # of one file, so that a regenerated table does not crowd out the code
_MOST_FILES = 200
_MOST_NOTEBOOKS = 10
_LARGEST_FILE = 2**20
_LARGEST_NOTEBOOK = 20 * 2**20
_NAMES_LISTED = 10
_FIELDS_BEFORE_PATH = {"1": 8, "2": 9, "u": 10}  # in a line of `git status --porcelain=v2`
_NEXT_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_NAME = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$', re.MULTILINE)
_BINARY = re.compile(r"^Binary files ", re.MULTILINE)
_CHECKSUMS = re.compile(r"^index .*\n", re.MULTILINE)


class _Change(NamedTuple):
    path: str
    old_path: str
    old_blob: str  # empty for a new file
    is_submodule: bool


@dataclass
class Changes:
    """What git says of a working tree."""

    commit: str | None = None
    dirty: bool | None = None
    diff: str = ""
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # the files, by reason
    notebooks: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # of the files that changed, with a renamed one's old path
    is_masked: bool = False  # whether the diff lost a secret

    def left_out(self) -> list[str]:
        """A phrase for each reason."""
        outputs = [f"the outputs in {listed(self.notebooks)}"] if self.notebooks else []
        return [f"changes to {listed(files)} ({reason})" for reason, files in self.skipped.items()] + outputs


def listed(names: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(names[:_NAMES_LISTED]) + more


def read_changes(git: Git, masker: Masker) -> Changes:
    """Raises `GitError` where git does not answer."""
    git.turn_off_filters()
    commit, changed = _status(git)
    found = Changes(commit)
    # Of very many, code comes first.
    changed.sort(key=lambda change: not change.path.endswith((".py", ".ipynb")))
    for change in changed[_MOST_FILES:]:
        found.skipped["too many files"].append(change.path)
    changed = changed[:_MOST_FILES]
    filtered = _filtered(git, [change.path for change in changed if not _is_notebook(change)])
    found.dirty = any(change.path not in filtered for change in changed)  # without its filter, git cannot tell
    found.paths = list(dict.fromkeys(path for change in changed for path in (change.old_path, change.path)))
    plain, notebooks = [], []
    for change in changed:
        if reason := _why_skipped(git, change, filtered):
            found.skipped[reason].append(change.path)
        elif _is_notebook(change):
            notebooks.append(change)
        else:
            plain += [change.old_path, change.path]
    patches = _patches(git, commit, list(dict.fromkeys(plain))) + _notebook_patches(git, notebooks, found)
    found.diff = _joined(patches, found, masker)
    return found


def _status(git: Git) -> tuple[str | None, list[_Change]]:
    options = "--porcelain=v2", "-z", "--branch", "--untracked-files=no", "--ignore-submodules=untracked"
    lines = git.fields("-c", "status.renames=true", "status", *options)
    if not lines:  # which must not pass for a clean tree
        raise GitError("git gave no answer")
    entries = iter(lines)
    commit, changed = None, []
    for entry in entries:
        if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
            commit = entry.rpartition(" ")[2]
        elif entry[0] in _FIELDS_BEFORE_PATH:
            *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])
            blob = fields[8 if entry[0] == "u" else 6]
            old_path = next(entries) if entry[0] == "2" else path
            changed.append(_Change(path, old_path, blob if blob.strip("0") else "", fields[2].startswith("S")))
    return commit, changed


def _filtered(git: Git, paths: list[str]) -> set[str]:
    """Those that git stores in another form than they have on disk, as with git-lfs or git-crypt."""
    fields = git.fields("check-attr", "-z", "filter", "--", *paths) if paths and git.filters else []
    return {path for path, name in zip(fields[::3], fields[2::3], strict=True) if name in git.filters}


def _is_notebook(change: _Change) -> bool:
    return any(".ipynb" in os.path.basename(path).lower() for path in (change.path, change.old_path))


def _why_skipped(git: Git, change: _Change, filtered: set[str]) -> str:
    path = git.folder / change.path
    if holds_secrets(change.path) or holds_secrets(change.old_path):
        return "may hold secrets"
    if change.path in filtered:
        return "stored through a git filter"
    if change.is_submodule:
        return "a submodule"
    if _is_notebook(change) and path.is_symlink():
        return "a link"
    if path.is_file() and path.lstat().st_size > (_LARGEST_NOTEBOOK if _is_notebook(change) else _LARGEST_FILE):
        return "too large"
    return ""


def _patches(git: Git, commit: str | None, paths: list[str]) -> list[str]:
    """One for each file. Unlike `git diff`, `diff-index` never refreshes the index, which would lock it."""
    if not paths:
        return []
    base = commit or git.output("hash-object", "-t", "tree", "--stdin").decode().strip()  # the empty tree
    options = "--patch", "--find-renames", "--irreversible-delete", "--no-ext-diff", "--no-textconv", "--no-color"
    text = git.output("diff-index", *options, base, "--", *paths).decode(errors="replace")
    # A path also stands for all below it, where a folder has taken a file's place.
    patches = _NEXT_FILE.split(text)[1:]
    return [patch for patch in patches if not holds_secrets(_name_of(patch)) and ".ipynb" not in _name_of(patch)]


def _notebook_patches(git: Git, notebooks: list[_Change], found: Changes) -> list[str]:
    patches = []
    for change in notebooks[:_MOST_NOTEBOOKS]:
        path = git.folder / change.path
        old = git.output("cat-file", "blob", change.old_blob) if change.old_blob else b""
        try:
            patches.append(notebook_patch(change.path, old, path.read_bytes() if path.is_file() else b""))
            found.notebooks.append(change.path)
        except (OSError, ValueError) as error:
            found.skipped[getattr(error, "strerror", None) or str(error)].append(change.path)
    for change in notebooks[_MOST_NOTEBOOKS:]:
        found.skipped["too many files"].append(change.path)
    return list(filter(None, patches))


def _joined(patches: list[str], found: Changes, masker: Masker) -> str:
    """The shortest patches that fit. Of another, the header stays: its checksum tells two versions apart."""
    room, kept = MAX_DIFF_CHARS, {}
    for patch in sorted(patches, key=len):
        if _BINARY.search(patch):
            found.skipped["binary or too large"].append(_name_of(patch))
            kept[patch] = patch
        elif len(patch) > min(room, MAX_PATCH_CHARS):
            found.skipped["too large"].append(_name_of(patch))
            kept[patch] = patch.partition("\n--- ")[0] + "\n"
        else:
            kept[patch] = _CHECKSUMS.sub("", patch, count=1)
        room -= len(kept[patch])
    diff = masker.settled(lambda: "".join(mask_patch(kept[patch], _name_of(patch), masker) for patch in patches))
    found.is_masked = diff.count(MASK) > sum(kept[patch].count(MASK) for patch in patches)
    return diff


def _name_of(patch: str) -> str:
    name = _NAME.match(patch)
    return name[1] if name else ""
