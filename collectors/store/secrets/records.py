"""Which parts of a record are text to mask. A type of record that is not named here has all of its data masked."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..schema import CODE, Record
from .masker import Masker
from .names import is_secret

# These hold only numbers, the names of phases, and Runfolio's own words.
_WITHOUT_TEXT = frozenset({"version", "steps", "spans", "heartbeat", "usage", "gap"})
# The other fields of these are what a reader goes by, even if a password happens to be "finished".
_TEXT_FIELDS = {"attempt": ("name",), "status": ("reason", "error", "where"), "samples": ("execution_mode", "name")}
_SETTING = re.compile(r"\w[\w./-]{0,100}")
_SHORTEST_TOKEN = 16


def mask_record(record: Record, masker: Masker) -> Record:
    """The record as it may be stored."""
    kind, name, data = record["type"], record["name"], record["data"]
    if kind in _WITHOUT_TEXT or (kind, name) == ("provenance", "objective"):  # an objective is a metric's name
        return record
    masked: Any
    if kind == "block":
        if _are_numbers(data.values()):  # the usual block, without a call for each column
            return record
        masked = masker.settled(lambda: {key: masker.mask_metric(column, key) for key, column in data.items()})
    elif kind == "metric":
        (masked,) = masker.mask_metric([data], name)
    elif kind == "media":
        masked = masker.settled(lambda: _mask_media(data, name, masker))
    elif kind == "output":
        masked = dict(data)
        masked["text"] = masker.mask_after(masked.pop("before", ""), data["text"])
    elif kind == CODE:  # masked as source when it was gathered, but without the secrets among this run's parameters
        masked = data | {key: masker.mask_known(data[key]) for key in ("text", "diff") if key in data}
        masked["left_out"] = masker.mask(data.get("left_out", []))
    elif kind in _TEXT_FIELDS:
        masked = data | masker.mask({field: data[field] for field in _TEXT_FIELDS[kind] if field in data})
    else:
        masked = masker.mask(data, name)
    return {**record, "data": masked}


def mask_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]], name: str, masker: Masker) -> list[list[Any]]:
    """A table's text, masked under its column's name, or under the name in the cell before it. Other cells stay."""

    @functools.cache  # a column of labels has few different cells
    def masked(text: str, column: str, before: str) -> str:
        if before and is_secret(before, text):
            column = before
        if column.lower() == "token" and len(text) < _SHORTEST_TOKEN:  # in a table, these are a language model's
            column = "word"
        return masker.mask(text, f"{name}/{column}")

    return [
        [
            masked(cell, column, _name_in(row) if place else "") if isinstance(cell, str) else cell
            for place, (column, cell) in enumerate(zip(columns, row, strict=True))
        ]
        for row in rows
    ]


def _name_in(row: Sequence[Any]) -> str:
    """The first of two cells, if it could be the name of a setting."""
    return row[0] if len(row) == 2 and isinstance(row[0], str) and _SETTING.fullmatch(row[0]) else ""


def _mask_media(data: dict[str, Any], name: str, masker: Masker) -> dict[str, Any]:
    """Only what the user wrote: a reader goes by the kind and the files' names."""
    masked = data | {key: [masker.mask(text) for text in data[key]] for key in ("labels", "columns") if key in data}
    if "pictures" in data:
        masked["pictures"] = [
            one | {"caption": masker.mask(one["caption"])} if "caption" in one else one for one in data["pictures"]
        ]
    if "rows" in data:
        rows = mask_rows(data["columns"], data["rows"], name, masker)
        masked["rows"] = [[_mask_media(one, name, masker) if type(one) is dict else one for one in row] for row in rows]
    return masked


def _are_numbers(columns: Iterable[list[Any]]) -> bool:
    try:
        sum(map(sum, columns))
    except (TypeError, OverflowError):
        return False
    return True
