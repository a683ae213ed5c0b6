"""Which of many candidate terms explain a response better than chance does: stepwise least squares with shuffles.

A term is a few columns, such as a parameter's powers or an indicator for each of its values. Terms are taken one at a
time, each judged by what it adds to those before it. The best of all is held against the best of all under shuffled
responses, so more candidates raise the bar.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...model.run_data import Floats

# Together, how often pure noise yields a term. The smaller part is for terms that show only beside another one.
_ALONE, _BESIDE_ANOTHER = 0.04, 0.01
_SHUFFLES = 999
_FEWER_SHUFFLES, _LARGE = 249, 500  # for a problem of more than so many rows times terms
_MOST_TERMS = 12
_MOST_RIVALS = 20  # that are tried for each term
_ONE_TEST = 1.645  # the z that a single term exceeds by chance once in 20 times
_ROUNDING = 1e-9
_CHUNK = 500_000  # numbers in one array of terms, which bounds the temporary arrays


@dataclass
class Fit:
    """What each term explains, by its place in the list of terms."""

    shares: Floats  # of the response's variance, less what a term of that size explains by chance
    strengths: Floats  # as z scores; minus infinity where a term could not be tested
    clear: list[int] = field(default_factory=list)  # those that beat chance
    rivals: dict[int, list[int]] = field(default_factory=dict)  # of a clear term: others that would do as well
    limit: float = 1.0  # the share that a further term would need, to beat chance


@dataclass
class _Gains:
    """What each term would add to a model."""

    explained: Floats
    freedom: Floats  # the degrees of freedom that it would use
    strengths: Floats
    shares: Floats
    chance: float  # how often the best term of a shuffled response did as well as the best here
    limit: float


def fit(terms: list[Floats], response: Floats) -> Fit:
    """Each term has a row for each value of the response. The same input always gives the same result."""
    if not terms or len(response) < 3 or np.ptp(response) == 0:
        return Fit(np.zeros(len(terms)), np.full(len(terms), -np.inf))
    problem = _Problem(terms, response)
    clear: list[int] = []
    gains = problem.gains(clear)
    while len(clear) < _MOST_TERMS and np.isfinite(gains.strengths).any():
        best = int(gains.strengths.argmax())
        if gains.chance > _ALONE:
            # In a small grid two parameters can each hide the other's effect.
            beside = problem.gains([*clear, best])
            if beside.chance > _BESIDE_ANOTHER:
                break
            best = int(beside.strengths.argmax())
        clear.append(best)
        gains = problem.gains(clear)
    # A term that only stood in for two later ones is no longer needed.
    for term in clear[:-1]:
        others = [one for one in clear if one != term]
        if not problem.adds(term, others):
            clear, gains = others, problem.gains(others)
    result = Fit(gains.shares, gains.strengths, clear, {term: problem.rivals(term, clear) for term in clear})
    result.shares[clear] = problem.shares(clear)
    result.limit = gains.limit
    return result


class _Problem:
    """The terms, stacked by their width, and a response whose squares add up to 1."""

    def __init__(self, terms: list[Floats], response: Floats) -> None:
        self._terms, self._rows = terms, len(response)
        centred = response - response.mean()
        self._response = centred / np.linalg.norm(centred)
        count = _SHUFFLES if self._rows * len(terms) <= _LARGE else _FEWER_SHUFFLES
        self._shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(self._rows), (count, 1)), axis=1)
        by_width = defaultdict(list)
        for place, term in enumerate(terms):
            by_width[term.shape[1]].append(place)
        self._chunks = [
            places[start : start + size]
            for width, places in by_width.items()
            for size in [max(1, _CHUNK // (width * max(self._rows, count)))]
            for start in range(0, len(places), size)
        ]

    def gains(self, taken: list[int], shuffle: bool = True) -> _Gains:
        """What each term adds to those that are taken."""
        basis, residual = self._model(taken)
        spare = self._rows - basis.shape[1]
        # The first row is the real one. A shuffled residual overlaps the model, which is removed again.
        responses = np.vstack([residual, residual[self._shuffles]]) if shuffle else residual[None]
        responses = responses - responses @ basis @ basis.T
        totals = np.maximum((responses**2).sum(axis=1), _ROUNDING)
        explained, freedom = np.zeros(len(self._terms)), np.zeros(len(self._terms))
        best: dict[int, Floats] = {}  # for each response, the largest share that a term of so many degrees explains
        for places in self._chunks:
            columns, freedom[places] = _orthonormal(np.stack([self._terms[place].T for place in places]), basis)
            products = columns.reshape(-1, self._rows) @ responses.T
            sums = (products**2).reshape(len(places), -1, len(responses)).sum(axis=1)
            explained[places] = sums[:, 0]
            for degrees in {int(one) for one in freedom[places] if 0 < one < spare}:
                best[degrees] = np.maximum(best.get(degrees, 0), sums[freedom[places] == degrees].max(axis=0) / totals)
        testable = (freedom > 0) & (freedom < spare) & (totals[0] > _ROUNDING)
        strengths, shares = np.full(len(freedom), -np.inf), np.zeros(len(freedom))
        strengths[testable] = _z(explained[testable] / totals[0], freedom[testable], spare)
        shares[testable] = totals[0] * _beyond_chance(explained[testable] / totals[0], freedom[testable], spare)
        if not shuffle or not testable.any():
            return _Gains(explained, freedom, strengths, shares, 1.0, float(totals[0]))
        by_degrees = np.array([_z(share, degrees, spare) for degrees, share in best.items()])
        tops = by_degrees.max(axis=0)
        chance = float((tops >= tops[0] - _ROUNDING).mean())
        lucky = np.array([_beyond_chance(share, degrees, spare) for degrees, share in best.items()])
        limit = totals[0] * np.quantile(lucky[by_degrees.argmax(axis=0), np.arange(len(tops))][1:], 1 - _ALONE)
        return _Gains(explained, freedom, strengths, shares, chance, float(limit))

    def shares(self, taken: list[int]) -> Floats:
        """What each adds to those before it, less what its degrees of freedom would catch of the noise."""
        models = [self._model(taken[:count]) for count in range(len(taken) + 1)]
        left = np.array([residual @ residual for _, residual in models])
        used = np.array([basis.shape[1] for basis, _ in models])
        noise = left[-1] / max(1, self._rows - used[-1])
        return np.maximum(0, -np.diff(left) - np.diff(used) * noise)

    def rivals(self, term: int, taken: list[int]) -> list[int]:
        """The terms that could stand in for this one: beside any of them, it adds no more than chance would."""
        others = [one for one in taken if one != term]
        strengths = self.gains(others, shuffle=False).strengths
        strongest = np.argsort(-strengths, kind="stable")[: _MOST_RIVALS + 1].tolist()
        candidates = [one for one in strongest if one != term and strengths[one] > _ONE_TEST]
        return [one for one in candidates if not self.adds(term, [*others, one])]

    def adds(self, term: int, taken: list[int]) -> bool:
        """Whether this one term explains more, beside those that are taken, than chance would."""
        (before, left), (after, less) = self._model(taken), self._model([*taken, term])
        degrees, spare = after.shape[1] - before.shape[1], self._rows - before.shape[1]
        if not 0 < degrees < spare or left @ left < _ROUNDING:
            return False
        return bool(_z(np.array(1 - (less @ less) / (left @ left)), degrees, spare) > _ONE_TEST)

    def _model(self, taken: list[int]) -> tuple[Floats, Floats]:
        """Orthonormal columns that span a constant and these terms, and what they leave of the response."""
        columns = np.hstack([np.ones((self._rows, 1)), *(self._terms[place] for place in taken)])
        vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
        basis = vectors[:, lengths**2 > _ROUNDING]
        return basis, self._response - basis @ (basis.T @ self._response)


def _orthonormal(terms: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Each term's part outside the basis, as orthonormal rows and rows of zeros, and the number of the former."""
    outside = terms - terms @ basis @ basis.T
    lengths, turns = np.linalg.eigh(outside @ outside.transpose(0, 2, 1))
    kept = lengths > _ROUNDING
    scales = kept / np.sqrt(np.maximum(lengths, _ROUNDING))
    return scales[:, :, None] * (turns.transpose(0, 2, 1) @ outside), kept.sum(axis=1)


def _z(share: Floats, degrees: Floats | int, spare: int) -> Floats:
    """An F test as a z score, by Paulson's approximation, so that terms of different sizes can be compared."""
    share = np.clip(share, 0, 1 - _ROUNDING)
    root = np.cbrt(share / (1 - share) * (spare - degrees) / degrees)
    above, below = 2 / (9 * degrees), 2 / (9 * (spare - degrees))
    return ((1 - below) * root - (1 - above)) / np.sqrt(above + below * root**2)


def _beyond_chance(share: Floats, degrees: Floats | int, spare: int) -> Floats:
    """Adjusted R²: so many degrees of freedom explain some of any response."""
    return np.clip(1 - (1 - share) * spare / (spare - degrees), 0, 1)
