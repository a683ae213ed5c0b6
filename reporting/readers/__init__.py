"""From files to `RunData`."""

import os
from pathlib import Path

from collectors.store.schema import NODE_FILE, RANK_FILE

from ..errors import NothingToRead
from ..progress import ReadProgress
from ..run_data import RunData
from .store.folder import StoreFolder

PathLike = str | os.PathLike[str]


class Loader:
    """Remembers what it has read, so that loading a growing run again is cheap."""

    def __init__(self, progress: ReadProgress | None = None) -> None:
        self._progress = progress
        self._folder = StoreFolder(progress.advance if progress else None)

    def files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            raise NothingToRead(f"{path} does not exist" if not path.exists() else f"{path} is not a run folder")
        files = sorted(
            file for file in path.iterdir() if RANK_FILE.fullmatch(file.name) or NODE_FILE.fullmatch(file.name)
        )
        if not files:
            raise NothingToRead(f"no run in {path}: looked for logs.json, *host.json and *devices.json")
        return files

    def load(self, path: Path) -> RunData:
        files = self.files(path)
        if self._progress:
            self._progress.total = sum(file.stat().st_size for file in files if file.is_file())
        return self._folder.read(path.resolve().name, files)


def load_run(path: PathLike) -> RunData:
    """Reads one run. What cannot be read is listed in its `warnings`, and no file is changed."""
    return Loader().load(Path(path))
