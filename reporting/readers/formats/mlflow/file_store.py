"""MLflow's file store: `mlruns/EXPERIMENT/RUN/`, with a file for each metric, parameter and tag."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....model import units
from ....model.run_data import RunData
from ...listing import Listing
from ...parsing.series import Series, series_of
from ...parsing.settings import read_settings
from ...parsing.text import lines_text, read_text
from ...source import Source
from .record import PARENT, Record, fill, seconds

LOOKS_FOR = "MLflow's mlruns"
_RUN_ID = re.compile(r"[0-9a-f]{32}")
_IS_RUN = re.compile(r"^\W*run_(uu)?id\W*:", re.MULTILINE)
_IS_DELETED = re.compile(r"^lifecycle_stage: deleted", re.MULTILINE)
_BESIDE_RUNS = ("models", "traces", "datasets", "tags")
_STATUSES = {1: "RUNNING", 2: "SCHEDULED", 3: "FINISHED", 4: "FAILED", 5: "KILLED"}


def find(listing: Listing) -> list[Source]:
    """A run's folder is one run. In an experiment's folder, whatever is no live run is set aside."""
    if listing.folder.absolute().name.isdigit():
        _set_aside(listing)
    meta = listing.claim(lambda file: file.name == "meta.yaml" and _is_run(listing, file))
    return [Source(__name__, listing.folder, meta, owns=list(listing.folders), stands_alone=True)] if meta else []


def _is_run(listing: Listing, meta: Path) -> bool:
    """A full disk or a crash can leave meta.yaml empty, and the metrics whole."""
    if _RUN_ID.fullmatch(listing.folder.name) and listing.folder / "metrics" in listing.folders:
        return True
    return bool(_IS_RUN.search(listing.head(meta))) and "experiment_id" in listing.head(meta)


def _set_aside(listing: Listing) -> None:
    runs = [folder for folder in listing.folders if _RUN_ID.fullmatch(folder.name)]
    # A database's runs keep only their artifacts here.
    only_artifacts = [run for run in runs if (run / "artifacts").is_dir() and not (run / "meta.yaml").exists()]
    only_artifacts = [run for run in only_artifacts if not (run / "metrics").exists()]
    deleted = [run for run in runs if _IS_DELETED.search(listing.head(run / "meta.yaml"))]
    if only_artifacts or "artifact_location" in listing.head(listing.folder / "meta.yaml"):
        listing.set_aside += [folder for folder in listing.folders if folder.name in _BESIDE_RUNS]
    listing.set_aside += only_artifacts + deleted
    if deleted:
        listing.notes.append(f"{listing.folder}: left out {units.count(len(deleted), 'run')} deleted in MLflow")
    if only_artifacts and not _has_database(listing.folder.absolute().parent.parent):
        listing.notes.append(
            f"{listing.folder} holds only the artifacts of {units.count(len(only_artifacts), 'MLflow run')}; "
            "the values are in MLflow's database"
        )


def _has_database(folder: Path) -> bool:
    return any(file for pattern in ("*.db", "*.sqlite*") for file in folder.glob(pattern))


def read(source: Source) -> RunData:
    """Reads one run's folder."""
    folder, run = source.files[0].resolve().parent, RunData("", source="MLflow's file store")
    meta = read_settings(folder / "meta.yaml", run.warnings)
    if meta.get("lifecycle_stage") == "deleted":
        run.warnings.append("this run was deleted in MLflow")
    params, tags = ({name: read_text(file) for name, file in _files(folder / part)} for part in ("params", "tags"))
    metrics = {name: _series(file, name, run.warnings) for name, file in _files(folder / "metrics")}
    parent, status = tags.get(PARENT, ""), meta.get("status")
    parent_name = _meta(folder.parent / parent).get("run_name") if _RUN_ID.fullmatch(parent) else None
    record = Record(
        run_id=str(meta.get("run_id") or meta.get("run_uuid") or folder.name),
        name=str(meta.get("run_name") or ""),
        status=_STATUSES.get(status, str(status)) if type(status) is int else str(status or ""),
        start=meta.get("start_time"),
        end=meta.get("end_time"),
        experiment=str(_meta(folder.parent).get("name") or ""),
        parent=str(parent_name or parent),
        params=params,
        tags=tags,
        metrics={name: series for name, series in metrics.items() if series},
        artifact_folders=[folder / "artifacts"],
    )
    return fill(run, record)


def _meta(folder: Path) -> dict[str, Any]:
    return read_settings(folder / "meta.yaml", []) if (folder / "meta.yaml").is_file() else {}


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    """A slash in a name is a sub-folder."""
    for file in sorted(folder.rglob("*")):
        if file.is_file() and file.name != ".DS_Store":
            yield file.relative_to(folder).as_posix(), file


def _series(file: Path, name: str, warnings: list[str]) -> Series | None:
    """Each line has a time and a value, then a step, and perhaps the name and digest of a data set."""
    points: list[tuple[int, float, float]] = []
    damaged = []
    lines = read_text(file).split("\n")
    for number, line in enumerate(lines, 1):
        if cells := line.split():
            try:
                step = int(cells[2]) if len(cells) > 2 else 0
                # A line without its end may have lost its step, or digits of it.
                is_cut = number == len(lines) and bool(points) and (len(cells) < 3 or step < points[-1][0])
                if is_cut or not -(2**63) <= step < 2**63:
                    raise ValueError
                points.append((step, seconds(int(cells[0])), float(cells[1])))
            except (ValueError, IndexError):
                damaged.append(number)
    if damaged[-1:] == [len(lines)]:
        warnings.append(f"metrics/{name}: skipped the last line, which is half-written")
        damaged.pop()
    if damaged:
        warnings.append(f"metrics/{name}: skipped {lines_text(damaged)}: not a time, a value and a step")
    return series_of(points) if points else None
