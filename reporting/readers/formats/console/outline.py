"""The outline of a log: the lines that matter, and which kind of them follows the training."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ....model.names import meaning
from ....model.run_data import Floats, Ints, unknown
from .counting import MOST_RANKS, Lines, Places, carried
from .layout import Kind
from .scan import Scan
from .selection import Printed


def lines_of(scan: Scan, has_value: np.ndarray) -> tuple[Lines, Ints, float]:
    """The lines with values, the headings and the bars. Also each one's rank, and the planned number of epochs."""
    headings = [counters for kind, _, counters in scan.batches if kind.style == "heading" and "epoch" in counters]
    # One `epoch: 90` alone is a setting.
    has_headings = any("epochs" in one for one in headings) or sum(len(one["epoch"]) for one in headings) > 1
    last_epoch = next((float(one["epochs"][-1]) for one in reversed(headings) if "epochs" in one), np.nan)
    has_step = any(
        kind.counter and not kind.evaluates and has_value[numbers].any() for kind, numbers, _ in scan.batches
    )
    kinds: dict[Kind, int] = {}
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    while scan.batches:
        kind, numbers, counters = scan.batches.pop()
        is_marker = has_headings if kind.style == "heading" else bool(kind.counter) and not has_step
        kept = has_value[numbers] | (is_marker and not kind.evaluates)
        if kept.any():
            parts["number"].append(numbers[kept])
            parts["kind"].append(np.full(kept.sum(), kinds.setdefault(kind, len(kinds)), np.int16))
            for name in ("epoch", "step", "total", "percent", "time", "rank"):
                parts[name].append(counters[name][kept] if name in counters else unknown(kept.sum()))
    order = np.argsort(np.concatenate(parts["number"]), kind="stable")
    columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
    for name in ("epoch", "step", "total"):
        columns[name][columns[name] > 2**53] = np.nan
    _mend_short_batches(columns["step"], columns["total"], columns.pop("percent"))
    ranks = np.nan_to_num(columns.pop("rank"))
    # A number before a colon that is never the same twice counts something else.
    is_rank = ranks.max() < MOST_RANKS and len(np.unique(ranks)) <= max(1, len(ranks) / 2)
    return Lines(list(kinds), **columns), ranks.astype(np.int64) * is_rank, last_epoch


def _mend_short_batches(step: Floats, total: Floats, percent: Floats) -> None:
    """PyTorch's examples print the batch's number times its size, which falls at a short last batch: no restart."""
    rows = np.flatnonzero(np.isfinite(percent))
    is_short = (np.diff(step[rows]) < 0) & (np.diff(percent[rows]) >= 0)
    short, before = rows[1:][is_short], rows[:-1][is_short]
    step[short] = np.maximum(np.round(total[short] * percent[short] / 100), step[before] + 1)


def relabel(lines: Lines, found: list[Printed], labels: dict[Kind, str]) -> list[Printed]:
    """Some lines are of an evaluation without saying so: the summary under its batches, and Keras's `evaluate`."""
    in_pass = np.array([kind.evaluates and kind.counter == "batch" for kind in lines.kinds])[lines.kind]
    heading = np.cumsum(lines.in_style("heading"))
    bars = np.flatnonzero(lines.in_style("keras") & np.isfinite(lines.total))
    is_other_bar = np.zeros(len(heading), bool)
    is_other_bar[bars] = lines.total[bars] != lines.total[bars][np.searchsorted(heading[bars], heading[bars])]
    if is_other_bar.any():
        lines.kinds.append(Kind("keras", "batch", False, True))
        lines.kind[is_other_bar] = len(lines.kinds) - 1
    result = []
    for one in found:
        rows = np.searchsorted(lines.number, one.lines)
        is_bare = not (one.kind.counter or one.kind.has_epoch or one.kind.evaluates)
        if is_bare and rows[0] and in_pass[rows - 1].all():
            one = replace(one, name=f"{labels[lines.kinds[lines.kind[rows[0] - 1]]]} {one.name}")
        elif is_other_bar[rows].any():
            result.append(replace(one.only(is_other_bar[rows]), name=f"test {one.name}", kind=lines.kinds[-1]))
            one = one.only(~is_other_bar[rows])
        result += [one] if len(one.lines) else []
    return result


def leader_of(lines: Lines, found: list[Printed]) -> Kind:
    """The kind of line that tells best how far the training is."""

    def merit(one: Printed) -> tuple[bool, bool, bool, int]:
        is_often = len(one.lines) > 1
        is_counted = bool(one.kind.counter) and is_often
        return not one.kind.evaluates, is_counted, one.kind.has_epoch and is_often, len(one.lines)

    best = max(found, key=merit)
    rows = np.searchsorted(lines.number, best.lines)
    if best.kind.counter or (best.kind.has_epoch and not (lines.epoch[rows] % 1 > 0).any()):
        return best.kind
    # Hugging Face's dicts have no step, but the bar that they interrupt has.
    for kind in (kind for kind in lines.kinds if kind.counter and not kind.evaluates):
        own = lines.of(kind)
        if len(own) and own[0] < rows[0]:
            total = lines.total[own[own < rows[0]][-1]]
            is_other = (lines.total[own] != total) & np.isfinite(total)
            steps = _steps_of_bar(lines, own, is_other)
            if len(rows) == 1 or np.mean(np.diff(steps[np.searchsorted(own, rows) - 1]) > 0) > 0.7:
                lines.step[own] = steps
                return kind
    return best.kind


def _steps_of_bar(lines: Lines, own: Ints, is_other: np.ndarray) -> np.ndarray:
    """The step for the lines after each drawing. tqdm skips drawings, but draws again right after a line of text."""
    steps = np.where(is_other, np.nan, lines.step[own])
    follows_text = (np.diff(own) > 1) & (lines.number[own[1:]] - lines.number[own[1:] - 1] <= 2)
    follows_text &= ~lines.in_style("tqdm")[own[1:] - 1] & (steps[1:] >= carried(steps, own * 0)[:-1])
    steps[:-1] = np.where(follows_text & (lines.kinds[lines.kind[own[0]]].style == "tqdm"), steps[1:], steps[:-1])
    return carried(steps, own * 0)


def counts_epochs(lines: Lines, places: Places, leader: Kind, found: list[Printed]) -> bool:
    """Several lines in an epoch are its batches, unless a measure that is the same in all shows them to be ranks."""
    rows = lines.of(leader)
    epoch = places.epoch[rows]
    if np.isnan(epoch).mean() > 0.5 or (epoch % 1 > 0).any():
        return False
    if leader.style == "table" or np.mean(np.diff(epoch, prepend=-1) == 0) < 0.3:
        return True
    for one in (one for one in found if one.kind == leader and meaning(one.name).is_quality):
        is_repeat = np.diff(places.epoch[np.searchsorted(lines.number, one.lines)]) == 0
        if is_repeat.any() and not np.diff(one.values)[is_repeat].any() and np.diff(one.values).any():
            return True
    return False
