"""Reads a run folder into `RunData`. Reading it again takes only what was appended."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from collectors.store.schema import NODE_FILE, RANK_FILE, StoreError, rank_file

from ....model import units
from ....model.errors import NothingToRead, ReportError
from ....model.run_data import RunData, StepTimes, Trace, Training
from ....model.scratch import Scratch
from ....model.units import MIB
from .attempts import Attempt, Ranks, align, follow_moves
from .code import add_code, add_notes
from .commands import join_commands
from .endings import set_status
from .evaluations import mark_evaluations, set_evaluations_apart
from .files import OnProgress, RankFile, StoreFile
from .media import describe_absent_pictures
from .node_file import NodeFile
from .nodes import add_nodes, add_rank_usage, describe_missing_nodes
from .objective import add_objective
from .params import add_model_configs, merge_params
from .trainings import number_trainings
from .values import metric_names
from .worker_log import WorkerLog


class StoreFolder:
    """The stores of one run folder, with what has been read of each."""

    def __init__(self, on_progress: OnProgress = None) -> None:
        self._on_progress = on_progress
        self._scratch = Scratch()
        self._files: dict[Path, StoreFile] = {}

    def read(self, name: str, paths: list[Path]) -> RunData:
        """The run as its stores now have it."""
        run = RunData(name, scratch=self._scratch)
        files = [file for path in paths if (file := self._update(path, run))]
        for file in files:
            run.warnings += file.warnings
        if not any(file.records for file in files):
            cause = run.warnings[0] if run.warnings else f"{paths[0].name} holds no records"
            raise NothingToRead(f"nothing can be read in {paths[0].parent}: {cause}")
        hosts = add_nodes(run, [file for file in files if isinstance(file, NodeFile)])
        rank_files = sorted((file for file in files if isinstance(file, RankFile)), key=lambda file: file.rank)
        for file in reversed(rank_files):  # rank 0 has the last word
            run.tags |= file.tags
        trainings = _add_attempts(run, rank_files, hosts, paths[0].parent.resolve())
        run.warnings += _describe_unrecorded(files) + describe_missing_nodes(run)
        mark_evaluations(run, trainings)
        set_evaluations_apart(run, trainings)
        add_objective(run)
        set_status(run, trainings)
        add_model_configs(run.workers, trainings)
        add_notes(run)
        if first := next((file for file in rank_files if file.path.name == rank_file(0)), None):
            add_code(run, first.code)
        run.params, run.first_step = trainings[-1].params, _first_step(run, trainings[-1].params)
        names = {training.name for training in trainings} - {""}
        run.name = names.pop() if len(names) == 1 else name
        if len(trainings) > 1:
            run.separate_trainings = trainings
        return run

    def _update(self, path: Path, run: RunData) -> StoreFile | None:
        try:
            return self._updated(path)
        except StoreError as error:
            raise ReportError(str(error)) from None
        except OSError as error:
            run.warnings.append(f"{path.name}: cannot be read ({error.strerror})")
            return None

    def _updated(self, path: Path) -> StoreFile:
        file = self._files.pop(path, None)
        if file is None or not file.reader.can_continue():
            file = unread_file(path)
        file.update(self._on_progress)
        self._files[path] = file
        return file


def unread_file(path: Path) -> StoreFile:
    """The kind of store that the name says."""
    if node := NODE_FILE.fullmatch(path.name):
        return NodeFile(path, node[1] or "")
    rank = RANK_FILE.fullmatch(path.name)
    return RankFile(path, int(rank[1] or 0) if rank else 0)


def _describe_unrecorded(files: list[StoreFile]) -> list[str]:
    """One sentence for each part of the recording that was turned off, however many ranks or nodes it hit."""
    sentences = []
    for what in dict.fromkeys(what for file in files for what in file.unrecorded):
        hit = [file for file in files if what in file.unrecorded]
        step, cause = min(file.unrecorded[what] for file in hit)
        names = units.listing(file.path.name for file in hit)
        sentences.append(f"{names}: not recorded{f' from step {step:,}' if step else ''}: {what} ({cause})")
    return sentences


def _first_step(run: RunData, params: dict[str, Any]) -> int:
    """Hugging Face's Trainer counts from 1. After a resume into a new folder, only its arguments show that it ran."""
    first = min((int(worker.steps.step[0]) for worker in run.workers if worker.steps), default=0)
    is_trainer = "logging_first_step" in params and "logging_strategy" in params
    return 1 if first == 1 or (first > 1 and is_trainer) else 0


def _add_attempts(run: RunData, files: list[RankFile], hosts: dict[str, str], folder: Path) -> list[Training]:
    """Adds the workers and their values, and returns the trainings that they make up: at least one."""
    by_rank, client_logs = _sort_logs(files)
    for log in (log for logs in by_rank.values() for log in logs if log.peak_memory > 0):
        node = hosts.get(log.node, log.node)
        run.memory_peaks[node] = max(run.memory_peaks.get(node, 0.0), log.peak_memory * MIB)
    by_rank = join_commands(follow_moves(by_rank))
    attempts = [sorted(attempt, key=lambda log: log.rank) for attempt in align(by_rank)]
    numbers = number_trainings(attempts)
    trainings = [Training(number, []) for number in range(max(numbers, default=0) + 1)]
    placed = []
    for number, attempt in enumerate(attempts):
        training = trainings[numbers[number]]
        training.attempts.append(number)
        for log in attempt:
            training.name, training.array_task = log.name or training.name, log.array_task or training.array_task
            placed += [(part, log.rank, number) for part in log.parts()]
    placed += [(log, log.rank, len(attempts) - 1) for log in client_logs]
    merge_params(files, {log: numbers[attempt] for log, _, attempt in placed}, trainings)
    _add_workers(run, attempts, trainings, by_rank, hosts)
    _add_values(run, placed, [trainings[number] for number in numbers])
    _add_media(run, placed, folder)
    return trainings


def _sort_logs(files: list[RankFile]) -> tuple[Ranks, list[WorkerLog]]:
    """The logs of each rank, and those in a client's own store beside the run's."""
    by_rank: Ranks = defaultdict(list)
    client_logs: list[WorkerLog] = []
    for file in files:
        (by_rank[file.rank] if RANK_FILE.fullmatch(file.path.name) else client_logs).extend(file.workers.values())
    if not any(by_rank.values()):
        return {0: client_logs[:1]}, client_logs[1:]
    return by_rank, client_logs


def _add_workers(
    run: RunData, attempts: list[Attempt], trainings: list[Training], by_rank: Ranks, hosts: dict[str, str]
) -> None:
    training_of = {number: training for training in trainings for number in training.attempts}
    on_node: dict[str, list[WorkerLog]] = defaultdict(list)
    for number, attempt in enumerate(attempts):
        training = training_of[number]
        for log in attempt:
            is_last = number == training.attempts[-1] or (log.world_size == 1 and log is by_rank[log.rank][-1])
            worker = log.build(not is_last, run.scratch)
            worker.attempt, worker.training, worker.node = number, training.number, hosts.get(log.node, log.node)
            worker.ids = [name for part in log.parts() for name in (part.id, *part.within)]
            run.workers.append(worker)
            on_node[worker.node].append(log)
            if worker.changed_params and not worker.rank and not worker.continues:
                run.warnings.append(
                    f"attempt {number} changed {units.listing(worker.changed_params)}; its parameters are shown, "
                    "and if it began again from the first step, earlier attempts do not count towards the best"
                )
    for node, logs in on_node.items():
        add_rank_usage(run, node, logs)


def _add_values(run: RunData, placed: list[tuple[WorkerLog, int, int]], training_of: list[Training]) -> None:
    """`placed` has each log with its rank and attempt, and `training_of` each attempt's training."""
    found = [(log, rank, attempt, log.values.traces(run.scratch)) for log, rank, attempt in placed]
    names = metric_names(list({key: None for log, *_, traces in found for key in (*traces, *log.values.texts)}))
    steps = {(worker.rank, worker.attempt): worker.steps for worker in run.workers}
    pieces: dict[tuple[str, int, int, str], list[Trace]] = defaultdict(list)
    for log, rank, attempt, traces in found:
        for key, trace in traces.items():
            trace.rank, trace.attempt = rank, attempt
            _place_epoch_steps(trace, steps.get((rank, attempt)))
            pieces[names[key], rank, attempt, trace.per].append(trace)
        texts = {names[key]: text for key, text in log.values.texts.items()}
        for key, history in log.values.histories.items():
            if not key[0] or ("", key[1]) not in log.values.histories:  # a summary repeats what was logged
                run.media_traces.setdefault(names[key], []).append(history.trace(rank, attempt))
        run.texts |= texts
        training_of[attempt].texts |= texts
    for (name, *_), parts in pieces.items():
        run.traces.setdefault(name, []).append(run.scratch.keep_fields(_joined(parts)))


def _add_media(run: RunData, placed: list[tuple[WorkerLog, int, int]], folder: Path) -> None:
    for log, rank, attempt in placed:
        for name, trace in log.media.traces(folder, rank, attempt):
            run.media_traces.setdefault(name, []).append(trace)
    run.warnings += describe_absent_pictures(folder, set().union(*(log.media.files for log, *_ in placed)))


def _place_epoch_steps(trace: Trace, steps: StepTimes | None) -> None:
    """`log(values, step=epoch)` counts epochs, so its global step is the one that had begun by then."""
    if steps and trace.per == "step" and trace.step[-1] == trace.epoch[-1] and np.array_equal(trace.step, trace.epoch):
        trace.global_step = steps.step[np.maximum(np.searchsorted(steps.time, trace.time) - 1, 0)]


def _joined(parts: list[Trace]) -> Trace:
    """Collectors that follow each other inside one command log into one trace."""
    if len(parts) == 1:
        return parts[0]
    names = ("step", "time", "value", "epoch", "global_step")
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return dataclasses.replace(parts[0], **columns)
