"""The loss went NaN or infinite, or exploded."""

from dataclasses import replace

import numpy as np

from ...model import units
from ...model.names import is_reward, meaning
from ...model.run_data import RunData
from ..changes import changes_before, right_after
from ..curves import Curve, curves
from ..headline import Standing, standing
from ..learning import int_or_none
from ..medians import median
from ..pairs import main_pairs
from ..progress import main_scores, names_opponent, place, progress
from ..summary import finite_or_none
from .evidence import Evidence
from .finding import SEVERITIES, Finding, NotChecked
from .hidden_nan import lasting_nan, observed_nan
from .origin import ADVICE, ADVICE_IF_RECOVERED, with_origin

LOOKS_FOR = "divergence"
EXPLODED = 10  # the loss ends this many times above its first values...
EXPLODED_AT_ONCE = 100  # ...or above its very first
SMALLEST_EXPLOSION = 1.0
COLLAPSED = 5  # or the training loss ends this many times above its low...
GAIN_LOST = 0.75  # ...having given back this share of what it gained
OPPONENT_SWING = 2  # the loss of one side of a GAN swings back, so it must pass its earlier high this many times
VALIDATION_ALLOWANCE = 10
WINDOW = 10  # values that make the start and the end
STRETCHES = 50
CALM = 3  # low values in a row, after which a spike has passed
MOST_LISTED = 100

_ADVICE_ON_OUTLIERS = (
    "Look at the validation samples with the highest loss, at their preprocessing, and at the running statistics of "
    "batch norm. Choose the checkpoint by the score, and not by this loss."
)


def check(run: RunData) -> list[Finding]:
    """Finds the first loss that stopped being finite, or a NaN that the loss hides, or else a loss that exploded."""
    curved = {name for name, traces in run.traces.items() if traces[0].per != "call" and "best" not in name.lower()}
    losses = [name for name in run.traces if name in curved and run.meaning(name).is_loss and meaning(name).is_quality]
    main = [name for pair in main_pairs(run) for name in (pair.train, pair.val) if name in curved]
    shown = _worst_not_finite(run, losses or main)
    if shown and shown.severity == "critical":
        return [shown]
    if found := [one for one in (lasting_nan(run), shown) if one and one.severity != "info"]:
        return found[:1]
    if other := observed_nan(run) or shown:
        return [other]
    if not losses:
        raise NotChecked("no loss was logged")
    if any(_improves(run, name) for name in main if is_reward(name) and meaning(name).direction == "max"):
        return []  # in reinforcement learning, losses grow with the rewards
    own = [name for name in main if name in losses][:2]
    return [_as_outliers(run, finding, name) for name in own if (finding := _exploded(run, name))][:1]


def _as_outliers(run: RunData, finding: Finding, name: str) -> Finding:
    """A few wild outputs can blow up the mean loss of a validation, although the model as a whole improves."""
    if meaning(name).split == "train":
        return finding
    scores = (progress(run, one) for one in main_scores(run) if standing(run, one) == Standing.TASK_SCORE)
    if not (improved := next((one for one in scores if one and one.ends_improved), None)):
        return finding
    title = f"{finding.title} But {improved.describe()}, so a few samples may account for it."
    return replace(finding, severity="warning", title=title, advice=_ADVICE_ON_OUTLIERS, seconds=None)


def _improves(run: RunData, name: str) -> bool:
    values = curves(run, name)[-1].value
    return bool(median(values[-_window(values) :]) > median(values[: _window(values)]))


def _window(values: np.ndarray) -> int:
    return min(WINDOW, len(values) // 10 + 1)


def _steps(curve: Curve, rows: np.ndarray) -> list[int]:
    steps = (int_or_none(curve.global_step[row]) for row in map(int, rows[:MOST_LISTED]))
    return [int(curve.step[row]) if step is None else step for row, step in zip(rows, steps, strict=False)]


def _worst_not_finite(run: RunData, names: list[str]) -> Finding | None:
    """Each quantity is judged by its most detailed curve, since one NaN batch spoils the mean of its whole epoch."""
    broken = {name: finding for name in names if (finding := _not_finite(run, name))}
    by_detail = sorted(broken, key=lambda name: (broken[name].severity != "info", len(curves(run, name)[-1].value)))
    finest = {(meaning(name).split, meaning(name).quantity): name for name in by_detail}.values()
    found = [finding for name, finding in broken.items() if name in finest]
    return min(found, key=lambda one: (SEVERITIES.index(one.severity), one.steps[0]), default=None)


def _not_finite(run: RunData, name: str) -> Finding | None:
    found = curves(run, name)
    curve = next((curve for curve in reversed(found) if not np.isfinite(curve.value).all()), None)
    if curve is None:
        return None
    rows = np.flatnonzero(~np.isfinite(curve.value))
    title = f"{name} became {'NaN' if np.isnan(curve.value[rows[0]]) else 'infinite'} {place(run, curve, rows[0])}"
    finding = Finding("diverged", "critical", "", ADVICE, steps=_steps(curve, rows), evidence=Evidence("metric", name))
    finding.attempt = curve.attempt
    if curve is not found[-1]:
        finding.severity, finding.title = "info", f"{title} of attempt {curve.attempt}; the last attempt is free of it."
    elif rows[-1] < len(curve.value) - 1:
        finding.severity, finding.advice = "warning", ADVICE_IF_RECOVERED
        verb = "is" if len(rows) == 1 else "are"
        finding.title = f"{title} and recovered; {len(rows):,} of its {len(curve.value):,} values {verb} not finite."
    else:
        finding.seconds = finite_or_none(float(curve.seconds[-1] - curve.seconds[rows[0]])) or None
        after = f", and the run went on for {units.duration(finding.seconds)}" if finding.seconds else ""
        finding.title = f"{title}{right_after(changes_before(run, curve, int(rows[0])))}{after}."
    if curve is not found[-1]:
        return finding
    # Only a loss logged at the very step can tell the loss from the backward pass.
    steps = curve.global_step[: rows[0] + 1]
    is_every_step = curve.per == "step" and (len(steps) == 1 or steps[-1] - steps[-2] <= 1)
    return with_origin(run, finding, float(steps[-1] - 1) if is_every_step else None)


def _exploded(run: RunData, name: str) -> Finding | None:
    found = curves(run, name)
    first, curve = found[0].value, found[-1]
    start = max(abs(first[0]), abs(median(first[: _window(first)])))
    limit = max(SMALLEST_EXPLOSION, min(EXPLODED * start, EXPLODED_AT_ONCE * abs(first[0]) or np.inf))
    # Medians of stretches, so that one lucky or unlucky batch is neither the low nor the end.
    width = max(_window(curve.value), len(curve.value) // STRETCHES)
    levels = median(curve.value[len(curve.value) % width :].reshape(-1, width), axis=1)
    low, end = levels.min(), median(curve.value[-_window(curve.value) :])
    origin = f"{units.value(start)} at the start"
    if meaning(name).split != "train" and main_pairs(run)[0].train:
        limit *= VALIDATION_ALLOWANCE  # a validation loss can grow tenfold by overfitting alone
    if end <= limit:
        # A model that blows up often ends at chance, where it began.
        limit, origin = max(COLLAPSED * low, low + GAIN_LOST * (start - low)), f"a low of {units.value(low)}"
        if names_opponent(name):
            limit = max(limit, OPPONENT_SWING * max(start, levels[: levels.argmin() + 1].max()))
        if meaning(name).split != "train" or not 0 < low < start / COLLAPSED or min(end, levels[-1]) <= limit:
            return None
    # An earlier spike that passed is not the onset.
    calm = np.flatnonzero(np.convolve(curve.value <= limit / 2, np.ones(CALM))[: len(curve.value)] == CALM)
    rows = np.flatnonzero(curve.value > limit)
    rows = rows[rows > calm[calm < rows[-1]].max(initial=-1)]
    title = f"{name} exploded {place(run, curve, rows[0])}, from {origin} to {units.value(end)}"
    title += f"{right_after(changes_before(run, curve, int(rows[0])))}."
    seconds = finite_or_none(float(curve.seconds[-1] - curve.seconds[rows[0]])) or None
    steps = _steps(curve, rows)
    finding = Finding(
        "diverged",
        "critical",
        title,
        ADVICE,
        seconds,
        steps=steps,
        attempt=curve.attempt,
        evidence=Evidence("metric", name),
    )
    return with_origin(run, finding, None)
