"""Puts the training and validation metrics of each quantity together, and orders the quantities."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from ..model import vocabulary
from ..model.names import PRINTED, is_of_one_batch, is_setting, meaning, own_name, telling_words, without_loader
from ..model.run_data import RunData, Trace
from .derived import is_derived, is_epoch_mean
from .trainings import trainings

MAIN_QUANTITIES = 6
BOOKKEEPING = {"duration", "lr", "learning rate", "timestamp", "iteration", "epoch", "step"}
_DIGITS = re.compile(r"\d+")
_NAMED_SET = re.compile(r"(eval|test)[_/](.+)_runtime")  # Hugging Face times each of several validation sets


@dataclass
class Pair:
    """The training and validation metrics of one quantity."""

    quantity: str
    train: str | None = None  # in the finest detail logged
    train_mean: str | None = None  # per epoch where there is such a metric, else the same
    val: str | None = None

    @property
    def scored(self) -> list[str]:
        """The metrics whose best values are worth showing, validation first."""
        return [name for name in (self.val, self.train_mean) if name]

    @property
    def names(self) -> list[str]:
        """All of its metrics."""
        return [name for name in (self.val, self.train_mean, self.train) if name]


def main_pairs(run: RunData) -> list[Pair]:
    """The quantities that show learning: losses, then other measures of quality, and failing those any other."""
    return run.memo("main pairs", lambda: _main_pairs(run))


def candidates(run: RunData) -> list[str]:
    """The metrics that may show learning: no result of a whole fit, and no printed twin of a logged one."""
    names = [name for name, traces in run.traces.items() if traces[0].per != "call"]
    logged = {name.lower() for name in names}
    twins = {one for one in names if one.startswith(PRINTED) and own_name(one.removeprefix(PRINTED).lower(), logged)}
    return [name for name in names if name not in twins or name == run.focus[0]]


def pairs_of(run: RunData, chosen: Collection[str]) -> list[Pair]:
    """A pair for the quantity of each of these metrics, in the order in which they were logged."""
    quantities = {meaning(name).quantity for name in chosen}
    members: dict[str, list[str]] = {}
    for name in candidates(run):
        if meaning(name).quantity in quantities:
            members.setdefault(meaning(name).quantity, []).append(name)
    known: dict[str, Pair] = run.memo("pairs", dict)
    known |= {quantity: _pair(run, quantity, names) for quantity, names in members.items() if quantity not in known}
    return [known[quantity] for quantity in members if known[quantity].scored]


def without_set(run: RunData, name: str) -> str:
    """A metric's name as it would be with one validation set."""
    sets = run.memo("validation sets", lambda: [found[2] for found in map(_NAMED_SET.fullmatch, run.traces) if found])
    own = max((one for one in sets if name[5:].startswith(f"{one}_")), key=len, default=None)
    return name.replace(f"{own}_", "", 1) if own and meaning(name).split != "train" else without_loader(name)


def is_total_loss(name: str) -> bool:
    """Whether the name is that of the whole loss, as `Loss/train` and `learner/total_loss` are."""
    words = telling_words(name) if meaning(name).is_loss else []
    return words[-2:] == ["total", "loss"] or set(words) - vocabulary.FILLERS in ({"loss"}, {"loss", "losses"})


def _main_pairs(run: RunData) -> list[Pair]:
    names = candidates(run)
    unknown = [name for name in names if meaning(name).direction is None and not is_setting(name)]
    # Some loops call their validation set "test". A score that was tested once is no curve.
    chosen = [
        name
        for name in names
        if run.meaning(name).is_quality and (meaning(name).split != "test" or len(run.traces[name][0].value) > 1)
    ]
    chosen += [name for name in unknown if meaning(name).split == "val"]
    chosen = chosen or [name for name in unknown if meaning(name).quantity not in BOOKKEEPING]
    chosen += [name for name in names if name == run.focus[0]]
    pairs = _share_training(run, pairs_of(run, chosen))
    in_crowd = in_crowds([pair.quantity for pair in pairs])
    return sorted(
        pairs,
        key=lambda pair: (
            run.focus[0] not in pair.names,
            pair.quantity != "loss",
            not is_total_loss(without_set(run, pair.scored[0])),
            pair.quantity in in_crowd,
            not pair.val,
            not pair.train,
            pair.quantity.count(" "),
        ),
    )


def _share_training(run: RunData, pairs: list[Pair]) -> list[Pair]:
    """Each of several validation sets is paired with the one training metric, which then needs no pair of its own."""
    trained = {pair.quantity: pair for pair in pairs if pair.train}
    # The whole loss is one quantity under any name, as `loss` and `Test Average loss` are.
    lone_loss = next((pair for pair in trained.values() if not pair.val and is_total_loss(pair.scored[0])), None)
    shared, found = set(), []
    for pair in pairs:
        name = without_set(run, pair.val) if pair.val and not pair.train else ""
        if name and (whole := trained.get(meaning(name).quantity, lone_loss if is_total_loss(name) else None)):
            shared.add(whole.quantity)
            pair = replace(pair, train=whole.train, train_mean=whole.train_mean)
        found.append(pair)
    return [pair for pair in found if pair.val or pair.quantity not in shared]


def in_crowds(quantities: list[str]) -> set[str]:
    """Those that are one of many alike, as a score for each class is: they differ in a number or in their last word."""
    by_number = {quantity: _DIGITS.sub("0", quantity) for quantity in quantities}
    by_last_word = {quantity: quantity.rpartition(" ")[0] for quantity in quantities if " " in quantity}
    crowded = set()
    for family_of in (by_number, by_last_word):
        sizes = Counter(family_of.values())
        crowded |= {quantity for quantity, family in family_of.items() if sizes[family] > MAIN_QUANTITIES}
    return crowded


def _count_on_one_rank(traces: list[Trace]) -> int:
    return sum(len(trace.value) for trace in traces if trace.rank == traces[0].rank)


def _pair(run: RunData, quantity: str, names: list[str]) -> Pair:
    def size(name: str) -> int:
        return max(_count_on_one_rank(training.traces.get(name, [])) for training in trainings(run))

    def is_per_epoch(name: str) -> bool:
        return run.traces[name][0].per == "epoch" or name.endswith("_epoch")

    def finest(split: str) -> str | None:
        # Keras's batch logs are running means, which say less than its epoch logs.
        own = [name for name in names if meaning(name).split == split]
        if split != "train":  # one batch of a validation says nothing
            own = [name for name in own if not is_of_one_batch(name)] or own
        return max(own, key=lambda name: ("_batch/" not in name, size(name), not is_per_epoch(name)), default=None)

    def as_logged(name: str) -> str:
        """The metric that an epoch's summary only repeats, because it is logged about once an epoch."""
        logged = name.partition("/")[2]
        repeats = logged in names and is_derived(run, name) and size(logged) < 2 * size(name)
        return logged if repeats and not is_epoch_mean(run, name) else name

    train = finest("train")
    series = [name for name in names if meaning(name).split == "train" and size(name) > 1]
    means = [name for name in series if is_per_epoch(name)]
    if train and is_of_one_batch(train):
        means += [name for name in series if not is_of_one_batch(name)]
    # Some loops call their validation set "test".
    val = finest("val") or next((name for name in [finest("test")] if name and size(name) > 1), None)
    return Pair(quantity, train, as_logged(means[0]) if means else train, val)
