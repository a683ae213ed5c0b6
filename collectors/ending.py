"""How a run ended, told from the exception that ended it."""

import sys
import traceback
from dataclasses import dataclass

_MAX_TRACEBACK_CHARS = 60_000


@dataclass(frozen=True)
class Ending:
    status: str
    reason: str | None = None
    error: str | None = None


FINISHED = Ending("finished")
TERMINATED = Ending("killed", "SIGTERM")


def ending_of(error: BaseException | None, *, after_sigterm: bool = False) -> Ending:
    if error is None or isinstance(error, GeneratorExit):
        return FINISHED
    if isinstance(error, KeyboardInterrupt):
        return Ending("killed", "Ctrl-C")
    if isinstance(error, SystemExit):
        if after_sigterm:
            return TERMINATED
        if not error.code:
            return FINISHED
    text = "".join(traceback.format_exception(error))
    if len(text) > _MAX_TRACEBACK_CHARS:
        half = _MAX_TRACEBACK_CHARS // 2
        text = f"{text[:half]}\n…\n{text[-half:]}"
    summary = traceback.format_exception_only(error)[-1 if isinstance(error, SyntaxError) else 0]
    return Ending("failed", summary.strip().partition("\n")[0][:300], text)


def last_uncaught() -> BaseException | None:
    """The latest exception that reached the top level of a script, a prompt or a notebook."""
    return getattr(sys, "last_value", None)
