"""torch.profiler's traces, as `export_chrome_trace` and `tensorboard_trace_handler` write them."""

import functools
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...model import units
from ...model.errors import NothingToRead
from ...model.profiler import GpuActivity, ProfilerTrace
from ...model.run_data import RunData
from ..limits import escape_surrogates
from ..listing import Listing
from ..parsing.chrome_trace import DamagedTrace, EventStream, open_text, unzipped_head
from ..parsing.spans import NANOSECOND, Spans
from ..source import Source

LOOKS_FOR = "torch.profiler traces"
MOST_FILES = 16  # of one run
MOST_CHARACTERS = 2**30  # of one trace; and no further trace of a run is begun after so many
MOST_SPANS = 4_000_000
MOST_NAMES = 50_000  # of operators, kernels, threads and devices together
_LONGEST_NAME = 2000  # C++ templates make long ones
_LATEST = 4e15  # microseconds: as nanoseconds, a start and a duration must add up within 64 bits

_NAMED_AS_TRACE = re.compile(r"\.pt\.trace\.json(\.gz)?$")
_TRACE_HEAD = re.compile(
    r'\s*\{(?=.*?"traceEvents"\s*:\s*\[|\s*"schemaVersion".*?"deviceProperties")|\s*\[.{0,2000}?"CPU functions"', re.S
)
_RANK = re.compile(r'"distributedInfo"\s*:\s*\{(?:[^{}]|\{[^{}]*+\})*?"rank"\s*:\s*(\d{1,9})\b')
_NUMBERED_STEP = re.compile(r"^ProfilerStep#\d+")
# The second half of each is how releases before 1.12 spelled them.
_HOST_CATEGORIES = {"cpu_op", "user_annotation", "cuda_runtime", "cuda_driver", "Operator", "Runtime"}
_GPU_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
# These only mark or repeat the time of other events.
_MARKER_CATEGORIES = {"Trace", "python_function", "gpu_user_annotation", "cuda_sync", "overhead"}


@dataclass(frozen=True)
class _Reading:
    """What came of one file."""

    trace: ProfilerTrace | None
    notes: list[str]
    characters: int


def find(listing: Listing) -> list[Source]:
    """All traces in a folder are one source, which `trace_owners.py` then gives to a run."""

    def is_trace_file(file: Path) -> bool:
        if _NAMED_AS_TRACE.search(file.name):
            return True
        if file.name.endswith(".json.gz") or (listing.asked_for and file.suffix == ".gz"):
            return bool(_TRACE_HEAD.match(unzipped_head(file) or listing.head(file)))
        return (file.suffix == ".json" or listing.asked_for) and bool(_TRACE_HEAD.match(listing.head(file)))

    files = listing.claim(is_trace_file)
    return [Source(__name__, listing.folder, files)] if files else []


def is_trace(source: Source) -> bool:
    """Whether the source is of this format."""
    return source.format == __name__


def read(source: Source) -> RunData:
    """A run that has nothing but the traces' sums."""
    run = RunData(source.path.resolve().name, source="torch.profiler")
    folder = source.path if source.path.is_dir() else source.path.parent
    files, characters = _each_worker_first(source.files), 0
    for place, file in enumerate(files):
        if place == MOST_FILES or characters > MOST_CHARACTERS:
            rest = units.listing((one.name for one in files[place:]), 3)
            run.warnings.append(f"read {place:,} of {len(files):,} traces. Give make-report any of the others: {rest}")
            break
        name = escape_surrogates(os.path.relpath(file, folder))
        try:
            status = file.stat()
            reading = _read_once(file.resolve(), status.st_size, status.st_mtime_ns)
        except OSError as error:
            reading = _Reading(None, [f"left out, because it cannot be read ({error.strerror})"], 0)
        characters += reading.characters
        run.warnings += [f"{name}: {note}" for note in reading.notes]
        run.profiler_traces += [replace(reading.trace, file=name)] if reading.trace else []
    if not run.profiler_traces:
        raise NothingToRead("; ".join(run.warnings[:3]))
    return run


def _each_worker_first(files: list[Path]) -> list[Path]:
    """The handler names a file `WORKER.TIME.pt.trace.json`. Each worker's latest comes before any earlier one."""
    seen, age = Counter[tuple[Path, str]](), {}
    for file in sorted(files, reverse=True):
        worker = file.parent, re.sub(r"\.\d+\.pt\.trace.*", "", file.name)
        age[file] = seen[worker]
        seen[worker] += 1
    return sorted(files, key=lambda file: (age[file], len(file.name), file))


@functools.lru_cache(maxsize=2 * MOST_FILES)
def _read_once(file: Path, size: int, changed: int) -> _Reading:
    """The size and the time are only the cache's key, so that `--watch` reads a trace again only if it changed."""
    tally, notes = _Tally(), []
    with open_text(file) as text:
        stream = EventStream(text)
        try:
            for event in stream:
                tally.add(event)
                if tally.events % 1000 == 0 and (excess := _excess(tally, stream)):
                    note = f"left out, because it has more than {excess}. Profile fewer steps"
                    return _Reading(None, [note], stream.characters)
        except DamagedTrace as reason:
            # Kernels are written after the operators, so part of a trace would show an idle GPU that was busy.
            return _Reading(None, [f"left out, because {reason}"], stream.characters)
    if tally.unusable:
        notes.append(f"skipped {units.count(tally.unusable, 'event')} with no usable name, start or duration")
    if tally.unknown:
        notes.append(
            f"skipped {units.count(tally.unknown, 'event')} of other kinds, such as {tally.unknown_category!r}"
        )
    if not tally.host and not tally.gpu:
        return _Reading(None, [*notes, "left out, because it has no operator or kernel of torch"], stream.characters)
    rank = _RANK.search(stream.metadata)
    return _Reading(tally.trace(int(rank[1]) if rank else None), notes, stream.characters)


class _Tally:
    """Sorts events into those of the host and those of GPUs."""

    def __init__(self) -> None:
        self.host, self.gpu = Spans(), Spans()
        self.events = self.complete_events = self.unusable = self.unknown = 0
        self.unknown_category = ""

    def add(self, event: Any) -> None:
        """Counts the event, and keeps its span if it is an operator, a kernel or a copy."""
        self.events += 1
        if type(event) is not dict:
            self.unusable += 1
        elif event.get("ph") == "X":
            self.complete_events += 1
            try:
                self._add_span(event)
            except (KeyError, TypeError, ValueError):
                self.unusable += 1

    def _add_span(self, event: dict[str, Any]) -> None:
        category, process = event.get("cat"), event.get("pid")
        is_on_gpu = category in _GPU_CATEGORIES
        if not (is_on_gpu or category in _HOST_CATEGORIES or process == "CPU functions"):
            if category not in _MARKER_CATEGORIES:
                self.unknown += 1
                self.unknown_category = str(category)[:40]
            return
        name, start, duration = event["name"], event["ts"], event["dur"]
        if type(name) is not str or not (0 <= start < _LATEST and 0 <= duration < _LATEST):
            raise ValueError
        name = _NUMBERED_STEP.sub("ProfilerStep*", name[:_LONGEST_NAME])
        start = round(start * 1000)
        end = start + round(duration * 1000)
        if is_on_gpu:
            details = event.get("args")
            device = details.get("device", process) if type(details) is dict else process
            self.gpu.add(name, str(device)[:40], start, end)
        else:
            self.host.add(name, f"{process} {event.get('tid')}"[:200], start, end)

    def trace(self, rank: int | None) -> ProfilerTrace:
        """The sums of all that was added."""
        bounds = self.host.bounds() + self.gpu.bounds()
        seconds = (max(bounds) - min(bounds)) * NANOSECOND
        busy = self.gpu.busy_seconds() if self.gpu and seconds else {}
        gpus = [GpuActivity(escape_surrogates(str(one)), time, 1 - time / seconds) for one, time in busy.items()]
        operators, kernels = (
            [replace(cost, name=escape_surrogates(cost.name)) for cost in costs]
            for costs in (self.host.nested_costs(), self.gpu.costs() if self.gpu else [])
        )
        gpus.sort(key=lambda gpu: (len(gpu.device), gpu.device))
        return ProfilerTrace("", rank, self.events, self.complete_events, seconds, operators, kernels, gpus)


def _excess(tally: _Tally, stream: EventStream) -> str:
    """The limit that a trace has passed, if any."""
    if stream.characters > MOST_CHARACTERS:
        return f"{units.size(MOST_CHARACTERS)} of text"
    if len(tally.host) + len(tally.gpu) > MOST_SPANS:
        return f"{MOST_SPANS:,} operators and kernels"
    names = sum(len(spans.names) + len(spans.lanes) for spans in (tally.host, tally.gpu))
    return f"{MOST_NAMES:,} different names" if names > MOST_NAMES else ""
