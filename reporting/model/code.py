"""What an attempt ran: its script, the uncommitted changes, the packages and the settings that change results."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Code:
    """Runs that recorded the same text or packages share them, so change none in place."""

    script: str = ""  # its path in the repository, or else its name; "notebook" for a notebook's cells
    text: str = ""  # the script's; empty where it could not be had, and under --no-code
    commit: str | None = None
    dirty: bool | None = None  # whether tracked files differ from the commit; None where git did not say
    diff: str = ""  # from the commit to the working tree, in git's format; empty under --no-code
    # These tell whether two runs' code differs, also under --no-code. Each is empty where there was no such text.
    script_digest: str = ""
    diff_digest: str = ""
    file_digests: dict[str, str] = field(default_factory=dict)  # of the user's imported files that git does not track
    left_out: list[str] = field(default_factory=list)  # each completes "Left out: ..."
    changed_late: list[str] = field(default_factory=list)  # files that were saved after the process began
    packages: dict[str, str] = field(default_factory=dict)  # name -> version; empty where unknown
    settings: dict[str, Any] = field(default_factory=dict)
    job: str | None = None  # as in "Slurm 4711"
    tracked_digests: dict[str, str] = field(default_factory=dict)  # of the imported files that git tracks
    tree: str = ""  # a checksum of all tracked files as they were on disk; empty where unknown

    def has_same_files(self, other: "Code") -> bool:
        """Whether the commits differ and the tracked files do not, as when changes were committed between two runs."""
        return bool(self.tree) and self.tree == other.tree and self.commit != other.commit

    def differs_from(self, other: "Code") -> bool:
        """Whether the two are known to be different code. What only one of them recorded does not count."""
        known = [(self.script_digest, other.script_digest)]
        known += [(digest, other.file_digests.get(name, "")) for name, digest in self.file_digests.items()]
        if any(ours and theirs and ours != theirs for ours, theirs in known):
            return True
        if self.has_same_files(other):
            return False
        if self.commit and other.commit and self.commit != other.commit:
            return True
        return self.dirty is not None and other.dirty is not None and self.diff_digest != other.diff_digest
