"""How much of the score each parameter explains, the score against each, and parallel coordinates."""

from dataclasses import dataclass

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.ranking import Entry
from ...analysis.params import FEW_PARAMS, differing_names
from ...model import units
from ...model.text import told_apart, wrapped
from ..excerpts import TELLING, left_out_note
from ..page import Page, Section
from ..scales import NOT_SET, Scale, Tick
from ..scatter import Dot, Scatter
from .score_axis import ScoreAxis, column
from .shares import shares

TITLE = "Parameters"
_MOST_PARALLEL = 7
_MOST_DOTS = 6000  # of all figures together
_NAME_WIDTH, _LONGEST_NAME = 16, 40  # characters in a line of an axis's name, and in all its lines


@dataclass
class Axis:
    """One axis of the parallel coordinates."""

    name: str
    lines: list[str]  # of the name, as it is shown
    x: float
    ticks: list[Tick]


@dataclass
class Parallel:
    """Parallel coordinates: an axis for the score and for each parameter, and a line for each run."""

    axes: list[Axis]
    lines: list[tuple[int, str, str, float]]  # run, style, points, opacity
    note: str


@dataclass
class _Parameter:
    name: str
    scale: Scale
    places: dict[int, float]  # by run


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out beside a baseline, and where no parameter was varied."""
    ranking, entries = outcome.ranking, outcome.ranking.entries
    if outcome.baselines or not outcome.chosen_params:
        return None
    scores = ScoreAxis(ranking, range(len(entries)))
    differing = set(differing_names([entries[run].params for run in scores.places]))
    varied = [name for name in outcome.chosen_params if name in differing]
    if not scores.has_scores or not varied:
        return None
    importance = outcome.importance
    names = list(dict.fromkeys([*(one.name for one in importance.params if one.name in differing), *varied]))
    most = FEW_PARAMS if len(names) <= FEW_PARAMS else min(FEW_PARAMS, max(1, _MOST_DOTS // len(entries)))
    most = max(most, min(FEW_PARAMS, sum(effect.verdict == "clear" for effect in importance.params)))
    shown = [_parameter(name, entries, scores) for name in names[:most]]
    columns = scores.columns()
    view = {
        "score": scores.name,
        "is_heavy": len(entries) > 200,
        "shares": shares(importance, ranking),
        "figures": [_figure(one, scores, len(columns) + place) for place, one in enumerate(shown)],
        "parallel": _parallel_coordinates(ranking.metric or "", shown, scores),
        "columns": columns + [column(one.name, [entry.params.get(one.name) for entry in entries]) for one in shown],
        "note": _note(most, len(names), len(outcome.chosen_params) - len(names)),
        "scale": scores.scale.note,
    }
    return Section(view, "comparison/parameters.html", "parameters")


def _note(shown: int, varied: int, unscored: int) -> str:
    note = left_out_note(shown, varied, "parameters", TELLING, "--json has")
    if unscored:
        note += f" Left out: {units.count(unscored, 'parameter')} in which only runs without a score differ."
    return note.strip()


def _parameter(name: str, entries: list[Entry], scores: ScoreAxis) -> _Parameter:
    values = {run: entries[run].params.get(name, NOT_SET) for run in scores.places}
    scale = Scale(values.values(), spread=True)
    return _Parameter(name, scale, {run: scale.place(value) for run, value in values.items()})


def _figure(parameter: _Parameter, scores: ScoreAxis, column: int) -> Scatter:
    name, scale = parameter.name, parameter.scale
    dots = [Dot(parameter.places[run], y, run=run, style=scores.style(run)) for run, y in scores.places.items()]
    ticks, axes = scale.ticks(), (name, scores.name)
    return Scatter(name, scale.note, ticks, scores.scale.ticks(), dots, axes=axes, columns=[column])


def _parallel_coordinates(metric: str, parameters: list[_Parameter], scores: ScoreAxis) -> Parallel:
    """The score comes first, so that a phone has it in view, beside the parameter that matters most."""
    shown = [_Parameter(metric, scores.scale, scores.places), *parameters[:_MOST_PARALLEL]]
    across = [round(0.5 + 100 * index / (len(shown) - 0.1), 1) for index in range(len(shown))]
    lines = []
    # Among many lines, only the best few per cent stand out.
    steepness = 3 if len(scores.places) < 100 else 30
    for position, run in enumerate(scores.places, 1):
        points = " ".join(f"{x},{100 - one.places[run]:.1f}" for x, one in zip(across, shown, strict=True))
        style = scores.style(run)
        merit = 0 if style == "diverged" else position / len(scores.places)
        lines.append((run, style * (style == "winner"), points, round(0.12 + 0.7 * merit**steepness, 2)))
    labels = told_apart((one.name for one in shown), _LONGEST_NAME)
    axes = [
        Axis(one.name, wrapped(labels[one.name], _NAME_WIDTH), x, one.scale.ticks())
        for one, x in zip(shown, across, strict=True)
    ]
    return Parallel(axes, lines, f"; the first {_MOST_PARALLEL} parameters" if parameters[_MOST_PARALLEL:] else "")
