"""One attempt of one rank. All collectors on a folder in this process hold the same session."""

import argparse
import atexit
import dataclasses
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, Protocol

from .ending import FINISHED, TERMINATED, Ending, ending_of, last_uncaught
from .output import OutputTail, StreamCapture
from .provenance import describe_program
from .ranks import enclosing_commands, find_placement
from .recording.destination import Destination
from .recording.recorder import Recorder
from .sigterm import SigtermGuard
from .store.encoding import MAX_RECORD_BYTES, LimitError, dumps, plain
from .store.liveness import this_process
from .store.schema import HEARTBEAT_SECONDS, rank_file
from .store.secrets import mask
from .system.device import visible_uuids
from .system.node import NodeLease
from .system.usage import RankUsage
from .trouble import check_count, check_interval, forget_warnings


class Holder(Protocol):
    def _end(self, ending: Ending) -> None:
        """Finishes the holder's records and releases the session. `FINISHED` at exit means only "no exception"."""

    def _ends_with_outer(self) -> bool:
        """Whether it ends with the holder around it: it is a guest, or an exception has cut its work short."""


@dataclasses.dataclass
class Options:
    name: str | None = None
    system: bool = True
    interval: float = 1.0
    capture_output: bool = False
    start_step: int = 0
    start_epoch: int = 0

    def __post_init__(self) -> None:
        if self.name is not None and not isinstance(self.name, str):
            raise TypeError(f"name must be text, not {self.name!r}")
        self.interval = check_interval(self.interval)
        self.start_step = check_count("start_step", self.start_step)
        self.start_epoch = check_count("start_epoch", self.start_epoch)


def as_params(values: Any) -> dict[str, Any]:
    """Plain, masked parameters from a dict, an argparse result or a dataclass."""
    if isinstance(values, argparse.Namespace):
        values = vars(values)
    elif dataclasses.is_dataclass(values) and not isinstance(values, type):
        try:
            values = dataclasses.asdict(values)
        except RecursionError:
            raise LimitError("cannot record these parameters: the value contains itself") from None
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(f"params must be a dict, not {type(values).__name__}")
    try:
        return mask(plain({} if values is None else values))
    except LimitError as error:
        raise LimitError(f"cannot record these parameters: {error}") from None


def _check_size(params: dict[str, Any]) -> None:
    # Parameters are written whole, so accepting one too many would cost all later ones too.
    try:
        dumps(params | {"": " " * 1000})  # with room for the rest of the record
    except LimitError:
        raise LimitError(f"cannot record these parameters: in all they exceed {MAX_RECORD_BYTES:,} bytes") from None


class Session:
    def __init__(self, destination: Destination, options: Options, rank: int = 0) -> None:
        self.destination = destination
        self.options = options
        self.placement = destination.place(find_placement(rank))
        self.recorder = Recorder(destination, rank_file(self.placement.rank), options.start_step, options.start_epoch)
        self.holders: list[Holder] = []
        self.node: NodeLease | None = None
        self._user_params: dict[str, Any] = {}
        self._written_params: dict[str, Any] = {}
        self._batch_size: int | None = None
        self._ending = FINISHED
        self._ending_step = 0
        self._output = OutputTail()
        self._capture: StreamCapture | None = None
        self._usage: RankUsage | None = None
        self._next_heartbeat = 0.0
        self._sigterms = self._first_step = 0
        self._stale_error: BaseException | None = None
        start = dataclasses.asdict(self.placement) | {"name": options.name, "process": this_process()}
        if within := enclosing_commands():
            start["within"] = within
        self.recorder.note("attempt", "start", start, identity=True, step=options.start_step)
        self.describe("program", describe_program())
        if options.system and self.placement.world_size > 1 and (uuids := visible_uuids()):
            self.describe("visible gpus", {"uuids": uuids})

    def describe(self, name: str, facts: Mapping[str, Any]) -> None:
        self.recorder.note("provenance", name, plain(facts), identity=True)

    def add_params(self, params: dict[str, Any], batch_size: int | None = None) -> None:
        if params:
            _check_size(self._user_params | params)
        self._user_params |= params
        self._batch_size = batch_size or self._batch_size
        replicas = self.placement.world_size
        found: dict[str, Any] = {"num_replicas": replicas}
        size = self._batch_size or self._user_params.get("batch_size")
        if type(size) is int:
            found |= {"batch_size": size, "global_batch_size": size * replicas}
        merged = self._user_params | found | self._user_params
        if merged != self._written_params:
            self._written_params = merged
            self.recorder.put({"type": "param", "name": "params", "data": merged}, identity=True)

    def ending_of(self, error: BaseException | None) -> Ending:
        return ending_of(error, after_sigterm=_guard.received > self._sigterms)

    def uncaught_error(self) -> BaseException | None:
        error = last_uncaught()
        return None if error is self._stale_error else error

    def release(self, holder: Holder, ending: Ending) -> None:
        with _lock:
            if holder not in self.holders:
                return
            for inner in self.holders[: self.holders.index(holder) : -1]:
                if inner._ends_with_outer():
                    inner._end(ending)
            self.holders.remove(holder)
            steps = self.recorder.steps
            # Only more training clears a failure: evaluating what is left of the model does not.
            if ending is not FINISHED or steps.next_step > self._ending_step:
                self._ending, self._ending_step = ending, steps.next_step
            if self.holders:
                self.recorder.flush()
            else:
                self._close()

    def _open(self, mode: str) -> None:
        options, recorder = self.options, self.recorder
        forget_warnings((self.destination.key, "write"))
        self._sigterms, self._stale_error = _guard.received, last_uncaught()
        self._first_step = recorder.steps.next_step
        if options.system:
            self.node = NodeLease(self.destination, self.placement.node, options.interval, mode, weak=True)
            has_peers = self.placement.world_size > 1 or self.destination.gives_ranks
            self._usage = RankUsage(options.interval) if has_peers else None
        if options.capture_output:
            self._capture = StreamCapture(self._output)
        self._write_status(Ending("running"))
        recorder.start(self._tick)
        _sessions[self.destination.key] = self
        _guard.install()

    def _close(self) -> None:
        steps = self.recorder.steps
        steps.release(outer_phases=0)
        self.recorder.collect(final=True)
        if self._capture:
            self._capture.stop()
        self._write_readings(final=True)
        only_evaluated = steps.counting and steps.next_step == self._first_step and self._ending is FINISHED
        self._write_status(self._ending, only_evaluated=only_evaluated)
        self.recorder.stop()
        if self.node:
            self.node.release()
        self.node = self._stale_error = None
        _sessions.pop(self.destination.key, None)
        if not _sessions:
            _guard.uninstall()

    def _write_status(self, ending: Ending, **more: Any) -> None:
        data = dataclasses.asdict(ending) | more
        self.recorder.note("status", ending.status, data, identity=True, step=self.recorder.steps.step)

    def _tick(self) -> None:
        if not self.holders:
            return
        self._write_readings()
        recorder = self.recorder
        if recorder.clock.now() >= self._next_heartbeat:
            self._next_heartbeat = recorder.clock.now() + HEARTBEAT_SECONDS
            doing = {"phase": recorder.ledger.phase, "since": recorder.clock.at(recorder.ledger.since)}
            recorder.note("heartbeat", "alive", doing, step=recorder.steps.step)

    def _write_readings(self, final: bool = False) -> None:
        if excerpt := self._output.take(final):
            self.recorder.note("output", "tail", excerpt)
        if self._usage and (usage := self._usage.take(final)):
            self.recorder.note("usage", "process", usage)


_sessions: dict[str, Session] = {}
_lock = threading.RLock()


def open_session(destination: Destination) -> Session | None:
    return _sessions.get(destination.key)


def latest_session() -> Session | None:
    return next(reversed(_sessions.values()), None)


def hold(
    holder: Holder,
    destination: Destination,
    options: Options,
    params: dict[str, Any],
    *,
    batch_size: int | None = None,
    resume: Session | None = None,
    mode: str = "train",
    rank: int = 0,
) -> Session:
    """Joins the folder's open session, or else continues `resume`, or else starts an attempt."""
    with _lock:
        session = open_session(destination) or resume or Session(destination, options, rank)
        session.add_params(params, batch_size)
        if not session.holders:
            session._open(mode)
            _close_with_worker_process()
        session.holders.append(holder)
        session.recorder.flush()
        return session


def _close_all(ending: Ending | None = None) -> None:
    for session in list(_sessions.values()):
        outcome = ending or session.ending_of(sys.exception() or session.uncaught_error())
        for holder in session.holders[::-1]:
            holder._end(outcome)


def _announce_sigterm(handler_is_next: bool) -> None:
    # The user's handler may leave by os._exit, or may return and let training go on.
    for session in list(_sessions.values()):
        session.recorder.collect()
        session._write_status(TERMINATED if handler_is_next else Ending("running"), provisional=True)
        session.recorder.flush()


def _close_with_worker_process() -> None:
    # A child of `multiprocessing` leaves without running atexit.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and len(_sessions) == 1:
        from multiprocessing.util import Finalize

        Finalize(None, _close_all, exitpriority=0)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for session in _sessions.values():
        session.holders.clear()
        session.recorder.detach()
    _sessions.clear()


_guard = SigtermGuard(lambda: _close_all(TERMINATED), _announce_sigterm)
atexit.register(_close_all)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
