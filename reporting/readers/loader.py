"""Finds the runs at a path and reads them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from ..model import units
from ..model.errors import NothingToRead, ReportError
from ..model.run_data import RunData
from .discovery import discover, find_runs, looks_for
from .formats import damaged, format_of, store
from .formats.store.folder import StoreFolder
from .joining import add_run
from .large.reader import LargeReader
from .limits import apply_limits
from .listing import Listing
from .locations import location, prefixes, without_folder
from .long_names import shorten_long_names
from .masking import mask_secrets
from .parsing.counters import warn_of_negative_steps
from .settings import add_settings, find_settings
from .source import Source

PathLike = str | os.PathLike[str]


class Progress(Protocol):
    """Is told how many bytes there are to read, and how many have been."""

    total: int

    def listener(self) -> Callable[[int], None] | None:
        """What to call with each number of bytes read, if anything."""


class Loader:
    """Reads runs. With `keep` it remembers them, so that loading a growing run again takes only what was appended."""

    def __init__(self, progress: Progress | None = None, keep: bool = False, large: LargeReader | None = None) -> None:
        """Without `large`, every run is read into memory."""
        self._large = large
        self.problems: list[str] = []
        self._progress = progress
        self._keep = keep
        self._folders: dict[Path, StoreFolder] = {}

    def sources(self, path: Path) -> list[Source]:
        """One source for each run at or under the path."""
        if not path.exists():
            raise NothingToRead(f"{path} does not exist")
        self.problems = []
        if path.is_dir():
            found = damaged.join_to_runs(discover(path, self.problems), self.problems)
        else:
            files = [path] if path.is_file() else []
            found = find_runs(Listing(path.parent, files, [], asked_for=True, notes=self.problems))
            for source in found:
                source.path = path
        if not found:
            message = f"no run in {path}: looked for {units.listing(filter(None, looks_for()), 99)}"
            raise NothingToRead("; ".join([message, *self.problems[:1]]))
        self.problems = without_folder(self.problems, path)
        find_settings(found, path if path.is_dir() else path.parent)
        return found

    def load(self, path: Path) -> RunData:
        """The one run at the path."""
        found = self.sources(path)
        found = [source for source in found if source.path == path] or found
        if len(found) > 1:
            names = units.listing((source.key or source.path.name for source in found), 3)
            remedy = "use load_runs" if all(source.path == path for source in found) else "name one, or use load_runs"
            raise ReportError(f"{path} holds {len(found):,} runs ({names}): {remedy}")
        return self.read(found[0], asked=path)

    def load_all(self, paths: Iterable[Path]) -> list[RunData]:
        """Every run at or under the paths. Among several, one that cannot be read has the cause as its warning."""
        paths = list(paths)
        located = {
            source.identity: (source, location(source.path, path, prefix), path)
            for path, prefix in zip(paths, prefixes(paths), strict=True)
            for source in self.sources(path)
        }
        sources = [source for source, *_ in located.values()]
        if self._progress:
            self._progress.total += sum(file.stat().st_size for source in sources for file in source.all_files)
        stores = (one for source in sources for one in (source, *source.joined) if store.is_store(one))
        if self._large and (large := list(filter(self._large.takes, stores))):
            self._large.convert(large, self._listener())
        runs, errors = [], []
        for source, where, asked in located.values():
            try:
                runs.append(self.read(source, where, asked))
            except (ReportError, OSError) as error:
                errors.append(error)
                name = source.key or source.path.resolve().name
                warnings = without_folder([str(error)], asked)
                unread = RunData(name, warnings=warnings, path=source.path, location=where, key=source.key)
                runs.append(mask_secrets(unread))
        if errors and len(errors) == len(sources):
            raise errors[0]
        return runs

    def read(self, source: Source, where: str = "", asked: Path | None = None) -> RunData:
        """The run of one source, within the format's limits, with its secrets masked and paths relative to `asked`."""
        run = self._read_joined(source)
        add_settings(run, source)
        run = apply_limits(run)
        run.location, run.warnings = where, without_folder(run.warnings, asked or source.path)
        warn_of_negative_steps(run)
        run = shorten_long_names(mask_secrets(run))
        run.path, run.key = source.path, source.key
        return run

    def _read_joined(self, source: Source) -> RunData:
        runs, warnings = [], []
        try:
            runs.append(self._read_alone(source))
        except (ReportError, OSError) as error:
            if not source.joined or store.is_store(source):
                raise
            warnings.append(str(error))
        for other in source.joined:
            try:
                runs.append(self._read_joined(other))
            except (ReportError, OSError) as error:
                warnings.append(str(error))
        if not runs:
            raise ReportError(warnings[0])
        run, *others = runs
        for other_run in others:
            add_run(run, other_run)
        run.warnings += warnings
        run.name = source.name or run.name
        return run

    def _read_alone(self, source: Source) -> RunData:
        if not store.is_store(source):
            return format_of(source).read(source)
        if self._large and self._large.takes(source):
            self._folders.pop(source.path, None)
            return store.read(source, self._large.folder(source, self._listener()))
        folder = self._folders.get(source.path) or StoreFolder(self._listener())
        if self._keep:
            self._folders[source.path] = folder
        return store.read(source, folder)

    def _listener(self) -> Callable[[int], None] | None:
        return self._progress.listener() if self._progress else None
