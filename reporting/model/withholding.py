"""`--no-code`: takes scripts, diffs, source lines and captured output out of a run, so that no view can show them."""

import dataclasses
import functools
import re
from typing import Any

from .run_data import RunData
from .stacks import Frame
from .workers import Worker, change_stacks

# What stands before a frame: an indent, after a rank's prefix or an exception group's bar.
_FRAME = re.compile(r'((?:\[\w+\]:)?[ |]+)File ".*", line \d+')
_PYTHONS_OWN = re.compile(
    r"(?:\[\w+\]:)?[ |+]*(?:(?:Original |Exception Group )?Traceback \(most recent call last\):"
    r"|During handling of the above exception, another exception occurred:"
    r"|The above exception was the direct cause of the following exception:"
    r"|\[Previous line repeated \d+ more times?\]|…)"
)
_INTERPRETER = re.compile(r"(?:python[\d.]*|sh|bash|zsh|dash)$")
_INLINE_FLAG = re.compile(r"-[a-zA-Z]{0,3}c")


def withhold_code(run: RunData) -> None:
    """Findings stay as they are: the analysis still reads each line, as `Frame.text`."""
    if run.code_withheld:
        return
    run.code_withheld = True
    stack = functools.cache(lambda frames: tuple(map(_without_source, frames)))
    for worker in run.workers:
        _withhold_from(worker)
        change_stacks(worker, stack)
    run.error, run.printed = _without_source_lines(run.error), dict.fromkeys(run.printed, "")
    for training in run.separate_trainings:
        training.error = _without_source_lines(training.error)


def _withhold_from(worker: Worker) -> None:
    # Fields are replaced and never changed in place: a reader that watches a run keeps the originals.
    worker.output, worker.error = "", _without_source_lines(worker.error)
    if worker.code:
        worker.code = dataclasses.replace(worker.code, text="", diff="")
    program = worker.provenance.get("program", {})
    if isinstance(command := program.get("command"), list):
        worker.provenance = worker.provenance | {"program": program | {"command": _without_inline_program(command)}}


def _without_source(frame: Frame) -> Frame:
    return frame._replace(source="", withheld=frame.source) if frame.source else frame


def _without_source_lines(traceback: str | None) -> str | None:
    """Keeps the frames and each exception's first line. A message's other lines may be code, or a command's output."""
    if not traceback:
        return traceback
    kept: list[str] = []
    indent = None  # of the latest frame, until its exception has been met
    for place, line in enumerate(traceback.splitlines()):
        if frame := _FRAME.match(line):
            indent = frame[1]
        elif _PYTHONS_OWN.fullmatch(line):
            indent = None if line == "…" else indent
        elif indent is not None and line.strip() and not line.startswith(indent):
            indent = None
        elif place or line[:1].isspace():
            continue
        kept.append(line)
    return "".join(f"{line}\n" for line in kept) or "…\n"


def _without_inline_program(command: list[Any]) -> list[Any]:
    """As in `python -c "..."`."""
    words = list(map(str, command))
    start = next((place for place, word in enumerate(words) if _INTERPRETER.search(word)), len(words))
    for place in range(start + 1, len(words) - 1):
        if _INLINE_FLAG.fullmatch(words[place]):
            return [*words[: place + 1], "…", *words[place + 2 :]]
        if not words[place].startswith("-"):  # the script, whose own flags follow
            break
    return command
