"""The metric that a run is judged by where nobody names one."""

import re
from dataclasses import replace
from enum import IntEnum

from ..model import vocabulary
from ..model.names import (
    is_diagnostic,
    is_gauge,
    is_of_one_batch,
    is_reward,
    is_setting,
    meaning,
    telling_words,
    terms_of,
    words_of,
)
from ..model.run_data import RunData
from .pairs import BOOKKEEPING, Pair, candidates, in_crowds, is_total_loss, main_pairs, pairs_of, without_set

_LOSS_WORDS = {"loss", "losses"}
_YOLO_TASK = re.compile(r"\([MP]\)$")  # masks and poses: what such a model is for, though its boxes are scored too
_RARER = 4  # a score that is logged this many times less often than the loss is of no single batch


class Standing(IntEnum):
    """How well a metric speaks for a run, the best first."""

    TASK_SCORE = 0
    HELD_OUT_LOSS = 1
    OTHER_SCORE = 2  # of whole epochs, on data that the name does not tell
    TRAINING_LOSS = 3
    TRAINING_SCORE = 4
    UNKNOWN = 5
    # The rest are chosen only where a run has nothing else.
    EXTREME = 6  # or one validation batch, which is as much a matter of luck
    PART = 7  # of the loss, or of the model
    GAUGE = 8


def default_metric(run: RunData, loss_first: bool = False) -> str | None:
    """The task's own score where there is one, then the total loss.

    A run that our collectors recorded, or any with `loss_first`, keeps the choice of `loss_first_choice` unless that is
    of a kind that cannot speak for a run. Scripts and checks that rank such runs rely on it.
    """
    if run.printed_extras:  # a job's output that lies in one run's folder must not change how that run is judged
        own = {name: traces for name, traces in run.traces.items() if name not in run.printed_extras}
        logged = run.memo("without extras", lambda: replace(run, traces=own, printed_extras=set(), _memo={}))
        if (name := default_metric(logged, loss_first)) and not is_setting(name):
            return name
    kept = loss_first_choice(run) if run.is_recorded or loss_first else None
    if kept and standing(run, kept) <= Standing.UNKNOWN:
        return kept
    best = run.memo("best standing", lambda: _best_standing(run))
    if kept is None or is_setting(kept):
        return best
    return best if best and standing(run, best) < standing(run, kept) else kept


def loss_first_choice(run: RunData) -> str | None:
    """The validation loss, failing that another validation metric, and failing that the training loss."""

    def compute() -> str | None:
        names = candidates(run)
        names = [name for name in names if not terms_of(name) & vocabulary.COSTS]
        settled = {name for name in names if meaning(name).is_quality and terms_of(name) & vocabulary.SETTLED}
        others = [name for name in names if name not in settled]
        others = [name for name in others if meaning(name).is_quality or meaning(name).direction is None]
        chosen = [name for name in settled if meaning(name).split != "test"]
        chosen += [name for name in others if meaning(name).split == "val"]
        pairs = pairs_of(run, chosen or [name for name in others if meaning(name).quantity not in BOOKKEEPING])
        crowd = in_crowds([pair.quantity for pair in pairs])

        def order(pair: Pair) -> tuple[int, ...]:
            quantity = pair.quantity
            return not pair.val, quantity != "loss", quantity in crowd, not pair.train, quantity.count(" ")

        return min(pairs, key=order).scored[0] if pairs else None

    return run.memo("loss first choice", compute)


def standing(run: RunData, name: str) -> Standing:
    """What kind of metric this is, judged by its name and by what else the run logged."""
    plain = without_set(run, name)
    about, terms = run.meaning(name if run.stated_direction(name) else plain), terms_of(plain)
    is_held_out = about.split != "train"
    if not about.is_quality:
        return Standing.GAUGE if is_gauge(plain) else Standing.UNKNOWN
    if is_diagnostic(plain) or _is_part_of_loss(run, plain):
        return Standing.PART
    if terms & vocabulary.EXTREMES and not terms & vocabulary.NOT_EXTREMES:
        return Standing.EXTREME
    if is_held_out and is_of_one_batch(plain):
        return Standing.EXTREME
    if about.direction == "min" and _is_objective(plain):
        return Standing.HELD_OUT_LOSS if is_held_out else Standing.TRAINING_LOSS
    if is_held_out or is_reward(plain):
        return Standing.TASK_SCORE
    if _says_training(name) or is_of_one_batch(name):
        return Standing.TRAINING_SCORE
    if terms & vocabulary.OF_EVALUATIONS or name.startswith("metrics/") or _is_logged_with_validation(run, name):
        return Standing.TASK_SCORE
    return Standing.OTHER_SCORE if _is_of_whole_epochs(run, name) else Standing.TRAINING_SCORE


def _best_standing(run: RunData) -> str | None:
    pairs = main_pairs(run)
    if all(_count(run, name) == 1 for pair in pairs for name in pair.names):  # a fit with no curves, and its test
        tested = [name for name in candidates(run) if meaning(name).split == "test" and run.meaning(name).is_quality]
        pairs = [*pairs, *(Pair(meaning(name).quantity, val=name) for name in tested)]
    crowd = in_crowds([pair.quantity for pair in pairs])

    def order(pair: Pair) -> tuple[int, ...]:
        name = pair.scored[0]
        plain, is_of_task = _YOLO_TASK.subn("(B)", without_set(run, name))
        kind = standing(run, name)
        if kind >= Standing.UNKNOWN:  # nothing tells these apart, so the pairs' own order stands
            return (kind,)
        # The standard form of a score has the fewest words: `bbox_mAP` rather than `bbox_mAP_50`.
        words = [word for word in telling_words(plain) if word not in vocabulary.FILLERS]
        detail = len(words) + sum(word[-1].isdigit() and word.lstrip("acopt") != "1" for word in words)
        is_held_out = meaning(name).split != "train"
        merit = kind, not is_total_loss(plain), _preference(plain), pair.quantity in crowd
        return *merit, not is_held_out, detail, not is_of_task

    return min(pairs, key=order).scored[0] if pairs else None


def _preference(name: str) -> int:
    """The place of a score among `PREFERRED`."""
    terms = terms_of(name)
    if terms & vocabulary.LENIENT:
        return len(vocabulary.PREFERRED)
    if terms & vocabulary.LIKE_ACCURACY:
        terms |= {"accuracy"}
    places = (place for wanted in (terms, {"*"}) for place, words in enumerate(vocabulary.PREFERRED) if words & wanted)
    return next(places)


def _is_objective(name: str) -> bool:
    """Whether this is what training minimises, rather than a result such as `val_mae`."""
    terms = terms_of(name)
    if terms & _LOSS_WORDS or terms & vocabulary.LIKELIHOOD_LOSSES:
        return True
    return meaning(name).is_loss and not terms & vocabulary.REGRESSION_ERRORS


def _is_part_of_loss(run: RunData, name: str) -> bool:
    """`box_loss` is a part where there is a `cls_loss` or a `loss` on the same data. Alone, it is the whole."""
    if not terms_of(name) & _LOSS_WORDS or is_total_loss(name):
        return False

    def losses() -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for other in (without_set(run, one) for one in candidates(run)):
            if meaning(other).is_loss and terms_of(other) & _LOSS_WORDS and not terms_of(other) & vocabulary.EXTREMES:
                found.setdefault(meaning(other).split, set()).add(meaning(other).quantity)
        return found

    return len(run.memo("losses by split", losses).get(meaning(name).split, ())) > 1


def _says_training(name: str) -> bool:
    return any(vocabulary.SPLITS.get(word) == "train" for word in words_of(name))


def _is_of_whole_epochs(run: RunData, name: str) -> bool:
    """Whether a score is logged once an epoch, much less often than the loss, or with no loss at all."""
    loss = next((pair.train for pair in main_pairs(run)[:1] if pair.train and meaning(pair.train).is_loss), None)
    return run.traces[name][0].per == "epoch" or loss is None or _RARER * _count(run, name) <= _count(run, loss)


def _is_logged_with_validation(run: RunData, name: str) -> bool:
    """fastai's `accuracy` stands beside `train_loss` and `valid_loss`, and is measured with the second."""
    loss = next(iter(main_pairs(run)), Pair(""))
    if not (loss.train and loss.val) or _count(run, name) != _count(run, loss.val):
        return False
    return _says_training(loss.train) or _count(run, loss.train) > _count(run, name)


def _count(run: RunData, name: str) -> int:
    traces = run.traces[name]
    return sum(len(trace.value) for trace in traces if trace.rank == traces[0].rank)
