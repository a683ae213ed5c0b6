"""Parameters side by side: which differ, which go with the score, and how to write them briefly."""

import json
import math
import re
from typing import Any

from collectors.store.schema import MODEL_CONFIG

from ..model.names import words_of
from ..model.run_data import RunData, flatten
from ..model.text import abridged, told_apart

_MAY_REPEAT = re.compile(r"seed|random|rng|fold|rep", re.IGNORECASE)
_NO_COUNT = r"(?<!\bn )(?<!\bk )(?<!\bnum )"  # `n_fold` is how many there are
_INDEX = r"(id|idx|index|no|num|number)"
_REPEATS = {
    "seed": re.compile(
        rf"{_NO_COUNT}\b(random|rand|rng|manual|torch|np|data|init)?seed\d*( {_INDEX}| value| everything)?$"
        r"|^seed (?!size|count|steps|episodes|frames|len|ratio|frac|text|prompt)"
        rf"|\b(random ?state|rng|p?rng key|replicate|repetition|(rep|repeat) {_INDEX})$"
    ),
    "fold": re.compile(rf"{_NO_COUNT}\b(cv)?fold$|\b(k|cv)?fold {_INDEX}$"),
}
# As `str` writes a number, so that an id such as "007" or "123e45" and a version such as "3.10" stay text.
_NUMBER = re.compile(r"-?(?:(?P<whole>0|[1-9]\d{0,17})|(?:0|[1-9]\d*)\.(?:0|\d*[1-9])|[1-9](?:\.\d+)?e[-+]?\d\d?)")
_CONSTANTS = {"True": True, "False": False, "None": None}
_LONGEST_TEXT = 40
_FEWEST_DIGITS, _ALL_DIGITS = 4, 17
_SHORT_DIGITS = 6  # a number with no more was probably typed, and is never rounded
FEW_PARAMS = 12  # a view has room for this many, so they need no choosing between


def identity(value: Any) -> Any:
    """Equal for equal parameters: 1 and 1.0 are, NaN and NaN are, and 1 and True are not."""
    if type(value) in (int, float) and value == value:
        return value
    return json.dumps(value, sort_keys=True, default=str)


def typed_params(run: RunData) -> dict[str, Any]:
    """A run's parameters by their full names. Where its tool kept only their text, numbers are numbers again."""
    params = flatten(run.params)
    return {name: _from_text(value) for name, value in params.items()} if run.params_are_text else params


def _from_text(value: Any) -> Any:
    if type(value) is not str:
        return value
    if found := _NUMBER.fullmatch(value):
        return int(value) if found["whole"] else float(value)
    return _CONSTANTS.get(value, value)


def is_repeat(name: str) -> bool:
    """Whether a parameter only tells repeats of one setting apart, as a seed or a fold does."""
    return repeat_kind(name) is not None


def repeat_kind(name: str) -> str | None:
    """The word for the repeats that a parameter counts, "seed" or "fold", if it counts any."""
    if not _MAY_REPEAT.search(name):  # a run may have 50,000 parameters
        return None
    words = " ".join(words_of(name))
    return next((kind for kind, pattern in _REPEATS.items() if pattern.search(words)), None)


def differing_names(param_sets: list[dict[str, Any]]) -> list[str]:
    """The parameters that do not have one value in all of these sets."""
    names = dict.fromkeys(name for params in param_sets for name in params)
    return [name for name in names if len({identity(params.get(name)) for params in param_sets}) > 1]


def chosen_names(differing: list[str], param_sets: list[dict[str, Any]]) -> list[str]:
    """Of the parameters that differ, those that a user has set.

    An entry that only some models' configs have is none: it comes with the kind of model, or was not recorded.
    """

    def is_chosen(name: str) -> bool:
        if not name.startswith(f"{MODEL_CONFIG}/"):
            return True
        return len({identity(params[name]) for params in param_sets if name in params}) > 1

    return list(filter(is_chosen, differing))


def short(value: Any) -> str:
    """A parameter's value, short enough for a cell. A number keeps every digit, and a text both its ends."""
    return abridged(str(value).removesuffix(".0") if type(value) is float else str(value), _LONGEST_TEXT)


class Labels:
    """Parameters for legends and sentences: long numbers and texts keep what tells these runs' values apart."""

    def __init__(self, param_sets: list[dict[str, Any]]) -> None:
        self._param_sets = param_sets
        self._digits: dict[str, int] = {}
        self._texts: dict[str, dict[str, str]] = {}

    def value(self, name: str, value: Any) -> str:
        """One run's value of that parameter."""
        if type(value) is not float:
            return self._text(name, str(value))
        if name not in self._digits:
            values = (params.get(name) for params in self._param_sets)
            self._digits[name] = _telling_digits({one for one in values if type(one) in (int, float) and one == one})
        return short(_rounded(value, self._digits[name]))

    def settings(self, params: dict[str, Any], names: list[str]) -> str:
        """These parameters as `lr=0.1, depth=4`."""
        known = (name for name in names if name in params)
        return ", ".join(f"{abridged(name, _LONGEST_TEXT)}={self.value(name, params[name])}" for name in known)

    def _text(self, name: str, text: str) -> str:
        if len(text) <= _LONGEST_TEXT:
            return text
        if name not in self._texts:
            texts = (str(params[name]) for params in self._param_sets if name in params)
            self._texts[name] = told_apart(texts, _LONGEST_TEXT)
        return self._texts[name].get(text) or short(text)


def _telling_digits(values: set[Any]) -> int:
    for digits in range(_FEWEST_DIGITS, _ALL_DIGITS):
        rounded = {_rounded(value, digits): value for value in values}
        # A momentum of 0.999971 must not read 1.
        if len(rounded) == len(values) and rounded.get(1, 1) == 1:
            return digits
    return _ALL_DIGITS


def _rounded(value: float, digits: int) -> float:
    if type(value) is int or not math.isfinite(value) or float(f"{value:.{_SHORT_DIGITS}g}") == value:
        return value
    return float(f"{value:.{max(digits, len(str(int(abs(value)))))}g}")  # the whole part is never rounded away
