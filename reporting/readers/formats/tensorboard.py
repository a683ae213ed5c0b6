"""TensorBoard event files. The folders of Keras's splits, `add_scalars` and `add_hparams` belong to their run."""

import contextlib
import functools
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...model.errors import NothingToRead
from ...model.run_data import RunData, Trace, unknown
from ..listing import Listing, list_folder
from ..parsing.counters import wraps
from ..parsing.event_folders import hparams_call, scalars_lines
from ..parsing.events import Events, read_events
from ..parsing.protobuf import record_length
from ..parsing.rows import add_workers
from ..parsing.text import as_params
from ..source import Source

LOOKS_FOR = "TensorBoard event files"
_SPLITS = ("train", "validation", "val", "valid", "eval", "test")
_LARGEST_BARE = 128  # bytes of an event file that holds only its version


def is_event_file(listing: Listing, file: Path) -> bool:
    """Framed as a TFRecord whose first record starts with a time, which a data set's does not."""
    head = listing.raw_head(file)
    return head[12:13] == b"\x09" and record_length(head[:12]) is not None


def find(listing: Listing) -> list[Source]:
    """A folder's event files are one run, with those in the sub-folders that its own writer made."""
    files = {"": listing.claim(lambda file: is_event_file(listing, file))}
    has_writer = bool(files[""]) or (bool(listing.folders) and any("tfevents" in file.name for file in listing.files))
    lines: dict[str, list[Path]] = {}
    calls, owned = {}, []
    for folder in listing.folders:
        with contextlib.suppress(OSError):
            if has_writer and (found := scalars_lines(folder)):
                lines |= found
                owned.append(folder)
            elif folder.name in _SPLITS and (events := _split_files(folder)):
                files[f"{folder.name}/"] = events
                owned.append(folder)
            elif has_writer and (call := hparams_call(folder)):
                calls[folder] = call
    values = defaultdict(set)
    for name, value in (item for hparams, _ in calls.values() for item in hparams.items()):
        values[name].add(repr(value))
    if any(len(its) > 1 for its in values.values()):  # one writer for a whole sweep: each call is a trial
        calls = {}
    results = [file for _, its_files in calls.values() for file in its_files]
    every = [file for group in (*files.values(), *lines.values(), results) for file in group]
    source = Source(__name__, listing.folder, every, owns=[*owned, *calls])
    source.details = {"folder": listing.folder, "by_prefix": files, "lines": lines, "results": results}
    # A writer that only made folders leaves a bare file beside the runs in them.
    return [source] if every and (not listing.folders or source.size() > _LARGEST_BARE * len(every)) else []


def _split_files(folder: Path) -> list[Path]:
    below = Listing(folder, *list_folder(folder))
    is_our_run = any(file.name.endswith("logs.json") for file in below.files)
    return [] if is_our_run else below.claim(functools.partial(is_event_file, below))


def read(source: Source) -> RunData:
    """Reads the event files that `find` grouped."""
    return read_event_files(*(source.details[name] for name in ("folder", "by_prefix", "lines", "results")))


def read_event_files(
    folder: Path,
    files: dict[str, list[Path]],
    lines: dict[str, list[Path]] | None = None,
    results: list[Path] | None = None,
) -> RunData:
    """Reads event files as one run.

    `files` has those of each prefix, such as `train/`; `lines` those of each line of `add_scalars`, by its name; and
    `results` those of `add_hparams`.
    """
    run = RunData(folder.resolve().name, source="TensorBoard event files")
    closing = _read_in_order(run, folder, results or [])
    for prefix, paths in files.items():
        found = _read_in_order(run, folder, paths)
        if not all(map(_is_hparams_call, found)):  # as with run_name="."
            closing += filter(_is_hparams_call, found)
            found = [events for events in found if not _is_hparams_call(events)]
        for events, attempt in zip(found, _add_scalars(run, prefix, found), strict=True):
            _add_media(run, prefix, events, attempt)
    for name, paths in (lines or {}).items():
        found = _read_in_order(run, folder, paths)
        for events in found:
            events.scalars = {
                f"{name}/{tag}" if number else name: one for number, (tag, one) in enumerate(events.scalars.items())
            }
        _add_scalars(run, "", found)
    _add_results(run, closing)
    add_workers(run)
    if not (run.traces or run.params or run.media_traces):
        raise NothingToRead(
            f"the event files in {folder} hold no scalars or media" + "".join(f": {one}" for one in run.warnings[:1])
        )
    return run


def _read_in_order(run: RunData, folder: Path, paths: list[Path]) -> list[Events]:
    found = sorted((read_events(path) for path in paths if path.stat().st_size), key=_first_time)
    for events in found:
        run.warnings += events.warnings
        run.params |= as_params(events.hparams, folder, run.warnings)
    return found


def _is_hparams_call(events: Events) -> bool:
    steps = [step.tolist() for tag, (step, _, _) in events.scalars.items() if tag != "hp_metric"]
    return bool(events.hparams and steps and not events.media) and all(step == [0] for step in steps)


def _add_results(run: RunData, calls: list[Events]) -> None:
    """The metrics of `add_hparams` are results of the last attempt, and no points of a curve with the same name."""
    attempt = max((trace.attempt for traces in run.traces.values() for trace in traces), default=0)
    parts = defaultdict(list)
    for tag, columns in (item for events in calls for item in events.scalars.items()):
        if tag != "hp_metric" or columns[2][0] != -1:
            parts[f"hparam/{tag}" if tag in run.traces else tag].append(columns)
    for name, own in parts.items():
        step, time, value = (np.concatenate(column) for column in zip(*own, strict=True))
        trace = Trace(step, time, value, unknown(len(step)), step, attempt=attempt, per="call")
        run.traces.setdefault(name, []).append(trace)


def _first_time(events: Events) -> float:
    of_media = (trace.time[0] for traces in events.media.values() for trace in traces)
    return min([time[0] for _, time, _ in events.scalars.values()] or of_media, default=0)


def _add_media(run: RunData, prefix: str, events: Events, attempt: int) -> None:
    for tag, traces in events.media.items():
        for trace in traces:
            trace.attempt = attempt
            run.media_traces.setdefault(prefix + tag, []).append(trace)
            if trace.kind == "text" and (last := trace.value(-1)) is not None:
                run.texts[prefix + tag] = last


def _add_scalars(run: RunData, prefix: str, found: list[Events]) -> list[int]:
    """Returns the attempt of each file. One that goes back over a metric's steps starts an attempt."""
    numbers = []
    attempts: list[dict[str, list[tuple[np.ndarray, ...]]]] = [{}]
    for events in found:
        scalars = {tag: one for tag, one in events.scalars.items() if tag != "hp_metric"}
        seams = [
            (attempts[-1][tag][-1][0][-1], step[0]) for tag, (step, _, _) in scalars.items() if tag in attempts[-1]
        ]
        if any(after <= before and not wraps(before, after) for before, after in seams):
            attempts.append({})
        numbers.append(len(attempts) - 1)
        if placeholder := events.scalars.get("hp_metric"):  # Lightning logs -1 so that the parameters show
            real = placeholder[2] != -1
            if real.any():
                scalars["hp_metric"] = (placeholder[0][real], placeholder[1][real], placeholder[2][real])
        for tag, columns in scalars.items():
            attempts[-1].setdefault(tag, []).append(columns)
    for number, attempt in enumerate(attempts):
        for tag, parts in attempt.items():
            step, time, value = (np.concatenate(column) for column in zip(*parts, strict=True))
            trace = Trace(step, time, value, unknown(len(step)), step, attempt=number)
            if prefix and tag.startswith("epoch_"):  # Keras's steps count epochs there
                trace.per, trace.epoch, trace.global_step = "epoch", step.astype(float), unknown(len(step))
                run.framework = "keras"
            run.traces.setdefault(prefix + tag, []).append(trace)
    return numbers
