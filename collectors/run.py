"""`Run`: the collector for any loop, and the base of the framework hooks."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from types import TracebackType
from typing import Any, Generic, Self, TypeVar, cast

from .frameworks.guard import END, STEPS, Guard
from .frameworks.opening import join_run
from .frameworks.own_collectors import OWN_COLLECTORS
from .frameworks.stack import ids_at_top_level
from .frameworks.values import add_params, check_params, take_params, take_values
from .recording.arguments import Options, check_phase
from .recording.destination import Destination, OutputDir, as_destination
from .recording.ending import FINISHED, Ending
from .recording.errors import warn_once
from .recording.items import ItemCounter, ItemListener
from .recording.open_sessions import release
from .recording.recorder import Recorder
from .recording.session import Session
from .store.clock import Clock
from .store.encoding import LimitError

Item = TypeVar("Item")


class Run:
    """Records parameters, values, step times and the node's load into `output_dir`, and how the run ended."""

    _entered = False

    def __init__(
        self,
        output_dir: OutputDir,
        params: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        system: bool = True,
        interval: float = 1.0,
        capture_output: bool = False,
        start_step: int = 0,
        start_epoch: int = 0,
        stacks: bool = True,
        total_steps: int | None = None,
        tokens_per_sample: float | None = None,
        flops_per_sample: float | None = None,
        code: bool = True,
        notes: str | None = None,
        tags: Iterable[str] = (),
    ) -> None:
        workload = total_steps, tokens_per_sample, flops_per_sample
        options = Options(
            name, system, interval, capture_output, start_step, start_epoch, stacks, *workload, code, notes, tags
        )
        checked = take_params(params)
        OWN_COLLECTORS.announce()
        self._closed = False
        self._session = self._join(as_destination(output_dir), options, checked)
        self._loop = self._session.loop
        self._log = self._session.log
        self._guard = Guard()
        self._guard.report_to(self._session.report)
        self._guard.when_off(STEPS, self._loop.stop_timing)
        self._items: ItemListener = ItemCounter(self._loop)
        if type(self).log is Run.log:  # one call fewer on the hot path
            vars(self)["log"] = self._log
        self._earlier = _named_at_top_level(self._session.holders)

    def _join(self, destination: Destination, options: Options, params: dict[str, Any]) -> Session:
        return join_run(self, destination, options, params)

    def __reduce__(self) -> tuple[Any, ...]:
        recorder, loop = self._session.attempt.recorder, self._loop
        position = (loop.step, loop.epoch, loop.counting, recorder.clock.now())
        return _Handle, (_Address(self._session.destination, recorder.file_name, recorder.attempt_id, *position),)

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """Logs values by name. They are in the file within a second."""
        self._log(values, step)

    def log_params(self, values: Mapping[str, Any]) -> None:
        """Adds parameters, or replaces those of the same names."""
        check_params(values)
        add_params(self._session, values)
        if self not in self._session.holders:  # closed, or in a forked child: no thread writes for us
            self._session.flush()

    def iterate(self, iterable: Iterable[Item]) -> "TimedItems[Item]":
        """Yields the items and times the wait for each. One item is one step, one pass one epoch."""
        return (_SizedTimedItems if isinstance(iterable, Sized) else TimedItems)(self, iterable)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Books the time inside to `name`: "validation", "checkpoint" or a name of your own."""
        self._guard.run(STEPS, self._loop.enter_phase, check_phase(name))
        try:
            yield
        finally:
            self._guard.run(STEPS, self._loop.exit_phase, name)

    def flush(self) -> None:
        """Returns once everything logged so far is in the file."""
        self._session.wait_for_gpu()
        self._session.flush()

    def close(self) -> None:
        """Ends the run as finished. Closing again does nothing."""
        self._end(FINISHED)

    def __enter__(self) -> Self:
        self._entered = True
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._end(self._session.ending_of(error))

    def _end(self, ending: Ending) -> None:
        if not self._closed:
            self._closed = True
            if self in self._session.holders:  # not in a forked child, whose parent still records
                self._guard.run(END, self._finish_records, ending)
                # A notebook cell that is run again leaves its last run open, with no name left to close it by.
                earlier, self._earlier = self._earlier, []
                still_named = _named_at_top_level(earlier)
                for run in earlier:
                    if run not in still_named and not run._entered:
                        run._end(ending)
                release(self._session, self, ending)

    def _ends_with_outer(self) -> bool:
        return False

    def _finish_records(self, ending: Ending) -> None:
        """For subclasses: the last chance to write."""

    def _untimed(self, iterable: Iterable[Item]) -> Iterator[Item]:
        for item in iterable:
            self._guard.run(STEPS, self._loop.note_progress)
            yield item

    def _one_pass(self, iterable: Iterable[Item]) -> Iterator[Item]:
        if self._loop.named_phases or self._closed or self not in self._session.holders:
            yield from self._untimed(iterable)
            return
        run, items = self._guard.run, self._items
        run(STEPS, items.begin_pass)
        self._latest_pass = this_pass = object()
        complete = False
        try:
            run(STEPS, items.await_item)
            for item in iterable:
                run(STEPS, items.on_item, item)
                yield item
                run(STEPS, items.await_item)
            complete = True
        finally:
            # A pass that was dropped half-way may be collected long after, in the middle of another.
            if self._latest_pass is this_pass and not self._closed:
                run(STEPS, items.end_pass, complete)


def _named_at_top_level(holders: Iterable[object]) -> list[Run]:
    named = ids_at_top_level()
    return [holder for holder in holders if isinstance(holder, Run) and id(holder) in named]


@dataclasses.dataclass
class _Address:
    """Where a pickled run writes, and the step and time that it had got to."""

    destination: Destination
    file_name: str
    attempt: str
    step: int
    epoch: int | None
    counting: bool
    time: float


class _Handle(Run):
    """A pickled run. It writes each value through to the same attempt, times nothing and ends nothing."""

    def __init__(self, address: _Address) -> None:
        OWN_COLLECTORS.announce()
        self._address = address
        self._opened: tuple[int, Recorder] | None = None  # not yet: loading a checkpoint must not make a folder

    def __reduce__(self) -> tuple[Any, ...]:
        return _Handle, (self._address,)

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        if recorder := self._recorder():
            recorder.values.log(values, step)

    def log_params(self, values: Mapping[str, Any]) -> None:
        try:
            params = take_params(values)
        except LimitError as error:
            warn_once(("params", str(error)), str(error))
            return
        if recorder := self._recorder():
            recorder.put({"type": "param", "name": "params", "data": params})
            recorder.flush()

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        check_phase(name)
        yield

    def flush(self) -> None:
        if self._opened and (recorder := self._recorder()):
            recorder.flush()

    def __exit__(self, *_: object) -> None:
        self.flush()

    def _end(self, ending: Ending) -> None:
        self.flush()

    def _one_pass(self, iterable: Iterable[Item]) -> Iterator[Item]:
        yield from iterable

    def _recorder(self) -> Recorder | None:
        if not self._opened or self._opened[0] != os.getpid():
            address = self._address
            key = address.destination.key
            try:
                recorder = Recorder(
                    address.destination, address.file_name, take_values, address.step, 0, Clock(address.time)
                )
            except Exception as error:
                warn_once((key, "write"), f"cannot write {address.file_name} in {key} ({error}). Training goes on.")
                return None
            recorder.detach()
            recorder.attempt_id = address.attempt
            recorder.loop.epoch, recorder.loop.counting = address.epoch, address.counting
            self._opened = os.getpid(), recorder
        return self._opened[1]


class TimedItems(Generic[Item]):
    """What `Run.iterate` returns. Each loop over it is a pass; other attributes are the iterable's."""

    def __init__(self, run: Run, iterable: Iterable[Item]) -> None:
        self._run = run
        self._iterable = iterable
        self._started: Iterator[Item] | None = None

    def __iter__(self) -> Iterator[Item]:
        started, self._started = self._started, None
        return started or self._run._one_pass(self._iterable)

    def __next__(self) -> Item:
        self._started = iter(self)
        return next(self._started)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._iterable, name)


class _SizedTimedItems(TimedItems[Item]):
    """The same for an iterable with a length, which progress bars ask for."""

    def __len__(self) -> int:
        return len(cast(Sized, self._iterable))
