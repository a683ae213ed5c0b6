"""How a command ended, told from its exit code and the end of its output."""

import re
import signal

from ..recording.ending import FINISHED, MAX_REASON_CHARS, Ending
from ..store.secrets import first_words

_HEADER = "Traceback (most recent call last):"
_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
# torchrun, and so Accelerate's launcher, turns the signal that stops it into an exception and exit code 1.
_STOPPED_LAUNCHER = re.compile(r"SignalException: Process \d+ got signal: (\d{1,2})$")


def ending_of_command(code: int, streams: list[str]) -> Ending:
    """`streams` holds the end of each output stream, which is searched for a traceback."""
    if code == 0:
        return FINISHED
    if code < 0:
        return Ending("killed", _signal_name(-code))
    for text in streams:
        if found := _last_traceback(text):
            if stopped := _STOPPED_LAUNCHER.search(found[0]):
                return Ending("killed", _signal_name(int(stopped[1])))
            return Ending("failed", f"exit code {code} ({first_words(found[0], MAX_REASON_CHARS)})", found[1])
    return Ending("failed", f"exit code {code}")


def _signal_name(number: int) -> str:
    try:
        return "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _last_traceback(text: str) -> tuple[str, str] | None:
    """The exception's line, and the whole traceback with those that it is chained to."""
    lines = _COLOR.sub("", text).splitlines()
    headers = [index for index, line in enumerate(lines) if line.endswith(_HEADER)]
    if not headers:
        return None
    first = headers.pop()
    prefix = lines[first].removesuffix(_HEADER)  # torch.distributed puts "[rank1]: " before each line
    lines = [line.removeprefix(prefix) for line in lines]
    last = next((index for index in range(first + 1, len(lines)) if lines[index][:1].strip()), None)
    if last is None:
        return None
    while headers and lines[first - 2].startswith(_CHAINED):
        first = headers.pop()
    # A message may run over several lines, and nothing marks its end.
    return lines[last].strip(), "\n".join([_HEADER, *lines[first + 1 : last + 40]]).rstrip() + "\n"
