"""Works out from one line which of its numbers are counters, which are values, and what the values are called.

The result holds for every line that differs from this one only in its digits.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from ....model.names import meaning
from .lines import LOGGER, NAMED_RANK, RANK, TIMESTAMP

NUMBER = re.compile(r"\.?\d+(?:[.,:]\d+)*(?:[eE][-+]?\d+)?", re.ASCII)
TRAINING_MARK = re.compile(
    r"(?<![\w/-])(fold|trial|seed)(?: number| no\.?)?[ :=#_\[]{0,3}(\d{1,18})(?:\s*(?:/|of)\s*\d+)?(?![\w/]|\.\d)",
    re.IGNORECASE | re.ASCII,
)
_GAP = "\0"  # stands where something has been understood, so that places in the line stay as they are
_EVALUATION = r"val|valid|validation|validating|validate|eval|evaluation|evaluating|dev|test|testing"
_LABEL = re.compile(rf"(?<![a-z_/-])(?:({_EVALUATION})|train|training)(?:_data|_set|_metrics)?(?![a-z_/-])", re.I)
_BOTH_SPLITS = re.compile(rf"\b(train|training)/({_EVALUATION})\b", re.IGNORECASE)
_N = r"(\d+(?:,\d{3})*)(?![\d.]\d|\d)"
_OF = rf"(?:\s*(?:/|of)\s*{_N})?"
_LINK = r"""(?:\(\w+\))?['"]?[\s:=#\[(]*['"]?"""
_NO_COUNTER = r"(?<![\w/@-])" + "".join(
    f"(?<!{word} )" for word in ("per", "best", "max", "total", "num", "warmup", "ms", "skipped", "nan", "number of")
)
_EPOCH = re.compile(rf"{_NO_COUNTER}(?:train[/_])?(?:epoch|ep){_LINK}(\d+(?:\.\d+)?(?:e-\d+)?){_OF}\]?", re.I)
_BARE_EPOCH = re.compile(r"(?<=Train: )\[?\s*(\d+)(?:/(\d+))?\]?(?=\s*\[)|\[\s*(\d+)(?:/(\d+)\](?=\s*\[)|,(?= +\d+\]))")
_ROUND = re.compile(r"[\s\0]*\[(\d+)\](?=\t| {2,}[a-z])")  # of XGBoost and LightGBM
# In the order of trust: where a line has two, the first counts the whole training.
_STEP_WORDS = (
    r"global[_ ]?step|num_updates|total[_ ]?(?:time)?steps(?=.*(?:reward|return))",
    r"(?:train[/_])?step|iteration|iter|itr|it",
    r"updates?|steps|iters|episode|round",
)
_STEPS = [re.compile(rf"{_NO_COUNTER}(?:{words}){_LINK}{_N}{_OF}(?![a-z%])\]?", re.I) for words in _STEP_WORDS]
_BATCH = re.compile(rf"{_NO_COUNTER}(?:mini-?)?batch(?:[_ ]?(?:idx?|index|num|no))?{_LINK}{_N}{_OF}\]?", re.IGNORECASE)
_FRACTION = re.compile(rf"(?:^|(?<=[\[(|\0])|(?<=ing)|(?<=rain))[\s:,]*{_N}\s*/\s*{_N}(?: batches| *\( *(\d+)%\))?")
_TQDM = re.compile(r"(?:\d+%\|[^|]*\|\s*(\d+)/(\d+)|(\d+)it) \[[\d:]+(?:<[\d:?]+)?(?:, *[\d.?]+ ?\w+/\w+)?")
_KERAS = re.compile(r"[\s\0]*(\d+)/(?:(\d+)|Unknown) +(?:\[[=>.]+\] - |━ +|- (?=\d+s ))(?:ETA: )?[\d:]+s?")
_NOISE = re.compile(
    r"(?<![\w)])(?:\.{0,2}/|\w+://)[\w.=-]+/\S*|[\w./=-]+\.(?:py|pth?|ckpt|h5|keras|json|bin|safetensors)\b(?::\d+)?"
    r"|\b(?:tensor|np\.float\d+|array)\(|device='[^']*'|grad_fn=<\w+>|dtype=[\w.]+|\bv_num=\w+"
    r"|(?:[-+]?(?:[\d.]+(?:e[-+]?\d+)?|inf|nan))%? *(?:-+>|=>|→) *[-+]?[\d.]+(?:e[-+]?\d+)?"  # a new best, said again
)
_VALUE = re.compile(
    rf"(?:(?<=[\s:=\0'\"(\[|])|^)(?P<sign>[-+]?)(?:(?P<number>(?>{NUMBER.pattern}))|(?P<word>nan|inf(?:inity)?)(?=ms|\b))"
    r"(?: ?(?P<rate>[a-z]+/(?:s|sec|step|it|batch|epoch)\b(?![\w/]|\s*[:=]| +\d))"
    r"| ?(?P<unit>%|(?:[mµun]?s|secs?|seconds|min|[kmgt]i?b)\b(?![/_]|\s*[:=]))|(?P<suffix>[kmgbh]|tflops|/s)\b)?"
    r"(?![\w@-])(?:/(?P<whole>[\d.]+))?"
    r"(?:\s*\(\s*(?:avg:? )?(?P<minus>-?)(?P<mean>[\d.][\d.e+-]*|nan|inf)(?P<share>%)?\s*\))?",
    re.IGNORECASE,
)
_BREAK = re.compile(r"[\0,;|\t{}\[\]*]| -+ |\s{2,}|: |=|->|\.\.+|\. |\((?![^()]*\))")
_NO_NAME = re.compile(
    r"(?:^| )(?:from|to|of|at|in|on|by|for|with|and|than|after|the|top|eta|pid)$|improve|^epochs?$", re.IGNORECASE
)
_HEADING = re.compile(r"[\W\0]*(?:(?:start(?:ing)?|begin(?:ning)?|train(?:ing)?)(?: of)?\W*)?", re.IGNORECASE)
_MOST_WORDS = 7


class Kind(NamedTuple):
    """Lines of one kind count in the same way."""

    style: str  # "keras", "tqdm", "table", "heading" or "text"
    counter: str  # the word for its step, "batch" where it has only a place in a pass, or nothing
    has_epoch: bool
    evaluates: bool


class Value(NamedTuple):
    """One named number of a line."""

    name: str
    place: int | None  # among the line's numbers; None for `nan` and `inf`
    factor: float  # the sign, or else the value itself
    unit: str


@dataclass
class Layout:
    """What each number of a line is, by its place among them."""

    kind: Kind = field(default_factory=lambda: Kind("text", "", False, False))
    counters: dict[str, int] = field(default_factory=dict)  # such as "epoch", "step", "total", "rank" and the time's
    values: list[Value] = field(default_factory=list)
    in_names: list[int] = field(default_factory=list)  # such as the 5 of `Acc@5`
    zone: str = ""
    label: str = ""  # the word by which the line says that it is of an evaluation


class _Reading:
    """A line from which each part is taken away once it has been understood."""

    def __init__(self, line: str) -> None:
        self.rest = line
        self.starts = [found.start() for found in NUMBER.finditer(line)]
        self.layout = Layout()

    def place(self, start: int) -> int | None:
        place = bisect_left(self.starts, start)
        return place if self.starts[place : place + 1] == [start] else None

    def take(self, found: re.Match[str] | None, *counters: str) -> bool:
        """Notes the groups that matched as these counters."""
        if not found:
            return False
        groups = [group for group in range(1, found.re.groups + 1) if found[group]]
        for name, group in zip(counters, groups, strict=False):
            if (place := self.place(found.start(group))) is not None:
                self.layout.counters[name] = place
        self.rest = self.rest[: found.start()] + _GAP * len(found[0]) + self.rest[found.end() :]
        return True


def layout_of(line: str) -> Layout | None:
    """None for a line that has neither values nor a counter that others could use."""
    reading = _Reading(line)
    _take_prefixes(reading)
    before = reading.rest
    style, counter = _take_counters(reading)
    layout = reading.layout
    _take_values(reading, before, wants_mean=counter == "batch")
    has_epoch = "epoch" in layout.counters
    if not layout.values:
        if has_epoch and not counter and _HEADING.fullmatch(reading.rest):
            style = "heading"
        elif style != "tqdm" and not (counter and not layout.label and _HEADING.fullmatch(reading.rest)):
            return None
    splits = {meaning(value.name).split for value in layout.values if meaning(value.name).is_quality}
    evaluates = bool(layout.label) or (style == "text" and not counter and bool(splits) and "train" not in splits)
    layout.kind = Kind(style, counter if "step" in layout.counters else "", has_epoch, evaluates)
    return layout


def _take_prefixes(reading: _Reading) -> None:
    line = reading.rest
    if not reading.take(RANK.match(line), "rank"):
        reading.take(NAMED_RANK.search(line, 0, 80), "rank")
    if stamp := TIMESTAMP.search(reading.rest, 0, 90):
        reading.layout.zone = stamp["zone"] or ""
        names = ("year", "month", "day", "late_year", "clock")
        reading.take(stamp, *(name.removeprefix("late_") for name in names if stamp[name]))
    start = rank.end() if (rank := RANK.match(line)) else 0
    if (logger := LOGGER.match(line, start)) and not _EPOCH.search(logger[0]) and "loss" not in logger[0].lower():
        reading.take(logger)
    reading.take(TRAINING_MARK.search(reading.rest))
    for noise in _NOISE.finditer(reading.rest):
        reading.rest = reading.rest[: noise.start()] + " " * len(noise[0]) + reading.rest[noise.end() :]


def _take_counters(reading: _Reading) -> tuple[str, str]:
    """Returns the line's style, and the word for its step."""
    if reading.take(_KERAS.match(reading.rest), "step", "total"):
        return "keras", "batch"
    is_bar = reading.take(_TQDM.search(reading.rest), "step", "total")
    reading.take(_EPOCH.search(reading.rest) or _BARE_EPOCH.search(reading.rest), "epoch", "epochs")
    counter = "batch" if is_bar else ""
    for pattern in _STEPS:
        if found := pattern.search(reading.rest):
            if counter in ("", "batch"):
                counter = re.split(r"[^a-z_]", found[0].lower())[0]
                reading.layout.counters.pop("total", None)
                reading.take(found, "step", "total")
            else:
                reading.take(found)
    if not counter and reading.take(_ROUND.match(reading.rest), "step"):
        counter = "round"
    found = _BATCH.search(reading.rest) or _FRACTION.search(reading.rest)
    found = found or re.search(r"(?<=\0) +(\d+)\]", reading.rest)  # of `[1,  2000]`
    if reading.take(found, *([] if counter else ["step", "total", "percent"])):
        counter = counter or "batch"
    return "tqdm" if is_bar else "text", counter


def _take_values(reading: _Reading, with_counters: str, wants_mean: bool) -> None:
    """A word such as `Validation` holds for the names after it, until one such as `train` comes."""
    layout, text, start, label = reading.layout, reading.rest, 0, ""
    for found in _VALUE.finditer(text):
        name, name_start = _name_before(text, start, found.start())
        if found["word"] and (not name or _NO_NAME.search(name)):  # as in "number of nan iterations"
            continue
        for word in _LABEL.finditer(with_counters, start, found.start()):
            label = word[1] or ""
            if not layout.values and (word[0] == name or not name or word.start() < name_start):
                layout.label = label
        start = found.end()
        if not name and (found["rate"] or "").endswith(("/s", "/sec")) and found["rate"] != "it/s":
            name = found["rate"]
        if not name or _NO_NAME.search(name) or _LABEL.fullmatch(name) or ":" in (found["number"] or ""):
            continue
        first, last = (bisect_left(reading.starts, at) for at in (name_start, found.start()))
        layout.in_names += range(first, last)
        if label and (layout.label or meaning(name).is_quality) and not _says_split(name):
            name = f"{label} {name}"
        for value in _values(reading, found, name, wants_mean and bool(layout.label)):
            if all(value.name != other.name for other in layout.values):
                layout.values.append(value)
    if not layout.values and (label_word := _LABEL.search(with_counters)):
        layout.label = label_word[1] or ""


def _says_split(name: str) -> bool:
    return meaning(name).split != "train" or "train" in name.lower()


def _name_before(text: str, start: int, end: int) -> tuple[str, int]:
    """The words just before a value, and where they begin."""
    words = text[start:end].rstrip(" \t:='\"([")
    words = re.sub(r"\s(?:is|was|value)$", "", words)  # Megatron's "lm loss value"
    part = _BREAK.split(words)[-1]
    name = part.lstrip(" '\"-:>#)/.").rstrip(" '\"")
    is_name = len(name.split()) <= _MOST_WORDS and len(name) <= 80 and any(map(str.isalpha, name))
    return name if is_name else "", start + len(words) - len(part)


def _values(reading: _Reading, found: re.Match[str], name: str, wants_mean: bool) -> list[Value]:
    """`train/val loss: 0.5/0.7` has two."""
    value = _value(reading, found, name, wants_mean)
    both = _BOTH_SPLITS.search(name) if found["whole"] else None
    if value and both and (place := reading.place(found.start("whole"))) is not None:
        first, second = (name.replace(both[0], split) for split in both.groups())
        return [value._replace(name=first), Value(second, place, 1.0, value.unit)]
    return [value] if value else []


def _value(reading: _Reading, found: re.Match[str], name: str, wants_mean: bool) -> Value | None:
    """Of `0.53 (0.61)` training takes the batch's own value, and an evaluation the mean so far."""
    group, sign = "number" if found["number"] else "word", found["sign"]
    unit = (found["unit"] or found["suffix"] or "").lower()
    if found["mean"] and (found["whole"] if found["share"] else wants_mean):  # or the 98 of `9800/10000 (98%)`
        group, sign = "mean", found["minus"]
    factor = -1.0 if sign == "-" else 1.0
    if found[group][0].isalpha():
        return Value(name, None, factor * float(found[group]), unit)
    if unit == "k":
        factor, unit = factor * 1000, ""
    place = reading.place(found.start(group))
    return None if place is None else Value(name, place, factor, unit)
