"""A study's objective, and what the study was told of the trial that a folder holds."""

from typing import Any

import numpy as np

from ....model.names import own_name
from ....model.run_data import RunData, Trace, Worker, unknown


def add_objective(run: RunData) -> None:
    """Sets the run's objective and result from the last worker that recorded them."""
    worker = next((one for one in reversed(run.workers) if one.provenance.get("objective")), None)
    if worker is None:
        return
    facts = worker.provenance["objective"]
    metric, direction = facts.get("metric"), facts.get("direction")
    run.objective = (str(metric) if metric else None, direction if direction in ("min", "max") else None)
    if facts.get("status") == "pruned" and worker.status == "finished":  # as by `study.tell`, after the run had closed
        worker.status, worker.reason = "pruned", "stopped early by Optuna"
    run.rejected_by_study = facts.get("status") == "failed"
    returned = _numbers(facts.get("returned"))
    run.returned = returned.get(str(metric))
    for name, value in returned.items():
        if not own_name(name, run.traces):
            run.traces[name] = [_single_value(worker, value)]


def _numbers(values: Any) -> dict[str, float]:
    return {name: one for name, one in values.items() if type(one) is float} if isinstance(values, dict) else {}


def _single_value(worker: Worker, value: float) -> Trace:
    step, time = np.array([worker.last_step or 0], np.int64), np.array([worker.end])
    return Trace(step, time, np.array([value]), unknown(1), step, worker.rank, worker.attempt, per="call")
