"""The main curves, the grid of all metrics, and the explorer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...analysis.curves import Curve, curves, length, rank_curve
from ...analysis.derived import is_derived
from ...analysis.findings.evidence import CURVES, Evidence
from ...analysis.learning import is_single, judged_metric, shown_pairs
from ...analysis.pairs import MAIN_QUANTITIES, Pair
from ...analysis.verdict import findings
from ...model.run_data import RunData
from ..axes import needs_log_axis
from ..excerpts import by_priority, left_out_note
from ..page import Page, Section
from ..payload import MOST_PARTS, Payload, part_of
from ..training_styles import training_styles
from ..views import Chart, Choice, Explorer, Line
from .values import Values, value_tables

TITLE = "Learning"
_NOISY_FROM = 200  # a training curve with more points than this is shown smoothed, over its raw values
_MOST_CURVES = 2000


@dataclass
class Learning:
    """The main curves, the explorer, and the tables of best, last and single values."""

    charts: list[Chart]
    explorer: Explorer | None
    has_grid: bool
    values: Values
    curves_note: str  # on what was left out


def build(run: RunData, page: Page) -> Section | None:
    """Left out where nothing was logged."""
    if not run.traces and not run.texts:
        return None
    view = _view(run, page.payload)
    chart_ids = {line.label: chart.id for chart in view.charts for line in chart.lines}
    shows = {CURVES: "learning"} if view.explorer else {}
    for name in _named_by_findings(run):
        if chart_id := chart_ids.get(name):
            shows[Evidence("metric", name)] = chart_id
    return Section(view, "run/learning.html", "learning", shows)


def _named_by_findings(run: RunData) -> list[str]:
    return [one.evidence.name for one in findings(run) if one.evidence and one.evidence.kind == "metric"]


def _view(run: RunData, payload: Payload) -> Learning:
    pairs = shown_pairs(run)[:MAIN_QUANTITIES]
    main = [name for pair in pairs for name in (pair.val, pair.train, pair.train_mean) if name]
    wanted = [*main, *filter(None, [run.focus[0]]), *_named_by_findings(run)]
    series = {name: None for name in run.traces if not is_single(run, name)}
    in_turn = sorted(by_priority(series, wanted), key=lambda name: name not in wanted and is_derived(run, name))
    drawn = _fitting_curves(run, in_turn, main)
    values = value_tables(run, pairs, series, drawn, wanted)
    choices = {
        name: _choice(run, name, name in main, payload)
        for name in dict.fromkeys([*main, *drawn, *values.single_metrics])
    }
    without_ranks = _add_ranks(run, choices.values(), payload)
    for pair in pairs:
        for name, color in ((pair.train, "train"), (pair.train_mean, "train"), (pair.val, "val")):
            if name:
                choices[name].color = color
    charts = [chart for index, pair in enumerate(pairs) if (chart := _chart(run, index, pair, choices))]
    return Learning(
        charts,
        _explorer(run, choices, main) if choices else None,
        len(drawn) > 1,
        values,
        _curves_note(len(drawn), len(series), without_ranks),
    )


def _fitting_curves(run: RunData, names: list[str], main: list[str]) -> list[str]:
    """The first of the names, until the page is full. Each attempt of a metric takes room of its own."""
    parts = 0
    for place, name in enumerate(names):
        parts += len(curves(run, name))
        if name not in main and (place >= _MOST_CURVES or parts > MOST_PARTS):
            return names[:place]
    return names


def _curves_note(shown: int, total: int, without_ranks: int) -> str:
    which = "the main ones, those that findings name, and some of each prefix"
    sentences = []
    if shown < total:
        sentences.append(left_out_note(shown, total, "curves", which, "load_run(folder).metrics has"))
        sentences.append("--metric NAME draws any one, and --json has the best and last value of each.")
    if without_ranks:
        sentences.append(f"Each rank's own values are left out for {without_ranks:,} of the metrics here.")
        sentences.append("load_run(folder).metrics has them.")
    return " ".join(sentences)


def _explorer(run: RunData, choices: dict[str, Choice], main: list[str]) -> Explorer:
    names = sorted(choices, key=lambda name: (choices[name].derived, choices[name].single, _natural_order(name)))
    first = _opening_metric(run, [choices[name] for name in names], main)
    ranks = sorted({trace.rank for name in names if choices[name].ranks is not None for trace in run.traces[name]})
    ordered = [choices[name] for name in names]
    return Explorer("explorer", ordered, [first], ["step", "epoch", "time"], ranks, trainings=training_styles(run))


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Puts `layer_2` before `layer_10`."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [(len(piece) if index % 2 else 0, piece) for index, piece in enumerate(pieces)]


def _opening_metric(run: RunData, choices: list[Choice], main: list[str]) -> str:
    """The one that the run is judged by, or else the logged curve that has most to show."""
    offered = {one.name for one in choices if not one.single and (not one.derived or one.name == run.focus[0])}
    judged = judged_metric(run) or ""
    for name in [judged, judged.partition("/")[2], *main]:  # `loss` stands in for our `epoch/loss`
        if name in offered:
            return name
    return min(choices, key=lambda one: (one.derived, one.single, _is_flat(run, one.name), -length(run, one.name))).name


def _rises(curve: Curve) -> bool:
    """Whether it never falls, as a count of tokens does not. Its ends settle most cases, without a look at the rest."""
    value = curve.value
    return bool(-np.inf < value[0] <= value[len(value) // 2] <= value[-1] < np.inf and (value[1:] >= value[:-1]).all())


def _is_flat(run: RunData, name: str) -> bool:
    values = curves(run, name)[-1].value
    return bool(values[0] == values[len(values) // 2] == values[-1])


def _has_band(curve: Curve) -> bool:
    """Whether the ranks logged different values."""
    return curve.low is not None and not np.array_equal(curve.low, curve.value, equal_nan=True)


def _choice(run: RunData, name: str, is_main: bool, payload: Payload) -> Choice:
    combined = [curve if _has_band(curve) else replace(curve, low=None, high=None) for curve in curves(run, name)]
    choice = Choice(name, payload.add("metrics", [part_of(run, curve) for curve in combined], is_main))
    choice.x = "epoch" if run.traces[name][0].per == "epoch" else ""
    choice.single, choice.derived = is_single(run, name), is_derived(run, name)
    if not choice.derived and not choice.single:
        choice.rises = any(curve.value[0] < curve.value[-1] for curve in combined) and all(map(_rises, combined))
    return choice


def _add_ranks(run: RunData, choices: Iterable[Choice], payload: Payload) -> int:
    """Offers each rank's own values where they differ, while they fit. Returns for how many metrics they do not."""
    room, left_out = MOST_PARTS, 0
    for choice in choices:
        traces, combined = run.traces[choice.name], curves(run, choice.name)
        differ = any(map(_has_band, combined)) or (traces[0].additive and len(traces) > len(combined))
        if not differ or traces[0].per == "call":
            continue
        if len(traces) > room:
            left_out += 1
        else:
            room -= len(traces)
            choice.ranks = payload.add("ranks", [part_of(run, rank_curve(run, trace), trace.rank) for trace in traces])
    return left_out


def _is_mangled(pair: Pair) -> bool:
    """Whether its words alone would misspell a lone metric, as "m ap50 95 b" does `mAP50-95(B)`."""
    return len(set(pair.names)) == 1 and bool(re.search(r"[A-Z]{2}|[a-z][A-Z]|[(@:]", pair.names[0]))


def _chart(run: RunData, index: int, pair: Pair, choices: dict[str, Choice]) -> Chart | None:
    names = [name for name in (pair.train, pair.val) if name]
    if all(length(run, name) == 1 for name in names):
        return None
    parts = [part_of(run, curve) for name in names for curve in curves(run, name)]
    order = ["step", "epoch", "time"]
    if all(run.traces[name][0].per == "epoch" for name in names):
        order = ["epoch", "step", "time"]
    x = next((axis for axis in order if all(axis in part.axes for part in parts)), order[0])
    lines = [Line(choices[name].series, name, "train" if name == pair.train else "val") for name in names]
    if pair.train and length(run, pair.train) > _NOISY_FROM:
        lines[0].smooth = 0.55
    styles = training_styles(run)
    if styles and len(lines) == 2:
        lines[0].dashed = True
    fitted = [part.value for part in parts if not styles or part.training not in styles.diverged]
    log = needs_log_axis(fitted or [part.value for part in parts])
    title = pair.names[0] if _is_mangled(pair) else pair.quantity
    return Chart(f"curve-{index}", title, lines, x, log=log, trainings=styles)
