"""Checksums of the tracked files as they are on disk, which stay the same when the changes are committed."""

import hashlib
import os

from .changes import Changes
from .git import Git, GitError

_SHA256_DIGITS = 64


def file_checksums(git: Git, changes: Changes) -> dict[str, str]:
    """Git's checksum of each file's content. Empty where a change was masked or left out: one could confirm a guess."""
    if not changes.commit or changes.skipped or changes.is_masked:
        return {}
    algorithm = "sha256" if len(changes.commit) == _SHA256_DIGITS else "sha1"
    try:
        entries = (entry.partition("\t") for entry in git.fields("ls-tree", "-r", "-z", changes.commit))
        checksums = {path: facts.rpartition(" ")[2] for facts, _, path in entries}
        for name in changes.paths:
            checksums.pop(name, None)
            path = git.folder / name
            if path.is_symlink() or path.is_file():
                content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
                blob = b"blob %d\0%b" % (len(content), content)
                checksums[name] = hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest()
    except (GitError, OSError):  # the commit and the diff are still worth keeping
        return {}
    return checksums


def tree_digest(checksums: dict[str, str]) -> str:
    """One checksum for all of those, or empty if there are none."""
    listing = "".join(f"{name}\0{checksums[name]}\0" for name in sorted(checksums))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()[:16] if listing else ""
