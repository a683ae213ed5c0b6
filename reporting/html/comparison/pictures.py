"""Logged pictures of the best runs, side by side."""

from collections import Counter
from dataclasses import dataclass

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.ranking import Entry
from ...analysis.media import History, pictures
from ...model import units
from ..page import Page, Section
from ..sliders import Slider, sliders

TITLE = "Pictures"
MOST_BYTES = 3_000_000
MOST_NAMES = 4
_RUN_COUNTS = (12, 6, 3, 2)  # the first for which the best run's pictures fit their share
_LISTED_PARAMS = 2


@dataclass
class Row:
    """The pictures of one name, with a slider for each run."""

    name: str
    sliders: list[Slider]
    note: str


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out where no run logged a picture."""
    logged = [(entry, pictures(entry.run)) for entry in outcome.ranking.entries if entry.run.media_traces]
    counts = Counter(name for _, own in logged for name in own)
    if not counts:
        return None
    names = [name for name, _ in counts.most_common()]
    shown = names[:MOST_NAMES]
    rows = [
        _row(outcome, name, [(entry, own[name]) for entry, own in logged if name in own], MOST_BYTES // len(shown))
        for name in shown
    ]
    sentences = []
    if left_out := names[MOST_NAMES:]:
        sentences.append(
            f"Showing the {MOST_NAMES} names that most runs share. Left out: {units.listing(left_out, 3)}."
        )
    if any(stop.is_reduced for row in rows for slider in row.sliders for stop in slider.stops):
        sentences.append("Large pictures are scaled down or compressed here.")
    if sentences or any(len(row.sliders) < counts[row.name] for row in rows):
        sentences.append("A run's own report has more of its pictures.")
    return Section({"rows": rows, "note": " ".join(sentences)}, "comparison/pictures.html", "pictures")


def _row(outcome: Outcome, name: str, histories: list[tuple[Entry, History]], most_bytes: int) -> Row:
    made: list[Slider | None] = []
    for count in dict.fromkeys(min(count, len(histories)) for count in _RUN_COUNTS):
        if first := _slider(outcome, *histories[0], most_bytes // count):
            made = [first, *(_slider(outcome, *one, most_bytes // count) for one in histories[1:count])]
            break
    sentences = []
    if made and len(made) < len(histories):
        sentences.append(f"Showing the best {len(made):,} of the {len(histories):,} runs that logged it.")
    if too_large := [
        entry.name for place, (entry, _) in enumerate(histories) if made[place : place + 1] == [None] or not made
    ]:
        sentences.append(f"Too large for this page: {units.listing(too_large, 3)}.")
    if lacking := len(outcome.ranking.entries) - len(histories):
        sentences.append(f"{units.count(lacking, 'run')} did not log it.")
    return Row(name, [slider for slider in made if slider], " ".join(sentences))


def _slider(outcome: Outcome, entry: Entry, history: History, most_bytes: int) -> Slider | None:
    """Titled with the run's name, or None where its first and last step do not fit."""
    for slider in sliders(entry.run, [history], most_bytes, f"{entry.name}."):
        slider.title = f"{entry.name} (baseline)" if entry.run in outcome.baselines else entry.name
        settings = outcome.param_labels.settings(entry.params, outcome.chosen_params[:_LISTED_PARAMS])
        slider.note = " · ".join(filter(None, [settings, slider.note]))
        return slider
    return None
