"""How the code of two sides differs."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ....model import units
from ....model.code import Code
from ....model.run_data import RunData
from .patches import between_patches, between_texts, patches_of
from .sides import Side


@dataclass
class CodeDifference:
    """`state` is "different", "same", or "unknown" where what was recorded cannot tell."""

    state: str
    commits: tuple[str | None, str | None]
    files: list[str] = field(default_factory=list)  # that are known to differ
    diff: str = ""  # from the old side's code to the new one's, in git's format
    uncommitted: tuple[str, str] = ("", "")  # each side's own changes, where there is no common commit to join them by
    notes: list[str] = field(default_factory=list)
    only_script_known: bool = False  # it is the same, and there is no commit to tell about the rest

    @property
    def has_other_commit(self) -> bool:
        """Whether both commits are known, and differ."""
        return all(self.commits) and self.commits[0] != self.commits[1]


def code_differs(runs: Iterable[RunData]) -> bool:
    """Whether any two of the runs are known to have run different code. Code that was not recorded does not count."""
    versions = _versions(runs)
    return any(one.differs_from(other) for place, one in enumerate(versions) for other in versions[:place])


def code_difference(old: Side, new: Side) -> CodeDifference:
    """Of repeats that did not all run the same code, the commonest pair of versions that differ is compared."""
    olds, news = _versions(old.trainings) or [Code()], _versions(new.trainings) or [Code()]
    pairs = ((one, other) for one in olds for other in news)
    before, after = next((pair for pair in pairs if pair[0].differs_from(pair[1])), (olds[0], news[0]))
    found = CodeDifference("different", (before.commit, after.commit))
    for side in (old, new):
        if code_differs(side.trainings):
            found.notes.append(f"The runs of {side.name} did not all have the same code. One version stands for them.")
    if before.differs_from(after):
        _describe(found, before, after)
    else:
        found.state = "unknown" if any(map(_gap, olds + news)) else "same"
        found.only_script_known = all(one.script_digest and not (one.commit or one.changed_late) for one in olds + news)
        found.notes.append(_agreement(before, after))
    gaps = [list(dict.fromkeys(filter(None, map(_gap, versions)))) for versions in (olds, news)]
    found.notes += [f"{where[0].upper()}{where[1:]}, {text}." for where, text in _by_side(old, new, *gaps)]
    found.notes += [f"Left out {where}: {text}." for where, text in _by_side(old, new, before.left_out, after.left_out)]
    if found.state == "different" and any(run.code_withheld for run in (old.entries[0].run, new.entries[0].run)):
        found.notes.append("--no-code leaves the diff out.")
    found.notes = list(filter(None, found.notes))
    return found


def _by_side(old: Side, new: Side, of_old: list[str], of_new: list[str]) -> list[tuple[str, str]]:
    """The texts that hold on both sides, then those of each, with the words for where."""
    both = [text for text in of_old if text in of_new]
    own = [
        (f"in {side.name}", [text for text in texts if text not in both])
        for side, texts in ((old, of_old), (new, of_new))
    ]
    return [(where, "; ".join(texts)) for where, texts in [("on both sides", both), *own] if texts]


def _code_of(run: RunData) -> Code:
    """What is known of a run's code. Without `code=True` that is at most its commit."""
    if run.code:
        return run.code
    programs = (worker.provenance.get("program") for worker in reversed(run.workers))
    commits = (program.get("git_commit") for program in programs if isinstance(program, dict))
    return Code(commit=next((commit for commit in commits if isinstance(commit, str)), None))


def _versions(runs: Iterable[RunData]) -> list[Code]:
    """One for each state of the code that the runs recorded, the commonest first."""
    codes = [(_signature(code), code) for code in map(_code_of, runs)]
    by_signature = dict(codes)
    return [by_signature[signature] for signature, _ in Counter(signature for signature, _ in codes).most_common()]


def _signature(code: Code) -> tuple[object, ...]:
    return code.commit, code.dirty, code.script_digest, code.diff_digest, tuple(sorted(code.file_digests.items()))


def _gap(code: Code) -> str:
    """Why this record cannot vouch for all the code that ran, if it cannot."""
    if code.changed_late:
        return f"{units.listing(code.changed_late)} changed after the process began, so other code may have run"
    if code.commit and code.dirty is None:
        return "uncommitted changes were not recorded"
    if not code.commit:
        return "git did not say what the other files held" if code.script_digest else "no code was recorded"
    return "some uncommitted changes were not kept" if _unkept_changes(code) else ""


def _agreement(old: Code, new: Code) -> str:
    same = ["the script"] if old.script_digest and new.script_digest else []
    if old.has_same_files(new):
        same.append(f"all tracked files, though the commits differ ({str(old.commit)[:8]} and {str(new.commit)[:8]})")
    elif old.commit and new.commit:
        same.append(f"the commit ({old.commit[:8]})")
        if old.dirty and new.dirty:
            same.append("the uncommitted changes")
    return f"The same on both sides: {units.listing(same)}." if same else ""


def _describe(found: CodeDifference, old: Code, new: Code) -> None:
    """Fills in the files that differ, and the diff as far as it can be had."""
    files: dict[str, list[str]] = {}
    if old.script_digest and new.script_digest and old.script_digest != new.script_digest:
        has_texts = old.text and new.text
        files[new.script] = between_texts(old.script, old.text, new.script, new.text) if has_texts else []
    before, after = patches_of(old.diff), patches_of(new.diff)
    if old.script == new.script and old.text and new.text:  # it has just been compared whole
        before.pop(old.script, None)
        after.pop(new.script, None)
    if old.commit == new.commit and old.dirty is not None and new.dirty is not None:
        for name in before | after:
            # A file that one side left out of its diff would seem unchanged there.
            is_hidden = (name not in before and _left_out(name, old)) or (name not in after and _left_out(name, new))
            if not is_hidden and (lines := between_patches(name, before.get(name), after.get(name))):
                files[name] = files.get(name, []) + lines
    else:
        old_changes, new_changes = (
            "\n".join(line for one in side.values() for line in one.lines) for side in (before, after)
        )
        found.uncommitted = (old_changes, new_changes)
    if found.has_other_commit:
        first, second = (str(commit)[:8] for commit in found.commits)
        found.notes.append(f"The commits differ: git diff {first} {second} shows how.")
    tracked = [name for name in _unequal(old.tracked_digests, new.tracked_digests) if name not in files]
    if tracked:
        found.notes.append(f"Imported files that differ: {units.listing(tracked)}.")
    untracked = [name for name in _unequal(old.file_digests, new.file_digests) if name not in files]
    if untracked:
        found.notes.append(
            f"Files that git does not track differ, and their text is not kept: {units.listing(untracked)}."
        )
    found.files = [*files, *tracked, *untracked]
    found.diff = "\n".join(line for lines in files.values() for line in lines)
    if not (found.diff or tracked or untracked or found.has_other_commit) and (old.text or old.diff or new.diff):
        found.notes.append("The difference lies in what was masked or left out.")


def _unequal(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name, digest in old.items() if new.get(name, digest) != digest]


def _left_out(name: str, code: Code) -> bool:
    return any(re.search(rf" {re.escape(name)}[, ]| more \(", text) for text in _unkept_changes(code))


def _unkept_changes(code: Code) -> list[str]:
    """What was left out of the diff. A notebook's outputs are no code."""
    return [text for text in code.left_out if text.startswith("changes to ") and "only its outputs" not in text]
