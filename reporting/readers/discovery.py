"""Walks folders and finds the runs in them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .formats import FORMATS, console, mlperf, nvidia_smi, store, table
from .formats.profiler_trace import is_trace
from .listing import Listing, list_folder
from .source import Source
from .text_owners import give_text_to_runs
from .trace_owners import give_traces_to_runs

_MOST_JOINED = 4  # more logs than this inside a run's folder are a sweep of their own


def looks_for() -> list[str]:
    """What each format looks for, to tell a user whose path holds none of it."""
    return [module.LOOKS_FOR for module in FORMATS]


def discover(root: Path, problems: list[str]) -> list[Source]:
    """The runs at or under a folder, each with the printed output and the profiler's traces that belong to it."""
    return give_traces_to_runs(give_text_to_runs(list(_walk(root, problems)), root, problems), root, problems)


def _walk(root: Path, problems: list[str]) -> Iterator[Source]:
    """The sources at or under a folder. Links are followed, but no folder twice."""
    seen: set[tuple[int, int]] = set()
    real = [root]
    linked: list[Path] = []
    while real or linked:
        folder = (real or linked).pop()  # real paths first, so that a run is not named after a link such as "latest"
        try:
            status = folder.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            files, folders = list_folder(folder)
        except OSError as error:
            problems.append(f"{folder} cannot be read ({error.strerror})")
            continue
        listing = Listing(folder, files, folders)
        sources = find_runs(listing)
        problems += listing.notes
        yield from sources
        owned = {path for source in sources for path in source.owns} | set(listing.set_aside)
        for below in reversed(folders):
            if below in owned:
                continue
            if not below.is_symlink():
                real.append(below)
            elif not root.resolve().is_relative_to(below.resolve()):  # a link upwards would pull in the neighbours
                linked.append(below)


def find_runs(listing: Listing) -> list[Source]:
    """The runs in one folder, with the logs that belong to the same run joined into one source."""
    sources = [source for module in FORMATS for source in module.find(listing)]
    for source in sources:
        if source.format == mlperf.__name__:  # its events stand among whatever else the job printed
            source.joined += console.rest_of(listing, source.path)
        elif source.format == table.__name__:
            source.joined += console.around_table(listing, source.path)
    records = [source for source in sources if not _needs_an_owner(source)]
    return _runs_among(listing, records) + list(filter(_needs_an_owner, sources))


def _needs_an_owner(source: Source) -> bool:
    """Whose it is can be told only once all runs have been found."""
    return is_trace(source) or console.is_console(source)


def _runs_among(listing: Listing, sources: list[Source]) -> list[Source]:
    runs_at = Counter(source.path for source in sources if source.key)
    stores, gpu_logs, logs, apart = [], [], [], []
    for source in sources:
        if store.is_store(source):
            stores.append(source)
        elif source.format == nvidia_smi.__name__:
            gpu_logs.append(source)
        elif source.stands_alone or (source.key and runs_at[source.path] > 1):  # as its format says
            apart.append(source)
        else:
            logs.append(source)
    if stores:
        return _with_store(listing, stores[0], logs, gpu_logs) + apart
    # One table beside event files is the same run in two formats; several tables are several runs.
    single_files = [source for source in logs if source.path != listing.folder]
    if logs and len(single_files) <= 1 and all(one.stands_alone for one in apart) and not listing.asked_for:
        run = _join(logs[0], logs[1:] + gpu_logs)
        return [replace(run, path=listing.folder, name=run.name or listing.folder.resolve().name), *apart]
    return logs + apart + gpu_logs


def _with_store(listing: Listing, own: Source, logs: list[Source], gpu_logs: list[Source]) -> list[Source]:
    if store.has_ranks(own):
        logs = logs + _logs_below(listing, logs)
    if len(logs) <= _MOST_JOINED:
        return [_join(own, logs + gpu_logs)]
    return [_join(own, gpu_logs), *logs]


def _join(main: Source, others: list[Source]) -> Source:
    owns = [folder for source in (main, *others) for folder in source.owns]
    return replace(main, joined=main.joined + others, owns=owns)


def _logs_below(listing: Listing, here: list[Source]) -> list[Source]:
    """Other tools' logs in the sub-folders of a run, each of which then owns its top folder."""
    found: list[Source] = []
    owned = {folder for source in here for folder in source.owns}
    for folder in listing.folders:
        if folder in owned or folder.is_symlink():
            continue
        below = [source for source in discover(folder, []) if not _needs_an_owner(source)]
        is_sweep = len(here) + len(found) + len(below) > _MOST_JOINED or len({one.path for one in below}) < len(below)
        if is_sweep or any(map(store.is_store, below)):
            return []
        for source in below:
            source.owns.append(folder)
        found += below
    return found
