"""What a training printed, such as `slurm-123.out` or the `output.log` of `record-run`.

`lines` cleans the text, `layout` and `tables` understand one line, `scan` reads all lines of its shape, `selection`
keeps what is a curve, and `outline`, `counting`, `repeats`, `curves` and `folds` give each value its attempt and step.
"""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....model.errors import NothingToRead
from ....model.run_data import RunData, Training, Worker, worst_status
from ...listing import Listing
from ...parsing.counters import first_epoch
from ...parsing.rows import add_workers
from ...parsing.text import as_params
from ...source import Source
from .events import Event
from .files import died_early, fatal_tail, is_named_like_a_log, is_output, job_of, other_stream, rank_of
from .log import Log, read_log

LOOKS_FOR = "a training's printed output"
_LONGEST_EXAMPLE = 1000


def find(listing: Listing) -> list[Source]:
    """The files of one job are one source."""
    jobs: dict[str, list[Path]] = defaultdict(list)
    for file in listing.claim(lambda file: is_output(listing, file)):
        jobs[job_of(file)].append(file)
    with_values = set(jobs)
    for file in listing.claim(lambda file: job_of(file) not in with_values and died_early(listing, file)):
        jobs[job_of(file)].append(file)
    sources = []
    for job, files in jobs.items():
        files += [other for file in files if (other := other_stream(file)) not in files and other.is_file()]
        files.sort(key=lambda file: (rank_of(file), bool(re.search(r"err|\.e\d", file.name))))
        sources.append(Source(__name__, files[0], files, details={"died early": job not in with_values}))
    return sources


def rest_of(listing: Listing, file: Path) -> list[Source]:
    """The text of a file in which another format has claimed only some lines. It may hold only how the job died."""
    if is_output(listing, file):
        return [as_addition(Source(__name__, file, [file]))]
    return [Source(__name__, file, [file], details={"died early": True})] if fatal_tail(file) else []


def around_table(listing: Listing, file: Path) -> list[Source]:
    """The same for a table, which is all that its file holds unless that is a job's output."""
    return rest_of(listing, file) if is_named_like_a_log(file) else []


def as_addition(source: Source, is_latest: bool = True) -> Source:
    """The source, for joining to a better record of its run. Only the latest job says how that run ended."""
    return replace(source, details={"only adds": True, "is earlier": not is_latest})


def is_captured(source: Source) -> bool:
    """Whether it has the name under which `record-run` keeps a command's output."""
    return is_console(source) and job_of(source.files[0]) == "output.log"


def has_no_values(source: Source) -> bool:
    """Whether it was found only by how its job died."""
    return bool(source.details.get("died early"))


def is_console(source: Source) -> bool:
    """Whether the source is of this format."""
    return source.format == __name__


def read(source: Source) -> RunData:
    """Reads a job's files. A source that only adds to a better record may well hold no curves."""
    logs = [read_log(file) for file in source.files]
    run = RunData(source.files[0].name, source_is_text=True)
    with_curves = sorted((log for log in logs if log.curves.traces), key=lambda log: rank_of(log.path))
    if not with_curves:
        if source.details.get("only adds"):
            return run
        return _with_only_an_ending(run, logs)
    main = with_curves[0]
    run.source = ", ".join(log.path.name for log in logs[:2]) + (f" and {len(logs) - 2:,} more" if logs[2:] else "")
    for log in with_curves:
        _add_curves(run, log, main)
        run.params = as_params(log.settings, log.path, run.warnings) | run.params
    run.first_epoch = first_epoch(np.concatenate([traces[0].epoch[:1000] for traces in run.traces.values()]))
    run.first_step = int(min(traces[0].step[0] for traces in run.traces.values()) > 0)
    add_workers(run)
    if source.details.get("is earlier"):
        return run
    for worker in run.workers:
        worker.ids = [main.attempt_id(worker.attempt)]
        _set_ending(run, worker, main.ending(worker.attempt))
    _set_ending(run, run.workers[-1], _last_ending(main, logs, run.workers[-1].attempt))
    if main.trainings:
        _set_trainings(run, main)
    return run


def _with_only_an_ending(run: RunData, logs: list[Log]) -> RunData:
    """A job that died before its first curve."""
    events = (log.events.ending(0, math.inf, log.curves.value_lines, is_apart=True) for log in logs)
    cause = min((one for one in events if one and one.status != "finished"), key=lambda one: one.order, default=None)
    if not cause:
        raise NothingToRead(f"{logs[0].path} prints no values that repeat")
    run.source, run.workers = ", ".join(log.path.name for log in logs[:2]), [Worker()]
    for log in logs:
        run.params = as_params(log.settings, log.path, run.warnings) | run.params
    _set_ending(run, run.workers[0], cause)
    return run


def _set_trainings(run: RunData, log: Log) -> None:
    """An attempt with the numbers of an earlier one restarts that training. The run fared as its worst training."""
    trainings: dict[str, Training] = {}
    last_workers = {}
    for worker, following in zip(run.workers, [*run.workers[1:], None], strict=True):
        apart = log.trainings[worker.attempt]
        training = trainings.setdefault(repr(apart), Training(len(trainings), [], params=run.params | apart))
        if worker.status == "unknown" and following and log.trainings[following.attempt] != apart:
            worker.status = "finished"  # the script went on to the next
        worker.training, last_workers[training.number] = training.number, worker
        training.attempts.append(worker.attempt)
        training.status, training.error = worker.status, worker.error
        training.first_failure = worker if worker.status in ("failed", "killed") else None
    run.separate_trainings = list(trainings.values())
    run.status = worst_status(list(last_workers.values()))
    worst = next(training for training in run.separate_trainings if training.status == run.status)
    run.error, run.first_failure, run.params = worst.error, worst.first_failure, run.separate_trainings[-1].params


def _add_curves(run: RunData, log: Log, main: Log) -> None:
    """Another file's attempts are the main one's of the same id, and otherwise the last is the last."""
    rank, known = rank_of(log.path), sorted(main.curves.spans)
    attempts = {}
    for back, attempt in enumerate(sorted(log.curves.spans, reverse=True), 1):
        same = [one for one in known if main.attempt_id(one) == log.attempt_id(attempt) != ""]
        attempts[attempt] = same[0] if len(same) == 1 else known[max(0, len(known) - back)]
    for name, traces in log.curves.traces.items():
        taken = {trace.rank for trace in run.traces.get(name, ())}
        for trace in traces:
            trace.rank, trace.attempt = rank or trace.rank, attempts[trace.attempt]
        run.traces.setdefault(name, []).extend(trace for trace in traces if trace.rank not in taken)
        example = log.curves.examples[name]
        run.printed.setdefault(name, example if len(example) <= _LONGEST_EXAMPLE else _shortened(example))
    run.printed_notes += [note for note in log.curves.notes if note not in run.printed_notes]
    run.warnings += log.warnings


def _shortened(line: str) -> str:
    """Between words, so that no secret is cut to something that masking would miss."""
    return line[:_LONGEST_EXAMPLE].rpartition(" ")[0] + " …"


def _last_ending(main: Log, logs: list[Log], attempt: int) -> Event | None:
    """The other stream, or another rank, may know of a failure."""
    own = main.ending(attempt)
    found = [own] if own else []
    for log in (log for log in logs if log is not main):
        if log.curves.spans:
            event = log.ending(max(log.curves.spans))
        else:
            event = log.events.ending(0, math.inf, log.curves.value_lines, is_apart=True)
        found += [event] if event else []
    return min(found, key=lambda event: (event.status == "finished", event.order), default=None)


def _set_ending(run: RunData, worker: Worker, event: Event | None) -> None:
    steps = [
        trace.global_step[-1] for traces in run.traces.values() for trace in traces if trace.attempt == worker.attempt
    ]
    if event:
        worker.status, worker.reason, worker.error = event.status, event.reason, event.error
        if event.status != "finished":
            worker.last_step = max((int(step) for step in steps if math.isfinite(step)), default=None)
    run.status, run.error = worker.status, worker.error
    run.first_failure = worker if worker.status in ("failed", "killed") else None
