"""A sweep's parameters and scores, as the terms and the response of a regression."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.run_data import Floats

Scored = list[tuple[dict[str, Any], float | None]]  # each run's parameters and its score

_MOST_CATEGORIES = 50  # the rarest of more share one term
_DEGREES = ((24, 2), (60, 3), (math.inf, 4))  # below so many rows, a curve of this degree. 2 finds a best middle
_NEARLY_ALL = 0.75  # of a grid's cells: a few runs may have failed


@dataclass
class Factor:
    """A parameter's values as codes, of which the first `numbers` stand for its numbers from low to high."""

    names: list[str]  # several where parameters always moved together
    codes: NDArray[np.intp]
    numbers: int
    levels: int


@dataclass
class Design:
    """A row for each run, or for each setting where its repeats had to be averaged."""

    factors: list[Factor]
    terms: list[Floats]  # one for each factor
    response: Floats  # places rather than scores, so that one outlier does not decide


def design(names: list[str], scored: Scored) -> Design:
    """Leaves out the runs that have no score. Parameters that always moved together become one factor."""
    known = [(params, score) for params, score in scored if score is not None and not math.isnan(score)]
    factors = [_factor(name, [params.get(name) for params, _ in known]) for name in names]
    response = _places(np.array([score for _, score in known], float))
    if not known or not names:
        return Design(factors, [np.zeros((len(known), 1)) for _ in factors], response)
    first_rows: dict[bytes, int] = {}
    table = np.column_stack([factor.codes for factor in factors])
    firsts = [first_rows.setdefault(codes.tobytes(), row) for row, codes in enumerate(table)]
    rows, setting = np.unique(firsts, return_inverse=True)
    factors = _merged(factors, len(rows))
    if len(rows) < len(known) and not _is_planned(factors, len(rows)):
        # Seeds of one setting share all of its luck, so they are not so many pieces of evidence on each parameter.
        response = np.bincount(setting, response) / np.bincount(setting)
        for factor in factors:
            factor.codes = factor.codes[rows]
    return Design(factors, list(map(_term, factors)), response)


def _factor(name: str, values: list[Any]) -> Factor:
    keys = [value if type(value) in (int, float) and value == value else repr(value) for value in values]
    distinct = dict.fromkeys(keys)
    numbers = sorted(key for key in distinct if type(key) is not str)
    code_of = {key: code for code, key in enumerate(numbers + [key for key in distinct if type(key) is str])}
    return Factor([name], np.array([code_of[key] for key in keys], np.intp), len(numbers), len(code_of))


def _places(values: NDArray[Any]) -> Floats:
    """From -1 to 1. Equal values share the mean of their places."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts)[index] / max(1, len(values)) - 1


def _merged(factors: list[Factor], settings: int) -> list[Factor]:
    merged: dict[Any, Factor] = {}
    for factor in factors:
        kept = merged.setdefault(_pattern(factor, settings), factor)
        if kept is not factor:
            kept.names += factor.names
    return list(merged.values())


def _pattern(factor: Factor, settings: int) -> Any:
    """Equal for parameters that always moved together."""
    if factor.levels == 1:
        return factor.names[0]
    if factor.levels <= max(3, settings / 2):  # few values: they split the runs in the same way
        _, first_rows, index = np.unique(factor.codes, return_index=True, return_inverse=True)
        return first_rows[index].tobytes()
    if factor.numbers < 2:
        return factor.names[0]
    reverse = np.where(factor.codes < factor.numbers, factor.numbers - 1 - factor.codes, factor.codes)
    return "order", min(factor.codes.tobytes(), reverse.tobytes())  # many: they rise and fall together


def _is_planned(factors: list[Factor], settings: int) -> bool:
    """Whether it is a grid, or changes one thing at a time. Then one parameter cannot get another's effect."""
    is_grid = sum(math.log(factor.levels) for factor in factors) <= math.log(settings / _NEARLY_ALL) + 1e-9
    return is_grid or sum(factor.levels - 1 for factor in factors) == settings - 1


def _term(factor: Factor) -> Floats:
    """A curve through the order of its numbers, which suits any scale, and an indicator for each other value."""
    codes, is_number = factor.codes, factor.codes < factor.numbers
    degree = min(factor.numbers - 1, next(degree for rows, degree in _DEGREES if len(codes) < rows))
    columns = []
    if degree > 0:
        places = np.zeros(len(codes))
        places[is_number] = _places(codes[is_number])
        columns += list(np.cumprod([places] * degree, axis=0))
    if factor.levels > factor.numbers:
        counts = np.bincount(codes)[factor.numbers :]
        # A value that one run has would explain that run perfectly, so such values share a term.
        common = [code for code in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES] if counts[code] > 1]
        columns += [codes == factor.numbers + code for code in common]
        if factor.numbers:
            columns.append(is_number)
    return np.array(columns or [np.zeros(len(codes))], float).T
