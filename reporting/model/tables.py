"""The DataFrames of `RunData`, which are for users: no report needs them."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .frames import data_frame
from .layers import MEASURES
from .media import MediaTrace
from .series import Readings, Trace, in_phase_order
from .stacks import own_line
from .workers import Worker

if TYPE_CHECKING:
    from pandas import DataFrame


def metrics(by_name: dict[str, list[Trace]]) -> "DataFrame":
    """`RunData.metrics`."""
    named = [(name, trace) for name, traces in by_name.items() for trace in traces]
    lengths = [len(trace.step) for _, trace in named]
    return data_frame(
        {
            "metric": _repeated([name for name, _ in named], lengths, object),
            "step": _joined([trace.step for _, trace in named], np.int64),
            "time": _joined([trace.time for _, trace in named]),
            "value": _joined([trace.value for _, trace in named]),
            "rank": _repeated([trace.rank for _, trace in named], lengths),
            "attempt": _repeated([trace.attempt for _, trace in named], lengths),
            "epoch": _joined([trace.epoch for _, trace in named]),
            "global_step": _joined([trace.global_step for _, trace in named]),
        },
        copy=False,
    )


def system(by_node: dict[str, dict[str, Readings]]) -> "DataFrame":
    """`RunData.system`."""
    named = [(node, name, one) for node, readings in by_node.items() for name, one in readings.items()]
    lengths = [len(one.time) for *_, one in named]
    return data_frame(
        {
            "node": _repeated([node for node, *_ in named], lengths, object),
            "mode": _joined([one.modes() for *_, one in named], object),
            "metric": _repeated([name for _, name, _ in named], lengths, object),
            "time": _joined([one.time for *_, one in named]),
            "value": _joined([one.value for *_, one in named]),
        },
        copy=False,
    )


def steps(workers: list[Worker]) -> "DataFrame":
    """`RunData.steps`."""
    timed = [(worker, worker.steps) for worker in workers if worker.steps]
    lengths = [len(steps.step) for _, steps in timed]
    columns = {
        "rank": _repeated([worker.rank for worker, _ in timed], lengths),
        "attempt": _repeated([worker.attempt for worker, _ in timed], lengths),
        "step": _joined([steps.step for _, steps in timed], np.int64),
        "time": _joined([steps.time for _, steps in timed]),
        "duration": _joined([steps.duration for _, steps in timed]),
    }
    for phase in in_phase_order({name for _, steps in timed for name in steps.phases} - set(columns)):
        columns[phase] = _joined([steps.phases.get(phase, np.zeros(len(steps.step))) for _, steps in timed])
    return data_frame(columns, copy=False)


def layers(workers: list[Worker]) -> "DataFrame":
    """`RunData.layers`."""
    probed = [(worker, worker.layers, name) for worker in workers if worker.layers for name in MEASURES]
    numbers, names, values = [], [], []
    for _, history, quantity in probed:
        probe, layer = np.nonzero(history.has_value(quantity))
        numbers.append(history.step[probe])
        names.append(np.array(history.names, object)[layer])
        values.append(history.quantities[quantity][probe, layer])
    lengths = [len(step) for step in numbers]
    return data_frame(
        {
            "rank": _repeated([worker.rank for worker, *_ in probed], lengths),
            "attempt": _repeated([worker.attempt for worker, *_ in probed], lengths),
            "step": _joined(numbers, np.int64),
            "layer": _joined(names, object),
            "quantity": _repeated([quantity for *_, quantity in probed], lengths, object),
            "value": _joined(values),
        },
        copy=False,
    )


def media(by_name: dict[str, list[MediaTrace]]) -> "DataFrame":
    """`RunData.media`."""
    rows = []
    for name, traces in by_name.items():
        for trace in traces:
            steps = trace.step
            for row in np.argsort(trace.time, kind="stable"):
                value = trace.value(row)
                for one in value if type(value) is tuple else [value]:
                    rows.append((name, trace.kind, int(steps[row]), trace.rank, trace.attempt, one))
    frame = data_frame(rows, columns=["name", "kind", "step", "rank", "attempt", "value"], dtype=object)
    return frame.astype(dict.fromkeys(["step", "rank", "attempt"], "int64"))


def hot_spots(workers: list[Worker]) -> "DataFrame":
    """`RunData.hot_spots`."""
    seconds: dict[tuple[int, str, str, int, str], float] = defaultdict(float)
    for worker in workers:
        for sampled in (one for window in worker.windows for one in window.samples):
            if line := own_line(sampled.stack):
                seconds[worker.rank, sampled.phase, line.file, line.line, line.function] += sampled.seconds
    rows = sorted(((*key, total) for key, total in seconds.items()), key=lambda row: -row[-1])
    kinds = {
        "rank": "int64",
        "phase": object,
        "file": object,
        "line": "int64",
        "function": object,
        "seconds": float,
    }
    return data_frame(rows, columns=list(kinds)).astype(kinds)


def _joined(parts: list[Any], dtype: Any = np.float64) -> NDArray[Any]:
    return np.concatenate(parts, dtype=dtype) if parts else np.empty(0, dtype)


def _repeated(values: list[Any], lengths: list[int], dtype: Any = np.int64) -> NDArray[Any]:
    return np.repeat(np.array(values, dtype), np.array(lengths, np.int64))
