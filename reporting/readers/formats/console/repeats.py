"""Lines that say a step again: a bar that is redrawn, or several processes that print the same."""

import numpy as np

from ....model.names import meaning, words_of
from ....model.run_data import Floats, Ints
from .counting import MOST_RANKS, Lines, Places
from .selection import Printed


def news(lines: Lines, places: Places, found: list[Printed]) -> np.ndarray:
    """Which lines do not just repeat the measures of an earlier one at the same step, as every rank or handler may."""
    is_news = np.zeros(len(lines.number), bool)
    is_judged = is_news.copy()
    for one in (one for one in found if meaning(one.name).is_quality and one.kind.style not in ("tqdm", "table")):
        rows = np.searchsorted(lines.number, one.lines)
        keys = [np.nan_to_num(column[rows]) for column in (places.step, places.epoch, places.attempt)]
        order = np.lexsort(keys)
        is_first = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
        values = np.nan_to_num(one.values[order])
        is_alike = values == values[np.flatnonzero(is_first)][np.cumsum(is_first) - 1]
        is_judged[rows] = True
        # Where processes differ as a rule, two that agree by chance are both kept.
        is_copied = is_alike[~is_first].mean() > 0.8 if not is_first.all() else False
        is_news[rows[order]] |= is_first | ~(is_alike & is_copied)
    return is_news | ~is_judged


def measured_at(one: Printed, rows: Ints, lines: Lines) -> Ints:
    """The row for each value. A bar that shows a validation only from its second epoch on shows the one before."""
    if one.kind.style != "tqdm" or not one.kind.has_epoch or not _is_held(one) or not len(rows):
        return rows
    own = lines.of(one.kind)
    before = own[np.maximum(np.searchsorted(own, rows) - 1, 0)]
    is_late = lines.epoch[before] < lines.epoch[rows]
    return np.where(is_late, before, rows) if is_late[0] else rows


def _is_held(one: Printed) -> bool:
    return meaning(one.name).split != "train" or "epoch" in words_of(one.name)


def final_values(one: Printed, rows: Ints, lines: Lines, places: Places, by_epoch: bool) -> Ints:
    """Which of a bar's redrawings, or of an evaluation's running means, say something new."""
    kept = np.arange(len(rows))
    counter = (places.epoch if by_epoch else places.step)[rows]
    is_redrawn = one.kind.style == "tqdm" or one.kind in places.in_pass
    if one.kind.style == "keras":
        is_redrawn |= bool((lines.step != lines.total)[lines.of(one.kind)].any())
    elif one.kind.style == "table" and one.kind.evaluates:
        # After its last epoch YOLO validates the best weights again.
        attempt = places.attempt[rows]
        kept = kept[(np.diff(counter, prepend=np.nan) != 0) | (np.diff(attempt, prepend=-1) != 0)]
    elif one.kind.style == "table":
        is_redrawn = True
    elif one.kind.style == "tqdm" and one.kind not in places.in_pass:
        # A bar goes on showing the last validation, and begins an epoch with the values of the one before.
        is_same = np.diff(one.values, prepend=np.nan) == 0
        kept = kept[~(is_same & (_is_held(one) | (lines.step[rows] == 0)))]
    if is_redrawn:
        where = np.nan_to_num(counter[kept])
        kept = kept[(np.diff(where, append=np.inf) != 0) | (np.diff(places.attempt[rows[kept]], append=-1) != 0)]
    return kept


def without_echoes(counter: Ints, values: Floats) -> Ints:
    """One value for each step where its lines all agree, as they do on a speed that stands beside each metric."""
    is_again = np.diff(counter, prepend=-1) == 0
    is_echo = is_again & (np.diff(values, prepend=np.nan) == 0)
    return np.flatnonzero(~is_echo) if is_echo.sum() == is_again.sum() else np.arange(len(counter))


def copies_of(counter: Ints, is_counted: bool) -> list[Ints]:
    """The values of each process, where several print every step."""
    if (np.diff(counter) > 0).all():
        return [np.arange(len(counter))] if len(counter) else []
    order = np.argsort(counter, kind="stable")
    _, firsts, counts = np.unique(counter[order], return_index=True, return_counts=True)
    if not is_counted or np.median(counts) < 2 or counts.max() > MOST_RANKS or len(counts) < 2:
        return [np.arange(len(counter))]
    # Numbered back from the last, so that a step which only some processes reached still ends the log.
    slot = np.arange(len(order)) - np.repeat(firsts + counts - counts.max(), counts)
    return [order[slot == number] for number in range(counts.max())]
