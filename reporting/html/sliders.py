"""Histories of logged media as sliders, with as many of their steps as fit a number of bytes."""

from dataclasses import dataclass

from markupsafe import Markup

from ..analysis import epochs
from ..analysis.media import History, even_spread
from ..model.run_data import RunData
from .rendering import render
from .sample_views import sample_of

MOST_STEPS = 100  # of one slider, which has not many more pixels
_PICTURE_BYTES = 120_000  # of one step. With many sliders it is less, so that each still has some steps
_FEWEST_STEPS = 8
_STEP_BYTES = 100  # of the markup around each


@dataclass
class Stop:
    """One place of a slider."""

    place: int  # in the whole history
    step: int
    label: str
    html: Markup
    is_reduced: bool
    is_wide: bool
    size: int


@dataclass
class Slider:
    """What the `slider` macro of templates/sliders.html shows. static/samples.js drives it."""

    key: str  # under which the page's view keeps its position
    title: str
    kind: str
    stops: list[Stop]
    note: str


def sliders(run: RunData, histories: list[History], most_bytes: int, key_prefix: str = "") -> list[Slider]:
    """One for each history whose first and last step fit, in the given order. They share the other bytes equally."""
    drafts, left = [], most_bytes
    picture_bytes = min(_PICTURE_BYTES, most_bytes // (_FEWEST_STEPS * max(1, len(histories))))
    for history in histories:
        draft = _Draft(run, history, picture_bytes)
        if (size := draft.size(2)) <= left:
            drafts.append(draft)
            left -= size
    # What a short history leaves of its share goes to the longer ones.
    by_need = sorted(drafts, key=lambda draft: draft.size(2) * min(len(draft.history), MOST_STEPS))
    for done, draft in enumerate(by_need):
        left -= draft.grow(left // (len(drafts) - done))
    return [draft.slider(key_prefix) for draft in drafts]


class _Draft:
    """A history, with the steps that have been rendered so far."""

    def __init__(self, run: RunData, history: History, picture_bytes: int) -> None:
        self._run = run
        self.history = history
        self._picture_bytes = picture_bytes
        self._count = 2
        self._made: dict[int, Stop] = {}
        self._was_restarted = len({trace.attempt for trace in history.traces}) > 1

    def size(self, count: int) -> int:
        return sum(stop.size for stop in self._stops(count))

    def grow(self, more_bytes: int) -> int:
        """Takes as many steps between the two ends as fit, and returns their size."""
        ends = self.size(2)
        count = min(len(self.history), MOST_STEPS, 2 + 2 * more_bytes // ends)
        while count > 2 and (more := self.size(count) - ends) > more_bytes:
            count = min(count - 1, 2 + (count - 2) * more_bytes // more)
        self._count = max(2, count)
        return self.size(self._count) - ends

    def slider(self, key_prefix: str) -> Slider:
        history, stops = self.history, self._stops(self._count)
        notes = [] if history.training is None else [f"From training {history.training}."]
        if history.rank_count > 1:
            notes.append(f"From rank {history.traces[0].rank}, of {history.rank_count:,} ranks that logged it.")
        if len(stops) < len(history):
            which = "the first and the last" if len(stops) == 2 else "the first, the last and an even spread"
            notes.append(f"Showing {len(stops):,} of {len(history):,} steps: {which}.")
        return Slider(f"{key_prefix}{history.kind}.{history.name}", history.name, history.kind, stops, " ".join(notes))

    def _stops(self, count: int) -> list[Stop]:
        return [self._made.get(place) or self._make(place) for place in even_spread(len(self.history), count)]

    def _make(self, place: int) -> Stop:
        moment = self.history[place]
        epoch = epochs.epoch_of_moment(self._run, moment.attempt, moment.step, moment.time)
        label = epochs.place(self._run, epoch, moment.step)
        label += f", attempt {moment.attempt}" if self._was_restarted else ""
        sample = sample_of(moment.value, self._picture_bytes)
        html = render("sample.html", view=sample, name=self.history.name)
        self._made[place] = Stop(
            place, moment.step, label, Markup(html), sample.is_reduced, sample.is_wide, len(html.encode()) + _STEP_BYTES
        )
        return self._made[place]
