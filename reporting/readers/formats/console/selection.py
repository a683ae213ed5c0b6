"""Decides which of the named numbers in a text are curves, and whether the text is a training's output at all."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ....model.names import meaning, words_of
from ....model.run_data import Floats, Ints
from ....model.vocabulary import SPLITS
from .layout import Kind
from .scan import Scan

# Servers and builds have errors, costs and scores too, but none of these.
_OF_LEARNING = re.compile(
    r"loss|\b(?:acc\d*|accuracy|ppl|perplexity|nll|r?mse|mae|reward|episodic return"
    r"|auc|bleu|m?iou|dice|psnr|wer|f1|top1|elbo|bp[bc])\b"
)
_OF_NETWORKS = re.compile(r"\b(?:packets?|pkt|frames?|signal|data|path|stop|profit) loss|lossless|lossy|\bgloss")
_OF_TRAINING = {"lr", "learning", "grad", "gnorm", "mfu", "tflops"}
_LEAST_LINES = 3  # a shape that is seen less often may be chance
_LEAST_UNCOUNTED_LINES = 5


@dataclass
class Printed:
    """One name's values in lines of one kind, in the order of the log."""

    name: str
    kind: Kind
    lines: Ints
    values: Floats
    examples: dict[int, str]
    unreadable: int

    def only(self, kept: np.ndarray) -> "Printed":
        """The same with some of its values."""
        return replace(self, lines=self.lines[kept], values=self.values[kept])

    def example(self) -> str:
        """One of its lines, if possible one whose value is still among them."""
        numbers = np.array(sorted(self.examples))
        return self.examples[int(numbers[np.argmax(np.isin(numbers, self.lines))])].strip()


def select(scan: Scan) -> list[Printed]:
    """The series that are no settings and no passing remarks. It takes them out of the scan, to save memory."""
    found = []
    for name, kind in list(scan.series):
        series = scan.series.pop((name, kind))
        lines = np.concatenate(series.lines)
        order = np.argsort(lines, kind="stable")
        values = np.concatenate(series.values)[order]
        found.append(Printed(name, kind, lines[order], values, series.examples, series.unreadable))
    counted = (one for one in found if _is_counted(one.kind) and len(one.lines) > 1 and meaning(one.name).is_quality)
    start = min((int(one.lines[0]) for one in counted), default=-1)
    # Values are kept for the company that they are printed in.
    telling = np.zeros(scan.line_count + 1, bool)
    for one in found:
        is_a_result = _is_counted(one.kind) or (one.kind.evaluates and one.lines[-1:].sum() > start)
        one = one if is_a_result else one.only(one.lines > start)
        if len(one.lines) and _tells_of_training(one, start):
            telling[one.lines] = True
    kept = (one.only(telling[one.lines]) for one in found)
    return [one for one in kept if len(one.lines)]


def _is_counted(kind: Kind) -> bool:
    return bool(kind.counter) or kind.has_epoch


def _tells_of_training(one: Printed, start: int) -> bool:
    """`start` is the line at which the counted values begin, or -1."""
    about, is_repeated = meaning(one.name), len(one.lines) >= _LEAST_LINES
    if about.is_quality:
        if _is_counted(one.kind):
            return is_repeated or one.lines[-1] >= start or _is_of_learning(one.name)
        is_result = one.kind.evaluates or start >= 0
        return (_is_of_learning(one.name) and (is_result or len(one.lines) > 1)) or one.kind.evaluates
    is_known = about.direction or not _OF_TRAINING.isdisjoint(words_of(one.name)) or _names_its_data(one.name)
    return is_repeated and _is_counted(one.kind) and bool(is_known)


def _names_its_data(name: str) -> bool:
    """`Train-SmoothL1` is a metric, though no known one. `Training on` is a remark."""
    return " " not in name and not SPLITS.keys().isdisjoint(words_of(name))


def _is_of_learning(name: str) -> bool:
    words = " ".join(words_of(name))
    return bool(_OF_LEARNING.search(words)) and not _OF_NETWORKS.search(words)


def is_training(scan: Scan, found: list[Printed], is_expected: bool) -> bool:
    """Whether some measure of a model is printed again and again. Less will do for a log that `is_expected` to."""
    has_epochs = any(kind.style == "heading" for kind in scan.labels)
    for one in found:
        is_counted = _is_counted(one.kind) or has_epochs
        if not meaning(one.name).is_quality:
            continue
        if not (_is_of_learning(one.name) or one.kind.has_epoch or one.kind.counter == "episode"):
            continue
        if is_expected and is_counted and (len(one.lines) > 1 or one.kind.style == "keras"):
            return True
        least = _LEAST_LINES if is_counted or is_expected else _LEAST_UNCOUNTED_LINES
        is_measured = one.kind.counter == "episode" or bool((one.values != np.round(one.values)).any())
        if len(one.lines) >= least and is_measured and (is_counted or _is_printed_in_a_loop(one)):
            return True
    return False


def _is_printed_in_a_loop(one: Printed) -> bool:
    """A list of settings or results has the same names, but a loss that is measured is hardly ever the same twice."""
    return meaning(one.name).is_loss and len(np.unique(one.values)) > len(one.values) / 2
