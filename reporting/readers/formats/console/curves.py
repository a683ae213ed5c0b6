"""Turns the series of one log into traces: one value for each step, from each process that printed it."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ....model.names import meaning
from ....model.run_data import Floats, Ints, Trace, unknown
from .counting import Lines, Places, carried, place
from .layout import Kind
from .outline import counts_epochs, leader_of, lines_of, relabel
from .repeats import copies_of, final_values, measured_at, news, without_echoes
from .scan import Scan
from .selection import Printed

UNCOUNTED = "Where the lines print no step, the steps shown are a count of those lines."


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
    lines, ranks, last_epoch = lines_of(scan, has_value)
    found = relabel(lines, found, scan.labels)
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


def _add_rank(curves: Curves, lines: Lines, found: list[Printed], rank: int, openings: Ints) -> None:
    leader = leader_of(lines, found)
    places = place(lines, leader, openings)
    is_counted = bool(leader.counter) or counts_epochs(lines, places, leader, found)
    if not is_counted:
        curves.note(UNCOUNTED)
        counted = max((one for one in found if one.kind == leader), key=_fitness_to_count)
        count = np.searchsorted(counted.lines, lines.number, side="right").astype(float)
        places.step = count - np.concatenate([[0], count])[np.searchsorted(places.attempt, places.attempt)]
    summarised = {one.name for one in found if one.kind not in places.in_pass}
    taken: Counter[str] = Counter()
    is_news = news(lines, places, found)
    for one in sorted(found, key=lambda one: (one.kind != leader, -len(one.lines))):
        if one.kind in places.in_pass and one.name in summarised:
            continue
        rows = np.searchsorted(lines.number, one.lines)
        has_own_step = bool(one.kind.counter) and one.kind not in places.in_pass
        by_epoch = _is_of_epochs(one, rows, lines, places, leader, is_counted)
        name = f"epoch/{one.name}" if by_epoch and taken[one.name] else one.name
        taken[name] += 1
        name += f" ({taken[name]})" if taken[name] > 1 else ""
        one, rows = one.only(is_news[rows]), measured_at(one, rows[is_news[rows]], lines)
        kept = final_values(one, rows, lines, places, by_epoch)
        one = one.only(kept)
        traces = _traces(curves, one, rows[kept], lines, places, by_epoch, rank)
        for trace in traces if not is_counted and not has_own_step else ():
            trace.global_step = unknown(len(trace.step))
        if traces:
            curves.traces.setdefault(name, []).extend(traces)
            curves.examples.setdefault(name, one.example())
    for attempt in np.unique(places.attempt).tolist():
        numbers = lines.number[places.attempt == attempt]
        first, last = curves.spans.get(attempt, (numbers[0], numbers[-1]))
        curves.spans[attempt] = int(min(first, numbers[0])), int(max(last, numbers[-1]))


def _is_of_epochs(one: Printed, rows: Ints, lines: Lines, places: Places, leader: Kind, is_counted: bool) -> bool:
    """Whether each value stands for an epoch. Keras's bar is a curve by step only until its first epoch has ended."""
    has_own_step = bool(one.kind.counter) and one.kind not in places.in_pass
    if one.kind.style == "keras" or (leader.style == "keras" and not has_own_step):
        has_ended = bool((lines.in_style("keras") & (lines.step == lines.total)).any())
        return has_ended and places.epoch[rows[-1]] >= 0
    if leader.counter or not is_counted:
        return one.kind.has_epoch and not (lines.epoch % 1 > 0).any() and not has_own_step and one.kind != leader
    return not has_own_step


def _fitness_to_count(one: Printed) -> tuple[int, bool]:
    return len(one.lines), meaning(one.name).is_loss


def _traces(
    curves: Curves, one: Printed, rows: Ints, lines: Lines, places: Places, by_epoch: bool, rank: int
) -> list[Trace]:
    counter = np.nan_to_num((places.epoch if by_epoch else places.step)[rows]).astype(np.int64)  # 0 before the first
    traces = []
    for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(places.attempt[rows])) + 1):
        is_counted = bool(one.kind.counter) or one.kind.has_epoch
        if is_counted and not meaning(one.name).is_quality:
            part = part[without_echoes(counter[part], one.values[part])]
        copies = copies_of(counter[part], is_counted)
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
