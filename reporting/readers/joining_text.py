"""Adds a run's printed output to a better record of it. The text gives only what that record lacks."""

import dataclasses

import numpy as np

from collectors.store.schema import ATTACHED

from ..model import units
from ..model.names import PRINTED, meaning, measure, own_name
from ..model.run_data import Floats, RunData, Trace
from .printed_steps import align_steps

_COPIED_SHARE = 0.9  # of printed values that the record has too; the text may go on a little longer
_MOST_DIGITS = 8
_LEAST_TELLING = 3  # so many different values do not agree one by one by chance


def add_text(run: RunData, text: RunData) -> None:
    """What the record says of parameters, attempts and status stands."""
    run.warnings += text.warnings
    if not text.traces:
        _add_ending(run, text)
        return
    if not run.traces and not any(worker.steps for worker in run.workers):
        run.first_epoch, run.first_step = text.first_epoch, text.first_step
    if not run.params and not run.separate_trainings:
        run.params = text.params
    run.workers = run.workers or text.workers
    run.source = ", ".join(dict.fromkeys(filter(None, [run.source, text.source])))
    _add_ending(run, text)
    attempts, known = _attempts(run, text), dict(run.traces)
    is_captured = any(any(worker.ids) for worker in text.workers)
    by_lower_case = {name.lower() for name in known if name not in run.printed}
    measures = {name for name in known if meaning(name).is_quality and name not in run.printed}
    may_lead = _has_only_an_attached_loss(run, measures) if run.is_recorded else not measures
    if text.first_epoch and _counts_epochs_from_zero(run):
        _count_epochs_from_zero(text)
    align_steps(run, text, attempts)
    left_out = []
    for name, traces in text.traces.items():
        clashes = own_name(name.lower(), by_lower_case)
        # `record-run` keeps both: under `--attach` the logged loss is our own reading, and the printed one the user's.
        if not (clashes and is_captured) and _is_copy(name, traces, known):
            continue
        own = PRINTED + name if clashes else name
        if own in run.traces:
            left_out.append(name)
            continue
        run.traces[own], run.printed[own] = _placed(traces, attempts), text.printed[name]
        if not may_lead:
            run.printed_extras.add(own)
        run.printed_notes += [note for note in text.printed_notes if note not in run.printed_notes]
    if left_out and not run.printed.keys().isdisjoint(left_out):
        run.warnings.append(f"{text.source}: left out {units.listing(left_out, 3)}, which a later log prints too")


def _has_only_an_attached_loss(run: RunData, measures: set[str]) -> bool:
    """Of a hand-written loop `--attach` can log nothing else, so the script's own scores are those that it prints."""
    is_attached = any(ATTACHED in worker.provenance for worker in run.workers)
    return is_attached and all(measure(name) == ("train", "loss") for name in measures)


def _counts_epochs_from_zero(run: RunData) -> bool:
    columns = [trace.epoch for traces in run.traces.values() for trace in traces]
    columns += [worker.steps.epoch for worker in run.workers if worker.steps]
    return not run.first_epoch and any(len(epochs) and epochs[0] == 0 for epochs in columns)


def _count_epochs_from_zero(text: RunData) -> None:
    """Keras prints `Epoch 1` for the one that it logs as 0, and both curves must share an axis."""
    for trace in (trace for traces in text.traces.values() for trace in traces):
        trace.epoch = np.maximum(np.ceil(trace.epoch) - 1, 0)
        trace.step = trace.step - (trace.per == "epoch")


def _add_ending(run: RunData, text: RunData) -> None:
    if run.status != "unknown" or text.status == "unknown":
        return
    worker, told = max(run.workers, key=lambda one: (one.attempt, -one.rank)), text.workers[-1]
    worker.status, worker.reason, worker.error = told.status, told.reason, told.error
    run.status, run.error, run.first_failure = text.status, text.error, worker if text.first_failure else None


def _attempts(run: RunData, text: RunData) -> dict[int, int]:
    """The record's attempt for each of the text's: by its id, and among several the last for the last."""
    found: dict[int, int] = {}
    for ids in {tuple(worker.ids) for worker in text.workers}:
        own = sorted({worker.attempt for worker in run.workers if not set(ids).isdisjoint(worker.ids)})
        own = own or sorted({worker.attempt for worker in run.workers})
        printed = [worker.attempt for worker in reversed(text.workers) if tuple(worker.ids) == ids]
        found |= {attempt: own[max(0, len(own) - back)] for back, attempt in enumerate(printed, 1)}
    return found


def _placed(traces: list[Trace], attempts: dict[int, int]) -> list[Trace]:
    """One trace for each rank in each of the record's attempts."""
    parts: dict[tuple[int, int], list[Trace]] = {}
    for trace in traces:
        parts.setdefault((attempts[trace.attempt], trace.rank), []).append(trace)
    placed = []
    for (attempt, _), own in sorted(parts.items()):
        names = ("step", "time", "value", "epoch", "global_step") if own[1:] else ()
        columns = {name: np.concatenate([getattr(trace, name) for trace in own]) for name in names}
        placed.append(dataclasses.replace(own[0], attempt=attempt, **columns))  # type: ignore[arg-type]
    return placed


def _is_copy(name: str, traces: list[Trace], known: dict[str, list[Trace]]) -> bool:
    """Whether the record has these values, unrounded, under a like name or one by one under any."""
    values = np.concatenate([trace.value for trace in traces])
    values, about = values[np.isfinite(values)], meaning(name)
    tolerance = _rounding(values)
    is_telling = len(np.unique(values)) >= _LEAST_TELLING
    for other, its_traces in known.items():
        # YOLO's `mAP50` on the console is `metrics/mAP50(B)` in its table.
        has_as_many = is_telling and len(its_traces[0].value) == len(values)
        if has_as_many and (np.abs(its_traces[0].value - values) <= tolerance).all():
            return True
        is_alike = measure(other) == measure(name) or meaning(other).quantity == about.quantity
        if not (is_alike and meaning(other).split == about.split):
            continue
        theirs = np.sort(np.concatenate([trace.value for trace in its_traces]))
        is_there = np.searchsorted(theirs, values + tolerance, "right") > np.searchsorted(theirs, values - tolerance)
        if not len(values) or is_there.mean() >= _COPIED_SHARE:
            return True
    return False


def _rounding(values: Floats) -> Floats:
    """How far each value may be from the one that it was rounded from."""
    tolerance = np.zeros(len(values))
    with np.errstate(all="ignore"):
        for digits in range(_MOST_DIGITS, 0, -1):
            tolerance[np.round(values, digits) == values] = 0.5 * 10.0**-digits
    # A value that happens to end in zeros was printed to as many digits as the others.
    usual = np.median(tolerance) if len(values) else 0.0
    return np.minimum(tolerance, usual) + 1e-6 * np.abs(values)
