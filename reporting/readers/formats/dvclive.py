"""A DVCLive folder: a table for each metric under `plots/metrics/`, with `params.yaml` and `metrics.json`."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import NothingToRead, ReportError
from ...model.run_data import Readings, RunData, flatten
from ...model.units import MIB
from ..listing import Listing
from ..parsing.columns import is_number
from ..parsing.delimited import Numbers, find_header, sections
from ..parsing.series import Series, add_result, add_series
from ..parsing.settings import read_settings
from ..parsing.text import read_json, read_text
from ..parsing.tracked import add_host_memory, add_node, add_timed_workers, note_unread, readings_of, whole_of
from ..source import Source

LOOKS_FOR = "DVCLive folders"
_OWN_FILES = ("metrics.json", "params.yaml", "dvc.yaml")
_GIB = 2**30
_SAMPLED = re.compile(r"system/(cpu|ram|disk|gpu|vram)/(.+?)(?:/(\d{1,4}))?")
# Its "gpu/usage (%)" is the memory's activity divided by the cores', so that is not taken for the utilisation.
_READINGS = {
    ("cpu", "usage (%)"): ("cpu/node_percent", 1),
    ("ram", "usage (%)"): ("memory/utilization", 1),
    ("ram", "usage (GB)"): ("memory/used", _GIB / MIB),
    ("vram", "usage (GB)"): ("memory/used", _GIB),
}


def find(listing: Listing) -> list[Source]:
    """The folder is one run. One with the default name is called after the project that holds it."""
    plots = listing.folder / "plots"
    tables = sorted((plots / "metrics").rglob("*.tsv")) if plots in listing.folders else []
    if not any("step" in listing.head(table)[:1000].lower() for table in tables[:3]):
        return []
    listing.claim(lambda file: file.name in _OWN_FILES)
    folder = listing.folder.resolve()
    name = folder.parent.name if folder.name == "dvclive" and folder.parent.name else folder.name
    owned = [plots, *(below for below in listing.folders if below.name in ("artifacts", "static"))]
    return [Source(__name__, listing.folder, tables, details={"folder": listing.folder}, owns=owned, name=name)]


def read(source: Source) -> RunData:
    """Reads the tables, and from the summary only what has no table. DVCLive does not record how a run ended."""
    folder: Path = source.details["folder"]
    run, found = RunData(source.name, source="DVCLive"), {}
    for table in source.files:
        name = table.relative_to(folder / "plots" / "metrics").as_posix().removesuffix(".tsv")
        try:
            if series := _series(table, name, run):
                found[name] = series
        except (ReportError, OSError) as error:
            run.warnings.append(str(error))
    sampled = {name: series for name, series in found.items() if _SAMPLED.fullmatch(name)}
    add_series(run, {name: series for name, series in found.items() if name not in sampled})
    times = np.concatenate([[math.nan], *(series.time for series in found.values())])
    add_timed_workers(run, float(np.fmin.reduce(times)), float(np.fmax.reduce(times)))
    summary = _summary(folder / "metrics.json", run.warnings)
    step = summary.pop("step", 0)
    for name, value in summary.items():
        if name in found or _SAMPLED.fullmatch(name):
            continue
        if is_number(value) or value in ("nan", "inf", "-inf"):
            add_result(run, name, float(value), step if type(step) is int and abs(step) < 2**63 else 0, math.nan)
        else:
            run.texts[name] = value
    _add_node(run, sampled)
    if not (run.traces or run.nodes):
        raise NothingToRead(f"{folder} holds no values" + "".join(f": {one}" for one in run.warnings[:1]))
    if (folder / "params.yaml").is_file():
        run.params = read_settings(folder / "params.yaml", run.warnings)
    others = (entry for part in ("plots/*", "artifacts") for entry in sorted(folder.glob(f"{part}/*")))
    names = (entry.relative_to(folder).as_posix() for entry in others)
    note_unread(run, "DVCLive's plots and artifacts", (name for name in names if not name.startswith("plots/metrics/")))
    return run


def _is_header(names: list[str]) -> bool:
    return len(names) > 1 and "step" in (name.lower() for name in names)


def _series(table: Path, name: str, run: RunData) -> Series | None:
    """The columns are perhaps a timestamp, then the step and the value. Text goes to the run's texts."""
    text = read_text(table)
    header = find_header(text, _is_header)
    if header is None:
        raise ReportError(f"{table} has no header with a step column")
    found = sections(table, text, header, _is_header, run.warnings)
    rows = [row for section in found if len(section.names) == len(header.names) for row in section.rows]
    lines = [line for section in found if len(section.names) == len(header.names) for line in section.lines]
    names, numbers = [one.lower() for one in header.names], Numbers(table, found, run.warnings)
    own = name.rpartition("/")[2].lower()
    others = [place for place, one in enumerate(names) if one and one not in ("step", "timestamp")]
    value_place = max((place for place, one in enumerate(names) if one == own), default=(others or [-1])[-1])

    def column(place: int) -> tuple[Any, Any]:
        """Which rows have a number, and a value for every row."""
        has_number, values = np.zeros(len(rows), bool), np.full(len(rows), np.nan)
        if parsed := numbers.column(header.names[place], [row[place] for row in rows], lines):
            has_number[parsed[0]], values[parsed[0]] = True, parsed[1]
        return has_number, values

    (has_value, value), (_, step) = column(value_place), column(names.index("step"))
    if rows and not has_value.any():
        run.texts[name] = rows[-1][value_place]
    time = column(names.index("timestamp"))[1] / 1000 if "timestamp" in names else np.full(len(rows), np.nan)
    kept = has_value & (np.abs(step) < 2**62)
    if unplaced := int((has_value & ~kept).sum()):
        run.warnings.append(f"{table.name}: skipped {unplaced:,} of its rows, which have no step")
    time[~((time > 1e8) & (time < 1e11))] = np.nan
    return Series(step[kept].astype(np.int64), time[kept], value[kept]) if kept.any() else None


def _summary(path: Path, warnings: list[str]) -> dict[str, Any]:
    try:
        found = read_json(path) if path.is_file() else {}
        return flatten(found) if isinstance(found, dict) else {}
    except (ReportError, OSError) as error:
        warnings.append(str(error))
    except RecursionError:
        warnings.append(f"{path.name} nests too deeply")
    return {}


@np.errstate(over="ignore")
def _add_node(run: RunData, sampled: dict[str, Series]) -> None:
    """The last reading is left out: DVCLive divides the sum of its few samples by the usual, larger count."""
    readings: dict[str, Readings] = {}
    for found, series in ((_SAMPLED.fullmatch(name), series) for name, series in sampled.items()):
        assert found
        part, field, card = found.groups()
        name, scale = _READINGS.get((part, field), (f"dvclive/{part}/{field}", 1))
        if one := readings_of(series.time[:-1], series.value[:-1] * scale):
            readings[f"gpu_{card}/{name}" if card and part in ("gpu", "vram") else name] = one
    info: dict[str, Any] = {}
    add_host_memory(info, readings)
    for card in {name.partition("/")[0] for name in readings if name.startswith("gpu_")}:
        used, percent = readings.get(f"{card}/memory/used"), readings.get(f"{card}/dvclive/vram/usage (%)")
        if used and percent and (total := whole_of(used, percent, least=0.1)):
            info[card] = {"memory": {"total": total}}
    if readings:
        add_node(run, "host", info, readings)
