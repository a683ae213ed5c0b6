"""Turns the series of one log into traces: one value for each step, from each process that printed it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from ....model.names import meaning, words_of
from ....model.run_data import Floats, Ints, Trace, unknown
from .counting import Lines, Places, carried, place
from .layout import Kind
from .scan import Scan
from .selection import Printed

_MOST_RANKS = 4096
_UNCOUNTED = "Where the lines print no step, the steps shown are a count of those lines."


@dataclass
class Curves:
    """The traces of one log, and what is needed to tell how each attempt ended."""

    traces: dict[str, list[Trace]] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)  # each attempt's first and last line of values
    value_lines: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    reached_last_epoch: bool = False

    def note(self, sentence: str) -> None:
        """Says something once."""
        if sentence not in self.notes:
            self.notes.append(sentence)


def curves_of(scan: Scan, found: list[Printed], openings: list[int]) -> Curves:
    """`openings` has the lines at which an attempt is known to begin."""
    has_value = np.zeros(scan.line_count + 1, bool)
    for one in found:
        has_value[one.lines] = True
    curves = Curves(value_lines=np.flatnonzero(has_value))
    lines, ranks, last_epoch = _lines(scan, has_value)
    found = _relabel(lines, found, scan.labels)
    present = np.unique(ranks)
    for rank in present.tolist():
        own, its = lines, found
        if len(present) > 1:
            columns = ("number", "kind", "epoch", "step", "total", "time")
            own = replace(lines, **{name: getattr(lines, name)[ranks == rank] for name in columns})
            its = [part for one in found if len((part := one.only(np.isin(one.lines, own.number))).lines)]
        if its:
            _add_rank(curves, own, its, rank, np.array(openings, np.int64))
    ends = lines.in_style("keras") & (lines.step == lines.total)
    curves.reached_last_epoch = bool(ends.any()) and carried(lines.epoch, ends * 0)[ends][-1] == last_epoch
    return curves


def _lines(scan: Scan, has_value: np.ndarray) -> tuple[Lines, Ints, float]:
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
            for name in ("epoch", "step", "total", "time", "rank"):
                parts[name].append(counters[name][kept] if name in counters else unknown(kept.sum()))
    order = np.argsort(np.concatenate(parts["number"]), kind="stable")
    columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
    for name in ("epoch", "step", "total"):
        columns[name][columns[name] > 2**53] = np.nan
    ranks = np.nan_to_num(columns.pop("rank"))
    # A number before a colon that is never the same twice counts something else.
    is_rank = ranks.max() < _MOST_RANKS and len(np.unique(ranks)) <= max(1, len(ranks) / 2)
    return Lines(list(kinds), **columns), ranks.astype(np.int64) * is_rank, last_epoch


def _relabel(lines: Lines, found: list[Printed], labels: dict[Kind, str]) -> list[Printed]:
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


def _leader(lines: Lines, found: list[Printed]) -> Kind:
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
            steps = lines.step[own[~is_other]][np.searchsorted(own[~is_other], rows) - 1]
            if len(rows) == 1 or np.mean(np.diff(steps) > 0) > 0.7:
                lines.step[own[is_other]] = np.nan
                lines.step[own] = carried(lines.step[own], own * 0)
                return kind
    return best.kind


def _add_rank(curves: Curves, lines: Lines, found: list[Printed], rank: int, openings: Ints) -> None:
    leader = _leader(lines, found)
    places = place(lines, leader, openings)
    leading = lines.of(leader)
    is_counted = bool(leader.counter) or _is_by_epoch(lines, places, leader, found)
    if not is_counted:
        curves.note(_UNCOUNTED)
        count = np.cumsum(lines.kind == lines.kinds.index(leader)).astype(float)
        places.step = count - np.concatenate([[0], count])[np.searchsorted(places.attempt, places.attempt)]
    summarised = {one.name for one in found if one.kind not in places.in_pass}
    taken: Counter[str] = Counter()
    is_news = _news(lines, places, found)
    for one in sorted(found, key=lambda one: (one.kind != leader, -len(one.lines))):
        if one.kind in places.in_pass and one.name in summarised:
            continue
        rows = np.searchsorted(lines.number, one.lines)
        is_whole_epoch = one.kind.has_epoch and not (lines.epoch[rows] % 1 > 0).any()
        has_own_step = bool(one.kind.counter) and one.kind not in places.in_pass
        if one.kind.style == "keras":
            by_epoch = len(np.unique(places.epoch[leading])) > 1 or meaning(one.name).split != "train"
            by_epoch = (by_epoch or bool((lines.step == lines.total)[rows].all())) and places.epoch[rows[-1]] >= 0
        elif leader.counter or not is_counted:
            by_epoch = is_whole_epoch and not has_own_step and one.kind != leader
        else:
            by_epoch = not has_own_step
        name = f"epoch/{one.name}" if by_epoch and taken[one.name] else one.name
        taken[name] += 1
        name += f" ({taken[name]})" if taken[name] > 1 else ""
        one, rows = one.only(is_news[rows]), rows[is_news[rows]]
        kept = _final_values(one, rows, lines, places, by_epoch)
        traces = _traces(curves, one.only(kept), rows[kept], lines, places, by_epoch, rank)
        for trace in traces if not is_counted and not has_own_step else ():
            trace.global_step = unknown(len(trace.step))
        if traces:
            curves.traces.setdefault(name, []).extend(traces)
            curves.examples.setdefault(name, one.example)
    for attempt in np.unique(places.attempt).tolist():
        numbers = lines.number[places.attempt == attempt]
        first, last = curves.spans.get(attempt, (numbers[0], numbers[-1]))
        curves.spans[attempt] = int(min(first, numbers[0])), int(max(last, numbers[-1]))


def _is_by_epoch(lines: Lines, places: Places, leader: Kind, found: list[Printed]) -> bool:
    """Several lines in an epoch are its batches, unless a measure that is the same in all shows them to be ranks."""
    rows = lines.of(leader)
    epoch = places.epoch[rows]
    if np.isnan(epoch).mean() > 0.5 or (epoch % 1 > 0).any():
        return False
    if np.mean(np.diff(epoch, prepend=-1) == 0) < 0.3:
        return True
    for one in (one for one in found if one.kind == leader and meaning(one.name).is_quality):
        is_repeat = np.diff(places.epoch[np.searchsorted(lines.number, one.lines)]) == 0
        if is_repeat.any() and not np.diff(one.values)[is_repeat].any() and np.diff(one.values).any():
            return True
    return False


def _news(lines: Lines, places: Places, found: list[Printed]) -> np.ndarray:
    """Which lines do not just repeat the measures of an earlier one at the same step, as every rank or handler may."""
    is_news = np.zeros(len(lines.number), bool)
    is_judged = is_news.copy()
    for one in (one for one in found if meaning(one.name).is_quality and one.kind.style != "tqdm"):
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


def _final_values(one: Printed, rows: Ints, lines: Lines, places: Places, by_epoch: bool) -> Ints:
    """Which of a bar's redrawings, or of an evaluation's running means, say something new."""
    kept = np.arange(len(rows))
    counter = (places.epoch if by_epoch else places.step)[rows]
    is_redrawn = one.kind.style == "tqdm" or one.kind in places.in_pass
    if one.kind.style == "keras":
        is_redrawn |= bool((lines.step != lines.total)[lines.of(one.kind)].any())
    elif one.kind.style == "tqdm" and one.kind not in places.in_pass:
        # A bar goes on showing the last validation, and begins an epoch with the values of the one before.
        is_held = meaning(one.name).split != "train" or "epoch" in words_of(one.name)
        is_same = np.diff(one.values, prepend=np.nan) == 0
        kept = kept[~(is_same & (is_held | (lines.step[rows] == 0)))]
    if is_redrawn:
        where = np.nan_to_num(counter[kept])
        kept = kept[(np.diff(where, append=np.inf) != 0) | (np.diff(places.attempt[rows[kept]], append=-1) != 0)]
    return kept


def _traces(
    curves: Curves, one: Printed, rows: Ints, lines: Lines, places: Places, by_epoch: bool, rank: int
) -> list[Trace]:
    counter = np.nan_to_num((places.epoch if by_epoch else places.step)[rows]).astype(np.int64)  # 0 before the first
    traces = []
    for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(places.attempt[rows])) + 1):
        is_counted = bool(one.kind.counter) or one.kind.has_epoch
        copies = _copies(counter[part], is_counted)
        if len(copies) > 1:
            curves.note(
                f"Up to {len(copies):,} lines print each step with no rank. They are taken for processes, numbered "
                "in the order of printing, and a curve is their mean."
            )
        for offset, copy in enumerate(copies):
            own = part[copy]
            at = rows[own]
            trace = Trace(counter[own], _column(lines.time, at), one.values[own], _column(places.epoch, at), at)
            trace.global_step, trace.per = _column(places.step, at), "epoch" if by_epoch else "step"
            trace.rank, trace.attempt = rank + offset, int(places.attempt[at[0]])
            traces.append(trace)
    return traces


def _column(values: Floats, rows: Ints) -> Floats:
    column = values[rows]
    return unknown(len(rows)) if np.isnan(column).all() else column


def _copies(counter: Ints, is_counted: bool) -> list[Ints]:
    """The values of each process, where several print every step."""
    if (np.diff(counter) > 0).all():
        return [np.arange(len(counter))] if len(counter) else []
    order = np.argsort(counter, kind="stable")
    _, firsts, counts = np.unique(counter[order], return_index=True, return_counts=True)
    if not is_counted or np.median(counts) < 2 or counts.max() > _MOST_RANKS or len(counts) < 2:
        return [np.arange(len(counter))]
    # Numbered back from the last, so that a step which only some processes reached still ends the log.
    slot = np.arange(len(order)) - np.repeat(firsts + counts - counts.max(), counts)
    return [order[slot == number] for number in range(counts.max())]
