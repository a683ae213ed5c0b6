"""A store in a run folder, and a rank's. Each keeps what it has read, and `update` reads what was appended."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from collectors.store.reader import LegacyRecord, StoreReader
from collectors.store.schema import CODE, Record, unwritten_file

from ....model import units
from ...parsing.columns import MALFORMED
from ...parsing.growing import Column
from .code import CodeLog
from .merging import join, like_records
from .repeats import FEWEST_LINES, Repeats
from .worker_log import WorkerLog

OnProgress = Callable[[int], object] | None


class StoreFile:
    """One store, with what has been read of it so far. It can be pickled, and go on reading elsewhere or later."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reader = StoreReader(path)
        self.records = 0
        self.tags: dict[str, Any] = {}
        self.unrecorded: dict[str, tuple[int, str]] = {}  # what is missing, with the first step and the cause
        self._gaps: list[tuple[str, float, float, int, str]] = []
        self._repeats = Repeats()

    def update(self, on_progress: OnProgress = None) -> None:
        """Reads the records appended since the last call, and whatever lies beside the store."""
        self.read_on(math.inf, on_progress)
        if self.process_has_gone():  # it may have closed in good order since the read above
            self.read_on(math.inf, on_progress)
        self.look_around()

    def process_has_gone(self) -> bool:
        """Whether a process has ended that, by the records read so far, is still writing."""
        return False

    def look_around(self) -> None:
        """Looks at the files that its writers may have left beside it."""

    def read_on(self, most_bytes: float, on_progress: OnProgress = None) -> bool:
        """Reads about that many bytes more, and returns whether that was all."""
        start = told = self.reader.offset
        for batch in self.reader.read_merged(self._repeats.read):
            self._add_batch(batch)
            if on_progress:
                on_progress(self.reader.offset - told)
                told = self.reader.offset
            if self.reader.offset - start >= most_bytes:
                return False
        return True

    def columns(self) -> Iterator[Column]:
        """Every column that it has filled."""
        raise NotImplementedError

    @property
    def warnings(self) -> list[str]:
        """What was skipped, and where writing had failed."""
        return self.reader.warnings + [f"{self.path.name}: {_describe_gap(*gap)}" for gap in self._gaps]

    def _add_batch(self, records: list[Record]) -> None:
        for group in self._groups(records):
            if len(group) > 1:
                try:
                    joined = join(group)
                    self.records += 1
                    self._add(joined)
                    if len(group) >= FEWEST_LINES and "attempt" in joined:
                        self._repeats.learn((joined["type"], joined["name"], *joined["data"]), group[-1])
                    continue
                except MALFORMED:  # which must cost only the record that has it
                    pass
            for record in group:
                self._add_alone(record)

    def _add_alone(self, record: Record) -> None:
        kind = record["type"]
        self.records += kind != "version"
        try:
            if kind == "gap":
                self._add_gap(record)
            elif kind == "unrecorded":
                found = int(record.get("step", 0)), str(record["data"]["cause"])
                self.unrecorded.setdefault(str(record["name"]), found)
            elif kind == "tag":
                self.tags[str(record["name"])] = record["data"]
            else:
                self._add(record)
        except MALFORMED as error:
            self.reader.skip(record, error)

    def _groups(self, records: list[Record]) -> Iterator[list[Record]]:
        """The records in groups that can be joined into one."""
        raise NotImplementedError

    def _add(self, record: Record) -> None:
        """Takes a record, or raises and takes nothing of it."""
        raise NotImplementedError

    def _add_gap(self, record: Record) -> None:
        data = record["data"]
        kind, start, lost = str(record["name"]), float(data["start"]), int(data["lost"])
        if self._gaps and self._gaps[-1][0] == kind and start - self._gaps[-1][2] < 60:  # the same outage
            _, start, _, earlier, _ = self._gaps.pop()
            lost += earlier
        self._gaps.append((kind, start, float(record["timestamp"]), lost, str(data["cause"])))


def _describe_gap(kind: str, start: float, end: float, lost: int, cause: str) -> str:
    if kind == "removed":
        return f"the file was removed in mid-run, which left a gap: records before {units.moment(end)} are missing"
    outcome = f"{units.count(lost, 'record')} missing" if lost else "nothing missing, as the records were kept"
    return f"a gap in writing of {units.duration(end - start)} from {units.moment(start)} ({cause}): {outcome}"


class RankFile(StoreFile):
    """One rank's store, sorted by attempt."""

    def __init__(self, path: Path, rank: int) -> None:
        super().__init__(path)
        self.rank = rank
        self.param_records: list[tuple[WorkerLog | None, dict[str, Any]]] = []  # None for a client's
        self.workers: dict[str, WorkerLog] = {}
        self.code = CodeLog()
        self._latest: WorkerLog | None = None

    @property
    def warnings(self) -> list[str]:
        """Also says if an attempt could not write its last records."""
        warnings = super().warnings
        if any(log.cut_short for log in self.workers.values()):
            warnings.append(
                f"{self.path.name}: a gap at the end of an attempt: it closed while writes failed or hung, "
                "so its last records and how it ended are missing"
            )
        return warnings

    def process_has_gone(self) -> bool:
        """Whether an attempt is still open although its process has ended."""
        return any(log.process_is_gone() for log in self.workers.values())

    def look_around(self) -> None:
        """Looks for marks of unwritten records, and for stacks that a crash left."""
        for worker in self.workers.values():
            worker.cut_short = os.path.exists(unwritten_file(str(self.path), worker.id))
            if worker.is_open():
                worker.stacks.read_dump(self.path.parent, worker.id)

    def columns(self) -> Iterator[Column]:
        """Every column that it has filled."""
        return (column for log in self.workers.values() for column in log.columns())

    def _groups(self, records: list[Record]) -> Iterator[list[Record]]:
        return like_records(records)

    def _add(self, record: Record) -> None:
        if record["type"] == "usage":  # they say nothing of how it ended
            self._worker_of(record).add_usage(record)
        elif record["type"] == "param":
            name, data = str(record["name"]), record["data"]
            given = data if name == "params" and isinstance(data, dict) else {name: data}
            self._add_params(self.workers.get(str(record.get("attempt"))), given)
        elif record["type"] == CODE:
            self.code.add(record)
        elif record["type"] != "version":
            log = self._worker_of(record)
            log.add(record)
            if "attempt" in record:
                log.first_record, log.last_record = log.first_record or self.records, self.records

    def _add_params(self, log: WorkerLog | None, given: dict[str, Any]) -> None:
        if log and log.first_params is None:
            log.first_params = given
        if self.param_records and self.param_records[-1][0] is log:
            self.param_records[-1][1].update(given)
        else:
            self.param_records.append((log, dict(given)))

    def _worker_of(self, record: Record) -> WorkerLog:
        attempt = str(record.get("attempt", ""))
        if not attempt and self._latest:
            return self._latest
        if attempt not in self.workers:
            # What a client logged just before the run opened belongs to that run.
            early = self.workers.get("")
            self._latest = self.workers.pop("") if early and not early.legacy else WorkerLog(self.rank)
            self._latest.legacy = not attempt and isinstance(record, LegacyRecord)
            self.workers[attempt] = self._latest
        return self.workers[attempt]
