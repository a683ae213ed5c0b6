"""The curves of the runs that are ticked in the leaderboard, and each run's main curve."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.ranking import Entry
from ...analysis.curves import curves
from ...analysis.headline import default_metric
from ...analysis.learning import is_single, shown_pairs
from ...analysis.sampling import representative_first
from ...model.names import own_spelling
from ..page import Page, Section
from ..payload import Part, Payload, part_of

TITLE = "Curves"
_MOST_METRICS = 12
_MOST_PARTS = 20_000  # each attempt of each run is one, in each metric
_FIRST_SELECTED = 6
_MANY_RUNS = 200


@dataclass
class Metric:
    """One metric's curves in all the runs that have it."""

    name: str
    series: int
    own_names: dict[int, str]  # of the runs that logged it under another name


@dataclass
class Overlay:
    """The metrics and runs to choose from. static/board_curves.js draws the ticked ones."""

    metrics: list[Metric]
    offered: int  # so many can be chosen. The others are there only as some run's main curve
    main: list[int | None]  # for each run, its main curve's place in `metrics`
    labels: list[str]
    diverged: list[int]
    trainings: dict[int, int]  # for a run that holds several, the one that it is ranked by
    initial: list[int]
    note: str  # on the metrics that were left out


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out where no run has a curve."""
    overlay = _overlay(outcome, page.payload)
    return Section(overlay, "comparison/curves.html", "curves") if overlay.metrics else None


def _overlay(outcome: Outcome, payload: Payload) -> Overlay:
    entries = outcome.ranking.entries
    common = Counter(name for entry in entries for name, traces in entry.run.traces.items() if traces[0].per != "call")
    metrics: list[Metric] = []
    places: dict[tuple[int, str | None], int] = {}  # by a run and its own name for the metric

    def add(name: str, owners: dict[int, str]) -> None:
        places.update(dict.fromkeys(owners.items(), len(metrics)))
        renamed = {index: own for index, own in owners.items() if own != name}
        parts = _parts(entries, owners, keeps_jumps=not metrics or len(owners) <= _MANY_RUNS)
        metrics.append(Metric(name, payload.add("runs", parts), renamed))

    room = _MOST_PARTS
    for name in _by_interest(outcome, common):
        owners = _owners(outcome, name)
        if all(owner in places for owner in owners.items()):  # as `val_loss` after `epoch/val_loss`
            continue
        room -= sum(len(curves(entries[index].run, own)) for index, own in owners.items())
        if metrics and room < 0:
            break
        add(name, owners)
        if len(metrics) >= (_MOST_METRICS if len(entries) <= _MANY_RUNS else _MOST_METRICS // 2):
            break
    offered, note = len(metrics), ""
    if len({own for _, own in places}) < len(common):
        note = (
            f"Offering {offered} of {len(common):,} metrics: the main ones, then those that most runs share. "
            "--metric NAME ranks by any one and draws it, and load_runs(folder) has them all."
        )
    mains = list(map(_main_metric, entries))
    missing: dict[str, dict[int, str]] = defaultdict(dict)
    for index, own in enumerate(mains):
        if own is not None and (index, own) not in places:
            missing[own][index] = own
    for name, owners in missing.items():
        add(name, owners)
    drawable = [index for index, own in enumerate(mains) if own is not None]
    return Overlay(
        metrics=metrics,
        offered=offered,
        main=[places.get((index, own)) for index, own in enumerate(mains)],
        labels=outcome.labels(),
        diverged=[index for index, entry in enumerate(entries) if entry.diverged],
        trainings={index: one.number for index, entry in enumerate(entries) if (one := entry.training.training)},
        initial=_initial(outcome, drawable),
        note=note,
    )


def _by_interest(outcome: Outcome, common: Counter[str]) -> list[str]:
    entries, judged = outcome.ranking.entries, outcome.ranking.metric
    first = [judged] if judged and any(entry.metric in common for entry in entries) else []
    main = [
        name for entry in entries[:20] for pair in shown_pairs(entry.run) for name in (pair.val, pair.train) if name
    ]
    others = sorted(representative_first(common), key=lambda name: (-common[name], name.startswith("epoch/")))
    return list(dict.fromkeys([*first, *main, *others]))


def _owners(outcome: Outcome, name: str) -> dict[int, str]:
    """The runs that have a metric, each with its own name for it."""
    is_judged = name == outcome.ranking.metric
    return {
        index: own
        for index, entry in enumerate(outcome.ranking.entries)
        if (own := own_spelling((is_judged and entry.metric) or name, entry.run.traces))
    }


def _main_metric(entry: Entry) -> str | None:
    """The ranked metric, else the one that the run's own page leads with. A curve is preferred to a single value."""
    run = entry.run
    known = [name for name in (entry.metric, default_metric(run)) if name is not None and name in run.traces]
    known = known or [name for name, traces in run.traces.items() if traces[0].per != "call"]
    return next((name for name in known if not is_single(run, name)), known[0] if known else None)


def _parts(entries: list[Entry], owners: dict[int, str], keeps_jumps: bool) -> list[Part]:
    found = [(index, curve) for index, own in owners.items() for curve in curves(entries[index].run, own)]
    parts = [part_of(entries[index].run, curve, index) for index, curve in found]
    shares_an_axis = any(all(axis in part.axes for part in parts) for axis in ("step", "epoch", "time"))
    for part, (_, curve) in zip(parts, found, strict=True):
        part.low, part.high, part.keeps_jumps = None, None, keeps_jumps
        if not shares_an_axis:
            part.axes["step"] = curve.step
    return parts


def _initial(outcome: Outcome, drawable: list[int]) -> list[int]:
    """The best runs, and a baseline wherever it stands."""
    first = drawable if len(drawable) <= 8 else drawable[:_FIRST_SELECTED]
    baselines = [index for index in drawable if outcome.ranking.entries[index].run in outcome.baselines]
    return list(dict.fromkeys([*first, *baselines[:1]]))
