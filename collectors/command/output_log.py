"""`output.log`: the command's output as masked lines, within a bound."""

import contextlib
import fcntl
import itertools
import os
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..recording.errors import warn_once
from ..store.schema import OUTPUT_ATTEMPT, OUTPUT_PREFIX
from ..store.secrets import Masker
from .lines import LineReader
from .thinning import Thinner, marker

MOST_BYTES = 8 * 2**20
_MOST_WAITING_CHARS = 2 * 2**20  # at each end of what was printed between two writes

Chunk = tuple[int, str]  # the stream, and text from it


class OutputLog:
    """`add` only queues, so that neither masking nor a slow disk holds up the command. `write` does the rest."""

    def __init__(self, path: Path, attempt_id: str, most_bytes: int = MOST_BYTES) -> None:
        self._file = _BoundedFile(path, most_bytes)
        self._opening = f"{OUTPUT_ATTEMPT.format(attempt_id)}\n".encode()
        self._unwritten = 0  # lines
        masker = Masker()
        masker.learn_environment(os.environ)
        for name, value in os.environ.items():
            for line in value.splitlines() if "\n" in value else ():  # each may be written before the next is printed
                masker.learn_environment({name: line})
        self._readers: dict[int, LineReader] = defaultdict(lambda: LineReader(masker))
        self._backlog = _Backlog()
        self._adding, self._writing = threading.Lock(), threading.Lock()

    def add(self, stream: int, text: str) -> None:
        """Takes what was just printed."""
        with self._adding:
            self._backlog.add(stream, text)

    def write(self, final: bool = False) -> None:
        """Writes the lines that are complete, and at last the rest."""
        with self._writing:
            with self._adding:
                backlog, self._backlog = self._backlog, _Backlog()
            lost = backlog.lines_lost.total() + len(backlog.lines_lost)  # with the line that each gap ends in
            parts = [self._read(backlog.first), marker(lost)]
            for stream in backlog.lines_lost:
                self._readers[stream].skip()
            parts.append(self._read(list(backlog.last)))
            if final:
                parts += [_encoded(reader.finish()) for reader in self._readers.values()]
            self._append(b"".join(parts))

    def _read(self, chunks: list[Chunk]) -> bytes:
        now = time.monotonic()
        runs = itertools.groupby(chunks, key=lambda chunk: chunk[0])
        return _encoded("".join(self._readers[stream].read("".join(t for _, t in run), now) for stream, run in runs))

    def _append(self, lines: bytes) -> None:
        if data := self._opening + marker(self._unwritten) + lines:
            try:
                self._file.append(data)
                self._opening, self._unwritten = b"", 0
            except OSError as error:
                self._unwritten += lines.count(b"\n")
                cause = error.strerror or error
                warn_once("output log", f"cannot write {self._file.path} ({cause}). The command goes on.")


def _encoded(lines: str) -> bytes:
    """A printed line that looks like one of ours is indented."""
    return f"\n{lines}".replace(f"\n{OUTPUT_PREFIX}", f"\n {OUTPUT_PREFIX}")[1:].encode(errors="replace")


class _Backlog:
    """What was printed since the last write. Of a flood it keeps the start and the end."""

    def __init__(self) -> None:
        self.first: list[Chunk] = []
        self.last: deque[Chunk] = deque()
        self.lines_lost: Counter[int] = Counter()  # between the two, by stream
        self._first_chars = self._last_chars = 0

    def add(self, stream: int, text: str) -> None:
        if self._first_chars < _MOST_WAITING_CHARS:
            self.first.append((stream, text))
            self._first_chars += len(text)
            return
        self.last.append((stream, text))
        self._last_chars += len(text)
        while self._last_chars > _MOST_WAITING_CHARS and len(self.last) > 1:
            lost_from, lost = self.last.popleft()
            self._last_chars -= len(lost)
            self.lines_lost[lost_from] += lost.count("\n")


class _BoundedFile:
    """Takes whole lines. It is thinned to half of its bound whenever it would outgrow that."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self.path = path
        self._most_bytes = most_bytes
        self._thinner = Thinner(most_bytes // 2)
        self._thinned = b""  # what the thinner last gave

    def append(self, data: bytes) -> None:
        """Writes all of the data, or none and raises."""
        with self._locked() as file:
            size = os.fstat(file.fileno()).st_size
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # torn by a power cut
                data = b"\n" + data
            if size + len(data) > self._most_bytes:
                file.seek(0)
                self._replace(file.read() + data)
                return
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                file.truncate(size)
                raise

    def _replace(self, content: bytes) -> None:
        thinned, self._thinned = self._thinned, b""
        if not thinned or not content.startswith(thinned):  # another `record-run` has thinned it, or the disk was full
            self._thinner, thinned = Thinner(self._most_bytes // 2), b""
        thinned = self._thinner.thin(content[len(thinned) :])
        unfinished = self.path.with_name(f".{os.urandom(6).hex()}.part")  # so that no reader sees half a file
        try:
            unfinished.write_bytes(thinned)
            unfinished.replace(self.path)
        finally:
            unfinished.unlink(missing_ok=True)
        self._thinned = thinned

    @contextlib.contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        """The nodes of one job may share the file."""
        while True:
            with open(self.path, "a+b", buffering=0) as file:
                with contextlib.suppress(OSError):  # some cluster file systems have no locks
                    fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), self.path.stat()):  # not replaced while we waited
                    _check_is_ours(file.fileno())
                    yield file
                    return


def _check_is_ours(descriptor: int) -> None:
    start = os.pread(descriptor, len(OUTPUT_PREFIX), 0)
    if start not in (b"", OUTPUT_PREFIX.encode()) or any(os.path.sameopenfile(descriptor, ours) for ours in (1, 2)):
        raise FileExistsError("something else writes a file of that name, which is left as it is")
