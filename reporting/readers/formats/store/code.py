"""The code that each attempt ran, and the user's notes and tags. The trials of a sweep share what is equal."""

import functools
import hashlib
import sys
from typing import Any

from collectors.store.schema import CODE, NOTES, Record

from ....model.code import Code
from ....model.run_data import RunData
from ...limits import escape_surrogates

_PARTS = {"script": "the script", "changes": "the uncommitted changes"}
_TEXTS = ("name", "text", "diff", "list", "commit", "tree")


class CodeLog:
    """A store's `code` records, by the id of their capture and the name of their part."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], dict[str, Any]] = {}

    def add(self, record: Record) -> None:
        """A later record replaces an earlier, as when more of it has been masked."""
        data = record["data"]
        part: dict[str, Any] = {key: sys.intern(escape_surrogates(data[key])) for key in _TEXTS if data.get(key)}
        part |= {key: _texts(data.get(key)) for key in ("left_out", "changed_late")}
        part["dirty"] = data["dirty"] if type(data.get("dirty")) is bool else None
        for key in ("file_digests", "tracked_digests"):
            part[key] = {escape_surrogates(name): str(one) for name, one in data.get(key, {}).items()}
        self._parts[str(data["id"]), str(record["name"])] = part

    def part(self, capture: str, name: str) -> dict[str, Any]:
        """Empty if it has not been written."""
        return self._parts.get((capture, name), {})


def add_code(run: RunData, log: CodeLog) -> None:
    """Gives each attempt's first rank the code that its provenance names."""
    for worker in run.workers:
        if not worker.rank and (facts := worker.provenance.get(CODE)):
            worker.code = _code(facts, log, worker.status == "running")


def add_notes(run: RunData) -> None:
    """Those of all attempts, since a restart's note adds to the story and does not undo it."""
    if given := [facts for worker in run.workers if (facts := worker.provenance.get(NOTES))]:
        run.notes = "\n\n".join(dict.fromkeys(text for facts in given for text in _texts(facts.get("notes")))) or None
        run.labels = list(dict.fromkeys(tag for facts in given for tag in _texts(facts.get("tags"))))


def _code(facts: dict[str, Any], log: CodeLog, is_running: bool) -> Code:
    parts = {name: log.part(str(facts.get("id")), name) for name in (*_PARTS, "packages")}
    script, changes = parts["script"], parts["changes"]
    why = "not written yet" if is_running else "the run ended before that was written"
    left_out = [f"{subject} ({why})" for name, subject in _PARTS.items() if not parts[name]]
    return Code(
        script=script.get("name", ""),
        text=script.get("text", ""),
        commit=changes.get("commit"),
        dirty=changes.get("dirty"),
        diff=changes.get("diff", ""),
        script_digest=_digest(script.get("text", "")),
        diff_digest=_digest(changes.get("diff", "")),
        file_digests=changes.get("file_digests", {}),
        tracked_digests=changes.get("tracked_digests", {}),
        tree=changes.get("tree", ""),
        left_out=left_out + [phrase for part in parts.values() for phrase in part.get("left_out", ())],
        changed_late=script.get("changed_late", []) + changes.get("changed_late", []),
        packages=_packages(parts["packages"].get("list", "")),
        settings=_settings(facts.get("settings")),
        job=escape_surrogates(str(facts["job"])) if facts.get("job") else None,
    )


def _settings(values: Any) -> dict[str, Any]:
    given = values if isinstance(values, dict) else {}
    return escape_surrogates({name: value for name, value in given.items() if isinstance(value, bool | int | str)})


def _texts(values: Any) -> list[str]:
    return [escape_surrogates(str(value)) for value in values] if isinstance(values, list) else []


@functools.lru_cache(maxsize=64)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""


@functools.lru_cache(maxsize=16)
def _packages(listing: str) -> dict[str, str]:
    return {name: version for name, _, version in (line.partition("==") for line in listing.splitlines())}
