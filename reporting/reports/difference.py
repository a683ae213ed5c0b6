"""A difference as `--json` writes it. docs/differences.md lists the keys."""

from typing import Any

from ..analysis.comparison.difference import Difference
from ..analysis.comparison.difference.sentences import what_came_of_it, what_changed

_KINDS = ("params", "model", "packages", "settings", "hardware", "bookkeeping")


def difference_numbers(difference: Difference) -> dict[str, Any]:
    """Every part of the difference, with nothing left out for length."""
    code = difference.code
    return {
        "baseline": sorted(entry.name for entry in difference.old.entries),
        "candidate": sorted(entry.name for entry in difference.new.entries),
        "summary": f"{what_changed(difference)} {what_came_of_it(difference)}".strip(),
        **{kind: difference.facts.differing.get(kind, []) for kind in _KINDS},
        "unknown": difference.facts.unknown,
        "code": {
            "state": code.state,
            "commits": list(code.commits),
            "files": code.files,
            "diff": code.diff,
            "uncommitted": list(code.uncommitted),
            "notes": code.notes,
        },
        "phases": difference.phases,
        "slower_lines": difference.slower_lines,
        "curves": difference.parting,
    }
