"""The leaderboard, and each run's summary."""

from dataclasses import dataclass

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.ranking import Entry
from ...analysis.params import FEW_PARAMS, identity
from ...analysis.summary import ending_reason
from ...model.text import told_apart
from ..excerpts import TELLING, Excerpt, excerpt, left_out_note
from ..page import Page, Section
from .columns import Column, columns
from .run_ids import run_ids
from .summaries import MOST_IN_FULL, RunSummary, summaries

TITLE = "Leaderboard"
_MOST_PARAMS = 100
_MOST_CELLS = 5000  # for the parameters of all runs together
_LONGEST_NAME = 64
_LABEL_PARAMS = 4


@dataclass
class Row:
    """The start of one run's line in the leaderboard, and the summary that opens from it."""

    id: str
    name: str
    short_name: str
    status: str
    remark: str
    summary: RunSummary


@dataclass
class Grouping:
    """A way to group the runs that no single column gives."""

    id: str
    title: str
    labels: list[str]
    members: list[int]  # for each run, its group's place in `labels`


@dataclass
class Groupings:
    """What static/board_groups.js needs beside the table."""

    offered: list[Grouping]
    initial: str  # an id, or nothing
    uncounted: list[int]  # runs whose score stays out of a group's mean
    direction: str


@dataclass
class Leaderboard:
    """The table of runs, best first."""

    columns: list[Column]
    rows: list[Row]
    statuses: list[str]
    groupings: Groupings
    constant: Excerpt  # the parameters that are the same in every run
    note: str  # on what was left out


def build(outcome: Outcome, page: Page) -> Section | None:
    """A row for each run, without the columns that none of them fills."""
    ranking, entries = outcome.ranking, outcome.ranking.entries
    params = outcome.differing_params[: min(_MOST_PARAMS, max(FEW_PARAMS, _MOST_CELLS // len(entries)))]
    names = told_apart((entry.name for entry in entries), _LONGEST_NAME)
    rows = [
        Row(run_id, entry.name, names[entry.name], entry.run.status, _remark(outcome, entry), summary)
        for run_id, entry, summary in zip(run_ids(entries), entries, summaries(entries, params), strict=True)
    ]
    note = left_out_note(len(params), len(ranking.differing), "parameters that differ", TELLING, "--json has")
    if len(entries) > MOST_IN_FULL:
        note += f" The first {MOST_IN_FULL} runs have a full summary, and the others a brief one."
    statuses = sorted({row.status for row in rows})
    constant = excerpt(ranking.constant, "parameters", "--json has")
    view = Leaderboard(columns(outcome, params), rows, statuses, _groupings(outcome), constant, note.strip())
    return Section(view, "comparison/leaderboard.html", "leaderboard")


def _remark(outcome: Outcome, entry: Entry) -> str:
    run, training = entry.run, entry.training.training
    side = "baseline" if run in outcome.baselines else ""
    whose = f"training {training.number}, the best of {len(run.separate_trainings):,}" if training else ""
    reason = ending_reason(run) or ("could not be read" if run.warnings and not run.workers else "")
    return " · ".join(filter(None, [side, whose, reason]))


def _groupings(outcome: Outcome) -> Groupings:
    """Repeats are grouped from the start: those on each side of a gate, or the seeds of each setting."""
    entries = outcome.ranking.entries
    offered = []
    if outcome.baselines and len(entries) > 2:
        sides = [int(entry.run in outcome.baselines) for entry in entries]
        offered.append(Grouping("side", "baseline or candidate", ["candidate", "baseline"], sides))
    elif outcome.groups and not outcome.baselines:
        offered.append(_by_setting(outcome))
    # One band would hide the runs where all are repeats of one setting.
    initial = next((one.id for one in offered if len(one.labels) > 1), "")
    left_out = {name for group in outcome.groups for name in group.left_out}
    uncounted = [index for index, entry in enumerate(entries) if not entry.is_sound or entry.name in left_out]
    return Groupings(offered, initial, uncounted, outcome.ranking.direction)


def _by_setting(outcome: Outcome) -> Grouping:
    names = [name for name in outcome.differing_params if name in outcome.groups[0].params]
    places: dict[tuple[object, ...], int] = {}
    labels: list[str] = []
    members = []
    for entry in outcome.ranking.entries:
        place = places.setdefault(tuple(identity(entry.params.get(name)) for name in names), len(places))
        if place == len(labels):
            label = outcome.param_labels.settings(entry.params, names[:_LABEL_PARAMS])
            label = label or ("no setting" if names else "all runs")
            labels.append(f"{label} (as in {entry.name})" if label in labels else label)
        members.append(place)
    return Grouping("setting", "setting (seeds together)", labels, members)
