"""Masks the secrets in what any reader found, so that no view has to. Old folders and other tools hold them as is."""

import dataclasses
import functools
import re
from typing import Any

from collectors.store.schema import CODE, OUTPUT_TAIL_CHARS
from collectors.store.secrets import Masker, mask_rows

from ..model.layers import distinct
from ..model.media import ConfusionMatrix, Table, with_pictures
from ..model.profiler import ProfilerTrace
from ..model.run_data import RunData, Worker
from ..model.stacks import Frame, Stack
from ..model.workers import change_stacks

_CUT_LINE = re.compile(r"\A(?:[^\r\n]{1,500}+(?=[\r\n])|\S{1,200}+(?=\s))")


def mask_secrets(run: RunData) -> RunData:
    """The run, in which a secret found in any rank or attempt is masked in all of its text."""
    masker = Masker()
    masker.settled(lambda: _mask_run(run, masker))
    for name, traces in run.media_traces.items():
        for trace in traces:  # later, since a page shows few of very many
            trace.finishing += (functools.partial(_mask_media, masker, name),)
    return run


def _mask_run(run: RunData, masker: Masker) -> None:
    run.params, run.tags = masker.mask(run.params), masker.mask(run.tags)
    for worker in run.workers:
        _mask_worker(worker, masker)
    if any(worker.layers or worker.observations for worker in run.workers):
        _mask_layers(run.workers, masker)
    if any(worker.windows or worker.pauses or worker.snapshots for worker in run.workers):
        _mask_stacks(run.workers, masker)
    for training in run.separate_trainings:
        training.params, training.texts = masker.mask(training.params), _mask_texts(training.texts, masker)
        training.name, training.error = masker.mask(training.name), masker.mask(training.error)
    run.texts = _mask_texts(run.texts, masker)
    run.profiler_traces = [_mask_profiler_trace(trace, masker) for trace in run.profiler_traces]
    if run.notes or run.labels:
        run.notes, run.labels = masker.mask(run.notes), [masker.mask(label) for label in run.labels]
    run.name, run.error = masker.mask(run.name), masker.mask(run.error)
    run.location = masker.mask(run.location)
    run.printed = {name: masker.mask(line) for name, line in run.printed.items()}
    run.warnings = [masker.mask(warning) for warning in run.warnings]


def _mask_texts(texts: dict[str, Any], masker: Masker) -> dict[str, Any]:
    return {name: masker.mask_metric([text], name)[0] for name, text in texts.items()}


def _mask_profiler_trace(trace: ProfilerTrace, masker: Masker) -> ProfilerTrace:
    """`record_function` lets the user name an operator."""
    operators = [dataclasses.replace(cost, name=masker.mask(cost.name)) for cost in trace.operators]
    return dataclasses.replace(trace, file=masker.mask(trace.file), operators=operators)


def _mask_media(masker: Masker, name: str, value: Any) -> Any:
    def masked() -> Any:
        if isinstance(value, str | list):
            return masker.mask_metric([value], name)[0]
        if isinstance(value, ConfusionMatrix):
            return dataclasses.replace(value, labels=[masker.mask(label) for label in value.labels])
        one = with_pictures(lambda picture: dataclasses.replace(picture, caption=masker.mask(picture.caption)), value)
        if isinstance(one, Table):
            return Table([masker.mask(text) for text in one.columns], mask_rows(one.columns, one.rows, name, masker))
        return one

    return masker.settled(masked)


def _mask_layers(workers: list[Worker], masker: Masker) -> None:
    @functools.cache  # ranks have the same names, and there may be thousands of each
    def masked(names: tuple[str, ...]) -> list[str]:
        return [masker.mask(name) for name in names]

    for worker in workers:
        if history := worker.layers:
            names, kinds = distinct(masked(tuple(history.names))), masked(tuple(history.kinds))
            worker.layers = dataclasses.replace(history, names=names, kinds=kinds)
        worker.observations = [dataclasses.replace(one, facts=masker.mask(one.facts)) for one in worker.observations]


def _mask_stacks(workers: list[Worker], masker: Masker) -> None:
    @functools.cache
    def frame(one: Frame) -> Frame:
        return one._replace(file=masker.mask(one.file), source=masker.mask(one.source)) if one.is_own else one

    @functools.cache  # which also lets ranks share their equal stacks
    def stack(frames: Stack) -> Stack:
        return tuple(map(frame, frames))

    for worker in workers:
        change_stacks(worker, stack, masker.mask)


def _mask_worker(worker: Worker, masker: Masker) -> None:
    # Fields are replaced and never changed in place: a reader that watches a run keeps the originals.
    worker.provenance = {
        name: facts if name == "objective" else masker.mask(facts)
        for name, facts in worker.provenance.items()
        if name != CODE  # `worker.code` has it
    }
    if (code := worker.code) and masker.learned:  # it was masked as it was recorded, but by one rank alone
        worker.code = dataclasses.replace(code, text=masker.mask_known(code.text), diff=masker.mask_known(code.diff))
    worker.reason, worker.error = masker.mask(worker.reason), masker.mask(worker.error)
    worker.where = masker.mask(worker.where)
    if worker.goal:
        worker.goal = dataclasses.replace(worker.goal, message=masker.mask(worker.goal.message))
    if len(worker.output) >= OUTPUT_TAIL_CHARS or worker.output.startswith("…"):
        # What the cut left of its first line may be a secret without its name.
        worker.output = _CUT_LINE.sub("…", worker.output)
    worker.output = masker.mask(worker.output)
