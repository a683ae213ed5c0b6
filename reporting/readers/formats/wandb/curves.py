"""Places a session's metrics on their steps and epochs, as `define_metric` asked or as the rows show."""

from collections.abc import Mapping

import numpy as np

from ....model import units
from ....model.run_data import Floats, Ints, RunData, Trace
from ...parsing.counters import first_epoch
from ...parsing.rows import EPOCH_NAMES, STEP_NAMES, Column, canonical
from .session import Session

_OWN_COLUMNS = ("_step", "_timestamp", "_runtime")
_COUNTS_STEPS = set(STEP_NAMES) - {"steps"}  # which may as well be the length of an episode


def defined_for(name: str, definitions: Mapping[str, str]) -> str | None:
    """What `define_metric` says of a metric: by its name, or else by the longest pattern that fits."""
    for spelling in (name, name.replace("/", ".")):  # W&B joins nested keys by a dot
        if spelling in definitions:
            return definitions[spelling]
    fitting = [pattern for pattern in definitions if pattern.endswith("*") and name.startswith(pattern[:-1])]
    return definitions[max(fitting, key=len)] if fitting else None


def add_curves(run: RunData, session: Session, attempt: int, next_step: int) -> int:
    """Adds the session's history as one attempt. Takes and returns the step that W&B would count next."""
    table = _Table(session)
    if not table.metrics:
        return next_step
    own_step = table.own_step()
    if session.resumes and next_step and own_step[0] == 0:  # offline, W&B cannot ask where the run had got to
        own_step = own_step + next_step
        note = "W&B counted from step 0 again when the run was resumed offline; those steps are counted on here"
        run.warnings += [note] if note not in run.warnings else []
    shared, epoch_name = table.shared_counter(), table.epoch_counter()
    global_step = table.counts(shared).astype(np.int64) if shared else own_step
    epoch = table.spread(epoch_name)
    if restarts := int((np.diff(epoch[np.isfinite(epoch)]) <= -1).sum()):
        run.warnings.append(
            f"{epoch_name} goes back {units.count(restarts, 'time')}, so this run may hold several trainings, such as "
            "folds. They are drawn and judged as one curve"
        )
    time = table.spread("_timestamp")
    time[~((time > 0) & (time < 1e11))] = np.nan
    counters = {name: table.counter_of(name) for name in table.metrics}
    for name in table.metrics:
        if name in (shared, epoch_name) or name in counters.values():
            continue
        rows, values = table.columns[name]
        trace = Trace(global_step[rows], time[rows], values, epoch[rows], global_step[rows], attempt=attempt)
        if counter := counters[name]:
            trace.step = table.counts(counter)[rows].astype(np.int64)
            if _is_epoch(counter):
                _place_on_epochs(trace)
        run.traces.setdefault(name, []).append(trace)
    if attempt == 0:
        run.first_epoch = first_epoch(epoch)
    return int(own_step.max()) + 1


def _is_epoch(name: str) -> bool:
    return canonical(name.rpartition("/")[2]) in EPOCH_NAMES


def _place_on_epochs(trace: Trace) -> None:
    trace.epoch = trace.step.astype(float)
    if (np.diff(trace.step) > 0).all():
        trace.per = "epoch"
    else:
        trace.step = trace.global_step


class _Table:
    """A session's columns, and which of them count rather than measure."""

    def __init__(self, session: Session) -> None:
        self._length, self._step_metrics = session.history.length, session.step_metrics
        self.columns: dict[str, Column] = session.history.columns()
        self.metrics = [name for name in self.columns if name not in _OWN_COLUMNS]
        self._counts: dict[str, Floats] = {}
        asked = set(self._step_metrics.values())
        self._counters = {name for name in self.metrics if (name in asked or _is_step(name)) and self._can_count(name)}
        measured = [name for name in self.metrics if name not in self._counters and not _is_epoch(name)]
        self._longest = max(measured, key=lambda name: len(self.columns[name][0]), default=None)

    def spread(self, name: str | None) -> Floats:
        """A column with a place for every row, which is NaN where the row has no usable value."""
        whole = np.full(self._length, np.nan)
        if name in self.columns:
            rows, values = self.columns[name]
            whole[rows] = np.where(np.abs(values) < 2**53, values, np.nan)
        return whole

    def counts(self, name: str) -> Floats:
        """A counter at every row: W&B takes its latest value where a row has none."""
        if name not in self._counts:
            whole = self.spread(name)
            latest = np.maximum.accumulate(np.where(np.isfinite(whole), np.arange(self._length), 0))
            self._counts[name] = np.nan_to_num(whole[latest])
        return self._counts[name]

    def own_step(self) -> Ints:
        """W&B's own count: of the calls of `log`, unless they were given a step."""
        return self.counts("_step").astype(np.int64) if "_step" in self.columns else np.arange(self._length)

    def counter_of(self, name: str) -> str | None:
        """The step metric that was defined for a metric, if it can serve as one."""
        counter = defined_for(name, self._step_metrics)
        return counter if self._longest and counter in self._counters and counter != name else None

    def shared_counter(self) -> str | None:
        """The steps of the metric that was logged most, which are the one axis that all curves can share."""
        if self._longest is None:
            return None
        if (defined := self.counter_of(self._longest)) and not _is_epoch(defined):
            return defined
        rising = (name for name in self._beside_longest() if name in self._counters and _is_step(name))
        return next((name for name in rising if (np.diff(self.counts(name)[self._rows()]) > 0).all()), None)

    def epoch_counter(self) -> str | None:
        """The column of epochs, if the metric that was logged most has one in every row."""
        return next(filter(_is_epoch, self._beside_longest()), None)

    def _rows(self) -> Ints:
        return self.columns[self._longest][0] if self._longest else np.zeros(0, np.int64)

    def _beside_longest(self) -> list[str]:
        names = [name for name in self.metrics if self._longest and (_is_step(name) or _is_epoch(name))]
        return [name for name in names if np.isfinite(self.spread(name)[self._rows()]).all()]

    def _can_count(self, name: str) -> bool:
        """A step metric may be anything, such as a threshold. Only whole numbers that never fall are steps."""
        values = self.columns[name][1]
        if not (np.abs(values) < 2**53).all():
            return False
        return bool((values == np.floor(values)).all() and (np.diff(values) >= 0).all())


def _is_step(name: str) -> bool:
    return canonical(name) in _COUNTS_STEPS or canonical(name.rpartition("/")[2]) == "global_step"
