"""The score against time and against energy, with the best trade-offs marked."""

from dataclasses import dataclass
from itertools import pairwise

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.trade_offs import TradeOff, trade_offs
from ...analysis.media import even_spread
from ...model import units
from ...model.text import told_apart
from ..excerpts import left_out_note
from ..page import Page, Section
from ..scales import Scale
from ..scatter import Dot, Label, Scatter, extent
from ..views import Table
from .score_axis import Column, ScoreAxis, column

TITLE = "Trade-offs"
_MOST_LISTED = 12
_LONGEST_LABEL = 24
_LABEL_HEIGHT = 7  # percent of the plot
_LISTED_PARAMS = 3
_NAMES = {"duration": "duration", "energy": "GPU energy"}
_UNITS = {
    "duration": [(1e-3, "ms"), (1, "s"), (60, "min"), (3600, "h")],
    "energy": [(1, "J"), (1e3, "kJ"), (3.6e6, "kWh")],
}


@dataclass
class Panel:
    """One kind of cost: its figure, and the table that names the best trade-offs."""

    figure: Scatter
    table: Table
    note: str


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out beside a baseline, and where no cost was measured."""
    if outcome.baselines or not (found := trade_offs(outcome.ranking)):
        return None
    runs = range(len(outcome.ranking.entries))
    panels: list[Panel] = []
    columns: list[Column] = []
    for one in found:
        axis, front = ScoreAxis(outcome.ranking, one.costs), set(one.front)
        columns = columns or axis.columns()
        figure = _figure(outcome, one, axis)
        figure.columns = [len(columns), len(columns) + 1]
        columns += [
            column(_NAMES[one.cost], list(map(one.costs.get, runs)), "s" if one.cost == "duration" else "J"),
            column("best trade-off", ["yes" if run in front else None for run in runs]),
        ]
        panels.append(Panel(figure, _table(outcome, one), _note(outcome, one)))
    return Section({"panels": panels, "columns": columns}, "comparison/trade_offs.html", "trade-offs")


def _figure(outcome: Outcome, trade_off: TradeOff, axis: ScoreAxis) -> Scatter:
    steps, most = _UNITS[trade_off.cost], max(trade_off.costs.values())
    factor, unit = next((step for step in reversed(steps) if most >= 2 * step[0]), steps[0])
    costs = {run: float(cost) / factor for run, cost in trade_off.costs.items()}
    # What we measure has three digits, so the labels are round numbers and not the runs' own.
    scale, front = Scale(costs.values(), measured=True), set(trade_off.front)
    dots = {run: Dot(scale.place(costs[run]), y, run=run, style=axis.style(run)) for run, y in axis.places.items()}
    on_front = [dots[run] for run in trade_off.front if run in dots]
    for dot in on_front:
        dot.style = dot.style or "front"
    corners = [(dot.x, dot.y) for dot in on_front[:1]]
    corners += [corner for a, b in pairwise(on_front) for corner in ((b.x, a.y), (b.x, b.y))]
    name = _NAMES[trade_off.cost]
    return Scatter(
        f"{axis.name} against {name}",
        ", ".join(filter(None, [unit, scale.note])),
        scale.ticks(),
        axis.scale.ticks(),
        sorted(dots.values(), key=lambda dot: dot.run in front),
        [(" ".join(f"{x},{100 - y:.1f}" for x, y in corners), "front")],
        (f"{name} ({unit})", axis.name),
        labels=_labels(outcome, on_front),
    )


def _labels(outcome: Outcome, dots: list[Dot]) -> list[Label]:
    """Names on the empty side of the front, from the best run on, where they do not cover each other."""
    entries = outcome.ranking.entries
    names = told_apart((entries[dot.run].name for dot in dots), _LONGEST_LABEL)
    labels: list[Label] = []
    taken: list[tuple[float, float, float]] = []
    for dot in reversed(dots):
        name = names[entries[dot.run].name]
        anchor, start, end = extent(dot.x, name)
        down = 15 if outcome.ranking.direction == "min" and dot.y > _LABEL_HEIGHT else -8
        if all(abs(dot.y - y) > _LABEL_HEIGHT or start > right or end < left for y, left, right in taken):
            labels.append(Label(dot.x, name, anchor, down, dot.y, dot.run))
            taken.append((dot.y, start, end))
    return labels


def _table(outcome: Outcome, trade_off: TradeOff) -> Table:
    front = [trade_off.front[place] for place in even_spread(len(trade_off.front), _MOST_LISTED)][::-1]
    entries = [outcome.ranking.entries[run] for run in front]
    cost_text = units.duration if trade_off.cost == "duration" else units.energy
    params = outcome.chosen_params[:_LISTED_PARAMS]
    rows = [
        [entry.name, score, cost_text(trade_off.costs[run]), outcome.param_labels.settings(entry.params, params)]
        for run, entry, score in zip(front, entries, units.values(one.value for one in entries), strict=True)
    ]
    name = _NAMES[trade_off.cost]
    heads = ["Best trade-offs", outcome.ranking.by.capitalize(), name[0].upper() + name[1:], "Parameters"]
    return Table(heads, rows).without_empty_columns()


def _note(outcome: Outcome, trade_off: TradeOff) -> str:
    total, name = len(outcome.ranking.entries), _NAMES[trade_off.cost]
    sentences = [left_out_note(_MOST_LISTED, len(trade_off.front), "best trade-offs", "an even spread", "--json has")]
    if len(trade_off.costs) < total:
        sentences.append(f"{len(trade_off.costs):,} of {total:,} runs have both a score and a measured {name}.")
    if trade_off.cost == "energy":
        sentences.append("Energy is that of whole cards, so runs that shared one each count all of it.")
    return " ".join(filter(None, sentences))
