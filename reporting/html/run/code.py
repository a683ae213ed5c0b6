"""What ran: the commit and its uncommitted changes, the script, the settings and the packages."""

import difflib
from dataclasses import dataclass
from itertools import pairwise

from ...analysis.trainings import attempt_label
from ...model import units
from ...model.code import Code
from ...model.run_data import RunData
from ..diffs import FileDiff, file_diffs
from ..excerpts import Excerpt, excerpt
from ..page import Page, Section

TITLE = "Code"
_MOST_RESTARTS = 5
_MOST_SCRIPT_LINES = 5000  # also for comparing two, which takes quadratic time at worst


@dataclass
class Restart:
    """An attempt that ran other code than the one before it."""

    sentence: str
    files: list[FileDiff]


@dataclass
class CodeView:
    """The code of the last attempt, and how earlier ones differed."""

    whose: str
    facts: list[tuple[str, str]]
    cautions: list[str]
    settings: Excerpt
    files: list[FileDiff]
    script: str
    lines: list[str]
    line_count: int
    packages: list[tuple[str, str]]
    restarts: list[Restart]
    left_out: list[str]


def build(run: RunData, page: Page) -> Section | None:
    """Left out where no code was recorded."""
    codes = [(worker.attempt, worker.code) for worker in run.workers if worker.code]
    if not codes:
        return None
    attempt, code = codes[-1]
    changed = [
        (earlier, number, later) for (_, earlier), (number, later) in pairwise(codes) if _changed(earlier, later)
    ]
    lines = code.text.removesuffix("\n").split("\n") if code.text else []
    left_out = list(code.left_out)
    if run.code_withheld:
        left_out.insert(0, "the script's text and the diff (--no-code)")
    if len(changed) > _MOST_RESTARTS:
        left_out.append(f"what changed at {units.count(len(changed) - _MOST_RESTARTS, 'earlier restart')}")
    if len(lines) > _MOST_SCRIPT_LINES:
        left_out.append(f"the script after line {_MOST_SCRIPT_LINES:,} (--json has it)")
    view = CodeView(
        whose=f"This is what {attempt_label(run, attempt)} ran." if changed else "",
        facts=_facts(code),
        cautions=_cautions(code),
        settings=excerpt(code.settings, "settings", "--json has"),
        files=file_diffs(code.diff),
        script=code.script,
        lines=lines[:_MOST_SCRIPT_LINES],
        line_count=len(lines),
        packages=list(code.packages.items()),
        restarts=[_restart(attempt_label(run, number), old, new) for old, number, new in changed[-_MOST_RESTARTS:]],
        left_out=left_out,
    )
    return Section(view, "run/code.html", "code")


def _facts(code: Code) -> list[tuple[str, str]]:
    tree = {True: "dirty: it had uncommitted changes", False: "clean", None: ""}[code.dirty]
    commit = code.commit or ("" if code.dirty is None else "none yet")
    facts = [("script", code.script), ("commit", commit), ("working tree", tree), ("job", code.job or "")]
    return [(name, value) for name, value in facts if value]


def _cautions(code: Code) -> list[str]:
    if not code.changed_late:
        return []
    return [f"Saved after the process began, so what ran may be older: {units.listing(code.changed_late)}."]


def _changed(old: Code, new: Code) -> list[str]:
    """What differs between two attempts, each as a phrase."""
    found = []
    if old.commit and new.commit and old.commit != new.commit:
        found.append(f"the commit (from {old.commit[:10]} to {new.commit[:10]})")
    if old.script_digest and new.script_digest and old.script_digest != new.script_digest:
        found.append("the script")
    if None not in (old.dirty, new.dirty) and old.diff_digest != new.diff_digest:
        found.append("the uncommitted changes")
    unset = {name: "not set" for name in old.settings | new.settings if name.isupper()}  # environment variables
    for before, after in ((old.packages, new.packages), (unset | old.settings, unset | new.settings)):
        shared = (name for name in after if name in before and before[name] != after[name])
        found += [f"{name} (from {before[name]} to {after[name]})" for name in shared]
    return found + [name for name, digest in new.file_digests.items() if old.file_digests.get(name, digest) != digest]


def _restart(label: str, old: Code, new: Code) -> Restart:
    files = []
    if old.text and new.text:
        before, after = (code.text.splitlines()[:_MOST_SCRIPT_LINES] for code in (old, new))
        files = file_diffs("\n".join(difflib.unified_diff(before, after, old.script, new.script, lineterm="")))
    if old.diff_digest != new.diff_digest:
        earlier = [file for file in file_diffs(old.diff) if not (files and file.name == old.script)]
        for file in earlier:
            file.note, file.is_open = "uncommitted changes until then", False
        files += earlier
    return Restart(f"{label.capitalize()} changed {units.listing(_changed(old, new), 10)}.", files)
