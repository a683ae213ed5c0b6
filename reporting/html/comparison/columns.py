"""The leaderboard's columns, after each run's place, name and status."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.ranking import Entry
from ...analysis.findings.finding import ENDINGS
from ...analysis.learning import main_metrics, score
from ...analysis.params import FEW_PARAMS, short
from ...analysis.shown_scores import metric_texts
from ...analysis.summary import finite_or_none, throughput
from ...analysis.timeline import period, run_seconds
from ...analysis.verdict import findings
from ...model import units
from ...model.names import measure, own_spelling
from ...model.text import abridged, told_apart
from ..scatter import is_number
from ..views import as_text

_LONGEST_CELL = 48
# A long text is kept whole for the filter and for copying, as far as the page has room.
_MOST_CHARACTERS = 250_000  # of one column
_WHOLE_TEXT = (120, 2000)  # the least and the most for one cell
_MOST_METRICS = 8  # beside the ranked one
_MOST_METRIC_CELLS = 3000


@dataclass
class Cell:
    """One cell, with its full text as a title where it is shortened."""

    text: str = ""
    key: float | None = None  # sorts as a number
    title: str = ""
    tone: str = ""  # a finding's severity


@dataclass
class Column:
    """A heading, and a cell for each run. static/board_table.js reads it from the page."""

    id: str  # in the page's address
    title: str
    cells: list[Cell]
    kind: str = ""  # "score" for the ranked value, "param", "duration", "date", "list" or "finding"
    names: list[str] = field(default_factory=list)  # by which the filter knows it, beside its title
    hint: str = ""
    is_hidden: bool = False  # until the reader asks for it

    def __post_init__(self) -> None:
        self.is_numeric = any(cell.key is not None for cell in self.cells)


def columns(outcome: Outcome, params: list[str]) -> list[Column]:
    """Those that some run fills, with one for each of these parameters."""
    entries = outcome.ranking.entries
    runs = [entry.run for entry in entries]
    durations = _measured((finite_or_none(run_seconds(run)) for run in runs), units.duration)
    rates = _measured((throughput(entry.training) for entry in entries), units.number)
    chosen = [_param(outcome, name, len(params)) for name in params]
    found = [
        *_scores(outcome),
        *_other_objectives(outcome),
        *_other_metrics(outcome),
        Column("duration", "Duration", durations, "duration", ["time"]),
        Column("speed", "Samples/s", rates, names=["samples_per_sec", "throughput"]),
        *_to_target(outcome),
        Column("finding", "Worst finding", list(map(_worst_finding, entries)), "finding", ["finding"]),
        *chosen[:FEW_PARAMS],
        Column("tags", "Tags", _texts([", ".join(run.labels) for run in runs]), "list", ["tag"]),
        Column("started", "Started (UTC)", [_start(period(run)[0]) for run in runs], "date", ["started", "date"]),
        Column("notes", "Notes", _texts([run.notes or "" for run in runs]), names=["note"]),
        *chosen[FEW_PARAMS:],
        Column("path", "Path", _texts([run.location for run in runs]), names=["folder"], is_hidden=True),
    ]
    return [column for column in found if any(cell.text for cell in column.cells)]


def _scores(outcome: Outcome) -> list[Column]:
    """The value that runs are ranked by, and then their other one."""
    ranking, entries = outcome.ranking, outcome.ranking.entries
    is_final = ranking.by == "final"
    values = [entry.value for entry in entries]
    others = [entry.best if is_final else entry.score.last if entry.score else None for entry in entries]
    cells = _logged(ranking.metric or "", [*values, *others])
    first, second = ("Final", "Best") if is_final else ("Best", "Last")
    own = dict.fromkeys(name for name in (ranking.metric, *(entry.metric for entry in entries)) if name)
    names = [*own, *(name.removeprefix("epoch/") for name in own), "score", *(["last"] if is_final else [])]
    return [
        Column(first.lower(), first, cells[: len(entries)], "score", names, f"{first} {ranking.metric}"),
        Column(second.lower(), second, cells[len(entries) :], hint=f"{second} {ranking.metric}"),
    ]


def _other_objectives(outcome: Outcome) -> list[Column]:
    """Of a study with several: what each trial returned, and whether it is among the best trade-offs."""
    if not (objectives := outcome.objectives):
        return []
    others = [(name, values) for name, values in objectives.values.items() if name != outcome.ranking.metric]
    front = set(objectives.front)
    marks = [Cell("yes" if run in front else "") for run in range(len(outcome.ranking.entries))]
    return [
        *(Column(f"objective:{name}", f"Final {name}", _logged(name, values), names=[name]) for name, values in others),
        Column("pareto", "Pareto", marks, hint="No other trial is better on one objective and as good on the rest"),
    ]


def _other_metrics(outcome: Outcome) -> list[Column]:
    """The main metrics that most runs share: the best value of each, or the last where it has no direction."""
    entries = outcome.ranking.entries
    names = [name for entry in entries for name in main_metrics(entry.run) if name != entry.metric]
    spellings: dict[object, str] = {}
    counts = Counter(spellings.setdefault(measure(name), name.removeprefix("epoch/")) for name in names)
    found = []
    for name, _ in counts.most_common(min(_MOST_METRICS, _MOST_METRIC_CELLS // len(entries))):
        owned = ((entry.training, own_spelling(name, entry.training.traces)) for entry in entries)
        scores = [score(training, own) if own else None for training, own in owned]
        has_best = any(one and one.direction for one in scores)
        cells = _logged(name, [None if one is None else one.best if has_best else one.last for one in scores])
        title = f"{'Best' if has_best else 'Last'} {name}"
        found.append(Column(f"metric:{name}", title, cells, names=[name, f"epoch/{name}"], is_hidden=True))
    return found


def _to_target(outcome: Outcome) -> list[Column]:
    def cell(entry: Entry) -> Cell:
        reached = outcome.reached[entry.name]
        if reached is None:
            return Cell("not reached" if entry.metric else "")
        if reached.seconds is None:
            return Cell(f"step {reached.step:,}", reached.step)
        return Cell(units.duration(reached.seconds), reached.seconds)

    if outcome.target is None:
        return []
    cells = list(map(cell, outcome.ranking.entries))
    return [Column("target", f"To {units.exact(outcome.target)}", cells, "duration", ["target"])]


def _param(outcome: Outcome, name: str, count: int) -> Column:
    entries = outcome.ranking.entries
    longest = _room(len(entries) * count)

    def cell(value: Any) -> Cell:
        if is_number(value):
            return Cell(short(value), value)
        text, whole = outcome.param_labels.value(name, value), abridged(as_text(value), longest)
        return Cell(text, title=whole if whole != text else "")

    cells = [cell(entry.params[name]) if name in entry.params else Cell() for entry in entries]
    return Column(f"param:{name}", name, cells, "param", [f"params/{name}"])


def _worst_finding(entry: Entry) -> Cell:
    """How the run ended is in its status already."""
    worst = next((one for one in findings(entry.run) if one.kind not in ENDINGS), None)
    return Cell(worst.kind.replace("_", " "), title=worst.title, tone=worst.severity) if worst else Cell()


def _start(moment: float) -> Cell:
    return Cell(units.moment(moment).removesuffix(" UTC"), round(moment, 3)) if math.isfinite(moment) else Cell()


def _logged(metric: str, values: list[float | None]) -> list[Cell]:
    texts = metric_texts(metric, values)
    return [Cell(text, value if is_number(value) else None) for text, value in zip(texts, values, strict=True)]


def _measured(values: Iterable[float | None], as_words: Callable[[float], str]) -> list[Cell]:
    return [Cell() if value is None else Cell(as_words(value), float(f"{value:.6g}")) for value in values]


def _texts(texts: list[str]) -> list[Cell]:
    longest = _room(len(texts))
    brief = told_apart(texts, _LONGEST_CELL)
    return [Cell(brief[text], title=abridged(text, longest) if brief[text] != text else "") for text in texts]


def _room(cells: int) -> int:
    least, most = _WHOLE_TEXT
    return min(most, max(least, _MOST_CHARACTERS // cells))
