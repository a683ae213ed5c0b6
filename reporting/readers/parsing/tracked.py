"""What the readers of experiment trackers share: how a run ended, its node, and what could not be read."""

import math
import re
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from collectors.store.schema import OUTPUT_TAIL_CHARS
from collectors.store.secrets import first_words, last_lines

from ...model import units
from ...model.run_data import Floats, Readings, RunData, Worker
from .rows import add_workers

# Trackers write in batches, and MLflow only when something is logged, so a shorter silence says nothing.
_SILENCE_SECONDS = 300
_TRACEBACK = "Traceback (most recent call last):"
_LAST_TIME = 1e11  # Unix seconds, far past any real one
_CARD = re.compile(r"(gpu_\d+)/")
_USED_CARD_BYTES = 2**30  # an idle card's driver takes less


def moment(seconds: Any) -> float:
    """A Unix time, or NaN for anything that cannot be one."""
    return float(seconds) if type(seconds) in (int, float) and 0 < seconds < _LAST_TIME else math.nan


def add_timed_workers(run: RunData, start: float, end: float) -> Worker:
    """Adds a worker for each attempt, between the tracker's own times where it has them, and returns the last."""
    add_workers(run)
    run.workers = run.workers or [Worker()]
    first, last = run.workers[0], run.workers[-1]
    first.start, last.end = (start if start > 0 else first.start), float(np.fmax(end, last.end))
    for worker in (first, last):
        worker.seconds = worker.end - worker.start
    return last


def set_status(run: RunData, status: str, reason: str | None = None) -> None:
    """Says how the last attempt, and so the run, ended."""
    worker = run.workers[-1]
    run.status = worker.status = status
    if status in ("failed", "killed"):
        own = (trace for traces in run.traces.values() for trace in traces if trace.attempt == worker.attempt)
        worker.last_step = max((int(trace.global_step[-1]) for trace in own if trace.per != "call"), default=None)
        worker.reason = reason
        run.first_failure, run.error = worker, worker.error


def set_unended(run: RunData, tool: str) -> None:
    """A run with no recorded end is running if it wrote lately. Otherwise nothing says what became of it."""
    if abs(time.time() - run.workers[-1].end) < _SILENCE_SECONDS:
        set_status(run, "running")
    else:
        run.gaps.append("does not say how the run ended")
        run.warnings.append(
            f"{tool} recorded no end for this run: it was killed, it has long been silent, or its files were copied "
            "before it ended"
        )


def output_tail(text: str) -> str:
    """As much of a program's output as a store keeps."""
    return last_lines(text, OUTPUT_TAIL_CHARS)


def last_traceback(text: str) -> tuple[str | None, str | None]:
    """The last traceback in a program's output, and its line that names the exception."""
    lines = text[text.rfind(_TRACEBACK) :].split("\n") if _TRACEBACK in text else [""]
    prefix = text[: text.rfind(_TRACEBACK)].rpartition("\n")[2]  # as torch's "[rank0]: "
    lines = [line.removeprefix(prefix) for line in lines]
    end = next((number for number, line in enumerate(lines) if number and line[:1].strip()), None)
    if end is None:
        return None, None
    return "\n".join(lines[: end + 1]), first_words(lines[end], 300)


def note_unread(run: RunData, what: str, names: Iterable[str]) -> None:
    """Names what the tracker holds and the report leaves out, if there is any."""
    if shown := [name[:100] for name in dict.fromkeys(names)]:
        run.warnings.append(f"{what} are not read: {units.listing(shown, 5)}")


def readings_of(time: Floats, value: Floats) -> Readings | None:
    """The samples that have a time and a finite value, in time order, or None if there is none."""
    usable = np.flatnonzero(np.isfinite(time) & (np.abs(value) < 1e30))
    order = usable[np.argsort(time[usable], kind="stable")]
    return Readings(time[order], value[order]) if len(order) else None


def add_node(run: RunData, node: str, info: dict[str, Any], readings: dict[str, Readings]) -> None:
    """Adds a node, in the names and units of our own samplers.

    Trackers sample every GPU of a node. The job's are those on which its process was seen, or else those in use.
    """
    cards = sorted({found[1] for found in map(_CARD.match, readings) if found})
    seen = [card for card in cards if f"{card}/in_job" in readings]
    busy = [card for card in cards if _was_used(card, readings)]
    for card in cards:
        info[card] = info.get(card, {}) | {"visible": card in (seen or busy)}
    if seen and (others := [card for card in busy if card not in seen]):
        run.warnings.append(
            f"{units.listing(others, 3)} of {node} did work, but the logging process ran only on "
            f"{units.listing(seen, 3)}. Any other ranks' GPUs are drawn, and left out of the totals and findings"
        )
    elif not seen and len(busy) > 1:
        run.warnings.append(
            f"the log does not say which GPUs this job used, so it is assumed to be the {len(busy)} in use"
        )
    if cards:
        info.setdefault("gpu_count", len(cards))
    run.nodes[node], run.readings[node] = info, readings


def add_host_memory(info: dict[str, Any], readings: dict[str, Readings]) -> None:
    """Works out the node's total and available memory, where only its use is known, in MiB and in percent."""
    used, percent = readings.get("memory/used"), readings.get("memory/utilization")
    if used and percent and (total := whole_of(used, percent)):
        info["memory"] = {"total": total}
        readings["memory/available"] = Readings(used.time, np.maximum(total - used.value, 0))


def whole_of(part: Readings, percent: Readings, least: float = 10) -> float | None:
    """The amount that is 100%. None below `least` percent, where rounding to one decimal leaves it too vague."""
    if len(part.value) != len(percent.value) or percent.value.max() < least:
        return None
    row = percent.value.argmax()
    return float(100 * part.value[row] / percent.value[row])


def _was_used(card: str, readings: dict[str, Readings]) -> bool:
    levels = ((f"{card}/utilization/gpu", 0), (f"{card}/memory/used", _USED_CARD_BYTES))
    return any(name in readings and readings[name].value.max() > level for name, level in levels)
