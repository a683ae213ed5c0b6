"""Keras's `History.history` and its like: a list of values for each metric, as JSON or as pandas wrote it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import NothingToRead, ReportError
from ...model.names import meaning
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.delimited import find_header
from ..parsing.rows import Rows, add_rows, canonical, columns_of, counter_in
from ..parsing.text import as_params, parse_json, read_text
from ..source import Source
from . import table

LOOKS_FOR = "Keras's history as JSON or CSV"
_LOSS = re.compile(r'loss(es)?"\s*[:,\]}]', re.IGNORECASE)
_LOSS_COLUMN = re.compile(r'loss[" ]*([,;|\t]|$)', re.IGNORECASE | re.MULTILINE)
_LIST_OF_LOSSES = re.compile(r'loss(es)?"\s*:\s*(\[|\{\s*"[01]"\s*:)\s*[-\d]', re.IGNORECASE)
_SMALL, _LARGEST = 2**16, 50 * 2**20  # bytes; a file is parsed to see what it is only where that is cheap or likely
_INDEXES = ("", "index", "unnamed:_0")

Records = list[dict[str, Any]]


def find(listing: Listing) -> list[Source]:
    """Each history is a source of its own."""
    return [Source(__name__, file, [file]) for file in listing.claim(lambda file: _is_history(listing, file))]


def _is_history(listing: Listing, file: Path) -> bool:
    head, is_named = listing.head(file), listing.asked_for or "hist" in file.name.lower()
    if not head.lstrip().startswith(("{", "[")):
        header = find_header(head[:8000], _is_header) if _LOSS_COLUMN.search(head[:2000]) else None
        if header is None or counter_in(header.names):
            return False
        return _names_a_history(header.names, is_named) and bool(re.search(r"\n.*\d", head))
    if not is_named and not _LOSS.search(head):
        return False
    try:
        size = file.stat().st_size
        if size > (_LARGEST if is_named or _LIST_OF_LOSSES.search(head) else _SMALL):
            return False
        value = _parse(read_text(file))
    except OSError:
        return False
    except ValueError:  # `read` will say what is wrong with it
        return bool(_LIST_OF_LOSSES.search(head)) and not table.is_table(listing, file) and is_named
    records = _records(value)
    names = list(dict.fromkeys(name for record in records[:200] for name in record))
    if counter_in(names):
        return type(value) is dict and any(meaning(name).is_quality for name in names)  # a list is a plain table
    return _names_a_history(names, is_named) and (type(value) is dict or is_named or _has_twin(names))


def _is_header(names: list[str]) -> bool:
    is_words = all(re.fullmatch(r"[A-Za-z_][\w@/.:() -]{0,80}|", name) for name in names)
    return len(names) > 1 and is_words and any(name.lower().endswith("loss") for name in names)


def _has_twin(names: list[str]) -> bool:
    losses = [meaning(name) for name in names if meaning(name).is_loss]
    return any(one.quantity == other.quantity and one.split != other.split for one in losses for other in losses)


def _names_a_history(names: list[str], is_named: bool) -> bool:
    """With no step or epoch, only the names tell a history from a data set or from the results of a sweep."""
    names = [canonical(name) for name in names if canonical(name) not in _INDEXES]
    paired = [name for name in names if f"val_{name}" in names or name.startswith("val_")]
    known = [name for name in names if meaning(name).is_quality or name in (*paired, "lr", "learning_rate")]
    has_loss = any("loss" in name and meaning(name).split == "train" for name in names)
    if is_named:
        return has_loss and len(known) >= len(names) / 2
    return has_loss and len(known) == len(names)


def _parse(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        if not re.match(r"\s*\{.*\}\s*\n\s*\{", text[:_SMALL]):
            raise
        return [parse_json(line) for line in text.split("\n") if line.strip()]


def _records(value: Any) -> Records:
    """A row for each epoch, from a dict of lists or from any of pandas's orients that keeps the names."""
    if type(value) is list:
        return value if all(type(row) is dict for row in value) else []
    if type(value) is not dict or not value:
        return []
    if type(inner := value.get("history")) is dict:
        return _records({"epoch": value.get("epoch")} | inner)
    if type(names := value.get("columns")) is list and type(data := value.get("data")) is list:
        return [dict(zip(map(str, names), row, strict=False)) for row in data if type(row) is list]
    if "schema" in value:
        return _records(value["data"]) if type(value.get("data")) is list else []
    if _is_indexed(value):
        return _records(_in_order(value))
    lists = {name: _in_order(one) if _is_indexed(one) else one for name, one in value.items()}
    lists = {name: one for name, one in lists.items() if type(one) is list and any(map(_is_number, one))}
    length = max(map(len, lists.values()), default=0)
    return [{name: one[row] for name, one in lists.items() if row < len(one)} for row in range(length)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (type(value) is str and bool(re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", value)))


def _is_indexed(value: Any) -> bool:
    return type(value) is dict and all(re.fullmatch(r"[0-9]{1,9}", key) for key in value)


def _in_order(indexed: dict[str, Any]) -> list[Any]:
    return [indexed[key] for key in sorted(indexed, key=int)]


def read(source: Source) -> RunData:
    """Reads a history. Its rows are epochs, in order, unless a column says otherwise."""
    path = source.files[0]
    run, text = RunData(path.name, source=path.name), read_text(path)
    if text.lstrip().startswith(("{", "[")):
        rows = _json_rows(path, text, run)
    else:
        rows, _ = table.delimited_rows(path, text, _is_header, run, index="index")
    if all(name.lower() != name for name in rows.columns if name != "index") and not counter_in(rows.columns):
        rows.columns = {canonical(name): column for name, column in rows.columns.items()}  # as a spreadsheet left it
    index = rows.columns.pop("index", (np.arange(rows.length), np.arange(rows.length, dtype=float)))
    is_keras = "loss" in rows.columns and not counter_in(rows.columns)
    if not counter_in(rows.columns):
        rows.columns["epoch"] = index
    add_rows(run, rows, path.name)
    if not run.traces:
        raise NothingToRead(f"{path} holds no values" + (f": {run.warnings[0]}" if run.warnings else ""))
    run.framework = "keras" if is_keras and not run.first_epoch else ""
    return run


def _json_rows(path: Path, text: str, run: RunData) -> Rows:
    try:
        value = _parse(text)
    except ValueError as error:
        raise ReportError(f"{path} is not valid JSON ({error})") from None
    records = _records(value)
    rows = Rows(len(records), columns_of(records))
    if type(value) is dict and not {"columns", "schema"} & set(value) and not _is_indexed(value):
        unread = {name: one for name, one in value.items() if name not in (*rows.columns, "history") and one != []}
        settings = {name: one for name, one in unread.items() if not counter_in([name]) or type(one) is not list}
        inner = settings.pop("params") if type(settings.get("params")) is dict else {}
        run.params = as_params(inner | settings, path, run.warnings)
        if short := [name for name in rows.columns if name not in records[-1] and name in records[0]]:
            run.warnings.append(
                f"{path.name}: {short[0]!r} has fewer values than others, and the file does not say when each was "
                "logged, so they are drawn by their place in the list"
            )
    return rows
