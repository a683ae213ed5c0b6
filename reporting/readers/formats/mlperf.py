"""MLPerf's logs: the lines that carry `:::MLLOG` and a JSON event, among whatever else the job printed."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import NothingToRead
from ...model.names import meaning
from ...model.run_data import RunData, Trace, Worker, unknown
from ..listing import Listing
from ..parsing.counters import first_epoch
from ..parsing.text import as_params, lines_text, parse_json, read_text
from ..source import Source

LOOKS_FOR = "MLPerf's :::MLLOG lines"
_MARK = ":::MLLOG"
_EVENT = re.compile(r':::MLLOG\s+\{.{0,200}"time_ms"\s*:\s*\d')
_RESULT = re.compile(r"result_\d+\.txt")
_PROLOGUE_BYTES = 2**22  # a submitted result may list its containers and mounts at length before the first event
_COUNTERS = ("epoch_num", "step_num", "samples_count", "step")
_MOST_EPOCHS = 20_000  # past this, `epoch_num` counts samples or tokens, as the rules have it for language models


@dataclass
class _Event:
    key: str
    kind: str
    time: float
    value: Any
    metadata: dict[str, Any]


def find(listing: Listing) -> list[Source]:
    """Each log is a source of its own."""

    def is_log(file: Path) -> bool:
        head = listing.head(file)
        if head and _MARK not in head and (listing.asked_for or _RESULT.fullmatch(file.name)):
            with open(file, errors="replace") as stream:
                head = stream.read(_PROLOGUE_BYTES)
        return _MARK in head and bool(_EVENT.search(head))

    return [Source(__name__, file, [file]) for file in listing.claim(is_log)]


def read(source: Source) -> RunData:
    """Reads the scores, the settings, how long each interval took, and how the run ended."""
    path = source.files[0]
    run = RunData(path.name, source=path.name)
    events = _events(path, run.warnings)
    counter = _counter(events)
    settings: dict[str, dict[str, Any]] = {}
    for event in events:
        if event.kind == "POINT_IN_TIME" and event.value is not None and not _measured(event):
            settings.setdefault(event.key, {})[repr(event.value)] = event.value  # ranks may each log their own seed
    params = {key: [*found.values()] if len(found) > 1 else found.popitem()[1] for key, found in settings.items()}
    run.params = as_params(params, path, run.warnings)
    counts = [count for event in events if _is_number(count := event.metadata.get(counter))]
    in_epochs = counter == "epoch_num" and max(counts, default=0) <= _MOST_EPOCHS
    for attempt, own in enumerate(_attempts(events)):
        _add_values(run, own, attempt, counter, in_epochs)
        run.workers.append(_worker(own, attempt))
    if not run.traces and not run.params:
        raise NothingToRead(f"{path} holds no values" + (f": {run.warnings[0]}" if run.warnings else ""))
    if in_epochs:
        run.first_epoch = 1 if min(counts, default=0) > 0 else first_epoch(np.array(counts, float))
    elif counts:
        run.first_step, run.tags["steps"] = 1, f"are the log's {counter}"
    run.status = run.workers[-1].status
    run.first_failure = run.workers[-1] if run.status == "failed" else None
    return run


def _events(path: Path, warnings: list[str]) -> list[_Event]:
    events, damaged = [], []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        for text in line.split(_MARK)[1:]:  # ranks that print at once can share a line
            try:
                found = parse_json(text[: text.rindex("}") + 1])
                metadata = found["metadata"] if type(found.get("metadata")) is dict else {}
                time = found["time_ms"] / 1e3 if 0 < found["time_ms"] < 1e14 else math.nan
                kind = found.get("event_type", "POINT_IN_TIME")
                events.append(_Event(str(found["key"]), kind, time, found.get("value"), metadata))
            except (ValueError, KeyError, TypeError, AttributeError):
                damaged.append(number)
    if damaged:
        warnings.append(f"{path.name}: skipped {lines_text(damaged)}: its event is half-written or damaged")
    return events


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**62)


def _measured(event: _Event) -> dict[str, float]:
    """The event's numbers, if it says where in the training it was or is named like a score. Others are settings."""
    is_score = meaning(event.key).is_quality and event.key.startswith(("eval_", "train_"))
    if event.kind != "POINT_IN_TIME" or not (is_score or any(name in event.metadata for name in _COUNTERS)):
        return {}
    if type(event.value) is not dict:
        return {event.key: event.value} if _is_number(event.value) else {}
    prefix = "" if event.key == "tracked_stats" else f"{event.key}/"
    return {prefix + name: one for name, one in event.value.items() if _is_number(one) and name not in _COUNTERS}


def _counter(events: list[_Event]) -> str:
    """What the evaluations are counted by, or else the other values."""
    measured = [event for event in events if _measured(event)]
    scores = [event for event in measured if event.key.startswith("eval_")] or measured
    used = Counter(name for event in scores for name in _COUNTERS if _is_number(event.metadata.get(name)))
    return max(_COUNTERS, key=used.__getitem__)


def _attempts(events: list[_Event]) -> list[list[_Event]]:
    """Every rank may log the start, so only one that follows values or an end opens another attempt."""
    attempts: list[list[_Event]] = [[]]
    has_run = False
    for event in events:
        if event.key in ("init_start", "run_start") and has_run:
            attempts.append([])
            has_run = False
        has_run = has_run or event.key == "run_stop" or (event.key.startswith("eval_") and bool(_measured(event)))
        attempts[-1].append(event)
    return attempts


def _add_values(run: RunData, events: list[_Event], attempt: int, counter: str, in_epochs: bool) -> None:
    """An event without the counter lies where the last one with it did. What several ranks repeat counts once."""
    found: dict[str, dict[tuple[Any, ...], tuple[float, float, float]]] = {}
    count, began = 0.0, dict[str, float]()
    for event in events:
        if _is_number(own := event.metadata.get(counter)) and abs(own) < 2**62:
            count = own
        values, interval = _measured(event), event.key.rpartition("_")[0]
        if event.kind == "INTERVAL_START":
            began.setdefault(interval, event.time)
        elif event.kind == "INTERVAL_END" and interval in began and interval != "run":
            values = {f"{interval}_seconds": round(event.time - began.pop(interval), 3)}
        place = [repr(event.metadata[name]) for name in _COUNTERS if name in event.metadata] or [event.time]
        for name, value in values.items():
            found.setdefault(name, {}).setdefault((*place, repr(value)), (count, event.time, value))
    for name, points in found.items():
        counts, time, value = np.array(list(points.values()), float).T.copy()
        step, none = counts.astype(np.int64), unknown(len(counts))
        trace = (
            Trace(step, time, value, counts, none, per="epoch") if in_epochs else Trace(step, time, value, none, step)
        )
        trace.attempt = attempt
        if name in ("init_seconds", "staging_seconds"):
            trace.per = "call"
        run.traces.setdefault(name, []).append(trace)


def _worker(events: list[_Event], attempt: int) -> Worker:
    """MLPerf times a run from `run_start` to `run_stop`, whose status says whether it reached its target."""
    times = [event.time for event in events if math.isfinite(event.time)] or [math.nan]
    start = next((event.time for event in events if event.key == "run_start"), min(times))
    stop = next((event for event in events if event.key == "run_stop"), None)
    end = stop.time if stop else max(times)
    worker = Worker(attempt=attempt, start=start, end=end, seconds=end - start)
    if stop:
        status = str(stop.metadata.get("status", "success")).lower()
        worker.status = "finished" if status == "success" else "failed"
        worker.reason = None if status == "success" else f"its run_stop has the status {status[:100]!r}, not 'success'"
    return worker
