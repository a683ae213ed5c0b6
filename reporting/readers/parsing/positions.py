"""Where in the training each row of a table lies, when steps count within an epoch or validation counts by itself."""

from collections.abc import Iterable

import numpy as np

from ...model.run_data import Floats, Ints
from .counters import wraps


def through_epochs(step: Floats, epoch: Floats) -> Floats:
    """The steps, counted on where they start again with each epoch, which is no restart."""
    return step + _epoch_starts(step, epoch, np.flatnonzero(np.isfinite(step)))


def filled(values: Floats) -> Floats:
    """The values, with each gap taking the last one before it."""
    return values[np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))]


def _epoch_starts(step: Floats, epoch: Floats, rows: Ints) -> Floats:
    """For every row, the steps of the epochs before its own, as `rows` show them. 0 where steps count on anyway."""
    epoch = np.floor(filled(epoch))
    rows = rows[np.isfinite(epoch[rows])]
    turns = np.flatnonzero(np.diff(epoch[rows]) > 0)
    before, after = step[rows[turns]], step[rows[turns + 1]]
    falls = (after < before) & ~wraps(before, after)
    is_constant = len(turns) > 0 and np.ptp(step[rows]) == 0 and step[rows[0]] > 0  # one row an epoch, at its end
    if np.count_nonzero(falls) <= len(turns) / 2 and not is_constant:
        return np.zeros(len(step))
    epochs, place = np.unique(epoch[rows], return_inverse=True)
    lengths = np.zeros(len(epochs))
    np.maximum.at(lengths, place, step[rows] + (step[rows].min() == 0))
    starts = np.minimum(np.append(0, np.cumsum(lengths)), 2**61)
    return np.where(np.isfinite(epoch), starts[np.searchsorted(epochs, epoch)], 0)


def place_validation(step: Floats, epoch: Floats, training: Ints, metrics: Iterable[Ints]) -> None:
    """Gives the rows of each metric that has a counter of its own the step and epoch of the training row before."""
    training = training[np.isfinite(step[training])]
    if len(training) in (0, len(step)):
        return
    position = step + _epoch_starts(step, epoch, training)
    is_training = np.isin(np.arange(len(step)), training)
    moved = np.zeros(len(step), bool)
    for rows in metrics:
        rows = rows[rows > training[0]]
        if not len(rows) or is_training[rows].any():
            continue
        place = np.searchsorted(training, rows)
        earlier, later = training[place - 1], training[np.minimum(place, len(training) - 1)]
        if np.isnan(step[rows]).all():  # only an epoch says when, and it must be the one that was just trained
            moved[rows] |= epoch[rows] == epoch[earlier]
            continue
        low, high = position[earlier], np.where(place < len(training), position[later], np.inf)
        misfits = ((position[rows] < low) | (position[rows] > high)) & (low <= high)  # not at a restart
        starts_again = ((np.diff(step[rows]) <= 0) & (np.diff(low) > 0)).any()
        # An evaluation that runs beside the training is late too, but only a little, and its step is right.
        counts_rounds = (np.diff(place) > 0).all() and np.mean(misfits & (position[rows] < low / 2)) > 0.5
        moved[rows] |= (starts_again and misfits.mean() > 0.25) or counts_rounds
    rows = np.flatnonzero(moved)
    earlier = training[np.searchsorted(training, rows) - 1]
    step[rows], epoch[rows] = step[earlier], np.where(np.isfinite(epoch[earlier]), epoch[earlier], epoch[rows])
