"""Rows of values with a step or an epoch, into the traces and attempts of a run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...model.names import meaning
from ...model.run_data import Floats, Ints, RunData, Trace, Worker
from .columns import leaves
from .counters import first_epoch, wraps
from .positions import place_validation, through_epochs

_ENVIRONMENT_STEPS = ("time/total_timesteps", "misc/total_timesteps")  # of Stable-Baselines3 and OpenAI Baselines
_STEPS = ("step", "global_step", "_step", "trainer/global_step", "training_iteration", "iteration", "iter", "steps")
STEP_NAMES = _STEPS + _ENVIRONMENT_STEPS
EPOCH_NAMES = ("epoch", "epochs")
TIME_NAMES = ("timestamp", "_timestamp", "wall_time", "time", "datetime")
_MOST_ATTEMPTS = 1000

Column = tuple[Ints, Floats]  # the rows that have a value, and those values


def canonical(name: str) -> str:
    """A column's name in lower case, with underscores for spaces."""
    return "_".join(name.lower().split())


def counter_in(names: Any) -> str | None:
    """The first of these names that stands for a step or an epoch."""
    return next((name for name in names if canonical(name) in STEP_NAMES + EPOCH_NAMES), None)


def recased(names: list[str]) -> list[str]:
    """No tool writes `Epoch` or `STEP`, so such a header has had its case changed, and gets it back."""
    counter = counter_in(names)
    return names if counter is None or counter.islower() else [canonical(name) for name in names]


def columns_of(rows: list[dict[str, Any]]) -> dict[str, Column]:
    """The numbers in JSON objects, with nesting joined by a slash."""
    cleaned = [
        dict(zip(recased([key.strip() for key in row]), map(_as_number, row.values()), strict=True)) for row in rows
    ]
    return {
        "/".join(path): (np.arange(len(rows)) if where is None else np.array(where, np.int64), np.frombuffer(numbers))
        for path, where, numbers in (leaves(cleaned, None, {}) if rows else ())
    }


def _as_number(value: Any) -> Any:
    try:
        return float(value) if type(value) is str and "_" not in value else value
    except ValueError:
        return value


@dataclass
class Rows:
    """The columns of numbers in a table, each of which may have gaps."""

    length: int
    columns: dict[str, Column]
    singles: set[str] = field(default_factory=set)  # results of a whole call, rather than points of a curve

    def take(self, names: tuple[str, ...]) -> Floats | None:
        """Removes the first of these columns, and returns it with NaN where it has no value."""
        found = {canonical(name): name for name in self.columns}
        name = next((found[one] for one in names if one in found), None)
        if name is None:
            return None
        rows, values = self.columns.pop(name)
        whole = np.full(self.length, np.nan)
        whole[rows] = np.where(np.abs(values) < 2**62, values, np.nan)
        return whole

    def take_time(self) -> Floats:
        """Removes the column of Unix times and returns it in seconds, or NaN if there is none."""
        for name, (_, values) in self.columns.items():
            if canonical(name) in TIME_NAMES and len(values) and 1e8 < values[0] < 1e14:  # not a duration
                time = self.take((canonical(name),))
                assert time is not None
                return time / 1e3 if values[0] > 1e11 else time
        return np.full(self.length, np.nan)


def add_rows(run: RunData, rows: Rows, file_name: str) -> None:
    """Adds each column to the run as a metric. Where the step or epoch goes back, an attempt begins."""
    step, epoch, time = rows.take(STEP_NAMES), rows.take(EPOCH_NAMES), rows.take_time()
    if step is not None and np.isnan(step).all():
        step = None
    if epoch is None:
        epoch = np.full(rows.length, np.nan)
    if step is not None and rows.columns:
        place_validation(step, epoch, _training_rows(rows), (at for at, _ in rows.columns.values()))
        step = through_epochs(step, epoch)
    counter = epoch if step is None else step
    run.first_epoch = first_epoch(epoch)
    placed = np.isfinite(counter)
    columns = {name: (at[placed[at]], values[placed[at]]) for name, (at, values) in rows.columns.items()}
    if unplaced := {int(row) for at, _ in rows.columns.values() for row in at[~placed[at]]}:
        run.warnings.append(f"{file_name}: skipped {len(unplaced):,} of its rows, which have no step or epoch")
    global_step = np.full(rows.length, np.nan) if step is None else step
    attempt = _attempts(counter, [at for at, _ in columns.values()], step is None)
    for name, (at, values) in columns.items():
        per = "call" if name in rows.singles else "epoch" if step is None else "step"
        for part in np.split(np.arange(len(at)), np.flatnonzero(np.diff(attempt[at])) + 1) if len(at) else ():
            own = at[part]
            trace = Trace(counter[own].astype(np.int64), time[own], values[part], epoch[own], global_step[own], per=per)
            trace.attempt = int(attempt[own[0]])
            run.traces.setdefault(name, []).append(trace)
    add_workers(run)


def add_workers(run: RunData) -> None:
    """One for each attempt, with no more than its values say."""
    times: dict[int, list[float]] = {}
    for trace in (trace for traces in run.traces.values() for trace in traces):
        times.setdefault(trace.attempt, []).extend(filter(math.isfinite, (trace.time.min(), trace.time.max())))
    for attempt, moments in sorted(times.items()):
        start, end = float(min(moments, default=math.nan)), float(max(moments, default=math.nan))
        run.workers.append(Worker(attempt=attempt, start=start, end=end, seconds=end - start))


def set_seconds(run: RunData, metric: str, total: Callable[[Floats], Any]) -> None:
    """Gives each attempt its duration from a metric of seconds, where the log has no times of day."""
    workers = {worker.attempt: worker for worker in run.workers}
    for trace in run.traces.get(metric, ()):
        if math.isnan(workers[trace.attempt].seconds) and (np.abs(trace.value) < 1e10).all():
            workers[trace.attempt].seconds = float(total(trace.value))


def _training_rows(rows: Rows) -> Ints:
    """Those of the training loss or score that was logged most often, or failing that of any column."""

    def rank(name: str) -> tuple[bool, bool, int]:
        about = meaning(name)
        return about.split == "train" and about.is_loss, about.split == "train", len(rows.columns[name][0])

    return rows.columns[max(rows.columns, key=rank)][0]


def _attempts(counter: Floats, metrics: list[Ints], by_epoch: bool) -> Ints:
    """Each metric is held against itself, since another one's counter may be ahead."""
    restarts = set()
    for at in metrics:
        change = np.diff(counter[at])
        # With one row an epoch, the same epoch twice is a restart too.
        again = change <= 0 if by_epoch and np.count_nonzero(change == 0) <= len(change) / 4 else change < 0
        again &= ~wraps(counter[at[:-1]], counter[at[1:]])
        restarts |= set(zip(at[1:][again].tolist(), at[:-1][again].tolist(), strict=True))
    starts = [0]
    for row, previous in sorted(restarts):
        if previous >= starts[-1]:
            starts.append(row)
    if len(starts) > _MOST_ATTEMPTS:  # the rows are simply out of order
        starts = [0]
    return np.searchsorted(starts, np.arange(len(counter)), side="right") - 1
