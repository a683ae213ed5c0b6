"""Lines that say how an attempt began or ended: a traceback, a kill, a scheduler's verdict, or the training's end."""

import re
from dataclasses import dataclass, field

import numpy as np

from ....model.run_data import Ints
from .lines import RANK

_TRACEBACK = "Traceback (most recent call last):"
# What to look for, what else the line must hold, the status and the reason. The likeliest causes come first.
_ENDINGS = [
    ("oom", r"[Dd]etected \d+ oom[-_]kill", "killed", "the out-of-memory killer"),
    ("Out of memory: Kill", r"", "killed", "the out-of-memory killer"),
    ("Out Of Memory", r"srun: error", "killed", "the out-of-memory killer"),
    ("OOMKilled", r"", "killed", "the out-of-memory killer"),
    ("xceeded job memory limit", r"", "killed", "the scheduler's memory limit"),
    ("TERM_MEMLIMIT", r"", "killed", "the scheduler's memory limit"),
    ("DUE TO TIME LIMIT", r"", "killed", "the scheduler's time limit"),
    ("job killed: walltime", r"", "killed", "the scheduler's time limit"),
    ("TERM_RUNLIMIT", r"", "killed", "the scheduler's time limit"),
    ("DUE TO PREEMPTION", r"", "killed", "the scheduler pre-empted it"),
    ("DUE TO NODE FAILURE", r"", "killed", "a node failed"),
    ("CANCELLED AT", r"\*\*\* (?:JOB|STEP)", "killed", "the job was cancelled"),
    ("Killed", r"^Killed$|line \d+: +\d+ Killed", "killed", "SIGKILL"),
    ("(SIGKILL)", r"Signal 9 ", "killed", "SIGKILL"),
    ("Segmentation fault", r"^Segm|line \d+: +\d+ Segm|Fatal Python error|srun: error", "failed", "SIGSEGV"),
]
_FINISHED = re.compile(
    r"\bend of training|training (?:is |has )?(?:finished|completed?|done)\b(?! (?:for|epoch|in epoch))"
    r"|(?:finished|done) training\W*$|'train_runtime'|`trainer\.fit` stopped|after training is done|training time \d+:"
    r"|\d epochs completed in \d"
)
_HARMLESS = re.compile(r"Exception ignored|--- Logging error ---|Exception in thread|WARN")
_CHAINED = ("During handling of the above", "The above exception was")
_TOP_LEVEL = re.compile(r"in (?:<module>|_run_module_as_main|_bootstrap)$|Error executing job", re.MULTILINE)
_OF_A_LAUNCHER = re.compile(r"ChildFailedError|CalledProcessError|SignalException|ProcessExitedException")
_OPENING = re.compile(r"^\[runfolio\] (?:attempt (\S+)|([\d,]+) lines? left out)", re.MULTILINE)
_EXCEPTION, _SIGNAL, _LAUNCHER = 100, 101, 102  # as causes, these come after the scheduler's verdicts
_MOST_EVENTS = 100  # of each sort in a piece of the log
_LONGEST_TRACEBACK = 20_000
_LINES_IN_GRACE = 50  # a job that has been told to end can still print so many


@dataclass
class Event:
    """A line that may tell how an attempt ended."""

    line: int
    status: str
    reason: str | None = None
    error: str | None = None
    order: int = 0  # the lowest is the likeliest cause
    is_top_level: bool = True  # a traceback that was caught begins in the function that caught it


@dataclass
class Events:
    """Those of one log."""

    endings: list[Event] = field(default_factory=list)
    openings: dict[int, str] = field(default_factory=dict)  # `record-run`'s ids of attempts, by line
    left_out: int = 0
    _before: str = ""  # the end of the last piece, if a traceback was open there

    def add(self, text: str, first_line: int) -> None:
        """Reads the next whole lines."""
        if "[runfolio] " in text:
            line, place = first_line, 0
            for found in _OPENING.finditer(text):
                line, place = line + text.count("\n", place, found.start()), found.start()
                if found[1]:
                    self.openings[line] = found[1]
                else:
                    self.left_out += int(found[2].replace(",", "")[:18] or 0)
        text, first_line, self._before = self._before + text, first_line - self._before.count("\n"), ""
        for order, (words, pattern, status, reason) in enumerate(_ENDINGS):
            for line, start, end in _lines_with(words, text, first_line):
                if re.search(pattern, text[start:end].strip()):
                    self.endings.append(Event(line, status, reason, order=_SIGNAL if "SIG" in reason else order))
        for line, start, end in _lines_with(_TRACEBACK, text, first_line):
            if event := _traceback(text, line, start, end):
                self.endings.append(event)
            elif len(text) - start < _LONGEST_TRACEBACK and text.endswith("\n") and not self._before:
                self._before = text[start:]
        tail = text[-(2**16) :].lower()
        if finished := list(_FINISHED.finditer(tail) if "train" in tail or "completed in" in tail else ()):
            line = first_line + text.count("\n") - tail.count("\n", finished[-1].start())
            self.endings.append(Event(line, "finished"))

    def ending(self, first: int, end: float, value_lines: Ints, is_apart: bool = False) -> Event | None:
        """How the attempt in these lines ended. A traceback after which the training went on was caught.

        In a stream that `is_apart` from the values, what came after it cannot be seen.
        """
        events = [event for event in self.endings if first <= event.line < end]
        finished = max((event.line for event in events if event.status == "finished"), default=-1)
        last = int(np.searchsorted(value_lines, end))
        causes = []
        for event in (event for event in events if event.status != "finished"):
            values_after = last - int(np.searchsorted(value_lines, event.line, side="right"))
            if not event.error:
                is_cause = values_after <= _LINES_IN_GRACE
            else:
                is_cause = not values_after and event.line > finished and (event.is_top_level or not is_apart)
            causes += [event] if is_cause else []
        if causes:
            return min(causes, key=lambda event: (event.order, not event.is_top_level, event.line))
        return Event(finished, "finished") if finished >= 0 and not self._went_on(finished, end, value_lines) else None

    @staticmethod
    def _went_on(line: int, end: float, value_lines: Ints) -> bool:
        return int(np.count_nonzero((value_lines > line) & (value_lines < end))) > _LINES_IN_GRACE


def _lines_with(words: str, text: str, first_line: int) -> list[tuple[int, int, int]]:
    """The number, start and end of the last lines that hold these words."""
    starts, place = list[int](), len(text)
    while len(starts) < _MOST_EVENTS and (place := text.rfind(words, 0, place)) >= 0:
        starts.append(place := text.rfind("\n", 0, place) + 1)
    found, line, place = [], first_line, 0
    for start in reversed(starts):
        line, place = line + text.count("\n", place, start), start
        found.append((line, start, end if (end := text.find("\n", start)) >= 0 else len(text)))
    return found


def _traceback(text: str, line: int, start: int, end: int) -> Event | None:
    """The frames up to the exception's own line, without the prefix that a launcher put before each."""
    before = text[max(0, start - 300) : end].rsplit("\n", 2)[-2:]
    if _HARMLESS.search("\n".join(before)):
        return None
    rank = RANK.match(text[start:end] + " 0")
    prefix = rank[0].rstrip() if rank else ""
    kept = [_TRACEBACK]
    following = text[end + 1 : end + _LONGEST_TRACEBACK].split("\n")
    for place, one in enumerate(following):
        if not one.startswith(prefix):  # another rank's
            continue
        one = one[len(prefix) :].removeprefix(" " if prefix else "")
        kept += [one] if one.strip() else []
        if re.match(r"[A-Za-z_][\w.]*(?::|$)", one):
            if any(words in later for later in following[place + 1 : place + 4] for words in _CHAINED):
                return None
            error, reason = "\n".join(kept) + "\n", one.strip()[:500]
            if reason == "KeyboardInterrupt":
                return Event(line, "killed", "Ctrl-C", error, order=_EXCEPTION)
            order = _LAUNCHER if _OF_A_LAUNCHER.search(reason) else _EXCEPTION
            return Event(line, "failed", reason, error, order, bool(_TOP_LEVEL.search("\n".join([*before, error]))))
    return None
