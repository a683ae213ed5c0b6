"""The lines that took the time, as a table and as flame graphs. It continues the Time section."""

import math
from dataclasses import dataclass

import numpy as np

from ...analysis.breakdown import phase_seconds
from ...analysis.findings.evidence import LINES
from ...analysis.findings.finding import Finding
from ...analysis.lines import sampled_workers
from ...analysis.profiles import PhaseLine, Profile, Profiles, profiles_of
from ...analysis.system import may_use_gpus
from ...analysis.verdict import verdict
from ...model import units
from ...model.run_data import RunData, in_phase_order
from ...model.stacks import Frame
from ..bars import stacked_bars
from ..flame_graph import FlameGraphs, flame_graphs
from ..frames import clipped, clipped_frame
from ..page import Page, Section

TITLE = "Lines"
_MOST_ROWS = 10
_MOST_NAMED_ROWS = 6  # beyond those, for lines that findings name
_MOST_PHASES = 12


@dataclass
class Row:
    """One line's time in one phase."""

    line: Frame | None  # as in `PhaseLine`
    phase: str
    color: str
    time: str
    share: str
    width: float  # percent of the longest row


@dataclass
class LineTable:
    """The dearest lines of one rank, or of the mean."""

    rank: int | None
    label: str
    rows: list[Row]
    rest: Row | None  # all the others together
    rest_count: int


@dataclass
class Lines:
    """A table and the flame graphs for the mean and for some ranks, and what to know when reading them."""

    rank_count: int
    tables: list[LineTable]
    graphs: FlameGraphs
    colors: list[tuple[str, str]]  # of each phase that has a flame graph
    coverage: str
    ranks_note: str
    imprecision: str
    left_out: str
    on_gpu: bool


def build(run: RunData, page: Page) -> Section | None:
    """Left out where no stacks were sampled."""
    workers = sampled_workers(run)
    findings = sorted(verdict(run).findings, key=lambda one: one.evidence != LINES and one.where is None)
    named_ranks = [one.ranks[0] for one in findings if 0 < len(one.ranks) < len(workers)]
    found = profiles_of(run, named_ranks)
    if found is None:
        return None
    named_lines = {one.where for one in findings if one.where}
    profiles: dict[int | None, Profile] = {None: found.mean}
    profiles.update(found.alone.items())
    phases = _phases_by_time(list(profiles.values()), findings)
    colors = _colors(run, phases)
    tables = [
        _table(rank, _label(rank, found, named_ranks), profile, colors, named_lines)
        for rank, profile in profiles.items()
    ]
    drawn = in_phase_order(phases[:_MOST_PHASES])
    graphs = flame_graphs(list(profiles.values()), drawn, named_lines)
    for tree in (tree for trees in graphs.trees for tree in trees):
        tree.phase = clipped(tree.phase)
    view = Lines(
        len(workers),
        tables,
        graphs,
        [(clipped(phase), colors[phase]) for phase in drawn],
        _coverage(run, found),
        _ranks_note(run, found),
        _imprecision(run),
        _left_out(graphs, phases[_MOST_PHASES:]),
        may_use_gpus(run, run.workers),
    )
    return Section(view, "run/lines.html", "lines", {LINES: "lines"})


def _phases_by_time(profiles: list[Profile], findings: list[Finding]) -> list[str]:
    """Those that findings name come first."""
    seconds: dict[str, float] = {}
    for profile in profiles:
        for (phase, _), spent in profile.lines.items():
            seconds[phase] = seconds.get(phase, 0.0) + spent
    named = {one.phase for one in findings}
    return sorted(seconds, key=lambda phase: (phase not in named, -seconds[phase]))


def _colors(run: RunData, sampled: list[str]) -> dict[str, str]:
    """The colours of the bars above. A phase that has no bar takes none of theirs."""
    timed = in_phase_order({phase for seconds in phase_seconds(run).values() for phase in seconds})
    phases = timed + [phase for phase in sampled if phase not in timed]
    (bar,) = stacked_bars(phases, {"": np.ones(len(phases))})
    return {segment.phase: segment.color for segment in bar.segments}


def _label(rank: int | None, found: Profiles, named: list[int]) -> str:
    if rank is None:
        return f"mean of {len(found.in_mean):,} ranks" if len(found.in_mean) > 1 else ""
    why = " (in a finding)" if rank in named else " (differs)" if rank in found.differing else ""
    return f"rank {rank}{why}"


def _table(rank: int | None, label: str, profile: Profile, colors: dict[str, str], named: set[str]) -> LineTable:
    longest = max(profile.lines.values())

    def row(key: PhaseLine, seconds: float) -> Row:
        phase, line = key
        time, share = units.duration(seconds), units.percent(seconds / profile.seconds)
        width = round(100 * seconds / longest, 1)
        return Row(line and clipped_frame(line), clipped(phase), colors.get(phase, ""), time, share, width)

    keys = list(profile.lines)
    also = [(phase, line) for phase, line in keys[_MOST_ROWS:] if line and line.where in named]
    shown = keys[:_MOST_ROWS] + also[:_MOST_NAMED_ROWS]
    rest = [seconds for key, seconds in profile.lines.items() if key not in shown]
    rows = [row(key, profile.lines[key]) for key in shown]
    return LineTable(rank, label, rows, row(("", None), sum(rest)) if rest else None, len(rest))


def _coverage(run: RunData, found: Profiles) -> str:
    ranks = set(found.in_mean)
    whole = sum(one.seconds for one in run.workers if one.rank in ranks and math.isfinite(one.seconds)) / len(ranks)
    text = f"The samples cover {units.duration(found.mean.seconds)}{' a rank' if len(ranks) > 1 else ''}"
    if whole > 0:
        text += f", {units.percent(min(1.0, found.mean.seconds / whole))} of the run"
    if run.separate_trainings:
        text += f", with all {len(run.separate_trainings):,} trainings added up"
    return f"{text}."


def _ranks_note(run: RunData, found: Profiles) -> str:
    sampled = sampled_workers(run)
    sentences = []
    if len(found.in_mean) < len(sampled):
        sentences.append(f"The mean is of {len(found.in_mean)} ranks, spread evenly over the {len(sampled):,}.")
    if missing := sorted({worker.rank for worker in run.workers} - set(sampled)):
        sentences.append(f"There are no samples of {_ranks(missing)}.")
    if found.differing:
        verb = "differs" if len(found.differing) == 1 else "differ"
        sentences.append(f"{_ranks(found.differing).capitalize()} {verb} from the others.")
    if len(sampled) > max(1, len(found.alone)):
        hidden = len(sampled) - len(found.alone)
        sentences.append(f"Not shown alone: {units.count(hidden, 'rank')}. RunData.hot_spots has the lines of all.")
    return " ".join(sentences)


def _ranks(ranks: list[int]) -> str:
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {units.listing(ranks)}"


def _imprecision(run: RunData) -> str:
    if all(window.is_precise for worker in run.workers for window in worker.windows):
        return ""
    return (
        "The program set Python's switch interval itself, so short stretches of pure Python are booked to the call "
        "after them."
    )


def _left_out(graphs: FlameGraphs, phases: list[str]) -> str:
    sentences = []
    if graphs.left_out:
        sentences.append(f"The {graphs.left_out:,} smallest calls are left out, and count towards their callers.")
    if phases:
        sentences.append(f"There is no flame graph of {units.listing(map(clipped, phases), 3)}, which took least.")
    return " ".join(sentences)
