"""Puts printed values at the steps that were recorded, where the text counts something else or nothing."""

from collections import Counter

import numpy as np

from ..model.run_data import Floats, RunData, StepTimes, Trace
from .formats.console.curves import UNCOUNTED

_OVERSHOOT = 1.5  # a counter this far past the last recorded step counts samples or micro-batches, or from a checkpoint
_SPREAD = (
    "The printed lines do not count the recorded steps, so their values are spread evenly over those steps. "
    "A value may be off by the distance between two lines."
)

Span = tuple[float, float]  # the first and the last step


def align_steps(run: RunData, text: RunData, attempts: dict[int, int]) -> None:
    """Changes the text's traces. `attempts` has the record's attempt for each of the text's."""
    if run.separate_trainings:
        return
    shared = Counter(attempts.values())
    for printed, recorded in attempts.items():
        steps = next((one.steps for one in run.workers if one.attempt == recorded and one.steps), None)
        traces = [trace for traces in text.traces.values() for trace in traces if trace.attempt == printed]
        if steps and traces and shared[recorded] == 1 and _align(traces, steps, _last_step(run, recorded, steps)):
            text.printed_notes = [note for note in text.printed_notes if note not in (UNCOUNTED, _SPREAD)] + [_SPREAD]


def _last_step(run: RunData, attempt: int, steps: StepTimes) -> float:
    """Values may have been logged by a count of the user's own, which the text would share."""
    logged = [trace.step[-1] for traces in run.traces.values() for trace in traces if trace.attempt == attempt]
    return float(max([steps.step[-1], *logged]))


def _align(traces: list[Trace], steps: StepTimes, last_step: float) -> bool:
    """Says whether any value had to be placed by estimate."""
    spans = _epoch_spans(traces, steps)
    counted = [trace for trace in traces if np.isfinite(trace.global_step).all()]
    uncounted = [trace for trace in traces if np.isnan(trace.global_step).all()]
    by_line = [trace for trace in uncounted if trace.per == "step"]
    for trace in uncounted:
        if trace.per == "epoch" and spans and np.isfinite(trace.epoch).all():
            trace.global_step = np.array([spans[epoch][1] for epoch in trace.epoch.tolist()])
    if by_line:
        lines = [0, max(trace.step[-1] for trace in by_line)]
        for trace in by_line:
            _move(trace, np.interp(trace.step, lines, [steps.step[0] - 1, steps.step[-1]]), steps)
    overshoots = bool(counted) and max(trace.global_step[-1] for trace in counted) > _OVERSHOOT * (last_step + 1)
    if overshoots:
        anchors = _anchors(counted, spans, (steps.step[0], steps.step[-1]))
        for trace in counted:
            _move(trace, np.interp(trace.global_step, list(anchors), list(anchors.values())), steps)
    return overshoots or bool(by_line)


def _epoch_spans(traces: list[Trace], steps: StepTimes) -> dict[float, Span]:
    """The recorded steps of each printed epoch, or nothing if the two cannot be matched."""
    if np.isnan(steps.epoch).any():
        return {}
    recorded, firsts = np.unique(steps.epoch, return_index=True)
    lasts = np.append(firsts[1:], len(steps.epoch)) - 1
    spans = list(zip(steps.step[firsts].tolist(), steps.step[lasts].tolist(), strict=True))
    epochs = np.concatenate([trace.epoch for trace in traces])
    printed = np.unique(epochs[np.isfinite(epochs)]).tolist()
    if len(printed) == len(recorded):  # after a resume, the text may count on while the record starts again
        return dict(zip(printed, spans, strict=True))
    by_number = dict(zip(recorded.tolist(), spans, strict=True))
    return by_number if by_number.keys() >= set(printed) else {}


def _anchors(traces: list[Trace], spans: dict[float, Span], whole: Span) -> dict[float, float]:
    """The step for the first and the last printed count of each epoch, or else of the whole attempt."""
    counts = np.concatenate([trace.global_step for trace in traces])
    epochs = np.concatenate([trace.epoch for trace in traces])
    groups = [(counts[epochs == epoch], span) for epoch, span in spans.items()]
    groups = [(own, span) for own, span in groups if len(own)] or [(counts, whole)]
    anchors = {}
    for own, (first, last) in groups:
        anchors[float(own.min())] = first
        anchors[float(own.max())] = last
    return dict(sorted(anchors.items()))


def _move(trace: Trace, places: Floats, steps: StepTimes) -> None:
    trace.global_step = np.maximum(np.round(places), steps.step[0])
    if trace.per == "step":
        trace.step = trace.global_step.astype(np.int64)
