"""Any CSV or JSON Lines table of metrics with a step or an epoch, such as Keras's CSVLogger writes."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np

from ...model.errors import NothingToRead
from ...model.names import meaning
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.delimited import IsHeader, Numbers, delimited_lines, find_header, sections
from ..parsing.rows import TIME_NAMES, Column, Rows, add_rows, canonical, columns_of, counter_in, recased, set_seconds
from ..parsing.text import json_rows, parse_json, read_text
from ..source import Source

LOOKS_FOR = "CSV or JSON Lines with a step or epoch column"
_LARGEST_PLAIN_TABLE = 50 * 2**20  # a larger table is a data set, unless a column's name speaks of training
_COUNTER_WORD = re.compile(r"step|epoch|iter", re.IGNORECASE)
_SPLIT_NAMES = ("split", "phase", "mode", "stage", "set")
_NAME_NAMES = ("metric", "name", "tag", "key")


def find(listing: Listing) -> list[Source]:
    """Each table is a source of its own."""
    files = listing.claim(lambda file: is_table(listing, file))
    return [Source(__name__, file, [file]) for file in files]


def _is_header(names: list[str]) -> bool:
    return (
        len(names) > 1 and counter_in(names) is not None and not any(re.fullmatch(r"-?[\d.,]+", name) for name in names)
    )


def is_json(text: str) -> bool:
    """Whether text starts with a JSON object, or with a list of them."""
    return bool(re.match(r"(\s*(#|//|```).*\n)*\s*(\[\s*)?\{", text[:4000]))


def is_table(listing: Listing, file: Path) -> bool:
    """Whether a file starts like a log of training, rather than like a data set or a configuration."""
    head = listing.head(file)
    if not _COUNTER_WORD.search(head):
        return False
    if is_json(head):
        rows = [row for text in re.findall(r"^\{.*\}|\{[^{}]*\}", head, re.MULTILINE)[:200] if (row := _object(text))]
        rows = [row for row in rows if counter_in(row)]
        # One object alone is a configuration, which may well have an "epochs".
        if not rows or (len(rows) == 1 and not any(meaning(name).is_quality for name in rows[0])):
            return False
        if not head.lstrip().startswith("[") and not re.search(r"^\s?\{.*\},?\s*$", head, re.MULTILINE):
            return False
        names, counters = [name for row in rows for name in row], [str(row[counter_in(row) or ""]) for row in rows]
    elif _may_have_header(head) and (header := find_header(head, _is_header)):
        names, lines = header.names, head.split("\n")[header.line + 1 : header.line + 200]
        cells = [line.split(header.delimiter) for line in lines]
        columns = [[row[at] for row in cells if len(row) > at] for at, name in enumerate(names) if counter_in([name])]
        counters = next(filter(any, columns), [])  # `epoch` may be empty beside a `step`
    else:
        return False
    if listing.asked_for or (_speaks_of_training(names) and any(re.search(r"\d", text) for text in counters)):
        return True
    numbers = [
        float(text) for text in (text.strip('" ') for text in counters) if re.fullmatch(r"\d{1,18}(\.\d+)?", text)
    ]
    advancing = int(np.count_nonzero(np.diff(numbers) > 0))
    return (
        len(numbers) > len(counters) / 2
        and advancing >= 0.7 * (len(numbers) - 1)
        and file.stat().st_size <= _LARGEST_PLAIN_TABLE
    )


def _may_have_header(head: str) -> bool:
    """A quick look, which spares the settings beside each log of a sweep from being parsed as a table."""
    return any(_COUNTER_WORD.search(line) for line in delimited_lines(head))


def _speaks_of_training(names: list[str]) -> bool:
    return any(meaning(name).is_quality or canonical(name) in ("lr", "learning_rate", "metric") for name in names)


def _object(text: str) -> dict[str, object] | None:
    try:
        found = parse_json(text)
    except ValueError:
        return None
    return found if type(found) is dict else None


def read(source: Source) -> RunData:
    """Reads the source's one table."""
    return read_table(source.files[0])


def read_table(path: Path) -> RunData:
    """Reads a CSV or JSON Lines file."""
    run = RunData(path.name, source=path.name)
    text = read_text(path)
    if is_json(text):
        objects = json_rows(path, run.warnings)
        labels = {canonical(key): [str(row.get(key, "")) for row in objects] for key in _label_keys(objects)}
        rows = Rows(len(objects), columns_of(objects))
    else:
        header = find_header(text, _is_header)
        run.framework = "keras" if header and _is_from_keras(header.names) else ""
        rows, labels = delimited_rows(path, text, _is_header, run)
    has_epoch_times = _add_epoch_times(rows, labels)
    _apply_labels(rows, labels)
    add_rows(run, rows, path.name)
    if not run.traces:
        raise NothingToRead(f"{path} holds no values" + (f": {run.warnings[0]}" if run.warnings else ""))
    if run.first_epoch:  # Keras writes 0 for its first
        run.framework = ""
    if has_epoch_times:
        set_seconds(run, "time", np.sum)
    elif "lr/pg0" in run.traces:  # Ultralytics YOLO's `time` is that since the start
        set_seconds(run, "time", np.max)
    if "total_loss" in run.traces and (left := run.traces.get("eta_seconds")):  # Detectron2, which counts from 0
        run.step_count = int(left[-1].step[-1]) + 1
        if left[-1].value[-1] == 0 and left[-1].attempt == run.workers[-1].attempt:  # only at the last iteration
            run.status = run.workers[-1].status = "finished"
    return run


def _add_epoch_times(rows: Rows, labels: dict[str, list[str]]) -> bool:
    """Reads fastai's `time`, which is how long each epoch took, as `01:23` or `1:01:23`. Says whether there was one."""
    if "time" not in labels or not {"train_loss", "valid_loss"} <= set(rows.columns):
        return False
    clocks = [re.fullmatch(r"(?:(\d{1,4}):)?(\d\d):(\d\d)", text.strip()) for text in labels["time"]]
    found = {row: 3600 * int(one[1] or 0) + 60 * int(one[2]) + int(one[3]) for row, one in enumerate(clocks) if one}
    if found:
        rows.columns["time"] = (np.array(list(found), np.int64), np.array(list(found.values()), float))
        del labels["time"]
    return bool(found)


def _is_from_keras(names: list[str]) -> bool:
    """`CSVLogger` writes the epoch, then its metrics in order. Some have a `val_` twin, even with no validation."""
    metrics = names[1:]
    twins = {name.removeprefix("val_") for name in metrics if name.startswith("val_")}
    own = [name for name in metrics if not name.startswith("val_")]
    is_in_order = metrics in (sorted(metrics), sorted(own) + [f"val_{name}" for name in own])
    return names[0] == "epoch" and "loss" in twins and twins <= set(own) and is_in_order and not counter_in(metrics)


def _label_keys(objects: list[dict[str, object]]) -> set[str]:
    wanted = _SPLIT_NAMES + _NAME_NAMES + TIME_NAMES
    return {
        key for row in objects[:50] for key, value in row.items() if type(value) is str and canonical(key) in wanted
    }


def delimited_rows(
    path: Path, text: str, is_header: IsHeader, run: RunData, index: str = ""
) -> tuple[Rows, dict[str, list[str]]]:
    """The columns of numbers, and those of text. pandas's index is left out unless `index` gives it a name."""
    header = find_header(text, is_header)
    found = sections(path, text, header, is_header, run.warnings) if header else []
    length, first = sum(len(section.rows) for section in found), 0
    cells: dict[str, list[str]] = {}
    for section in found:
        names, seen = recased(section.names), Counter[str]()
        names = ["" if name.lower().startswith("unnamed:") else name for name in names]
        for name, column in zip([names[0] or index, *names[1:]], zip(*section.rows, strict=True), strict=True):
            seen[name] += 1
            if name:
                name += f" ({seen[name]})" if seen[name] > 1 else ""
                cells.setdefault(name, []).extend([""] * (first - len(cells.get(name, ()))) + list(column))
        first += len(section.rows)
    numbers, lines = Numbers(path, found, run.warnings), [line for section in found for line in section.lines]
    parsed = {name: numbers.column(name, column, lines) for name, column in cells.items()}
    labels = {
        canonical(name): column + [""] * (length - len(column))
        for name, column in cells.items()
        if parsed[name] is None
    }
    return Rows(length, {name: column for name, column in parsed.items() if column is not None}), labels


def _apply_labels(rows: Rows, labels: dict[str, list[str]]) -> None:
    """Text columns can hold the time, say which rows are validation, or name the metric in a `value` column."""
    if name := next((name for name in TIME_NAMES if name in labels), None):
        moments = [(row, moment) for row, text in enumerate(labels[name]) if (moment := _moment(text))]
        rows.columns.setdefault(
            name, (np.array([row for row, _ in moments], np.int64), np.array([one for _, one in moments]))
        )
    positions = {name for name in rows.columns if counter_in([name]) or canonical(name) in TIME_NAMES}
    if "value" in rows.columns and (name := next((name for name in _NAME_NAMES if name in labels), None)):
        rows.columns |= _by_label(rows.columns.pop("value"), labels[name], "")
    if (name := next((name for name in _SPLIT_NAMES if name in labels), None)) and 1 < len(set(labels[name])) <= 10:
        for metric in [metric for metric in rows.columns if metric not in positions]:
            rows.columns |= _by_label(rows.columns.pop(metric), labels[name], f"/{metric}")


def _by_label(column: Column, labels: list[str], suffix: str) -> dict[str, Column]:
    at, values = column
    places: dict[str, list[int]] = {}
    for place, row in enumerate(at.tolist()):
        places.setdefault((labels[row].strip() + suffix).lstrip("/"), []).append(place)
    return {name: (at[own], values[own]) for name, own in places.items()}


def _moment(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-")).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
