"""MLflow's SQLite database, which holds many runs. Each is read by its id, through the database's indexes."""

import math
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ....model import units
from ....model.errors import NothingToRead, ReportError
from ....model.run_data import RunData
from ...listing import Listing
from ...parsing.series import Series, series_of
from ...source import Source
from .connection import read_only
from .record import PARENT, Record, fill, seconds

LOOKS_FOR = "mlflow.db"
_HEADER = b"SQLite format 3\0"
_TABLES = {"experiments", "runs", "metrics", "params", "tags"}
_RUNS = "FROM runs LEFT JOIN experiments USING (experiment_id)"


def find(listing: Listing) -> list[Source]:
    """A source for each run that was not deleted."""
    sources: list[Source] = []

    def add_runs(file: Path) -> bool:
        if not listing.raw_head(file).startswith(_HEADER):
            return False
        try:
            keys = _live_runs(file, listing.notes)
        except (ReportError, OSError) as error:
            is_meant = "mlflow" in file.name.lower() or listing.asked_for
            listing.notes += [str(error)] if is_meant else []
            return is_meant
        sources.extend(Source(__name__, file, [file], key=key, stands_alone=True) for key in keys or ())
        return keys is not None

    listing.claim(add_runs)
    return sources


def _live_runs(file: Path, notes: list[str]) -> list[str] | None:
    """None for another program's database."""
    with read_only(file) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= _TABLES:
            return None
        stages = "runs.lifecycle_stage, experiments.lifecycle_stage"
        rows = database.execute(f"SELECT run_uuid, {stages} {_RUNS} ORDER BY start_time, run_uuid").fetchall()
    live = [str(run_id) for run_id, *stages in rows if "deleted" not in stages]
    if len(live) < len(rows):
        notes.append(f"{file}: left out {units.count(len(rows) - len(live), 'run')} deleted in MLflow")
    elif not rows:
        notes.append(f"{file} holds no runs")
    return live


def read(source: Source) -> RunData:
    """Reads one run."""
    file, key = source.files[0], (source.key,)
    run = RunData("", source=f"MLflow's {file.name}")
    with _indexed(file) as database:
        wanted = "runs.name, status, start_time, end_time, artifact_uri, experiment_id, experiments.name"
        row = database.execute(f"SELECT {wanted} {_RUNS} WHERE run_uuid = ?", key).fetchone()
        if row is None:
            raise NothingToRead(f"{file} no longer holds the run {source.key}")
        name, status, start, end, artifacts, experiment_id, experiment = row
        params, tags = (_texts(database, table, source.key) for table in ("params", "tags"))
        parent = tags.get(PARENT, "")
        named = database.execute("SELECT name FROM runs WHERE run_uuid = ?", (parent,)).fetchone()
        metrics = _metrics(database, source.key, run.warnings)
    moved = [file.parent / root / str(experiment_id) / source.key / "artifacts" for root in ("mlruns", "mlartifacts")]
    record = Record(
        run_id=source.key,
        name=str(name or ""),
        status=str(status),
        start=start,
        end=end,
        experiment=str(experiment or ""),
        parent=str(named[0] if named and named[0] else parent),
        params=params,
        tags=tags,
        metrics=metrics,
        artifact_folders=moved,
    )
    if "://" in str(artifacts) and not str(artifacts).startswith("file:"):
        run.warnings.append(f"any artifacts of this run are at {str(artifacts)[:200]}, and are not read")
    return fill(run, record)


@contextmanager
def _indexed(file: Path) -> Iterator[sqlite3.Connection]:
    """Old releases indexed nothing by run, so each run would scan them all. A copy gets the indexes."""
    with read_only(file) as database:
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'index_metrics_run_uuid'").fetchone():
            yield database
            return
    with read_only(file, copied=True) as database:
        for table in ("metrics", "params", "tags"):
            database.execute(f"CREATE INDEX IF NOT EXISTS index_{table}_run_uuid ON {table} (run_uuid)")
        yield database


def _texts(database: sqlite3.Connection, table: str, run_id: str) -> dict[str, str]:
    rows = database.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ? ORDER BY key", (run_id,))
    return {str(name): str(value) for name, value in rows if value is not None}


def _metrics(database: sqlite3.Connection, run_id: str, warnings: list[str]) -> dict[str, Series]:
    query = "SELECT key, step, timestamp, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY timestamp, step, rowid"
    points: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    skipped = 0
    for name, step, time, value, is_nan in database.execute(query, (run_id,)).fetchall():
        if type(step) is int and type(value) in (float, int):
            points[str(name)].append((step, seconds(time), math.nan if is_nan else _restored(value)))
        else:
            skipped += 1
    if skipped:
        warnings.append(f"skipped {units.count(skipped, 'row')} of metrics whose step or value is no number")
    return {name: series_of(its) for name, its in points.items()}


def _restored(value: Any) -> float:
    """MLflow stores an infinity as the largest float."""
    return math.copysign(math.inf, value) if abs(value) >= sys.float_info.max else value
