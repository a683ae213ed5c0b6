"""Carries the command's output to ours, byte for byte, and lets a listener read along."""

import codecs
import contextlib
import errno
import fcntl
import os
import select
import termios
import threading
import time
from collections.abc import Callable

from ..store.schema import OUTPUT_TAIL_CHARS

_CHUNK_BYTES = 2**16
_LINGER_SECONDS = 0.25  # for a `tee` or the like that ends just after the command
_LARGEST_PIPE_BYTES = 2**20


def reserve_standard_streams() -> None:
    """Keeps our files off a closed descriptor 0, 1 or 2. The command still finds it closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


class Relay:
    """Stands between the command's standard output and error and ours."""

    def __init__(self, listener: Callable[[int, str], None]) -> None:
        self.inlets: dict[int, int] = {}  # what the command gets in place of each of our descriptors
        self._channels: list[_Channel] = []
        self._ended, self._announce_end = os.pipe()
        lock = threading.Lock()

        def tell(stream: int, text: str) -> None:
            with lock:
                listener(stream, text)

        for target in filter(os.get_inheritable, (1, 2)):
            # Two streams into one file share a channel, which keeps their order.
            if not (self._channels and os.path.sameopenfile(1, 2)):
                self._channels.append(_Channel(target, self._ended, tell))
            self.inlets[target] = self._channels[-1].inlet
        self.copy_window_size()

    def start(self) -> None:
        """Begins to carry output, once the command has its ends of the channels."""
        for channel in self._channels:
            os.close(channel.inlet)
            channel.start()

    def copy_window_size(self) -> bool:
        """Gives the command's terminals our window size. False if it has none."""
        terminals = [channel for channel in self._channels if channel.is_terminal]
        for channel in terminals:
            with contextlib.suppress(OSError):
                size = fcntl.ioctl(channel.target, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(channel.source, termios.TIOCSWINSZ, size)
        return bool(terminals)

    def drain(self, give_up: Callable[[], bool]) -> None:
        """Passes on what the ended command left, however slow the reader, but waits for no background process."""
        os.close(self._announce_end)
        for channel in self._channels:
            channel.join(2 * _LINGER_SECONDS)
            while channel.is_alive() and not give_up():
                channel.join(0.1)

    def stream_tails(self) -> list[str]:
        """The end of each stream, stderr first."""
        return [channel.tail for channel in reversed(self._channels)]


class _Channel(threading.Thread):
    """Carries one stream, through a terminal if ours is one and otherwise through a pipe."""

    def __init__(self, target: int, ended: int, listener: Callable[[int, str], None]) -> None:
        super().__init__(name="runfolio-relay", daemon=True)
        self.target = target
        self.tail = ""
        terminal = _open_terminal() if os.isatty(target) else None
        self.is_terminal = terminal is not None
        self.source, self.inlet = terminal or os.pipe()
        self._ended = ended
        self._listener = listener
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def run(self) -> None:
        try:
            if self._follow():
                self._empty()
        except OSError:  # EIO is a terminal's end of file; EPIPE means that our reader has gone
            pass
        finally:
            os.close(self.source)  # so the command's next write fails, as it would have without us

    def _follow(self) -> bool:
        """True if the command ended while the stream was still open."""
        poll = select.poll()
        for descriptor, events in ((self.source, select.POLLIN), (self._ended, select.POLLIN), (self.target, 0)):
            poll.register(descriptor, events)
        while True:
            ready = dict(poll.poll())
            if self._ended in ready:
                return True
            if self.source not in ready or not self._carry():  # the target reports only that it is broken
                return False

    def _empty(self) -> None:
        deadline, owed = time.monotonic() + _LINGER_SECONDS, _LARGEST_PIPE_BYTES
        while (left := max(0.0, deadline - time.monotonic())) or owed > 0:
            if not select.select([self.source], [], [], left)[0] or not (carried := self._carry()):
                return
            owed -= carried

    def _carry(self) -> int:
        data = os.read(self.source, _CHUNK_BYTES)
        text = self._decoder.decode(data, final=not data)
        self.tail = (self.tail + text)[-OUTPUT_TAIL_CHARS:]
        self._listener(self.target, text)
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.target, rest) :]
            except BlockingIOError:
                select.select([], [self.target], [])
            except OSError as error:
                if error.errno in (errno.EPIPE, errno.ECONNRESET):
                    raise
                break  # a full disk must not turn into a SIGPIPE that ends training
        return len(data)


def _open_terminal() -> tuple[int, int] | None:
    try:
        source, inlet = os.openpty()
    except OSError:
        return None
    settings = termios.tcgetattr(inlet)
    settings[1] &= ~termios.OPOST  # the real terminal translates line ends, and once is enough
    termios.tcsetattr(inlet, termios.TCSANOW, settings)
    return source, inlet
