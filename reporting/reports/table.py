"""`compare`: a ranking as a DataFrame."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis.comparison.doubts import order_doubts
from ..analysis.comparison.notes import spellings_sentence
from ..analysis.comparison.ranking import Entry, rank
from ..analysis.summary import finite_or_none, throughput
from ..analysis.timeline import run_seconds
from ..model.errors import ReportError
from ..model.frames import data_frame
from ..model.run_data import RunData
from ..readers.loader import Loader, PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

_NUMBERS = ["best", "last", "duration", "samples_per_sec"]


def compare(
    runs: Iterable[RunData | PathLike] | RunData | PathLike, metric: str | None = None, direction: str | None = None
) -> "DataFrame":
    """A row for each run, in the order of their page. A path stands for every run at or under it."""
    ranking = rank(_loaded(runs), metric, direction)
    numbers = [*_NUMBERS, "final"] if ranking.by == "final" else _NUMBERS
    rows = [
        [entry.run.status, *map(_numbers(entry).get, numbers), *map(entry.params.get, ranking.differing)]
        for entry in ranking.entries
    ]
    own = ["status", *numbers]
    columns = own + [f"params/{name}" if name in own else name for name in ranking.differing]
    table = data_frame(rows, [entry.name for entry in ranking.entries], columns).rename_axis("run")
    table = table.astype(dict.fromkeys(numbers, float))
    table.attrs |= {"metric": ranking.metric, "direction": ranking.direction}
    if notes := list(filter(None, [*order_doubts(ranking), spellings_sentence(ranking)])):
        table.attrs["notes"] = notes
    return table


def _numbers(entry: Entry) -> dict[str, float | None]:
    return {
        "best": entry.best,
        "last": entry.score.last if entry.score else None,
        "duration": finite_or_none(run_seconds(entry.run)),
        "samples_per_sec": throughput(entry.training),
        "final": entry.value,
    }


def _loaded(given: Any) -> list[RunData]:
    items: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for item in items:
        if not isinstance(item, RunData | str | os.PathLike):
            raise ReportError(f"compare takes runs and the paths of runs, not {type(item).__name__}")
    runs: list[RunData] = []
    for are_loaded, some in itertools.groupby(items, lambda item: isinstance(item, RunData)):
        in_a_row = list(some)
        runs += in_a_row if are_loaded else Loader().load_all(map(Path, in_a_row))
    return runs
