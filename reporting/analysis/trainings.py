"""Splits a run that holds several folds, trials or jobs, so that every analysis can take one at a time."""

import dataclasses
import math

import numpy as np

from ..model.run_data import Readings, RunData, Training, flatten
from .bookkeeping import bookkeeping_names
from .params import Labels, differing_names, identity

_LABEL_PARAMS = 3
_LAST_SAMPLE_SECONDS = 1.0  # a node's sampler reads once more after the run has closed


def trainings(run: RunData) -> list[RunData]:
    """Each training as a run of its own, in which attempts keep their numbers. Most runs are their only training."""
    return run.memo("trainings", lambda: _split(run)) if run.separate_trainings else [run]


def training_of(run: RunData, attempt: int) -> int | None:
    """The number of the training that an attempt belongs to, or None if the run has only one."""
    if not run.separate_trainings and not run.training:
        return None
    workers = run.attempts.get(attempt)
    return workers[0].training if workers else None


def is_live(run: RunData) -> bool:
    """Whether any of the run's trainings still runs, even if another has failed."""
    return run.status == "running" or any(training.status == "running" for training in run.separate_trainings)


def differing_params(run: RunData) -> list[str]:
    """The parameters in which the trainings differ, with those that tell them apart first."""

    def compute() -> list[str]:
        param_sets = [flatten(training.params) for training in run.separate_trainings]

        def is_incidental(name: str) -> bool:
            values = {identity(params[name]) for params in param_sets if name in params}
            return len(values) < 2 or name == "global_batch_size" or name in _bookkeeping(run)

        return sorted(differing_names(param_sets), key=is_incidental)

    return run.memo("differing params", compute)


def training_label(run: RunData, number: int, start: str = "training") -> str:
    """A training's number and what sets it apart, as in `training 2 (lr=0.1)`."""
    training = run.separate_trainings[number]
    names = [name for name in differing_params(run) if name not in _bookkeeping(run)][:_LABEL_PARAMS]
    labels = run.memo("param labels", lambda: Labels([flatten(one.params) for one in run.separate_trainings]))
    apart = labels.settings(flatten(training.params), names)
    if not apart and training.array_task:
        apart = f"array task {training.array_task}"
    return f"{start} {number} ({apart})" if apart else f"{start} {number}"


def attempt_label(run: RunData, attempt: int) -> str:
    """An attempt as the reader knows it: by its training, by its own number, or by both."""
    number = training_of(run, attempt) if run.separate_trainings else None
    if number is None:
        return f"attempt {attempt}"
    was_restarted = len(run.separate_trainings[number].attempts) > 1
    return f"training {number}, attempt {attempt}" if was_restarted else f"training {number}"


def _bookkeeping(run: RunData) -> set[str]:
    def compute() -> set[str]:
        param_sets = [flatten(training.params) for training in run.separate_trainings]
        return set(bookkeeping_names(differing_names(param_sets), param_sets))

    return run.memo("bookkeeping", compute)


def _split(run: RunData) -> list[RunData]:
    parts = [_without_values(run, training) for training in run.separate_trainings]
    for name, traces in run.traces.items():
        for trace in traces:
            number = training_of(run, trace.attempt)
            parts[-1 if number is None else number].traces.setdefault(name, []).append(trace)
    return parts


def _without_values(run: RunData, training: Training) -> RunData:
    workers = [worker for attempt in training.attempts for worker in run.attempts[attempt]]
    start = min((worker.start for worker in workers if math.isfinite(worker.start)), default=-math.inf)
    end = max((worker.end for worker in workers if math.isfinite(worker.end)), default=math.inf)
    own_nodes = {worker.node for worker in workers} & run.readings.keys() or run.readings.keys()
    readings = {
        node: _between(its_readings, start, end + _LAST_SAMPLE_SECONDS) if node in own_nodes else {}
        for node, its_readings in run.readings.items()
    }
    return dataclasses.replace(
        run,
        training=training,
        separate_trainings=[],
        status=training.status,
        error=training.error,
        first_failure=training.first_failure,
        params=training.params,
        texts=training.texts,
        workers=workers,
        readings=readings,
        traces={},
        _memo={},
    )


def _between(readings: dict[str, Readings], start: float, end: float) -> dict[str, Readings]:
    kept = {}
    for name, one in readings.items():
        rows = slice(*np.searchsorted(one.time, (start, end)))
        if rows.start < rows.stop:
            mode = None if one.mode is None else one.mode[rows]
            kept[name] = Readings(one.time[rows], one.value[rows], mode, one.mode_names)
    return kept
