"""Several sources that are one run: a GPU log beside a training log, or other tools' logs in a run folder."""

import dataclasses

import numpy as np

from ..model.names import meaning
from ..model.run_data import RunData, Trace
from .joining_text import add_text


def add_run(run: RunData, other: RunData) -> None:
    """Adds to a run what another log of it holds, leaving out the values that it already has."""
    if other.source_is_text:
        add_text(run, other)
        return
    run.warnings += other.warnings
    run.profiler_traces = run.profiler_traces + other.profiler_traces
    for params in (run.params, *(training.params for training in run.separate_trainings)):
        params |= {name: value for name, value in other.params.items() if name not in params}
    run.source = ", ".join(filter(None, [run.source, other.source]))
    run.workers, run.directions = run.workers or other.workers, other.directions | run.directions
    if not run.traces:
        run.first_epoch, run.step_count, run.framework = other.first_epoch, other.step_count, other.framework
    # The log's last attempt is the run's last.
    shift = max(0, max((worker.attempt for worker in run.workers), default=0) - len(other.workers) + 1)
    own, from_store = dict(run.traces), any(worker.steps for worker in run.workers)
    for name, traces in other.traces.items():
        if (from_store and (name in own or f"epoch/{name}" in own)) or _is_copy(name, traces, own):
            continue
        for trace in traces:
            trace.attempt += shift
        run.traces[f"{other.name}/{name}" if name in run.traces else name] = traces
    for name, its_media in other.media_traces.items():
        if name not in run.media_traces:
            run.media_traces[name] = [dataclasses.replace(one, attempt=one.attempt + shift) for one in its_media]
    run.texts, run.printed = other.texts | run.texts, other.printed | run.printed
    for node, info in other.nodes.items():
        host, readings = next(iter(run.nodes)) if len(run.nodes) == 1 else None, other.readings.get(node, {})
        if host and "num_cores" in run.nodes[host] and not run.nodes[host].get("gpu_count"):
            node, info = host, {key: fact for key, fact in info.items() if key.startswith("gpu_")}
            readings = {name: one for name, one in readings.items() if name.startswith("gpu_")}
        elif host and "num_cores" in run.nodes[host]:  # the run has sampled these GPUs itself
            continue
        run.nodes[node] = run.nodes.get(node, {}) | info
        run.readings[node] = run.readings.get(node, {}) | readings


def _is_copy(name: str, traces: list[Trace], known: dict[str, list[Trace]]) -> bool:
    """The same values in another format, perhaps under another prefix and in 32 bits."""
    values = np.concatenate([trace.value for trace in traces])
    for other, its_traces in known.items():
        if (meaning(other).quantity, meaning(other).split) == (meaning(name).quantity, meaning(name).split):
            theirs = np.concatenate([trace.value for trace in its_traces if trace.rank == its_traces[0].rank])
            if len(theirs) == len(values) and np.allclose(theirs, values, rtol=1e-5, atol=0, equal_nan=True):
                return True
    return False
