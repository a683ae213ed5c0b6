"""A bounded queue in front of one store. It outlasts write failures and records what they cost."""

import threading
from collections import deque
from dataclasses import asdict, dataclass

from ..store.clock import Clock
from ..store.encoding import LimitError, dumps
from ..store.schema import Record
from ..trouble import warn_once
from .destination import Destination

MAX_QUEUED_BYTES = 32 * 2**20
_BATCH_BYTES = 2**20


@dataclass
class _Gap:
    cause: str
    start: float
    lost: int = 0


class Outbox:
    """Any thread may `put`; one thread at a time may `send`."""

    def __init__(self, destination: Destination, file_name: str, clock: Clock) -> None:
        self.sent = 0
        self._key = destination.key
        self._file_name = file_name
        self._sink = destination.open(file_name)
        self._losses = self._sink.losses
        self._clock = clock
        self._opened = clock.now()
        self._identity: dict[tuple[str, str], bytes] = {}
        self.clear()

    def clear(self) -> None:
        self._lock = threading.RLock()
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._batch: list[bytes] = []
        self._gap: _Gap | None = None

    def put(self, record: Record, *, identity: bool = False) -> None:
        """An `identity` record says whose file this is: it is never dropped, and is repeated if the file vanishes."""
        try:
            line = dumps(record)
        except LimitError as error:
            warn_once((self._key, "limit"), f"a {record['type']} record was not written to {self._key}: {error}")
            return
        with self._lock:
            if identity:
                self._identity[record["type"], record["name"]] = line
            if self._queued_bytes + len(line) <= MAX_QUEUED_BYTES * (2 if identity else 1):
                self._enqueue(line)
                return
            self._note("writes did not keep up").lost += 1
        self.warn("writes do not keep up")

    def send(self) -> bool:
        """Writes what is queued. False if that failed: it stays queued for the next call."""
        while self._batch or self._take_batch():
            try:
                self._sink.append(self._batch)
            except Exception as error:
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                self._note(cause)
                self.warn(cause)
                return False
            self._batch = []
            self.sent += 1
            if self._sink.losses != self._losses:
                self._start_again()
        return True

    def warn(self, cause: str) -> None:
        warn_once(
            (self._key, "write"),
            f"cannot write {self._file_name} in {self._key} ({cause}). Training goes on, and writing is retried.",
        )

    def _enqueue(self, line: bytes) -> None:
        self._queue.append(line)
        self._queued_bytes += len(line)

    def _note(self, cause: str) -> _Gap:
        with self._lock:
            self._gap = self._gap or _Gap(cause, self._clock.now())
            return self._gap

    def _take_batch(self) -> bool:
        with self._lock:
            size = 0
            while self._queue and size < _BATCH_BYTES:
                self._batch.append(self._queue.popleft())
                size += len(self._batch[-1])
            self._queued_bytes -= size
            if self._gap:
                self._batch.append(self._gap_line("write", self._gap))
                self._gap = None
            return bool(self._batch)

    def _start_again(self) -> None:
        self._losses = self._sink.losses
        with self._lock:
            self._batch = [*self._identity.values(), self._gap_line("removed", _Gap("file removed", self._opened))]
        warn_once((self._key, "write"), f"{self._file_name} was removed from {self._key}. Recording goes on.")

    def _gap_line(self, name: str, gap: _Gap) -> bytes:
        return dumps({"type": "gap", "name": name, "data": asdict(gap), "timestamp": self._clock.now()})
