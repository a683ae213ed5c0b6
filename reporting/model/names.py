"""What a metric's name says: training or validation, of which quantity, and whether more is better."""

import difflib
import functools
import re
from collections.abc import Collection, Container
from dataclasses import dataclass, replace
from itertools import pairwise

from . import vocabulary
from .errors import ReportError

PRINTED = "printed/"  # before a name from a console's text that clashes with a logged one
_RATE = re.compile(r"per[_ ]?(sec|second|s)\b|throughput|/s(ec)?$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+|[^\W_a-zA-Z\d]+")
_MIXED_CASE = re.compile(r"(mAP|m?IoU|\b[ma]Acc|mDice|nDCG|chrF|rougeL(sum)?|AP[sml]|p?lDDT)(?![a-z])")
_COCO_RANGE = re.compile(r"(?<=map)[_@ ]?\[?(0?\.50?|50)[-:_](0?\.)?95\]?(\(B\))?")
_LOADER = re.compile(r"/dataloader_idx_\d+$")
_NEGATED = re.compile(r"\b(neg|negative)\b")
_RETURN = re.compile(r"reward|return|(?<![a-z])rew(?![a-z])|eprew", re.IGNORECASE)
_ONE_BATCH = re.compile(r"(?<!multi )(?<!one )(?<!\bn )(?<!\d )\b(step|batch)\b")  # and not `multi_step_mse`
_MONITOR_RETURN = "r"  # as Gym's and Stable-Baselines3's monitors name an episode's return


@dataclass(frozen=True)
class Meaning:
    """What can be told from a metric's name."""

    split: str  # "train", "val" or "test"; a name that does not say is taken for training
    quantity: str  # equal for `loss`, `epoch/val_loss` and `Loss/train`
    direction: str | None  # "min" or "max"
    is_quality: bool  # about the model, not about speed
    is_loss: bool


def words_of(name: str) -> list[str]:
    """A name's words in lower case, however they are joined: `randomSeed` and `random_seed` have the same."""
    return [word.lower() for word in _WORD.findall(name)]


def telling_words(name: str) -> list[str]:
    """The words that say what is measured. `val/mAP50-95(B)` has only `map`, since that range is its standard one."""
    plain = _COCO_RANGE.sub("", _MIXED_CASE.sub(lambda found: f" {found[0].lower()}", name))
    words = words_of(plain.replace("@", " at "))
    return [word for word in words if word not in vocabulary.SPLITS and word not in vocabulary.CADENCE]


@functools.lru_cache(maxsize=2**17)
def terms_of(name: str) -> frozenset[str]:
    """The entries of the vocabulary that a name holds."""
    spellings = [words_of(name.replace("@", " at "))]
    if not name.islower():  # `val_mIoU` falls into odd words, while Keras's `mean_io_u` has to be put together
        spellings.append(telling_words(name))
    terms: set[str] = set()
    for words in spellings:
        terms.update(words, map("".join, pairwise(words)), map("".join, zip(words, words[1:], words[2:], strict=False)))
    return vocabulary.TERMS & (terms | {term.rstrip("0123456789") for term in terms})


@functools.lru_cache(maxsize=2**17)
def meaning(name: str) -> Meaning:
    """Reads a metric's name word by word."""
    words, terms = words_of(name), terms_of(name)
    splits = [vocabulary.SPLITS[word] for word in words if word in vocabulary.SPLITS]
    split = next((split for split in ("val", "test") if split in splits), "train")
    rest = [word for word in words if word not in vocabulary.SPLITS and word not in vocabulary.CADENCE] or words
    quantity = " ".join(rest)
    if _RATE.search(name):
        return Meaning(split, quantity, "max", False, False)
    if _is_about_a_metric(rest):
        return Meaning(split, quantity, None, False, False)
    is_cost = bool(terms & vocabulary.COSTS) and not terms & vocabulary.PREDICTION_ERRORS
    quality = None if is_machine_reading(name) else _quality_direction(name, quantity)
    is_loss = quality == "min" and bool(terms & vocabulary.LOSSES)
    return Meaning(split, quantity, quality or ("min" if is_cost else None), bool(quality) and not is_cost, is_loss)


def with_direction(name: str, direction: str) -> Meaning:
    """A name's meaning once its direction has been stated. That makes it a score, unless it is known to be none."""
    about = meaning(name)
    is_score = about.is_quality or not (about.direction or is_gauge(name) or _is_about_a_metric(about.quantity.split()))
    return replace(about, direction=direction, is_quality=is_score, is_loss=about.is_loss and direction == "min")


def _is_about_a_metric(words: list[str]) -> bool:
    """As `loss_scale`, `std_reward` and `num_errors` are. `dice_coef` is a score itself."""
    if len(words) < 2 or words[-2] == "explained":
        return False
    if words[-1] in ("coef", "coeff") and words[-2] in vocabulary.HIGHER - vocabulary.PREFERRED[0]:
        return False
    return words[-1] in vocabulary.ABOUT_A_METRIC or words[0] in ("std", "num") or words[-2:] == ["grad", "norm"]


def _quality_direction(name: str, quantity: str) -> str | None:
    terms = terms_of(name)
    is_negated = bool(_NEGATED.search(quantity))
    # Lower wins, so that a loss stays a loss in "dice_loss".
    if terms & vocabulary.LOSSES or terms & vocabulary.LOWER or terms & vocabulary.LIKELIHOOD_LOSSES:
        is_scorer = "neg_mean_" in name or "neg_root_" in name or "neg_log_loss" in name  # scikit-learn's
        return "max" if is_scorer else "min"
    if "loglikelihood" in terms and is_negated:
        return "min"
    if terms & vocabulary.LOOK_ALIKES:
        return None
    return "max" if terms & vocabulary.HIGHER or name == _MONITOR_RETURN else None


def is_machine_reading(name: str) -> bool:
    """Whether a tracker logged this about the machine or about itself, as `system/cpu_utilization_percentage`."""
    return name.lower().startswith(vocabulary.MACHINE_PREFIXES)


def is_setting(name: str) -> bool:
    """Whether this is a learning rate or the like, or a reading of the machine: never a result."""
    return is_machine_reading(name) or (not meaning(name).is_quality and bool(terms_of(name) & vocabulary.SCHEDULES))


def is_vague(name: str) -> bool:
    """Whether the name gives no direction, or gives one only by a word such as `score`."""
    direction, words = meaning(name).direction, terms_of(name) & vocabulary.HIGHER
    return direction is None or (direction == "max" and bool(words) and words <= vocabulary.VAGUE)


def is_gauge(name: str) -> bool:
    """Whether a name that is no score is a setting, or a counter or a norm of the training."""
    is_counter = bool(terms_of(name) & vocabulary.GAUGES - vocabulary.CADENCE)
    return is_setting(name) or (is_counter and meaning(name).split == "train")


def is_diagnostic(name: str) -> bool:
    """Whether this shows how one part of a model or of its objective is doing, as a discriminator's `d_acc` does."""
    about = meaning(name)
    return bool(terms_of(name) & vocabulary.DIAGNOSTICS) or (about.quantity.startswith("d ") and not about.is_loss)


def is_reward(name: str) -> bool:
    """Whether this is a reward or a return."""
    return name == _MONITOR_RETURN or (bool(_RETURN.search(name)) and not meaning(name).is_loss)


def is_of_one_batch(name: str) -> bool:
    """Whether the name says that each value is one batch's, as `val_loss_step` does."""
    return bool(_ONE_BATCH.search(" ".join(words_of(name))))


def without_loader(name: str) -> str:
    """A name without what Lightning adds where there are several validation sets."""
    return _LOADER.sub("", name)


def check_direction(direction: str | None) -> None:
    """Raises unless the direction is "min", "max" or None."""
    if direction not in (None, "min", "max"):
        raise ReportError(f"direction must be 'min' or 'max', not {direction!r}")


def own_name(name: str, known: Container[str]) -> str | None:
    """Keras's `epoch/val_loss` and another tool's `val_loss` are the same thing."""
    return next((one for one in (name, f"epoch/{name}", name.removeprefix("epoch/")) if one in known), None)


def measure(name: str) -> tuple[str, str]:
    """Equal for the spellings of one metric, such as `val_loss`, `eval_loss` and `Loss/valid`."""
    about = meaning(name)
    if not about.is_quality and (about.split != "val" or about.direction):
        return "", name  # `epoch/duration` is not `train/duration`
    if name.startswith("metrics/mAP") and telling_words(name) == ["metrics", "map"]:
        return about.split, "metrics map"  # YOLO's releases spell it differently
    return about.split, " ".join(vocabulary.SYNONYMS.get(word, word) for word in about.quantity.split())


def own_spelling(name: str, known: Collection[str]) -> str | None:
    """Like `own_name`, but failing that another spelling of the metric, by epoch rather than by batch."""
    if found := own_name(name, known):
        return found
    wanted = measure(name)
    alike = (one for one in known if measure(one) == wanted) if wanted[0] else ()
    return min(alike, key=lambda one: (is_of_one_batch(one), len(one)), default=None)


def resolve(name: str, known: Collection[str]) -> str:
    """The metric that the user means, or an error with the closest names."""
    if found := own_name(name, known):
        return found
    close = difflib.get_close_matches(name, known, n=3, cutoff=0.3)
    raise ReportError(f"there is no metric {name!r}" + (f"; the closest are {', '.join(close)}" if close else ""))
