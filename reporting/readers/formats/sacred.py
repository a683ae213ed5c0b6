"""A folder of Sacred's `FileStorageObserver`: `run.json`, `config.json`, `metrics.json` and `cout.txt`."""

import math
import re
from collections.abc import Container
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from collectors.store.encoding import MAX_DEPTH
from collectors.store.secrets import first_words

from ...model.errors import ReportError
from ...model.names import meaning
from ...model.run_data import RunData, Worker, flatten
from ...model.units import MIB
from ..listing import Listing
from ..parsing.columns import is_number
from ..parsing.series import Series, add_result, add_series, series_of
from ..parsing.text import as_params, read_json, read_text
from ..parsing.tracked import add_node, add_timed_workers, moment, note_unread, output_tail, set_status, set_unended
from ..source import Source

LOOKS_FOR = "Sacred's run.json"
_OWN_FILES = ("config.json", "metrics.json", "info.json")
_STEPS_SUFFIX = "_T"  # as PyMARL and its many forks write a curve's steps into info.json
_IS_RUN = re.compile(r'"(mainfile|base_dir)"\s*:')
_ENDINGS = {
    "COMPLETED": ("finished", None),
    "FAILED": ("failed", None),
    "INTERRUPTED": ("killed", "it was interrupted, as by Ctrl-C"),
    "TIMEOUT": ("killed", "it ran out of time"),
}


def find(listing: Listing) -> list[Source]:
    """A run's numbered folder is one run, named after its experiment. Its artifacts lie in the same folder."""
    if any(folder.name.isdigit() for folder in listing.folders):
        listing.set_aside += [folder for folder in listing.folders if folder.name in ("_sources", "_resources")]
    found = listing.claim(lambda file: file.name == "run.json" and _IS_RUN.search(listing.head(file)))
    if not found:
        return []
    try:
        facts = _object(read_json(found[0]))
    except (ReportError, OSError):  # `read` says why
        facts = {}
    artifacts = _list(facts.get("artifacts"))
    found += listing.claim(lambda file: file.name in _OWN_FILES)
    listing.claim(lambda file: file.name in artifacts)
    experiment, number = _object(facts.get("experiment")).get("name"), listing.folder.resolve().name
    name = f"{experiment} {number}" if experiment and number.isdigit() else number
    return [Source(__name__, listing.folder, found, name=name)]


def read(source: Source) -> RunData:
    """Reads a run's metrics, its config, its result and how it ended."""
    folder, run = source.files[0].parent, RunData(source.name, source="Sacred")
    facts, config, metrics, info = (_read(folder / name, run.warnings) for name in ("run.json", *_OWN_FILES))
    if not (facts or config or metrics):
        raise ReportError(run.warnings[0] if run.warnings else f"{source.files[0]} holds no run")
    run.params = as_params(config, folder / "config.json", run.warnings)
    found = {name: _series(name, _object(columns), run.warnings, "metrics.json") for name, columns in metrics.items()}
    in_info = _curves_in(info, found)
    found |= {name: _series(name, columns, run.warnings, "info.json") for name, columns in in_info.items()}
    add_series(run, {name: series for name, series in found.items() if series})
    times = [facts.get("start_time"), facts.get("stop_time") or facts.get("heartbeat")]
    if unread := [text for text in times if text and math.isnan(_time(text))]:
        run.warnings.append(f"run.json: {str(unread[0])[:40]!r} is no ISO time, so the run's length may be too short")
    worker = add_timed_workers(run, *map(_time, times))
    _add_result(run, facts.get("result"), worker)
    meta = _object(facts.get("meta"))
    run.notes = str(meta["comment"]) if meta.get("comment") else None
    run.labels = [str(tag) for tag in _list(meta.get("tags"))]
    _add_host(run, worker, facts)
    if (folder / "cout.txt").is_file():
        worker.output = output_tail(read_text(folder / "cout.txt"))
    _set_ending(run, worker, facts)
    note_unread(run, "Sacred's artifacts", map(str, _list(facts.get("artifacts"))))
    stepped = {name.removesuffix(_STEPS_SUFFIX) for name in info if name.endswith(_STEPS_SUFFIX)} & found.keys()
    used = {"metrics", *in_info, *stepped, *(name + _STEPS_SUFFIX for name in stepped)}
    note_unread(run, "the entries of Sacred's info.json", (name for name in info if name not in used))
    return run


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def _list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def _read(path: Path, warnings: list[str]) -> dict[str, Any]:
    try:
        return _object(_unpickled(read_json(path), 0)) if path.is_file() else {}
    except (ReportError, OSError) as error:
        warnings.append(str(error))
        return {}


def _unpickled(value: Any, depth: int) -> Any:
    """Sacred wraps tuples and NumPy's numbers as jsonpickle does. This takes the data out, and constructs nothing."""
    if depth > MAX_DEPTH or type(value) not in (dict, list):
        return value
    if type(value) is list:
        return [_unpickled(item, depth + 1) for item in value]
    for wrapper in ("py/tuple", "py/set", *(("value", "values") if "py/object" in value else ())):
        if wrapper in value:
            return _unpickled(value[wrapper], depth + 1)
    return {name: _unpickled(item, depth + 1) for name, item in value.items()}


def _time(text: Any) -> float:
    """Sacred writes UTC, mostly without saying so."""
    try:
        time = datetime.fromisoformat(text)
        return moment(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _curves_in(info: dict[str, Any], logged: Container[str]) -> dict[str, dict[str, Any]]:
    """Lists that a program appended to: those with a list of their steps, and those named like a loss or a score."""
    curves = {}
    for name, values in info.items():
        steps = info.get(name + _STEPS_SUFFIX)
        is_steps = name.endswith(_STEPS_SUFFIX) and name.removesuffix(_STEPS_SUFFIX) in info
        if name in logged or is_steps or not any(map(is_number, _list(values))):
            continue
        if type(steps) is list:
            curves[name] = {"steps": steps, "values": values}
        elif meaning(name).is_quality:
            curves[name] = {"steps": list(range(len(values))), "values": values}
    return curves


def _series(name: str, columns: dict[str, Any], warnings: list[str], file: str) -> Series | None:
    steps, times, values = (_list(columns.get(key)) for key in ("steps", "timestamps", "values"))
    times = times if len(times) == len(values) else [None] * len(values)
    points = [
        (int(step), _time(time), value)
        for step, time, value in zip(steps, times, values, strict=False)
        if is_number(value) and is_number(step) and abs(step) < 2**62
    ]
    if skipped := max(len(steps), len(values)) - len(points):
        warnings.append(f"{file}: skipped {skipped:,} of {name[:100]!r}, whose step or value is no number")
    elif not points:
        warnings.append(f"{file}: {name[:100]!r} has no steps and values")
    return series_of(points) if points else None


def _add_result(run: RunData, result: Any, worker: Worker) -> None:
    """What the main function returned."""
    step = max((int(traces[-1].step[-1]) for traces in run.traces.values()), default=0)
    for name, value in flatten(as_params({"result": result}, Path("run.json"), run.warnings)).items():
        if is_number(value) and name not in run.traces:
            add_result(run, name, value, step, worker.end)
        elif value is not None:
            run.texts[name] = value


def _add_host(run: RunData, worker: Worker, facts: dict[str, Any]) -> None:
    """Sacred describes the machine and takes no readings, so nothing says which of its GPUs were used."""
    host, experiment = _object(facts.get("host")), _object(facts.get("experiment"))
    repository = _object(next(iter(_list(experiment.get("repositories"))), None))
    packages = (str(one).partition("==") for one in _list(experiment.get("dependencies")))
    program = {
        "command": experiment.get("mainfile"),
        "git_commit": repository.get("commit"),
        "versions": {"python": host.get("python_version")} | {name: version for name, _, version in packages},
    }
    worker.provenance["program"] = {name: value for name, value in program.items() if value}
    if not host.get("hostname"):
        return
    cards = [_object(card) for card in _list(_object(host.get("gpus")).get("gpus"))]
    info: dict[str, Any] = {"cpu_info": {"brand": host.get("cpu")}, "gpu_count": len(cards)}
    for index, card in enumerate(cards):
        total = card["total_memory"] * MIB if is_number(card.get("total_memory")) else None
        info[f"gpu_{index}"] = {"name": str(card.get("model", "GPU")), "memory": {"total": total}, "visible": False}
    worker.node = str(host["hostname"])
    add_node(run, worker.node, info, {})


def _set_ending(run: RunData, worker: Worker, facts: dict[str, Any]) -> None:
    status = str(facts.get("status"))
    if status in _ENDINGS:
        status, reason = _ENDINGS[status]
        if trace := "".join(map(str, _list(facts.get("fail_trace")))).strip():
            worker.error = output_tail(trace)
            reason = first_words(str(facts["fail_trace"][-1]).strip().partition("\n")[0], 300)
        set_status(run, status, reason)
    elif status == "RUNNING":
        set_unended(run, "Sacred")
    elif facts:
        run.tags["status in Sacred"] = status
