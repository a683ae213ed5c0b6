"""Packs curves into the page within a size budget. static/series.js unpacks them."""

import base64
import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..analysis.curves import Curve
from ..analysis.thinning import share_out, thin
from ..analysis.timeline import attempt_steps, seconds_before
from ..model.mapped import mapped_fields
from ..model.run_data import Floats, RunData
from .epoch_axis import EpochAxis, epoch_axis, first_position


@dataclass(frozen=True)
class Budget:
    """What the series of one pool may take. A point takes about 14 bytes, or more if it has a band."""

    base_points: int
    points_per_part: int
    most_points: int
    most_bytes: int


_BUDGETS = {
    "metrics": Budget(80_000, 250, 400_000, 4_000_000),
    "ranks": Budget(20_000, 150, 200_000, 2_000_000),
    "steps": Budget(12_000, 0, 12_000, 500_000),
    "nodes": Budget(12_000, 100, 100_000, 1_500_000),
    "runs": Budget(40_000, 200, 330_000, 5_000_000),
}
# No part is thinned further than `_FEWEST_POINTS`, so a section adds no more parts than this to one pool.
MOST_PARTS = 6000
_FEWEST_POINTS = 16
_FEWEST_MAIN_POINTS = 2000  # of a whole main curve, however many others there are
_EXACT_UP_TO = 2000  # longer series are stored in 32 bits where that does not change the picture
_MANY_BYTES = 1_000_000  # are compressed in half the time, at the cost of 2% in size
_COUNTERS = ("step", "epoch", "time", "clock", "sample", "count", "spike")


@mapped_fields("axes", "value", "low", "high")
@dataclass
class Part:
    """One unbroken line: an attempt of the mean over ranks, of one rank or of one run."""

    axes: dict[str, Any]
    value: Floats
    low: Floats | None = None
    high: Floats | None = None
    member: int = -1  # the rank or run; -1 for all of them
    attempt: int = 0
    marks_breaks: bool = True  # False where a NaN only says that sampling paused
    keeps_jumps: bool = True  # False is quicker to thin: a spike keeps its height, but is drawn wider
    epochs: EpochAxis | None = None  # turns the stored epochs into places on their axis
    training: int | None = None  # where the run holds several
    start: dict[str, float] = field(default_factory=dict)  # where its attempt began on each axis, if known


def part_of(run: RunData, curve: Curve, member: int = -1) -> Part:
    """A curve as a line to draw, with the axes that are known for it."""
    axes: dict[str, Any] = {"epoch": curve.epoch, "time": curve.seconds}
    known = math.isfinite(curve.global_step[0]) and math.isfinite(curve.global_step[-1])
    if known or curve.per != "epoch":
        axes["step"] = curve.global_step if known else curve.step
    axes = {name: column for name, column in axes.items() if math.isfinite(column[-1])}
    part = Part(axes, curve.value, curve.low, curve.high, member, curve.attempt)
    part.epochs = epoch_axis(run, curve.attempt) if "epoch" in axes else None
    part.training = curve.training
    part.start = attempt_start(run, curve.attempt, axes.get("step"))
    return part


def attempt_start(run: RunData, attempt: int, step: Any) -> dict[str, float]:
    """Where a later attempt began, so that its restart is marked at one place however often each metric is logged."""

    def compute() -> dict[str, float]:
        start = {"time": seconds_before(run, attempt, run.attempts[attempt][0]), "epoch": first_position(run, attempt)}
        return {axis: round(place, 6) for axis, place in start.items() if place is not None}

    if attempt not in run.attempts or attempt == next(iter(run.attempts)):
        return {}
    start, steps = run.memo(("attempt start", attempt), compute), attempt_steps(run, attempt)
    # A metric may have a count of its own, such as tokens.
    if step is not None and len(step) and steps and steps[0][0] - 1 <= step[0] <= steps[0][-1] + 1:
        return start | {"step": int(steps[0][0])}
    return start


@dataclass
class Series:
    """The parts of one line, until they are packed."""

    pool: str
    parts: list[Part]
    fewest_points: int  # of each part


@dataclass
class Payload:
    """The series that a page's charts draw."""

    encoded: list[dict[str, Any]] = field(default_factory=list)
    _added: list[Series] = field(default_factory=list)

    def add(self, pool: str, parts: list[Part], is_main: bool = False) -> int:
        """Takes a series, and returns the number by which a chart's line refers to it."""
        self._added.append(Series(pool, parts, _FEWEST_MAIN_POINTS // len(parts) if is_main else 0))
        return len(self.encoded) + len(self._added) - 1

    def encode_added(self) -> None:
        """Thins and packs the series of one section. Those of one pool share its budget."""
        encoded = {
            pool: iter(_encode_pool([one for one in self._added if one.pool == pool], budget))
            for pool, budget in _BUDGETS.items()
        }
        self.encoded += [next(encoded[one.pool]) for one in self._added]
        self._added = []

    def discard_added(self) -> None:
        """Drops the series of a section that could not be built."""
        self._added = []


def _encode_pool(series: list[Series], budget: Budget) -> list[dict[str, Any]]:
    """How well points compress is known only afterwards, so a pool that comes out too large is thinned again."""
    lengths = [len(part.value) for one in series for part in one.parts]
    total = min(sum(lengths), budget.most_points, budget.base_points + budget.points_per_part * len(lengths))
    while True:
        points = share_out(lengths, total, _FEWEST_POINTS)
        encoded = [_encode(one.parts, max(points, one.fewest_points)) for one in series]
        size = sum(len(one["data"]) for one in encoded)
        if size <= budget.most_bytes or points <= _FEWEST_POINTS:
            return encoded
        total = int(0.9 * total * budget.most_bytes / size)


def _encode(parts: list[Part], points: int) -> dict[str, Any]:
    kept = [_kept_columns(part, points) for part in parts]
    thinned = any("mean" in columns for columns in kept)
    for columns in kept:
        if thinned and "mean" not in columns:
            columns |= {"mean": columns["value"], "count": np.isfinite(columns["value"]), "spike": _zeros(columns)}
    if any("low" in columns for columns in kept):
        for columns in kept:
            columns |= {name: columns.get(name, columns["value"]) for name in ("low", "high")}
    names = [name for name in kept[0] if all(name in columns for columns in kept)]
    joined = {name: np.concatenate([columns[name] for columns in kept], dtype=np.float64) for name in names}
    narrow = (len(joined["value"]) > _EXACT_UP_TO or thinned) and _fits_32_bits(joined["value"])
    packed = [(name, *_pack(name, column, narrow)) for name, column in joined.items()]
    starts = {str(part.attempt): part.start for part in parts if part.start and part.attempt != parts[0].attempt}
    counts_from_zero = all(part.epochs and part.epochs.first_printed == 0 for part in parts)
    return {
        **({"first_epoch": 0} if counts_from_zero else {}),
        **({"starts": starts} if starts else {}),
        "parts": [_describe(part, len(columns["value"])) for part, columns in zip(parts, kept, strict=True)],
        "columns": [[name, scale, column.itemsize] for name, scale, column in packed],
        "data": _compressed([column for *_, column in packed]),
    }


def _compressed(columns: list[Any]) -> str:
    # Bytes of equal significance go together, which is what lets floats compress.
    data = b"".join(column.view(np.uint8).reshape(len(column), -1).T.tobytes() for column in columns)
    return base64.b64encode(zlib.compress(data, 4 if len(data) > _MANY_BYTES else 6)).decode()


def _zeros(columns: dict[str, Any]) -> Floats:
    return np.zeros(len(columns["value"]))


def _describe(part: Part, kept: int) -> list[int]:
    broken = part.value[~np.isfinite(part.value)] if part.marks_breaks else part.value[:0]
    nans = int(np.count_nonzero(np.isnan(broken)))
    counts = [part.member, part.attempt, kept, len(part.value), nans, len(broken) - nans]
    return counts if part.training is None else [*counts, part.training]


def _kept_columns(part: Part, points: int) -> dict[str, Any]:
    band = {} if part.low is None or part.high is None else {"low": part.low, "high": part.high}
    columns = {**part.axes, "value": part.value, **band}
    step = part.axes.get("step")
    if step is not None and (step[1:] < step[:-1]).any():  # drawn in logged order, it would zigzag
        order = np.argsort(step, kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
    thinned = thin(columns["value"], points, part.keeps_jumps)
    rows = thinned.rows if thinned else np.arange(len(part.value))
    kept = {name: column[rows] for name, column in columns.items()}
    if part.epochs:
        kept["epoch"] = part.epochs.positions(columns["epoch"], columns.get("step"), rows)
    if thinned:
        kept |= {"mean": thinned.mean, "count": thinned.count, "spike": _zeros(kept)}
        kept["spike"][thinned.spikes] = 1
        if band:
            edges = np.append(0, rows[:-1] + 1)
            kept["low"] = np.fmin.reduceat(columns["low"], edges)
            kept["high"] = np.fmax.reduceat(columns["high"], edges)
    return kept


@np.errstate(over="ignore", invalid="ignore")
def _fits_32_bits(values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return True
    error = np.abs(finite.astype(np.float32) - finite)
    if (finite == np.floor(finite)).all():  # a count, such as of tokens, stays exact
        return not error.any()
    spread = np.ptp(finite)
    return bool((error <= 1e-7 * np.abs(finite)).all() and (spread == 0 or error.max() <= 1e-4 * spread))


@np.errstate(over="ignore", invalid="ignore")
def _pack(name: str, column: Floats, narrow: bool) -> tuple[float, Any]:
    """A scale above 0 means whole numbers, each stored as the difference from the one before."""
    if name not in _COUNTERS:
        return 0, column.astype("<f4" if narrow else "<f8")
    column = np.where(np.isfinite(column), column, 0)
    scale = 1.0
    if name in ("epoch", "time", "clock") and (column != np.floor(column)).any():
        scale = 10.0 ** min(6, max(2, 7 - math.ceil(math.log10(max(1e-6, np.abs(column).max())))))
    whole = np.rint(column * scale)
    return scale, np.concatenate([whole[:1], whole[1:] - whole[:-1]]).astype("<f8")
