"""Whether a classifier does no better than guessing, which makes its loss the logarithm of its class count."""

import math
import re
from dataclasses import dataclass

from collectors.store.schema import MODEL_CONFIG

from ..model.names import meaning
from ..model.run_data import RunData
from .params import typed_params
from .progress import main_scores, progress

# From about 7 on, every loss is close to the logarithm of some count, so with nothing else to go by only these count.
COMMON_COUNTS = (2, 3, 4, 5, 10, 100, 1000)
BELOW = 0.005  # guessing cannot beat the logarithm, but for noise...
ABOVE = 0.02  # ...and untrained weights add a little to it
CONFIRMED_BELOW = 0.03  # where the accuracy or a parameter agrees; classes are seldom quite balanced
CONFIRMED_ABOVE = 0.08
SCATTER = 0.05  # of the loss: a guess costs every batch nearly the same
LUCKY_ACCURACY = 0.1  # above one in the class count, but at most twice that
LOW_ACCURACY = 0.2  # where the count is unknown: a higher accuracy may be a fair result on a hard task

_COUNT = re.compile(r"(^|[/._])((n|num|nb)_?(class(es)?|labels)|nc|vocab_size)$", re.IGNORECASE)
_OTHER_LOSS = re.compile(r"mse|mae|squared|absolute|huber|hinge|l1|l2|perplexity|ppl|dice|box|recon")


@dataclass
class Chance:
    """The evidence that a classifier is guessing."""

    text: str  # to follow the loss's value
    count: int | None  # of classes
    is_confirmed: bool  # by the accuracy or a parameter, and not by the loss's value alone


def guessing(run: RunData, metric: str, level: float, noise: float) -> Chance | None:
    """The evidence that a loss at this level is that of guessing, if it is convincing."""
    if not math.log(2) * (1 - CONFIRMED_BELOW) < level < 20 or _OTHER_LOSS.search(meaning(metric).quantity):
        return None
    name, accuracy = _accuracy(run)
    given = _class_counts(run, level)
    confirmed = accuracy is not None or bool(given)
    below, above = (CONFIRMED_BELOW, CONFIRMED_ABOVE) if confirmed else (BELOW, ABOVE)
    count = next((one for one in given or COMMON_COUNTS if -below <= level / math.log(one) - 1 <= above), None)
    if accuracy is not None:
        chance = 1 / count if count else math.exp(-level)
        if accuracy > min(2 * chance, chance + LUCKY_ACCURACY):
            return None
        if count is None and accuracy < LOW_ACCURACY and not given:
            return Chance(f"and {name} is no better than guessing", None, True)
    if count is None or (not confirmed and noise > SCATTER * level):
        return None
    return Chance(f"which is ln {count}: it is guessing among {count:,} classes", count, confirmed)


def _accuracy(run: RunData) -> tuple[str, float | None]:
    """The main accuracy's name, and its level at the end as a share."""
    for name in main_scores(run):
        words = set(meaning(name).quantity.split())
        is_accuracy = words & {"accuracy", "acc", "acc1", "top1"} and not words & {"top5", "5", "k"}
        if is_accuracy and (found := progress(run, name)):
            return name, found.end / 100 if found.best > 1 else found.end
    return "", None


def _class_counts(run: RunData, level: float) -> list[int]:
    """A model's config has a vocabulary whatever the task is, so its counts are taken only where they fit the loss."""
    counts = {name: value for name, value in typed_params(run).items() if _COUNT.search(name)}
    return [
        count
        for name, count in counts.items()
        if isinstance(count, int) and count > 1
        if not name.startswith(MODEL_CONFIG) or -CONFIRMED_BELOW <= level / math.log(count) - 1 <= CONFIRMED_ABOVE
    ]
