"""Stable-Baselines3: its logger's `progress.csv` or `progress.json`, and the episodes in `monitor.csv`."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import NothingToRead
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.delimited import find_header
from ..parsing.rows import Rows, add_rows, set_seconds
from ..parsing.text import as_params, parse_json, read_text
from ..source import Source
from . import table

LOOKS_FOR = "Stable-Baselines3's progress and monitor files"
_TIMESTEPS = re.compile(r"time/total[_ ]timesteps", re.IGNORECASE)
_OF_ONE_ENVIRONMENT = re.compile(r"(\d+\.)+monitor\.csv")


def find(listing: Listing) -> list[Source]:
    """The numbered monitor files of a folder are the environments of one run."""
    logs = listing.claim(lambda file: _TIMESTEPS.search(listing.head(file)[:8000]) and table.is_table(listing, file))
    if listing.folder / "progress.csv" in logs:  # the same values, where both exist
        logs = [file for file in logs if file.name != "progress.json"]
    monitors = listing.claim(lambda file: _is_monitor(file, listing.head(file)[:2000]))
    together = [file for file in monitors if _OF_ONE_ENVIRONMENT.fullmatch(file.name)]
    groups = [[file] for file in monitors if file not in together] + ([together] if together else [])
    is_one_run = len(logs) <= 1 and len(groups) <= 1
    sources = [Source(__name__, file, [file], details={"is_monitor": False}) for file in logs]
    for files in groups:
        path = listing.folder if is_one_run or len(files) > 1 else files[0]
        sources.append(Source(__name__, path, files, details={"is_monitor": True}))
    return sources


def _is_header(names: list[str]) -> bool:
    return {"r", "l", "t"} <= {name.lower() for name in names}


def _is_monitor(file: Path, head: str) -> bool:
    """A data set may have these three letters for columns too, but not the name or the first line."""
    is_likely = "monitor" in file.name.lower() or "t_start" in head.lower()
    return is_likely and find_header(head, _is_header) is not None


def read(source: Source) -> RunData:
    """Reads a log or its episodes. Either way a step is one step of an environment."""
    if source.details["is_monitor"]:
        run = _read_monitors(source.files)
    else:
        run = table.read_table(source.files[0])
        set_seconds(run, "time/time_elapsed", np.max)
    run.first_step = 1
    return run


def _read_monitors(paths: list[Path]) -> RunData:
    """The episodes of all environments in the order they ended, each at the steps taken until then."""
    names = paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    run, starts = RunData(paths[0].name, source=names), []
    parts: dict[str, list[tuple[Any, Any]]] = {}
    count = 0
    for path in paths:
        text = read_text(path)
        facts = _facts(text)
        start = facts.pop("t_start", None)
        starts.append(float(start) if isinstance(start, int | float) and 1e8 < start < 1e11 else math.nan)
        run.params |= as_params({key: value for key, value in facts.items() if value is not None}, path, run.warnings)
        rows, _ = table.delimited_rows(path, text, _is_header, run)
        for name, (at, values) in rows.columns.items():
            name = name.lower() if len(name) == 1 else name
            parts.setdefault(name, []).append((at + count, values))
            if name == "t":
                parts.setdefault("timestamp", []).append((at + count, values + starts[-1]))
        count += rows.length
    rows = Rows(count, {name: _joined(own) for name, own in parts.items()})
    if not all(name in rows.columns and len(rows.columns[name][0]) for name in "rlt"):
        raise NothingToRead(f"{paths[0]} holds no episodes" + (f": {run.warnings[0]}" if run.warnings else ""))
    seconds, lengths = rows.take(("t",)), np.zeros(count)
    lengths[rows.columns["l"][0]] = np.nan_to_num(rows.columns["l"][1], posinf=0, neginf=0)
    time = rows.take(("timestamp",))
    assert seconds is not None and time is not None
    ended = seconds if np.isnan(starts).any() else time
    # One file is in order already, also where a later training appended to it and its clock began again.
    order = np.argsort(ended, kind="stable") if len(paths) > 1 else np.arange(count)
    place = np.argsort(order)
    columns = {name: (np.sort(place[at]), values[np.argsort(place[at])]) for name, (at, values) in rows.columns.items()}
    columns["step"] = (np.arange(count), np.cumsum(lengths[order]))
    if not np.isnan(starts).any():
        columns["timestamp"] = (np.arange(count), time[order])
    add_rows(run, Rows(count, columns), paths[0].name)
    for worker in run.workers[:1]:
        worker.start = float(np.min(starts))
        worker.seconds = worker.end - worker.start
    return run


def _joined(parts: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    return np.concatenate([at for at, _ in parts]), np.concatenate([values for _, values in parts])


def _facts(text: str) -> dict[str, Any]:
    """The JSON in the comment above the header. A spreadsheet doubles its quotes."""
    found = re.search(r"#\s*(\{.*\})", text[:2000])
    for spelling in (found[1], re.sub(r'"[,;\t]"', ",", found[1]).replace('""', '"')) if found else ():
        try:
            return {key.lower(): value for key, value in parse_json(spelling).items()}
        except ValueError:
            continue
    return {}
