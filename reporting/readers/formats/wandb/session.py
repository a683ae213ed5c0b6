"""One `wandb.init`: all that its `.wandb` file says, gathered record by record."""

import math
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...parsing.columns import MALFORMED
from ...parsing.protobuf import fields
from .framing import records
from .history import History
from .message import Message, apply_changes

_OUTPUT_PIECES = 4000  # a piece is one call of `write`, so about a word or a line
_GOALS = {1: "min", 2: "max"}


@dataclass
class Session:
    """What one process logged. A run that was resumed has several."""

    name: str = ""
    notes: str = ""
    labels: list[str] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    start: float = math.nan
    last_output_time: float = math.nan
    runtime: float = math.nan
    resumes: bool = False
    exit_code: int | None = None
    was_preempted: bool = False
    is_damaged: bool = False  # records were lost
    config: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)  # only what the user put there
    metadata: dict[str, Any] = field(default_factory=dict)  # in the shape of wandb-metadata.json
    history: History = field(default_factory=History)
    stats: History = field(default_factory=History)
    step_metrics: dict[str, str] = field(default_factory=dict)  # by name or pattern
    goals: dict[str, str] = field(default_factory=dict)
    extremes: dict[str, str] = field(default_factory=dict)  # the one of "min" and "max" that the summary keeps
    artifacts: list[str] = field(default_factory=list)
    output: deque[str] = field(default_factory=lambda: deque(maxlen=_OUTPUT_PIECES))

    def printed(self) -> str:
        """The end of its output, from the start of a line."""
        text = "".join(self.output)
        return text.partition("\n")[2] if len(self.output) == _OUTPUT_PIECES else text


def read_session(path: Path, warnings: list[str]) -> Session:
    """Reads a `.wandb` file. The field numbers are those of W&B's `wandb_internal.proto`."""
    session, skipped, earlier = Session(), 0, len(warnings)
    for record in records(path, warnings):
        try:
            for number, start, end in fields(record, 0, len(record)):
                if number in _HANDLERS and not (number == _SUMMARY and _is_automatic(record)):
                    _HANDLERS[number](session, Message(record[start:end]))
        except MALFORMED:
            skipped += 1
    if skipped:
        warnings.append(f"{path.name}: skipped {skipped:,} of its records, which cannot be decoded")
    session.is_damaged = len(warnings) > earlier
    return session


def _is_automatic(summary: bytes) -> bool:
    """W&B repeats each row of the history as a change to the summary. These end in a key's length and the key."""
    return b"\x05_step" in summary or b"\x08_runtime" in summary


def _history(session: Session, record: Message) -> None:
    items = record.every(1)
    session.history.add_items(items)
    if 2 in record and not any(b"\x05_step" in item for item in items):
        session.history.put(("_step",), record.part(2).integer(1))


def _stats(session: Session, record: Message) -> None:
    session.stats.add_items(record.every(3))
    session.stats.put(("_timestamp",), record.time(2))


def _run(session: Session, record: Message) -> None:
    """It is written again, whole, when the name, the notes or the tags change."""
    session.name, session.notes, session.labels = record.text(8), record.text(9), record.texts(10)
    numbers = {"run id": 1, "entity": 2, "project": 3, "group": 6, "job type": 7, "sweep": 12}
    session.tags |= {name: text for name, number in numbers.items() if (text := record.text(number))}
    session.resumes |= bool(record.integer(18) or record.integer(24))
    if math.isnan(session.start):
        session.start = record.time(17)
    session.metadata |= _given({"host": record.text(13), "git": _given({"commit": record.part(21).text(2)})})
    apply_changes(session.config, record.part(4))


def _environment(session: Session, record: Message) -> None:
    cards = [{"name": card.text(1), "memoryTotal": card.integer(2)} for card in map(Message, record.every(24))]
    session.metadata |= _given(
        {
            "os": record.text(1),
            "python": record.text(2),
            "args": record.texts(5),
            "program": record.text(6),
            "git": _given({"commit": record.part(9).text(2)}),
            "host": record.text(12),
            "cpu_count_logical": record.integer(17),
            "memory": _given({"total": record.part(21).integer(1)}),
            "gpu_nvidia": cards,
            "cudaVersion": record.text(25),
        }
    )


def _given(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value}


def _metric(session: Session, record: Message) -> None:
    name = record.text(1) or record.text(2)
    if record.text(4):
        session.step_metrics[name] = record.text(4)
    if goal := _GOALS.get(record.integer(8)):
        session.goals[name] = goal
    extremes = [extreme for number, extreme in _GOALS.items() if record.part(7).integer(number)]
    if len(extremes) == 1:
        session.extremes[name] = extremes[0]


def _exit(session: Session, record: Message) -> None:
    if not record.integer(3):  # set by a process that leaves a shared run to the others
        session.exit_code = record.integer(1)
    session.runtime = record.integer(4) / 1000 or record.integer(2) or math.nan


def _output(session: Session, record: Message) -> None:
    session.output.append(record.text(3))
    session.last_output_time = record.time(2)


def _preempting(session: Session, record: Message) -> None:
    session.was_preempted = True


_SUMMARY = 3
_HANDLERS = {
    2: _history,
    _SUMMARY: lambda session, record: apply_changes(session.summary, record),
    4: _output,
    5: lambda session, record: apply_changes(session.config, record),
    7: _stats,
    8: lambda session, record: session.artifacts.append(record.text(5)),
    12: _metric,
    13: _output,
    17: _run,
    18: _exit,
    23: _preempting,
    26: _environment,
    27: lambda session, record: session.output.append(record.text(1)),
}
