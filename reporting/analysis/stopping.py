"""Why a framework stopped training early, and which checkpoints it holds to be the best."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model import units
from ..model.names import own_name
from ..model.run_data import RunData, Worker
from .epochs import place, printed_epoch
from .learning import best_training
from .timeline import attempt_steps, latest_trained

_MOST_CHECKPOINTS = 10


@dataclass
class EarlyStop:
    """What ended a training before its last planned step. docs/format.md lists the causes."""

    cause: str
    metric: str | None
    patience: int | None
    limit: float | None
    step: int | None
    epoch: float | None  # as stored
    sentence: str


@dataclass
class BestCheckpoint:
    """The saved model that did best by the metric that its callback watches."""

    path: str
    metric: str | None
    value: float | None
    step: int | None
    epoch: float | None  # as stored
    sentence: str


def early_stop(run: RunData) -> EarlyStop | None:
    """Of the best training's last call, if the framework cut that short."""
    training = best_training(run)
    worker = next((one for one in latest_trained(training) if "early stop" in one.provenance), None)
    if worker is None:
        return None
    facts = worker.provenance["early stop"]
    step = _whole(facts, "step")
    if step is not None and worker.steps and worker.steps.step[-1] > step:  # a later `fit` went on from there
        return None
    metric = _text(facts, "metric")
    cause, patience, limit = _text(facts, "cause") or "asked", _whole(facts, "patience"), _number(facts, "limit")
    stop = EarlyStop(cause, metric, patience, limit, step, _epoch_at(training, step, metric), "")
    where = place(training, stop.epoch, step)
    whose = f"Training {training.training.number} stopped" if training.training else "Stopped"
    stop.sentence = f"{whose} early{f' at {where}' if where else ''}: {_why(stop, facts)}."
    if (restored := _whole(facts, "restored_epoch")) is not None:
        stop.sentence += f" The weights of epoch {printed_epoch(training, restored)} were restored."
    return stop


def best_checkpoints(run: RunData) -> list[BestCheckpoint]:
    """Of the best training, one for each metric that a callback saves by."""
    training = best_training(run)
    best: dict[str | None, dict[str, Any]] = {}
    for worker in (one for one in training.workers if not one.rank):
        for facts in _saved(worker):
            metric = _text(facts, "metric")
            if metric not in best or not _stays_best(training, best[metric], facts, worker.attempt):
                best[metric] = facts
    return [_checkpoint(training, facts) for facts in list(best.values())[:_MOST_CHECKPOINTS]]


def _stays_best(training: RunData, earlier: dict[str, Any], later: dict[str, Any], attempt: int) -> bool:
    """Whether a checkpoint outlasts a later attempt's. Keras forgets its best at a resume, and saves worse ones."""
    if earlier["path"] == later["path"]:  # overwritten, unless the framework only remembers the path after a resume
        return _whole(later, "step") is None
    old, new, step = _number(earlier, "value"), _number(later, "value"), _whole(earlier, "step")
    steps = attempt_steps(training, attempt)
    # Steps that were done again may have overwritten its file.
    if old is None or new is None or step is None or (steps and steps[0][0] <= step):
        return False
    metric = _text(later, "metric") or ""
    direction = training.meaning(own_name(metric, training.traces) or metric).direction
    return (direction == "min" and old < new) or (direction == "max" and old > new)


def stopping_sentences(run: RunData) -> list[str]:
    """The early stop and the best checkpoints, as far as they are known."""
    return [one.sentence for one in (early_stop(run), *best_checkpoints(run)) if one]


def _why(stop: EarlyStop, facts: dict[str, Any]) -> str:
    metric = stop.metric or "the watched metric"
    limit = "" if stop.limit is None else f" of {units.exact(stop.limit)}"
    if stop.cause == "no_improvement":
        margin = f" by {units.exact(least)}" if (least := _number(facts, "min_delta")) else ""
        unit = "epoch" if facts.get("unit") == "epoch" else "validation"
        waited = f" for {units.count(stop.patience, unit)}" if stop.patience else ""
        return f"{metric} did not improve{margin}{waited}"
    if stop.cause == "time_limit":
        return "the time limit" + ("" if stop.limit is None else f" of {units.duration(stop.limit)}") + " was reached"
    return {
        "not_finite": f"{metric} became NaN or infinite",
        "threshold": f"{metric} reached its stopping threshold{limit}",
        "divergence": f"{metric} passed its divergence threshold{limit}",
    }.get(stop.cause, "a callback or the model asked for it")


def _checkpoint(training: RunData, facts: dict[str, Any]) -> BestCheckpoint:
    metric, value, step = _text(facts, "metric"), _number(facts, "value"), _whole(facts, "step")
    epoch = _epoch_at(training, step, metric)
    scored = " ".join(filter(None, [metric, units.values([value])[0]]))
    detail = " at ".join(filter(None, [scored, place(training, epoch, step)]))
    whose = f" of training {training.training.number}" if training.training else ""
    sentence = f"Best checkpoint{whose}: {facts['path']}" + (f" ({detail})" if detail else "")
    return BestCheckpoint(facts["path"], metric, value, step, epoch, sentence)


def _saved(worker: Worker) -> list[dict[str, Any]]:
    listed = worker.provenance.get("best checkpoints", {}).get("saved")
    return [one for one in listed if type(one) is dict and _text(one, "path")] if type(listed) is list else []


def _epoch_at(training: RunData, step: int | None, metric: str | None) -> float | None:
    """From the timed steps, or else from where the metric was logged."""
    if step is None:
        return None
    counters = [(one.steps.step, one.steps.epoch) for one in training.workers if one.steps and not one.rank]
    if name := own_name(metric or "loss", training.traces):
        counters = [(trace.global_step, trace.epoch) for trace in training.traces[name]] + counters
    for steps, epochs in reversed(counters):
        if len(rows := np.flatnonzero(steps == step)) and math.isfinite(epoch := float(epochs[rows[0]])):
            return int(epoch) if epoch.is_integer() else epoch
    return None


def _text(facts: dict[str, Any], key: str) -> str | None:
    return facts[key] if type(facts.get(key)) is str and facts[key] else None


def _number(facts: dict[str, Any], key: str) -> float | None:
    return float(facts[key]) if type(facts.get(key)) in (int, float) and abs(facts[key]) < 1e300 else None


def _whole(facts: dict[str, Any], key: str) -> int | None:
    return facts[key] if type(facts.get(key)) is int and abs(facts[key]) < 2**63 else None
