"""What the comparison's figures share: the score's axis, each run's mark, and the values behind the marks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...analysis.comparison.ranking import Ranking
from ...analysis.comparison.trade_offs import has_ended_well
from ...model import units
from ...model.text import abridged
from ..scales import Aside, Scale, is_number

_FAR = 20  # times the span of the better three quarters of the scores: a score so far behind would flatten them
_MOST_CHARACTERS = 40_000  # of one column


@dataclass
class Column:
    """A value for each run, from which static/figures.js makes tooltips and CSV files."""

    name: str
    values: list[Any]
    unit: str = ""


class ScoreAxis:
    """Fitted to the healthy runs. Those that diverged, or are far behind the rest, have a place at its bad end."""

    def __init__(self, ranking: Ranking, runs: Iterable[int]) -> None:
        self._ranking = ranking
        self.name = f"{ranking.by} {ranking.metric}"
        entries = {run: ranking.entries[run] for run in runs}
        scores = {run: one.value for run, one in entries.items() if not one.diverged and is_number(one.value)}
        worst_is_high = ranking.direction == "min"
        values: dict[int, Any] = dict(scores)
        if far := _far_behind(sorted(map(float, values.values()), reverse=not worst_is_high)):
            aside, behind = Aside(f"{'≥' if worst_is_high else '≤'} {units.value(far[0])}", worst_is_high), set(far)
            values = {run: aside if value in behind else value for run, value in values.items()}
        values |= {run: Aside("diverged", worst_is_high, last=True) for run, one in entries.items() if one.diverged}
        self.scale = Scale(values.values())
        self.has_scores = bool(scores)
        # The best run is drawn last, on top.
        self.places = {run: self.scale.place(values[run]) for run in sorted(values, reverse=True)}

    def style(self, run: int) -> str:
        """The class of a run's dot."""
        entry = self._ranking.entries[run]
        if entry.diverged:
            return "diverged"
        if entry is self._ranking.winner:
            return "winner"
        return "" if has_ended_well(entry) else "stopped"

    def columns(self) -> list[Column]:
        """The runs' names and their scores."""
        entries = self._ranking.entries
        return [column("run", [one.name for one in entries]), column(self.name, [one.value for one in entries])]


def column(name: str, values: list[Any], unit: str = "") -> Column:
    """Numbers stay numbers where a script can hold them exactly. All else becomes text of a bounded length."""
    longest = max(100, _MOST_CHARACTERS // len(values))

    def plain(value: Any) -> Any:
        if value is None or (is_number(value) and (type(value) is float or abs(value) <= 2**53)):
            return value
        return abridged(str(value), longest)

    return Column(name, list(map(plain, values)), unit)


def _far_behind(best_first: list[float]) -> list[float]:
    better = best_first[: max(3, len(best_first) * 3 // 4)]
    if not better or not (span := abs(better[-1] - better[0])):
        return []
    return [score for score in best_first[len(better) :] if abs(score - better[-1]) > _FAR * span]
