"""Gives each line of one rank its attempt, epoch and step, from its own counters or from the lines before it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....model.run_data import Floats, Ints
from .layout import Kind

Mask = NDArray[np.bool_]
MOST_RANKS = 4096
_MOST_ATTEMPTS = 200


@dataclass
class Lines:
    """The lines that matter, in the order of the log, with the counters that they print and NaN for the others."""

    kinds: list[Kind]
    number: Ints
    kind: Ints  # a place in `kinds`
    epoch: Floats
    step: Floats
    total: Floats
    time: Floats

    def of(self, kind: Kind) -> Ints:
        """The rows of one kind."""
        return np.flatnonzero(self.kind == self.kinds.index(kind))

    def in_style(self, style: str) -> Mask:
        """Which rows are of this style."""
        return np.array([kind.style == style for kind in self.kinds])[self.kind]


@dataclass
class Places:
    """Where in the training each line was printed."""

    attempt: Ints
    epoch: Floats
    step: Floats  # counted through the epochs
    in_pass: set[Kind]  # these count the batches of an evaluation


def place(lines: Lines, leader: Kind, openings: Ints) -> Places:
    """`leader` is the kind that follows the training most closely. An attempt is known to begin at each opening."""
    part = np.searchsorted(openings, lines.number, side="right")
    starts = sorted({*(np.flatnonzero(np.diff(part)) + 1).tolist(), *_restarts(lines, leader, part)})
    attempt = np.searchsorted(starts, np.arange(len(part)), side="right")
    epoch, step, in_pass = carried(lines.epoch, attempt), np.full(len(part), np.nan), set()
    for kind in lines.kinds:
        rows = lines.of(kind)
        if not kind.counter or not len(rows):
            continue
        goes_back = (np.diff(lines.step[rows]) < 0) & (np.diff(attempt[rows]) == 0)
        if kind.evaluates and kind != leader and (kind.counter == "batch" or goes_back.sum() > 0):
            in_pass.add(kind)
        else:
            step[rows] = _through_epochs(kind, lines.step[rows], lines.total[rows], epoch[rows], attempt[rows])
    led = np.where(lines.kind == lines.kinds.index(leader), step, np.nan)
    return Places(attempt, epoch, np.where(np.isnan(step), carried(led, attempt), step), in_pass)


def carried(values: Floats, group: Ints) -> Floats:
    """Each NaN replaced by the last number before it in its group."""
    is_source = ~np.isnan(values) | (np.diff(group, prepend=-1) != 0)
    return values[np.maximum.accumulate(np.where(is_source, np.arange(len(values)), 0))]


def _restarts(lines: Lines, leader: Kind, part: Ints) -> list[int]:
    """The rows at which the leader's counters have gone back, or those of a line just before it."""
    epoch = carried(lines.epoch, part)
    rows = lines.of(leader)
    backs = np.flatnonzero(_goes_back(leader, lines.step[rows], epoch[rows]) & (np.diff(part[rows]) == 0))
    if len(backs) > _MOST_ATTEMPTS:  # these counters mean something else
        return []
    early = [np.empty(0, np.int64)]
    for kind in lines.kinds if len(backs) else ():
        if not (kind.evaluates and kind.counter == "batch"):
            own = lines.of(kind)
            early.append(own[1:][_goes_back(kind, lines.step[own], lines.epoch[own])])
    others = np.sort(np.concatenate([*early, rows[backs + 1]]))
    return others[np.searchsorted(others, rows[backs], side="right")].tolist()


def _goes_back(kind: Kind, step: Floats, epoch: Floats) -> Mask:
    """For each line but the first."""
    epochs, steps = np.diff(epoch), np.diff(step)
    is_new_epoch = (epochs > 0) | (np.isnan(epoch[:-1]) & ~np.isnan(epoch[1:]))
    # With no epoch to go by, a bar that begins again is the next pass.
    is_new_pass = np.isnan(epoch[1:]) & (kind.counter == "batch")
    # Lightning empties its bar before it renames it, and a bar of Keras's may be that of `evaluate`.
    is_new_pass |= kind.style in ("tqdm", "keras") and kind.counter == "batch"
    back = (epochs < 0) | ((steps < 0) & ~is_new_epoch & ~is_new_pass)
    if kind.style == "text" and back.any():
        back &= ~_is_straggler(step if kind.counter else epoch) | (bool(kind.counter) & (epochs < -1))
    return back


def _is_straggler(counter: Floats) -> Mask:
    """Where several processes print each step, one of them can be a line or two behind."""
    _, level, counts = np.unique(counter, return_inverse=True, return_counts=True)
    is_shared = np.mean(np.diff(counter) == 0) > 0.2 and np.median(counts) > 1
    return (np.diff(level) >= -2) & (level[1:] > 0 if len(counts) <= 3 else True) & is_shared


def _through_epochs(kind: Kind, step: Floats, total: Floats, epoch: Floats, attempt: Ints) -> Floats:
    """A counter that begins again in each epoch goes on from the epoch's length, or else from its highest value."""
    change, is_same_attempt = np.diff(step), np.diff(attempt) == 0
    is_new_epoch = (np.diff(epoch) > 0) | (np.isnan(epoch[:-1]) & ~np.isnan(epoch[1:]))
    if kind.counter == "batch":
        again = (change < 0) & (is_new_epoch | np.isnan(epoch[1:]) | (kind.style != "text"))
        # One line in each epoch, as where only a bar's last drawing was kept.
        is_full = step == total
        is_last_drawing = is_full[1:] & (kind.has_epoch or is_full.all())
        is_next = is_new_epoch | (np.isnan(epoch[1:]) & is_full.all())
        again |= (change == 0) & is_next & (is_last_drawing | (kind.style != "tqdm"))
    else:
        again = (change < 0) & is_new_epoch
    again &= is_same_attempt
    if not again.any():
        return step
    length = np.fmax(total[:-1], step[:-1] + (np.nanmin(step) == 0) * np.isnan(total[:-1]))
    if np.isfinite(epoch).all() and (np.diff(epoch)[again] >= 1).all() and np.ptp(length[again]) == 0:
        return step + (epoch - epoch.min()) * length[again][0]  # which also holds after a resume
    added = np.concatenate([[0], np.cumsum(np.where(again, length, 0))])
    return step + added - added[np.searchsorted(attempt, attempt)]
