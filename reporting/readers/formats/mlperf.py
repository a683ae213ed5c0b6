"""MLPerf's logs: the lines that carry `:::MLLOG` and a JSON event, among whatever else the job printed."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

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
_SETTINGS = ("seed", "train_samples", "eval_samples")  # even where they differ by rank, or name an epoch
# The rules call most benchmarks' quality `eval_accuracy`, also where lower is better.
_REALLY = {"gpt3": "loss", "llama": "loss", "flux": "loss", "rnnt": "wer"}
_MOST_EPOCHS = 20_000  # past this, `epoch_num` counts samples or tokens, as the rules have it for language models


@dataclass
class _Event:
    key: str
    kind: str
    time: float
    value: Any
    metadata: dict[str, Any]
    measured: dict[str, float] = field(default_factory=dict)  # empty for a setting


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
    _find_measurements(events)
    counter = _counter(events)
    settings: dict[str, dict[str, Any]] = {}
    for event in events:
        if event.kind == "POINT_IN_TIME" and event.value is not None and not event.measured:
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
    benchmark = str(run.params.get("submission_benchmark"))
    for name, quantity in _REALLY.items():
        if benchmark.startswith(name) and "eval_accuracy" in run.traces:
            run.traces[f"eval_accuracy ({quantity})"] = run.traces.pop("eval_accuracy")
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


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) is float or (type(value) is int and abs(value) < 2**62)


def _find_measurements(events: list[_Event]) -> None:
    """A number is measured if it says where in the training it was, is named like a score, or keeps changing."""
    points = [event for event in events if event.kind == "POINT_IN_TIME"]
    values = defaultdict(set)
    for event in points:
        values[event.key].add(repr(event.value))
    for event in points:
        is_score = meaning(event.key).is_quality and event.key.startswith(("eval_", "train_"))
        is_placed = any(name in event.metadata for name in _COUNTERS)
        if event.key in _SETTINGS or not (is_score or is_placed or len(values[event.key]) > 2):
            continue
        named = event.value if type(event.value) is dict else {}
        event.measured = {
            name if event.key == "tracked_stats" and name not in values else f"{event.key}/{name}": one
            for name, one in named.items()
            if name not in _COUNTERS
        }
        event.measured = {
            name: one for name, one in (event.measured or {event.key: event.value}).items() if _is_number(one)
        }


def _counter(events: list[_Event]) -> str:
    """What the evaluations are counted by, or else the other values."""
    measured = [event for event in events if event.measured]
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
        has_run = has_run or event.key == "run_stop" or (event.key.startswith("eval_") and bool(event.measured))
        attempts[-1].append(event)
    return attempts


def _add_values(run: RunData, events: list[_Event], attempt: int, counter: str, in_epochs: bool) -> None:
    """An event without the counter lies where the last one with it did. What several ranks repeat counts once."""
    found: dict[str, dict[tuple[Any, ...], tuple[float, ...]]] = {}
    count, began = 0.0, dict[str, float]()
    for event in events:
        if _is_number(own := event.metadata.get(counter)) and abs(own) < 2**62:
            count = own
        steps = (event.metadata.get(name) for name in ("step_num", "step") if counter not in event.metadata)
        own_step = next((step for step in steps if type(step) is int and _is_number(step)), math.nan)
        values, interval = event.measured, event.key.rpartition("_")[0]
        if event.kind == "INTERVAL_START":
            began.setdefault(interval, event.time)
        elif event.kind == "INTERVAL_END" and interval in began and interval != "run":
            values = {f"{interval}_seconds": round(event.time - began.pop(interval), 3)}
        place = [repr(event.metadata[name]) for name in _COUNTERS if name in event.metadata] or [repr(event.time)]
        for name, value in values.items():
            found.setdefault(name, {}).setdefault((*place, repr(value)), (count, own_step, event.time, value))
    for name, points in found.items():
        counts, own_steps, time, value = np.array(list(points.values()), float).T.copy()
        step, none = counts.astype(np.int64), unknown(len(counts))
        if not in_epochs:
            if 0.9 * count <= own_steps[-1] <= 1.1 * count and np.isfinite(own_steps).all():  # the same unit, but finer
                step = own_steps.astype(np.int64)
            trace = Trace(step, time, value, none, step)
        elif np.isfinite(own_steps).all() and (np.diff(own_steps) >= 0).all() and len(set(counts)) < len(counts):
            trace = Trace(own_steps.astype(np.int64), time, value, counts, own_steps)  # several values an epoch
        else:
            trace = Trace(step, time, value, counts, none, per="epoch")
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
