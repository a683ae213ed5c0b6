"""Reads one file of printed output from start to end."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ....model import units
from .curves import Curves, curves_of
from .events import Event, Events
from .folds import trainings_of, without_summary
from .lines import pieces
from .scan import Scan
from .selection import is_training, select
from .settings import settings_in

_TOP_LINES = 20_000  # in which settings are looked for


@dataclass
class Log:
    """What one file says."""

    path: Path
    events: Events = field(default_factory=Events)
    curves: Curves = field(default_factory=Curves)
    settings: dict[str, Any] = field(default_factory=dict)
    trainings: dict[int, dict[str, int]] = field(default_factory=dict)  # by attempt, such as {"fold": 2}
    warnings: list[str] = field(default_factory=list)

    def ending(self, attempt: int) -> Event | None:
        """How one of its attempts ended, if the text says."""
        spans = self.curves.spans
        end = min((first for number, (first, _) in spans.items() if number > attempt), default=math.inf)
        found = self.events.ending(spans[attempt][0], end, self.curves.value_lines)
        is_done = end == math.inf and self.curves.reached_last_epoch
        return found or (Event(0, "finished") if is_done else None)

    def attempt_id(self, attempt: int) -> str:
        """The id under which `record-run` opened it, or nothing."""
        first = self.curves.spans[attempt][0]
        return next((name for line, name in reversed(self.events.openings.items()) if line <= first), "")


@np.errstate(all="ignore")
def read_log(path: Path) -> Log:
    """A file that is no training's output gives no curves, but may still say how the job ended."""
    log, scan, top = Log(path), Scan(written=path.stat().st_mtime), list[str]()
    last_line = ""
    for text in pieces(path):
        log.events.add(text, scan.line_count)
        if len(top) < _TOP_LINES:
            top += text.removesuffix("\n").split("\n", _TOP_LINES)[:_TOP_LINES]
        if not text.endswith("\n") and _is_cut(text, last_line):
            log.warnings.append(f"{path.name}: skipped the last line, which is half-written")
            continue
        scan.add(text)
        last_line = text[text.rfind("\n", 0, -1) + 1 : -1]
    found = without_summary(select(scan), scan.marks)
    if not is_training(scan, found, is_expected=True):
        log.settings = settings_in(top[: min(event.line for event in log.events.endings)]) if log.events.endings else {}
        return log
    log.curves = curves_of(scan, found, list(log.events.openings))
    log.trainings = trainings_of(log.curves, scan.marks)
    log.settings = settings_in(top[: log.curves.value_lines[0]])
    if scan.assumed_year:
        log.curves.note("The timestamps have no year, so it is assumed from when the file was last written.")
    if log.events.left_out:
        log.curves.note(f"{units.count(log.events.left_out, 'line')} of output were left out to bound {path.name}.")
    if unreadable := sum(one.unreadable for one in found):
        log.warnings.append(f"{path.name}: skipped {units.count(unreadable, 'value')} not written as a number")
    if scan.has_too_many:
        log.warnings.append(f"{path.name}: it prints too many different names, so the later ones are left out")
    return log


def _is_cut(line: str, before: str) -> bool:
    """Whether a line with no end stops inside a number, as the one before it shows: `loss 2.` after `loss 2.51`."""
    shape, whole = (re.sub(r"\d+(?=\.)|(?<![\d.])\d+", "0", text) for text in (line, before))
    shape, whole = (re.sub(r"\d", "0", text) for text in (shape, whole))
    has_fixed_digits = len(shape) - shape.rfind(".") < 8  # a float printed in full varies in length
    return bool(shape) and has_fixed_digits and bool(re.match(r"[0.e]", whole.removeprefix(shape))) and shape in whole
