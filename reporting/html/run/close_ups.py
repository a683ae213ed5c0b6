"""A chart of its own for each finding whose number no chart further down shows. It is folded until a link opens it."""

from dataclasses import dataclass, replace

import numpy as np

from ...analysis.breakdown import phase_seconds
from ...analysis.curves import curves
from ...analysis.findings.communication_bound import least_waits
from ...analysis.findings.evidence import (
    COMMUNICATION_WAITS,
    DATA_WAITS,
    PHASE_TIMES,
    RANK_DELAYS,
    REPLICAS,
    STEP_TIMES,
    Evidence,
)
from ...analysis.findings.finding import Finding
from ...analysis.findings.replicas_differ import norm_gaps
from ...analysis.pairs import main_pairs
from ...analysis.steps import joined_steps
from ...analysis.timeline import worker_of
from ...analysis.trainings import training_label, trainings
from ...analysis.verdict import findings
from ...model.names import meaning
from ...model.run_data import Floats, RunData, in_phase_order
from ..axes import needs_log_axis
from ..bars import Bar, stacked_bars
from ..heat_map import HeatMap, heat_map
from ..page import Page, Section
from ..payload import Part, Payload, part_of
from ..views import Chart, Line, series_color
from .time import MOST_BARS

TITLE = "Charts of the findings"
_MOST_CLOSE_UPS = 12
_MOST_RANKS = 6  # as many as a finding's sentence names


@dataclass
class CloseUp:
    """One finding's data, as a line chart, a heat map or bars."""

    id: str
    title: str
    chart: Chart | None = None
    heat_map: HeatMap | None = None
    bars: list[Bar] | None = None


def build(run: RunData, page: Page) -> Section | None:
    """Left out where the other sections show every finding."""
    wanted: dict[Evidence, list[Finding]] = {}
    for finding in findings(run):
        if finding.evidence and _needs_close_up(run, finding, finding.evidence, page):
            wanted.setdefault(finding.evidence.of_attempt(finding.attempt), []).append(finding)
    close_ups: dict[Evidence, CloseUp] = {}
    for index, (evidence, its) in enumerate(list(wanted.items())[:_MOST_CLOSE_UPS]):
        close_up = _close_up(run, evidence, its, f"close-up-{index}", page.payload)
        if close_up.chart or close_up.heat_map or close_up.bars:
            close_ups[evidence] = close_up
    shows = {evidence: close_up.id for evidence, close_up in close_ups.items()}
    return Section(list(close_ups.values()), "run/close_ups.html", shows=shows) if close_ups else None


def _needs_close_up(run: RunData, finding: Finding, evidence: Evidence, page: Page) -> bool:
    # Among several trainings, one is lost in a sum or a crowd of lines, or lies beyond an axis fitted to the others.
    is_one_of_several = finding.training is not None
    if evidence == RANK_DELAYS:
        return evidence.of_attempt(finding.attempt) not in page.links
    if evidence == PHASE_TIMES:
        return is_one_of_several or (bool(finding.ranks) and len(phase_seconds(run)) > MOST_BARS)
    if evidence.kind in ("metric", STEP_TIMES.kind, REPLICAS.kind):
        return is_one_of_several or evidence not in page.links
    return False


def _close_up(whole: RunData, evidence: Evidence, its: list[Finding], chart_id: str, payload: Payload) -> CloseUp:
    finding, kind = its[0], evidence.in_general()
    run = trainings(whole)[finding.training or 0]
    whose = "" if finding.training is None else f", {training_label(whole, finding.training)}"
    if kind == RANK_DELAYS:
        return CloseUp(chart_id, f"Who the others wait for{whose}", heat_map=heat_map(run, finding.attempt))
    if kind == PHASE_TIMES:
        return CloseUp(chart_id, f"Time by phase{whose}", bars=_bars(run, [rank for one in its for rank in one.ranks]))
    chart = Chart(chart_id, "", [], "step")
    if kind == REPLICAS:
        _draw_replicas(run, finding, chart, payload)
    elif kind.kind == STEP_TIMES.kind:
        _draw_steps(run, kind, chart, payload)
    elif kind.name in run.traces:
        _draw_metric(run, kind.name, chart, payload)
    chart.title += whose
    return CloseUp(chart_id, chart.title, chart if chart.lines else None)


def _draw_metric(run: RunData, name: str, chart: Chart, payload: Payload) -> None:
    """A validation metric comes with its training curve, against which it is judged."""
    paired = [pair.train for pair in main_pairs(run) if pair.val == name and pair.train]
    lines = {
        one: [replace(part_of(run, curve), training=None) for curve in curves(run, one)] for one in (*paired, name)
    }
    parts = [part for its in lines.values() for part in its]
    order = ["epoch", "step", "time"] if run.traces[name][0].per == "epoch" else ["step", "epoch", "time"]
    chart.x = next((axis for axis in order if all(axis in part.axes for part in parts)), order[0])
    chart.title, chart.log = name, needs_log_axis([part.value for part in parts])
    for one, its in lines.items():
        chart.lines.append(Line(payload.add("steps", its), one, "train" if meaning(one).split == "train" else "val"))


def _draw_steps(run: RunData, kind: Evidence, chart: Chart, payload: Payload) -> None:
    found = [joined for joined in joined_steps(run) if not kind.name or kind.name in joined.phase_names]

    def add(label: str, color: str, columns: list[Floats]) -> None:
        pairs = zip(found, columns, strict=True)
        parts = [Part({"step": joined.step}, column, attempt=joined.attempt) for joined, column in pairs]
        chart.lines.append(Line(payload.add("steps", parts), label, color))

    if not found:
        return
    totals = [joined.with_pauses for joined in found]
    chart.title, chart.unit, chart.from_zero = "Step time", "s", True
    chart.log = kind == STEP_TIMES and needs_log_axis(totals, 30)  # a wait may be 0
    add("step, with any pause after it", "muted", totals)
    if kind == DATA_WAITS:
        add("waiting for data", "phase-data", [joined.phases["data"] for joined in found])
    elif kind == COMMUNICATION_WAITS:
        add("communication, on the rank that waits least", "phase-communication", list(map(least_waits, found)))


def _draw_replicas(run: RunData, finding: Finding, chart: Chart, payload: Payload) -> None:
    attempt = finding.attempt or 0
    first = next((worker for worker in run.attempts[attempt] if worker.layers), None)
    if first is None or first.layers is None:
        return
    chart.title = f"Largest difference in a layer's weight norm from rank {first.rank}'s"
    chart.unit, chart.from_zero = "%", True
    for rank in finding.ranks[:_MOST_RANKS]:
        worker = worker_of(run, rank, attempt)
        if worker and (gaps := norm_gaps(first.layers, worker)) is not None:
            part = Part({"step": first.layers.step[: len(gaps)]}, 100 * np.nan_to_num(gaps).max(axis=1).astype(float))
            chart.lines.append(Line(payload.add("steps", [part]), f"rank {rank}", series_color(len(chart.lines))))


def _bars(run: RunData, named: list[int]) -> list[Bar]:
    """The bars of the named ranks, or else of the first few, and of the mean rank."""
    by_rank = phase_seconds(run)
    phases = in_phase_order({phase for seconds in by_rank.values() for phase in seconds})
    table = {rank: np.array([seconds.get(phase, 0.0) for phase in phases]) for rank, seconds in by_rank.items()}
    ranks = [rank for rank in dict.fromkeys(named or table) if rank in table][:_MOST_RANKS]
    rows = {f"rank {rank}": table[rank] for rank in ranks}
    if len(rows) < len(table):
        rows["mean"] = np.mean(list(table.values()), axis=0)
    return stacked_bars(phases, rows) if rows else []
