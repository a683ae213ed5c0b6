"""Opens a SQLite database that another program may be writing, without changing it or leaving a file beside it."""

import functools
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ....model.errors import ReportError

_WAL_MODE = b"\x02"  # byte 18 of the header
_WAIT_SECONDS = 10  # for a writer's lock


@contextmanager
def read_only(path: Path, copied: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection whose errors become a `ReportError` that names the file. A `copied` database may be changed."""
    try:
        with closing(_connect_to_copy(path.resolve()) if copied else _connect(path.resolve())) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            yield connection
    except (sqlite3.Error, UnicodeDecodeError) as error:  # the second, where SQLite's message quotes damaged text
        raise ReportError(f"{path} cannot be read as MLflow's database ({error})") from None


def _connect(path: Path) -> sqlite3.Connection:
    with open(path, "rb") as stream:
        uses_wal = stream.read(19)[18:] == _WAL_MODE
    wal, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if uses_wal and not wal.exists():  # nobody has it open, and even `mode=ro` would make the other two files
        return _open(path, "immutable=1")
    if not uses_wal or index.exists():
        connection = _open(path, "mode=ro")
        try:
            connection.execute("SELECT count(*) FROM sqlite_master")
            return connection
        except sqlite3.Error as error:
            connection.close()
            if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
    # A writer was killed, or the files were copied while it ran. Recovery writes, so it is done on a copy.
    return _connect_to_copy(path)


def _connect_to_copy(path: Path) -> sqlite3.Connection:
    files = [file for ending in ("", "-wal", "-journal") if (file := Path(f"{path}{ending}")).exists()]
    copy = _copy_of(*((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files))
    return _open(Path(copy.name, path.name), "mode=rw")


def _open(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, timeout=_WAIT_SECONDS)


@functools.lru_cache(maxsize=1)
def _copy_of(*versions: tuple[Path, int, int]) -> "tempfile.TemporaryDirectory[str]":
    """One copy serves all of a database's runs. It is removed when another takes its place, or at exit."""
    folder = tempfile.TemporaryDirectory(prefix="runfolio-")
    for file, *_ in versions:
        shutil.copyfile(file, Path(folder.name, file.name))
    return folder
