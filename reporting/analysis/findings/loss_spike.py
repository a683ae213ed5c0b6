"""The loss jumped far above its level. It is a note if it healed, or if the jump looks meant."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...model import units
from ...model.names import meaning
from ...model.run_data import Floats, RunData
from ..changes import Change, advice_on, changes_before, right_after
from ..curves import Curve
from ..medians import median
from ..progress import (
    attempt_at,
    blocks,
    finite_curve,
    loss_need_not_fall,
    main_losses,
    main_scores,
    place,
    scatter,
    step_at,
)
from ..summary import finite_or_none
from .evidence import Evidence
from .finding import Finding, NotChecked

LOOKS_FOR = "loss spikes"
FEWEST_VALUES = 10
BLOCK = 5  # values, whose median is the level there
MOST_BLOCKS = 4000
BLOCKS_BEFORE = 4  # that give the level and the noise before a jump
JUMP_OF_LEVEL = 0.5
JUMP_OF_GAIN = 0.25  # of all that the loss had fallen: near zero, every hard batch doubles it
JUMP_OF_NOISE = 4.0  # times the largest rise among the values before
NEIGHBOURS = 50  # values on either side, whose noise a jump of a value or two is held against
BRIEF_OF_NOISE = 10.0
BRIEF_OF_GAIN = 0.5
MOST_SPIKES = 30  # that are looked at, the highest and the last
MOST_LONE_VALUES = 3  # more single high values than this are the noise of small batches
LEFT_OF_LEVEL = 0.1  # it has healed once it is within this share of its level before...
LEFT_OF_GAIN = 0.1  # ...or this share of what it had gained
FEWEST_AFTER = {"step": 10, "epoch": 3}  # values, to say that it did not come back
LOST_SOME, LOST_HALF, LOST_MOST = 0.35, 0.5, 0.75  # of what it had gained
SHIFT_OF_NOISE = 5.0  # standard errors
BLEW_UP = 2.0  # times the loss at the start: far worse than an untrained model
SCAR_OF_PEAK = 0.2  # new classes raise a loss as high, but it then falls much further
RAMP_VALUES = 20  # after a jump, by which an accident has reached its level
RELEARNED = 0.1  # of what is left of the jump, regained in the later part of the run

_LOOK_AT_DATA = "Look at the batches of that step for bad values or labels, clip gradients, or lower the learning rate."


@dataclass
class Spike:
    """One jump of the loss, and what became of it."""

    row: int
    before: float
    peak: float
    gain: float  # how far the loss had fallen until then
    healed_row: int | None
    end: float


def check(run: RunData) -> list[Finding]:
    """Finds the jump that did lasting harm, or else the highest one."""
    losses = main_losses(run)
    if not losses:
        raise NotChecked("no loss was logged")
    if loss_need_not_fall(run):
        raise NotChecked("the loss of a GAN or of reinforcement learning need not fall")
    name = losses[0][0] or losses[0][1] or ""
    curve = finite_curve(run, name)
    if len(curve.value) < FEWEST_VALUES:
        raise NotChecked("too few values of the loss were logged")
    spikes = [spike for spike in _spikes(curve.value) if _stands_out(curve.value, spike)]
    lone = [spike for spike in spikes if spike.healed_row is not None and spike.healed_row - spike.row <= 1]
    if len(lone) > MOST_LONE_VALUES:
        spikes = [spike for spike in spikes if spike not in lone]
    for spike in spikes:
        if spike.healed_row is None and _did_harm(run, curve, spike, changes_before(run, curve, spike.row)):
            return [_finding(run, name, curve, spike, [], is_harmful=True)]
    if not spikes:
        return []
    highest = max(spikes, key=lambda spike: (spike.healed_row is None, spike.peak - spike.before))
    return [_finding(run, name, curve, highest, [spike for spike in spikes if spike is not highest], is_harmful=False)]


def _spikes(values: Floats) -> list[Spike]:
    """The jumps in order. Blocks of values are screened first, so that a long run costs one pass."""
    width = max(BLOCK, len(values) // MOST_BLOCKS) if len(values) >= 8 * BLOCK else 2
    rows = blocks(values, width)
    levels, highs = median(rows, axis=1), rows.max(axis=1)

    def earlier(series: Floats) -> Floats:
        """For each block, those before it. The nearest is left out, since a jump may have begun in it."""
        padded = np.concatenate([np.full(BLOCKS_BEFORE + 1, series[0]), series])
        return sliding_window_view(padded, BLOCKS_BEFORE)[: len(series)]

    before = median(earlier(levels)[:, -3:], axis=1)
    # The second largest rise, so that neither the steep start nor one earlier spike passes for noise.
    noise = np.sort(earlier(highs - levels), axis=1)[:, -2]
    gain = np.maximum(median(values[: min(3, width)]) - before, 0)
    needed = np.max([JUMP_OF_LEVEL * np.abs(before), JUMP_OF_GAIN * gain, JUMP_OF_NOISE * noise], axis=0)
    jumped = (highs - before > needed) & (needed > 0)
    jumped[:2] = False
    onsets = np.flatnonzero(jumped[1:] & ~jumped[:-1]) + 1
    chosen = {*onsets[np.argsort(before[onsets] - highs[onsets])[:MOST_SPIKES]], *onsets[-MOST_SPIKES // 3 :]}
    spikes: list[Spike] = []
    offset = len(values) % width
    lasting = sliding_window_view(np.pad(levels, (0, 2), "edge"), 3).max(axis=1)
    for block in sorted(chosen):
        row = offset + block * width + int(np.argmax(rows[block] > before[block] + needed[block]))
        if spikes and row < (spikes[-1].healed_row or 0):
            continue
        # It has healed where three blocks in a row are back; a few lucky batches are not enough.
        level = float(median(values[max(0, row - 2 * min(width, 50)) : row]))
        level = min(level, float(before[block]))
        limit = level + max(LEFT_OF_LEVEL * abs(level), LEFT_OF_GAIN * gain[block], noise[block])
        back = np.flatnonzero(lasting[block + 1 :] <= limit)
        healed_row = None
        if len(back):
            healed_row = _first_back(values[: offset + (block + back[0] + 2) * width], row, limit)
        after = values[row:healed_row]
        end = float(median(after[-max(min(3, width), min(len(after) // 5, 10 * width)) :]))
        spikes.append(Spike(row, level, float(after.max()), float(gain[block]), healed_row, end))
    return spikes


def _first_back(values: Floats, row: int, limit: float) -> int:
    """The row from which the values are mostly within the limit again."""
    return row + 1 + int(np.cumsum(np.where(values[row:-1] > limit, 1, -1)).argmax())


def _stands_out(values: Floats, spike: Spike) -> bool:
    """Whether a jump is more than one of the hard batches that its neighbourhood is full of."""
    earlier = values[max(0, spike.row - NEIGHBOURS) : spike.row]
    later = values[spike.healed_row :][:NEIGHBOURS] if spike.healed_row else earlier
    noise = max(scatter(earlier[len(earlier) // 2 :]), scatter(later))
    is_brief = median(values[spike.row : spike.row + BLOCK]) - spike.before < 3 * noise
    return bool(not is_brief or spike.peak - spike.before > max(BRIEF_OF_NOISE * noise, BRIEF_OF_GAIN * spike.gain))


def _did_harm(run: RunData, curve: Curve, spike: Spike, changes: list[Change]) -> bool:
    """Tells an accident from a harder task, a stronger augmentation or the next cycle of a schedule."""
    after = curve.value[spike.row :]
    if len(after) < FEWEST_AFTER.get(curve.per, 3):
        return False
    validation_suffered = _validation_suffered(run, curve, spike.row)
    if validation_suffered is False:
        return False
    lost = (spike.end - spike.before) / max(spike.gain, JUMP_OF_LEVEL * abs(spike.before))
    rate = next((change for change in changes if change.kind == "rate"), None)
    if rate and rate.is_new_high:
        return True
    if not _has_shifted(curve.value, spike.row):
        return False
    blew_up = spike.peak > BLEW_UP * abs(spike.before + spike.gain)
    if blew_up and validation_suffered and lost >= LOST_SOME:
        return True
    if _learns_again(after, spike):
        return False
    if rate:
        return lost >= LOST_MOST
    if validation_suffered:
        return lost >= LOST_HALF
    # With the training loss alone: it stayed up, or it blew up and kept a scar.
    stayed_up = spike.end - spike.before > (median(after[:BLOCK]) - spike.before) / 2
    is_scarred = blew_up and lost >= LOST_SOME and spike.end > SCAR_OF_PEAK * spike.peak
    is_ramp = curve.per == "step" and not blew_up and _goes_on_climbing(after)
    return bool((stayed_up and lost >= LOST_MOST and not is_ramp) or is_scarred)


def _goes_on_climbing(after: Floats) -> bool:
    """Whether the loss reaches its new level only gradually and then holds it, as when a term of it is phased in."""
    first, rest = after[:RAMP_VALUES], after[RAMP_VALUES:]
    if len(rest) < 3 * RAMP_VALUES:
        return False
    middle, last = (float(median(third)) for third in np.array_split(rest, 3)[1:])
    margin = SHIFT_OF_NOISE * scatter(rest) / np.sqrt(RAMP_VALUES)
    return bool(middle - median(first) > margin > last - middle)


def _has_shifted(values: Floats, row: int) -> bool:
    """Whether the end lies above the values before the jump by more than a lucky stretch before it explains."""
    earlier, tail = values[max(0, row - BLOCKS_BEFORE * BLOCK) : row], values[row:][-NEIGHBOURS:]
    earlier, tail = earlier[len(earlier) // 4 :], tail[len(tail) // 3 :]
    error = max(scatter(earlier), scatter(tail)) * np.sqrt(1 / len(earlier) + 1 / len(tail))
    return bool(median(tail) - median(earlier) > SHIFT_OF_NOISE * error)


def _learns_again(after: Floats, spike: Spike) -> bool:
    """Whether the loss goes on falling once the jump itself has passed."""
    third = max(1, len(after) // 3)
    fall = float(median(after[-2 * third : -third]) - median(after[-third:]))
    return fall > max(RELEARNED * (spike.end - spike.before), 3 * scatter(after[-third:]) * np.sqrt(2 / third))


def _validation_suffered(run: RunData, curve: Curve, row: int) -> bool | None:
    """Whether validation ends clearly worse than it was before the jump, or None if that is not known."""
    train, val = main_losses(run)[0]
    for name in [val if train else None, *main_scores(run)]:
        if name is None or meaning(name).split == "train" or not len((other := finite_curve(run, name)).value):
            continue
        axes = ("global_step", "epoch", "time", *(["step"] if other.per == curve.per else []))
        axis = next((one for one in axes if np.isfinite(getattr(other, one)[0] + getattr(curve, one)[row])), None)
        count = int(np.searchsorted(getattr(other, axis), getattr(curve, axis)[row])) if axis else 0
        if 0 < count < len(other.value):
            badness = other.value * (1 if run.meaning(name).is_loss else -1)
            then = badness[max(0, count - 2) : count].min()
            return bool(badness[count:][-2:].min() - then > LEFT_OF_LEVEL * abs(then))
    return None


def _finding(run: RunData, name: str, curve: Curve, spike: Spike, others: list[Spike], is_harmful: bool) -> Finding:
    changes = changes_before(run, curve, spike.row)
    before, peak, end = units.values([spike.before, spike.peak, spike.end])
    advice = advice_on(changes) or _LOOK_AT_DATA
    if is_harmful:
        outcome = f"never came back to its best: it ended at {end}"
        advice += " Resume from a checkpoint before that step."
    elif spike.healed_row is None:
        outcome = f"was at {end} in the end"
        advice = f"That is no fault if the data, the task or the schedule was meant to change there. If not: {advice}"
    else:
        took = int(curve.step[spike.healed_row] - curve.step[spike.row])
        outcome = f"recovered within {units.count(took, 'epoch' if curve.per == 'epoch' else 'step')}"
        advice = f"It healed, so nothing needs to change unless spikes grow or multiply. If they do: {advice}"
    title = f"{name} rose from {before} to {peak} {place(run, curve, spike.row)}{right_after(changes)}, and {outcome}."
    if others:
        title += f" It also jumped {units.listing([place(run, curve, other.row) for other in others], 2)}."
    return Finding(
        "loss_spike",
        "warning" if is_harmful else "info",
        title,
        advice,
        finite_or_none(float(curve.seconds[-1] - curve.seconds[spike.row])) or None if is_harmful else None,
        steps=[step_at(curve, one.row) for one in (spike, *others)],
        attempt=attempt_at(run, name, int(curve.step[spike.row])),
        evidence=Evidence("metric", name),
        explains=("collapsed", "not_learning") if is_harmful else (),
        precedes=("overfitting",) if is_harmful else (),
        as_symptom=f"{name} peaked at {peak}.",
    )
