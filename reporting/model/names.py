"""What a metric's name says: training or validation, of which quantity, and whether more is better."""

import difflib
import functools
import re
from collections.abc import Collection, Container
from dataclasses import dataclass
from itertools import pairwise

from .errors import ReportError

_SPLITS = {"train": "train", "training": "train", "trn": "train", "test": "test"}
_SPLITS |= dict.fromkeys(["val", "valid", "validation", "eval", "evaluation", "dev"], "val")
_CADENCE = {"epoch", "step", "batch", "log"}
_LOSSES = {"loss", "losses", "nll", "crossentropy", "xent", "logloss", "mse", "mae", "rmse", "perplexity", "ppl"}
_LOSSES |= {"bce", "ce", "cost", "hinge", "huber", "squarederror", "absoluteerror"}
_NEITHER = {"scale", "std", "weight", "coeff", "coef"}  # as the last word of "loss_scale" or "reward_std"
_LOWER = _LOSSES | {"error", "err", "wer", "cer", "fid", "mape", "msle", "bpc", "bpb", "brier"}
_HIGHER = {"accuracy", "acc", "prec", "precision", "recall", "f1", "auc", "auroc", "auprc", "iou", "miou", "dice"}
_HIGHER |= {"bleu", "rouge", "reward", "return", "score", "map", "psnr", "ssim", "r2", "ndcg", "mrr", "top1", "top5"}
_SYNONYMS = {"acc": "accuracy", "err": "error", "ppl": "perplexity", "prec": "precision"}
_COSTS = {"duration", "time", "runtime", "latency", "seconds", "memory", "energy"}
_RATE = re.compile(r"per[_ ]?(sec|second|s)\b|throughput|/s(ec)?$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+|[^\W_a-zA-Z\d]+")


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


@functools.lru_cache(maxsize=2**17)
def meaning(name: str) -> Meaning:
    """Reads a metric's name word by word."""
    words = words_of(name)
    splits = [_SPLITS[word] for word in words if word in _SPLITS]
    rest = [word for word in words if word not in _SPLITS and word not in _CADENCE] or words
    stems = {*words, *(word.rstrip("0123456789") for word in words), *(word[:4] for word in words if word[:3] == "map")}
    stems |= {first + second for first, second in pairwise(words)}
    stems |= {"map"} if "mAP" in name else set()
    split = next((split for split in ("val", "test") if split in splits), "train")
    if _RATE.search(name):
        return Meaning(split, " ".join(rest), "max", False, False)
    if len(rest) > 1 and rest[-1] in _NEITHER and rest[-2] not in ("dice", "iou"):
        return Meaning(split, " ".join(rest), None, False, False)
    # Lower wins, so that a loss stays a loss in "dice_loss".
    quality = "min" if stems & _LOWER else "max" if stems & _HIGHER else None
    direction = quality or ("min" if stems & _COSTS else None)
    return Meaning(split, " ".join(rest), direction, bool(quality) and not stems & _COSTS, bool(stems & _LOSSES))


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
    return about.split, " ".join(_SYNONYMS.get(word, word) for word in about.quantity.split())


def own_spelling(name: str, known: Collection[str]) -> str | None:
    """Like `own_name`, but failing that another spelling of the metric, by epoch rather than by batch."""
    if found := own_name(name, known):
        return found
    wanted = measure(name)
    alike = (one for one in known if measure(one) == wanted) if wanted[0] else ()
    return min(alike, key=lambda one: (not {"step", "batch"}.isdisjoint(words_of(one)), len(one)), default=None)


def resolve(name: str, known: Collection[str]) -> str:
    """The metric that the user means, or an error with the closest names."""
    if found := own_name(name, known):
        return found
    close = difflib.get_close_matches(name, known, n=3, cutoff=0.3)
    raise ReportError(f"there is no metric {name!r}" + (f"; the closest are {', '.join(close)}" if close else ""))
