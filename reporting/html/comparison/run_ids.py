"""How links and the page's address refer to a run."""

import hashlib
import os
from collections import Counter

from ...analysis.comparison.ranking import Entry


def run_ids(entries: list[Entry]) -> list[str]:
    """A short id for each entry, from its path: its place and even its name change when runs are added."""
    ids, seen = [], Counter[str]()
    for entry in entries:
        where = f"{os.path.abspath(entry.run.path)}\0{entry.run.key}" if entry.run.path else entry.name
        digest = hashlib.blake2s(where.encode(errors="backslashreplace"), digest_size=4).hexdigest()
        seen[digest] += 1
        ids.append(digest if seen[digest] == 1 else f"{digest}-{seen[digest]}")
    return ids
