"""Tells the sub-folders that one `SummaryWriter` makes for `add_scalars` and `add_hparams` from runs of their own."""

import itertools
import os
from pathlib import Path
from typing import Any

from .events import Events, read_events

_MOST_ENTRIES = 200  # in one such folder: an event file for each restart, or a folder for each line of a chart
_DEEPEST = 4
_PEEK_BYTES = 2**13
_LARGEST_HPARAMS = 2**16


def scalars_lines(folder: Path) -> dict[str, list[Path]]:
    """The event files of each line that `add_scalars` wrote at or under a folder. Empty if it holds anything else.

    A line has one tag, and its folder is named after it: `loss_train` by torch, `loss/train` by tensorboardX.
    """
    lines: dict[str, list[Path]] = {}
    for file in _only_event_files(folder, _DEEPEST) or ():
        events, place = _peek(file, _PEEK_BYTES), file.parent.relative_to(folder.parent).as_posix()
        if events.hparams or events.media or len(events.scalars) > 1:
            return {}
        for tag in events.scalars:
            if place.startswith((tag.replace("/", "_") + "_", tag + "/")):
                lines.setdefault(f"{tag}/{place[len(tag) + 1 :]}", []).append(file)
            elif "/" in place and tag.endswith(f"/{place}"):  # early releases took the whole path for the tag
                lines.setdefault(place, []).append(file)
            else:
                return {}
    return lines


def hparams_call(folder: Path) -> tuple[dict[str, Any], list[Path]] | None:
    """The parameters and files of a folder that holds only what `add_hparams` writes: one value for each metric."""
    files, hparams = _only_event_files(folder, _DEEPEST) or [], dict[str, Any]()
    for file in files:
        if file.stat().st_size > _LARGEST_HPARAMS or b"_hparams_" not in file.read_bytes():
            return None
        events = _peek(file, _LARGEST_HPARAMS)
        if events.media or any(len(step) > 1 for step, _, _ in events.scalars.values()):
            return None
        if any(hparams.get(name, value) != value for name, value in events.hparams.items()):
            return None
        hparams |= events.hparams
    return (hparams, files) if files else None


def _peek(file: Path, size: int) -> Events:
    return read_events(file, size) if file.stat().st_size else Events()


def _only_event_files(folder: Path, depth: int) -> list[Path] | None:
    """Gives up at the first other file, so that a data set is never listed."""
    with os.scandir(folder) as found:
        entries = [entry for entry in itertools.islice(found, _MOST_ENTRIES + 1) if not entry.name.startswith(".")]
    if len(entries) > _MOST_ENTRIES:
        return None
    files = []
    for entry in sorted(entries, key=lambda entry: entry.name):
        if entry.is_file() and "tfevents" in entry.name:
            files.append(Path(entry))
        elif depth and entry.is_dir() and (below := _only_event_files(Path(entry), depth - 1)) is not None:
            files += below
        else:
            return None
    return files
