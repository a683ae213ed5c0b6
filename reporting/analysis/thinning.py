"""Fewer points that draw the same picture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.run_data import Floats, Ints
from .medians import median

_SPIKES = 32
_HEIGHTS_SAMPLED = 1000  # to learn how much a point usually stands out
_BLOCK = 2**14  # values at a time, which stay in the processor's cache


@dataclass
class Thinned:
    """The rows of a series that are kept, and what the others add up to."""

    rows: Ints
    spikes: Ints  # places in `rows` that any further thinning must keep as well
    mean: Floats  # of the finite values after the previous kept row, up to this one: smoothing needs all values
    count: Ints


def thin(values: Floats, points: int, keeps_jumps: bool = True) -> Thinned | None:
    """Keeps each stretch's first, last, lowest and highest value, and every break. None if all values fit.

    With `keeps_jumps`, so are both ends of the sharpest jumps, so that a spike or a cliff stays as narrow as it was.
    """
    total = len(values)
    if total <= max(points, 4):
        return None
    width = -(-total // max(1, points // 4))
    finite = np.isfinite(values)
    broken = (~finite).nonzero()[0]
    starts = np.arange(0, total, width)
    lows = _extremes(np.where(finite, values, np.inf) if len(broken) else values, width, np.ndarray.argmin)
    highs = _extremes(np.where(finite, values, -np.inf) if len(broken) else values, width, np.ndarray.argmax)
    jumps = points // 16 if keeps_jumps else 0
    spikes, flanks = _spikes_and_flanks(values, min(_SPIKES, jumps), jumps)
    rows = np.sort(np.concatenate([starts, starts[1:] - 1, [total - 1], lows, highs, spikes, flanks]))
    rows = np.concatenate([rows[:1], rows[1:][rows[1:] > rows[:-1]]])
    if len(broken):  # a line must not bridge a NaN between two kept rows
        rows = np.union1d(rows, broken[np.minimum(np.searchsorted(broken, rows), len(broken) - 1)])
    edges = np.concatenate([[0], rows[:-1] + 1])
    count = np.add.reduceat(finite, edges, dtype=np.int64) if len(broken) else rows + 1 - edges
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.add.reduceat(np.where(finite, values, 0) if len(broken) else values, edges) / count
        # Rounding must not make a constant wobble.
        kept = values[rows]
        mean = np.where((np.abs(mean - kept) <= 1e-12 * np.abs(kept)) & finite[rows], kept, mean)
    return Thinned(rows, np.searchsorted(rows, spikes), mean, count)


def _extremes(values: Floats, width: int, pick: Callable[..., Any]) -> Ints:
    whole = len(values) // width * width
    rows = pick(values[:whole].reshape(-1, width), axis=1) + np.arange(0, whole, width)
    return np.concatenate([rows, [whole + pick(values[whole:])]]) if whole < len(values) else rows


@np.errstate(invalid="ignore", over="ignore")
def _spikes_and_flanks(values: Floats, most_spikes: int, most_jumps: int) -> tuple[Ints, Ints]:
    """The points that stand out most from both neighbours, and the rows on either side of them and of large jumps."""
    if not most_spikes:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    every = (len(values) - 2) // _HEIGHTS_SAMPLED + 1
    least = 10 * median(_heights(values[:-2:every], values[1:-1:every], values[2::every]))
    blocks = ((at, values[at : at + _BLOCK + 1]) for at in range(0, len(values) - 1, _BLOCK))
    jumps = np.concatenate([at + (np.abs(block[1:] - block[:-1]) > least).nonzero()[0] for at, block in blocks])
    if not len(jumps):
        return jumps, jumps
    tall = jumps[1:][jumps[1:] == jumps[:-1] + 1]
    tall = _largest(tall, _heights(values[tall - 1], values[tall], values[tall + 1]), most_spikes)
    jumps = _largest(jumps, np.abs(values[jumps + 1] - values[jumps]), most_jumps)
    return np.sort(tall), np.concatenate([tall - 1, tall + 1, jumps, jumps + 1])


def _largest(rows: Ints, sizes: Floats, most: int) -> Ints:
    return rows[np.argpartition(sizes, -most)[-most:]] if len(rows) > most else rows


def _heights(before: Floats, values: Floats, after: Floats) -> Floats:
    return np.fmax(np.minimum(np.abs(values - before), np.abs(after - values)), 0)


def share_out(lengths: list[int], budget: int, least: int) -> int:
    """The most points that any one series may have, if short series leave their share to long ones."""
    remaining = budget
    for index, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - index) > remaining:
            return max(least, remaining // (len(lengths) - index))
        remaining -= length
    return max([least, *lengths])
