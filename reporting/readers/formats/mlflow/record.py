"""One MLflow run, from either of its stores, into a `RunData`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ....model.run_data import Readings, RunData, Trace, unknown
from ....model.units import MIB
from ...parsing.series import Series, add_series
from ...parsing.tracked import (
    add_host_memory,
    add_node,
    add_timed_workers,
    moment,
    note_unread,
    readings_of,
    set_status,
    set_unended,
    whole_of,
)

PARENT = "mlflow.parentRunId"
_MB = 1e6
_HOST = {
    "cpu_utilization_percentage": ("cpu/node_percent", 1),
    "system_memory_usage_megabytes": ("memory/used", _MB / MIB),
    "system_memory_usage_percentage": ("memory/utilization", 1),
    "network_receive_megabytes": ("net/bytes_recv", _MB),
    "network_transmit_megabytes": ("net/bytes_sent", _MB),
}
_GPU = {
    "utilization_percentage": ("utilization/gpu", 1),
    "memory_usage_megabytes": ("memory/used", _MB),
    "power_usage_watts": ("power", 1000),
}
_SAMPLED = re.compile(
    r"system/(?:(?P<node>.+)/)?(?P<card>gpu_\d{1,4})?_?(?P<field>\w+_(?:percentage|megabytes|watts))", re.ASCII
)
_ENDINGS = {
    "FINISHED": ("finished", None),
    "FAILED": ("failed", "MLflow marked it as failed, and keeps no cause"),
    "KILLED": ("killed", "MLflow marked it as killed"),
}
_PROGRAM = {"mlflow.source.name": "command", "mlflow.source.git.commit": "git_commit"}
_SHOWN_ELSEWHERE = {"mlflow.runName", "mlflow.note.content", PARENT, *_PROGRAM}
_MODEL_LIST = "mlflow.log-model.history"  # JSON that repeats each model's own description


@dataclass
class Record:
    """What both stores hold of a run. Times are in milliseconds."""

    run_id: str
    name: str
    status: str
    start: Any
    end: Any
    experiment: str
    parent: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, Series]
    artifact_folders: list[Path]  # where its artifacts may be


def seconds(milliseconds: Any) -> float:
    """One of MLflow's times as a Unix time, or NaN."""
    return moment(milliseconds / 1000 if type(milliseconds) in (int, float) and abs(milliseconds) < 2**63 else None)


def fill(run: RunData, record: Record) -> RunData:
    """Gives the run all that the record holds. Parameters stay the text that MLflow made of them."""
    tags = record.tags
    run.name = record.name or tags.get("mlflow.runName") or record.run_id
    run.params, run.notes = dict(record.params), tags.get("mlflow.note.content") or None
    run.params_are_text = True
    places = {"run id": record.run_id, "experiment": record.experiment, "parent run": record.parent}
    run.tags = {name: text for name, text in places.items() if text}
    run.tags |= {name: text for name, text in tags.items() if name not in _SHOWN_ELSEWHERE and name != _MODEL_LIST}
    sampled = {name: series for name, series in record.metrics.items() if _SAMPLED.fullmatch(name)}
    add_series(run, {name: series for name, series in record.metrics.items() if name not in sampled})
    last_sample = np.fmax.reduce([np.nan, *(series.time[-1] for series in sampled.values())])
    end = np.fmax(seconds(record.end), last_sample)
    worker = add_timed_workers(run, seconds(record.start), float(np.fmax(end, seconds(record.start))))
    worker.provenance["program"] = {fact: tags[name] for name, fact in _PROGRAM.items() if name in tags}
    for name, one in sampled.items():  # their steps count samples, so they are no curves of the training
        nothing = unknown(len(one))
        run.traces[name] = [Trace(one.step, one.time, one.value, nothing, nothing, 0, worker.attempt, per="call")]
    _add_nodes(run, sampled)
    if record.status in _ENDINGS:
        set_status(run, *_ENDINGS[record.status])
    elif record.status == "RUNNING":
        set_unended(run, "MLflow")
    else:
        run.warnings.append(f"its status in MLflow is {record.status[:40]!r}, which does not say how it ended")
    note_unread(run, "MLflow's artifacts", _artifacts(record.artifact_folders))
    return run


def _artifacts(folders: list[Path]) -> list[str]:
    for folder in folders:
        try:
            return sorted(entry.name for entry in folder.iterdir())
        except (OSError, ValueError):
            continue
    return []


@np.errstate(over="ignore")
def _add_nodes(run: RunData, sampled: dict[str, Series]) -> None:
    nodes: dict[str, dict[str, Readings]] = {}
    for found, series in ((_SAMPLED.fullmatch(name), series) for name, series in sampled.items()):
        assert found
        card, field = found["card"], found["field"]
        name, scale = _GPU.get(field, (field, 1)) if card else _HOST.get(field, (f"mlflow/{field}", 1))
        if readings := readings_of(series.time, series.value * scale):
            nodes.setdefault(found["node"] or "host", {})[f"{card}/{name}" if card else name] = readings
    for node, its in nodes.items():
        info: dict[str, Any] = {}
        add_host_memory(info, its)
        for card in {name.partition("/")[0] for name in its if name.startswith("gpu_")}:
            used, percent = its.get(f"{card}/memory/used"), its.get(f"{card}/memory_usage_percentage")
            if used and percent and (total := whole_of(used, percent)):
                info[card] = {"memory": {"total": total}}
        add_node(run, node, info, its)
