"""A Weights & Biases run folder, online or offline. The folders of a run that was resumed are its attempts."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np

from ....model.errors import NothingToRead, ReportError
from ....model.names import is_vague
from ....model.run_data import RunData, Worker
from ...listing import Listing
from ...parsing.columns import is_number
from ...parsing.series import add_result
from ...parsing.text import as_params
from ...parsing.tracked import last_traceback, moment, note_unread, output_tail, set_status, set_unended
from ...source import Source
from .. import console
from .curves import add_curves, defined_for
from .files import HISTORY, METADATA, SUMMARY, read_object, session_from_files, started_at
from .history import History
from .nodes import add_nodes, host_of
from .session import Session, read_session

LOOKS_FOR = "W&B run folders"
_RUN_FOLDER = re.compile(r"(?:offline-|dry)?run-(\d{8}_\d{6})-(.+)")
_OWN_FOLDERS = ("files", "logs", "tmp", "media", "code")
_OWN_LOGS = re.compile(r"debug(-\w+)?(\.\w+)?\.log")
_CTRL_C = 255


def find(listing: Listing) -> list[Source]:
    """A run's own folder is one run. In the `wandb` folder above, those with the same id are put together."""
    by_id: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for folder in listing.folders:
        if named := _RUN_FOLDER.fullmatch(folder.name):
            by_id[named[2]].append((named[1], folder))
    if by_id:
        listing.claim(lambda file: _OWN_LOGS.fullmatch(file.name))
        if _repeats_a_run(listing.folder / "latest-run", by_id):
            listing.set_aside.append(listing.folder / "latest-run")
    resumed = [_resumed([folder for _, folder in sorted(its)]) for its in by_id.values() if len(its) > 1]
    return [source for source in resumed if source.files] + _own(listing)


def _own(listing: Listing) -> list[Source]:
    folder = listing.folder
    logs = listing.claim(lambda file: file.suffix == ".wandb")
    if len(logs) > 1:
        return [Source(__name__, log, [log], stands_alone=True) for log in logs]
    side_files = listing.claim(lambda file: file.name in (SUMMARY, METADATA, HISTORY))
    is_run_folder = bool(_RUN_FOLDER.fullmatch(folder.name))
    if not logs and side_files and folder.resolve().name == "files":
        logs, is_run_folder = sorted(folder.resolve().parent.glob("*.wandb"))[:1], True
    files = logs or side_files[:1] or (_record_in(folder) if is_run_folder else [])
    if not files:
        return []
    if is_run_folder:  # its output.log, its copies of the code and what the user saved there
        listing.claim(lambda file: not listing.asked_for)
    owned = [below for below in listing.folders if is_run_folder or (logs and below.name in _OWN_FOLDERS)]
    printed = [] if listing.asked_for else _printed(files[0])
    return [Source(__name__, folder, files, owns=owned, joined=printed, stands_alone=True)]


def _printed(record: Path) -> list[Source]:
    """A session's output.log, for any values that were printed and not logged."""
    log = _files_folder(record) / "output.log"
    return [console.as_addition(Source(console.__name__, log, [log]))] if log.is_file() else []


def _record_in(folder: Path) -> list[Path]:
    """The one file that best stands for a run folder, if any."""
    side_files = (place / name for place in (folder / "files", folder) for name in (SUMMARY, METADATA, HISTORY))
    return sorted(folder.glob("*.wandb"))[:1] or [file for file in side_files if file.is_file()][:1]


def _repeats_a_run(latest: Path, ids: Container[str]) -> bool:
    """`latest-run` is a link, which copying may have turned into a second folder."""
    if named := _RUN_FOLDER.fullmatch(Path(os.path.realpath(latest)).name):
        return named[2] in ids
    logs = [log.stem.removeprefix("run-") for log in latest.glob("*.wandb")]
    return all(run_id in ids for run_id in logs)


def _resumed(folders: list[Path]) -> Source:
    files = [file for folder in folders for file in _record_in(folder)]
    printed = _printed(files[-1]) if files else []
    return Source(__name__, folders[0], files, owns=folders, joined=printed, stands_alone=True)


def read(source: Source) -> RunData:
    """Reads each session as an attempt."""
    run, sessions, errors = RunData("", source=f"W&B's {source.files[-1].name}"), [], []
    for file in source.files:
        try:
            sessions.append(_session(file, run.warnings))
        except (ReportError, OSError) as error:
            errors.append(error)
    if not sessions:
        raise errors[0]
    if errors or any(session.is_damaged for session in sessions):
        run.gaps.append("is damaged")
    run.warnings += map(str, errors)
    next_step = 0
    for attempt, session in enumerate(sessions):
        next_step = add_curves(run, session, attempt, next_step)
        run.workers.append(_worker(session, attempt))
        _add_facts(run, session, source.files[-1])
    run.name = run.name or run.tags.get("run id") or _name_of(source.files[0])
    _add_directions(run, sessions)
    _add_summary(run, sessions, _files_folder(source.files[-1]), next_step)
    add_nodes(run, sessions)
    if not (run.traces or run.texts or run.params or run.tags or run.nodes):
        raise NothingToRead(f"{source.files[0]} holds no values" + "".join(f": {one}" for one in run.warnings[:1]))
    _set_ending(run, sessions, has_log=source.files[-1].suffix == ".wandb")
    note_unread(run, "W&B's artifacts", (name for session in sessions for name in session.artifacts))
    return run


def _files_folder(file: Path) -> Path:
    return file.parent / "files" if file.suffix == ".wandb" else file.parent


def _name_of(file: Path) -> str:
    folder = file.resolve().parent
    folder = folder.parent if folder.name == "files" else folder
    return named[2] if (named := _RUN_FOLDER.fullmatch(folder.name)) else folder.name


def _session(file: Path, warnings: list[str]) -> Session:
    folder = _files_folder(file)
    try:
        session = read_session(file, warnings) if file.suffix == ".wandb" else session_from_files(folder, warnings)
    except ReportError as error:  # W&B may leave the file empty, and still write the others
        if file.suffix != ".wandb" or not (folder / SUMMARY).is_file():
            raise
        warnings.append(str(error))
        session = session_from_files(folder, warnings)
    session.metadata = read_object(folder / METADATA, warnings) | session.metadata
    if math.isnan(session.start):
        session.start = started_at(session.metadata)
    return session


def _worker(session: Session, attempt: int) -> Worker:
    times = [session.start, session.start + session.runtime, session.last_output_time]
    times += [table.last_time() for table in (session.history, session.stats)]
    end = float(np.fmax.reduce([moment(time) for time in times]))
    worker = Worker(attempt=attempt, node=host_of(session), start=session.start, end=end, seconds=end - session.start)
    worker.output = output_tail(session.printed())
    worker.provenance["program"] = _program(session.metadata)
    return worker


def _program(metadata: dict[str, Any]) -> dict[str, Any]:
    arguments, git = metadata.get("args"), metadata.get("git")
    command = [metadata["program"], *(arguments if type(arguments) is list else [])] if "program" in metadata else None
    facts = {
        "command": command,
        "git_commit": git.get("commit") if type(git) is dict else None,
        "versions": {name: metadata[name] for name in ("python", "os") if name in metadata},
    }
    return {name: value for name, value in facts.items() if value}


def _add_facts(run: RunData, session: Session, file: Path) -> None:
    """A later session's facts replace an earlier one's, where it has them."""
    run.name, run.notes, run.labels = session.name or run.name, session.notes or run.notes, session.labels or run.labels
    run.params |= as_params({name: one for name, one in session.config.items() if name != "_wandb"}, file, run.warnings)
    run.tags |= session.tags
    run.texts |= session.history.texts()


def _add_directions(run: RunData, sessions: list[Session]) -> None:
    """`summary="max"` has replaced `goal="maximize"`. It also asks for a peak of memory, so a clear name wins."""
    for session in sessions:
        for name in run.traces:
            hint = defined_for(name, session.extremes) if is_vague(name) else None
            if direction := defined_for(name, session.goals) or hint:
                run.directions[name] = direction


def _add_summary(run: RunData, sessions: list[Session], folder: Path, next_step: int) -> None:
    """Adds the values that the history lacks. The summary holds only the last of each, so they are never a curve."""
    saved, summary = read_object(folder / SUMMARY, run.warnings), History()
    summary.add_row({name: one for session in sessions for name, one in session.summary.items()} | saved)
    last = {name: float(values[-1]) for name, (_, values) in summary.columns().items()}
    logged = {name for session in sessions for name in session.history.names()}
    step = int(last["_step"]) if 0 <= last.get("_step", -1) < 2**53 else max(next_step - 1, 0)
    time = moment(last.get("_timestamp"))
    for name, value in last.items():
        # For `summary="max"` W&B keeps `NAME/max`.
        if not name.startswith("_") and not {name, name.rpartition("/")[0]} & logged:
            add_result(run, name, value, step, time)
    for name, value in sessions[-1].summary.items():  # the user's own choice, such as the best, in place of the last
        if name in run.traces and is_number(value) and value != run.traces[name][-1].value[-1]:
            add_result(run, f"summary/{name}", value, step, time)
    run.texts = summary.texts() | run.texts
    worker = run.workers[-1]
    if not any(session.history.length for session in sessions) and run.traces:
        run.warnings.append("only W&B's summary was found, with the last value of each metric and no curves")
        worker.end = float(np.fmax(worker.end, time))
        worker.seconds = worker.end - worker.start
    elif step >= next_step and logged:
        run.gaps.append("is cut short")
        run.warnings.append(
            f"W&B's history stops at its step {next_step - 1:,}, but {SUMMARY} is of step {step:,}: the .wandb file is "
            "cut short, and the curves lack the steps between"
        )
    tables = [*(session.history for session in sessions), summary]
    note_unread(run, "W&B's media, tables and lists", (name for table in tables for name in table.unread()))


def _set_ending(run: RunData, sessions: list[Session], has_log: bool) -> None:
    for worker, session in zip(run.workers, sessions, strict=True):
        if session.was_preempted and session.exit_code != 0:
            worker.status, worker.reason = "killed", "pre-empted"
        elif session.exit_code == 0:
            worker.status = "finished"
        elif session.exit_code is not None:
            worker.error, cause = last_traceback(worker.output)
            is_ctrl_c = session.exit_code == _CTRL_C or cause == "KeyboardInterrupt"
            worker.status = "killed" if is_ctrl_c else "failed"
            worker.reason = "Ctrl-C" if is_ctrl_c else cause or f"exit code {session.exit_code}"
    last = run.workers[-1]
    if last.status != "unknown":
        set_status(run, last.status, last.reason)
    elif has_log:
        set_unended(run, "W&B")
