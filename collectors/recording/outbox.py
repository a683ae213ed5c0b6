"""A bounded queue in front of one store. It masks secrets, outlasts write failures and records what they cost."""

import functools
import math
import os
import threading
from collections import deque
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from ..store.clock import Clock
from ..store.encoding import LimitError, dumps, untagged
from ..store.packer import Packer, is_young, packable_cells
from ..store.schema import CODE, Record
from ..store.secrets import Masker, mask_record
from .destination import Destination
from .errors import warn_once

MAX_QUEUED_BYTES = 32 * 2**20
_BATCH_BYTES = 2**20
_HANG_SECONDS = 4.0
_LINGER_SECONDS = 1.5  # for which rows that may wait do so, to share the line of the next logged value
_RECORD_BYTES, _CELL_BYTES = 1000, 100  # about what a record takes in memory until it is packed
_HUNG = "a write hung"


@dataclass
class _Gap:
    """A period in which writing failed."""

    cause: str
    start: float
    lost: int = 0


class _Unpacked(NamedTuple):
    """A record that is packed when it is sent, so that no layout is dropped while its rows are kept."""

    record: Record
    size: int


@functools.lru_cache(maxsize=256)
def _masker_of(folder: str, file_name: str) -> Masker:
    """One for each store, so that later attempts and copies of a run in this process know its secrets too."""
    return Masker()


class Outbox:
    """Any thread may `put`; one thread at a time may `send`."""

    def __init__(self, destination: Destination, file_name: str, clock: Clock) -> None:
        self.sent = 0
        self.packs = False  # whether small records become rows once the run is no longer young
        self._key = destination.key
        self._file_name = file_name
        self._sink = destination.open(file_name)
        self._losses = self._sink.losses
        self._clock = clock
        self._opened = clock.now()
        self._masker = _masker_of(destination.key, file_name)
        self._masker.learn_environment(dict(os.environ))
        self.clear()

    def clear(self) -> None:
        """Forgets everything that is queued."""
        self._lock = threading.RLock()
        self._queue: deque[bytes | _Unpacked] = deque()
        self._packer = Packer()
        self._due = math.inf  # when the queue has to be written
        self._queued_bytes = 0
        self._batch: list[bytes] = []
        self._gap: _Gap | None = None
        self._identity: dict[tuple[str, str], bytes] = {}
        self._writing_since: float | None = None

    @property
    def pending(self) -> bool:
        """Whether any record is not written yet."""
        return bool(self._queue or self._batch)

    def identity_records(self) -> list[Record]:
        """The latest of each record that says whose file this is."""
        with self._lock:
            return [untagged(orjson.loads(line)) for line in self._identity.values()]

    def hangs(self) -> bool:
        """Whether the write under way has taken too long. If so, it warns."""
        since = self._writing_since
        if since is None or self._clock.now() - since < _HANG_SECONDS:
            return False
        self._note(_HUNG, since)
        self.warn(_HUNG)
        return True

    def put(self, record: Record, *, identity: bool = False, may_wait: bool = False) -> None:
        """An `identity` record says whose file this is: it is never dropped, and is repeated if the file vanishes.

        One that `may_wait`, and is packed, does not make the queue due at once.
        """
        learned = self._masker.learned
        record = mask_record(record, self._masker)
        if record["type"] == "param" and self._masker.learned != learned:
            self._mask_provenance_again()
        if self.packs and not is_young((now := self._clock.now()) - self._opened) and (cells := packable_cells(record)):
            unpacked = _Unpacked(record, _RECORD_BYTES + _CELL_BYTES * cells)
            self._admit(unpacked, due=now + _LINGER_SECONDS if may_wait else 0.0)
            return
        try:
            line = bytes(memoryview(dumps(record)))  # orjson's own bytes hold on to many times their length
        except LimitError as error:
            if record["type"] == "block" and len(columns := list(record["data"].items())) > 1:
                for half in (columns[: len(columns) // 2], columns[len(columns) // 2 :]):
                    self.put({**record, "data": dict(half)})  # one huge value must not take its neighbours along
                return
            warn_once((self._key, "limit"), f"a {record['type']} record was not written to {self._key}: {error}")
            return
        self._admit(line, identity=(record["type"], record["name"]) if identity else None)

    def is_due(self) -> bool:
        """Whether anything is queued that should wait no longer."""
        return bool(self._batch or self._gap) or self._clock.now() >= self._due

    def send(self) -> bool:
        """Writes what is queued. False if that failed: it stays queued for the next call."""
        while self._batch or self._take_batch():
            try:
                self._writing_since = self._clock.now()
                self._sink.append(self._batch)
                self.hangs()
            except Exception as error:
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                self._note(cause)
                self.warn(cause)
                return False
            finally:
                self._writing_since = None
            self._batch = []
            self.sent += 1
            if self._sink.losses != self._losses:
                self._start_again()
        return True

    def warn(self, cause: str) -> None:
        """Says once that the store cannot be written."""
        warn_once(
            (self._key, "write"),
            f"cannot write {self._file_name} in {self._key} ({cause}). Training goes on, and writing is retried.",
        )

    def _mask_provenance_again(self) -> None:
        """The command line and the code come before the parameters, which may tell that they hold a secret."""
        with self._lock:
            for key, line in list(self._identity.items()):
                if key[0] not in ("provenance", CODE):
                    continue
                masked = dumps(mask_record(untagged(orjson.loads(line)), self._masker))
                if masked == line:
                    continue
                self._identity[key] = masked
                if line in self._queue:
                    self._queue[self._queue.index(line)] = masked
                    self._queued_bytes += len(masked) - len(line)
                else:  # it is written already, but a reader shows the latest
                    self._enqueue(masked)

    def _admit(self, item: bytes | _Unpacked, *, due: float = 0.0, identity: tuple[str, str] | None = None) -> None:
        self.hangs()
        with self._lock:
            if identity and isinstance(item, bytes):
                self._identity.pop(identity, None)  # the latest status has to come last
                self._identity[identity] = item
            if self._queued_bytes + _size(item) <= MAX_QUEUED_BYTES * (2 if identity else 1):
                self._enqueue(item, due)
                return
            self._note("writes did not keep up").lost += 1
        self.warn("writes do not keep up")

    def _enqueue(self, item: bytes | _Unpacked, due: float = 0.0) -> None:
        self._queue.append(item)
        self._queued_bytes += _size(item)
        self._due = min(self._due, due)

    def _note(self, cause: str, start: float | None = None) -> _Gap:
        with self._lock:
            self._gap = self._gap or _Gap(cause, start or self._clock.now())
            return self._gap

    def _take_batch(self) -> bool:
        with self._lock:
            size = 0
            taken: list[Any] = []
            while self._queue and size < _BATCH_BYTES:
                taken.append(self._queue.popleft())
                size += _size(taken[-1])
            self._queued_bytes -= size
            self._due = self._due if self._queue else math.inf
            for _, alike in groupby(taken, type):
                self._batch += self._lines(list(alike))
            if self._gap:
                self._batch.append(self._gap_line("write", self._gap))
                self._gap = None
            return bool(self._batch)

    def _lines(self, items: list[Any]) -> list[bytes]:
        if isinstance(items[0], bytes):
            return items
        return [dumps(packed) for packed in self._packer.pack([item.record for item in items])]

    def _start_again(self) -> None:
        self._losses = self._sink.losses
        with self._lock:
            self._batch = [*self._identity.values(), self._gap_line("removed", _Gap("file removed", self._opened))]
        warn_once((self._key, "write"), f"{self._file_name} was removed from {self._key}. Recording goes on.")

    def _gap_line(self, name: str, gap: _Gap) -> bytes:
        return dumps({"type": "gap", "name": name, "data": asdict(gap), "timestamp": self._clock.now()})


def _size(item: bytes | _Unpacked) -> int:
    return len(item) if isinstance(item, bytes) else item.size
