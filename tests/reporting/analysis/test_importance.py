"""Which parameters are said to explain the score, on seeded simulated sweeps. `pytest -s` prints the rates."""

import itertools
import math

import numpy as np
import pytest

from reporting.analysis.comparison.importance import importance

SWEEPS = 100


def draw(random, runs, count):
    """Random search over a rate, and over `count` other parameters: free numbers, sizes and words in turn."""
    kinds = [
        random.random,
        lambda size: random.choice([8, 16, 32, 64], size),
        lambda size: random.choice([*"abc"], size),
    ]
    columns = {"lr": 10 ** random.uniform(-5, -1, runs)} | {f"p{n}": kinds[n % 3](runs) for n in range(count)}
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(one.tolist() for one in columns.values()), strict=True)
    ]


def effects(param_sets, scores):
    found = importance(list(param_sets[0]), list(zip(param_sets, scores, strict=True)))
    return {effect.name: effect for effect in found.params}


def clear(param_sets, scores):
    return {name for name, effect in effects(param_sets, scores).items() if effect.verdict == "clear"}


def valley(params):
    """Best in the middle, so that it has no correlation with the rate. Its variance is 1."""
    return ((math.log10(params["lr"]) + 3) ** 2 - 4 / 3) / 1.19


def slope(params):
    return (math.log10(params["lr"]) + 3) / 1.155


@pytest.mark.parametrize(("runs", "others"), [(6, 2), (12, 5), (30, 10), (20, 100), (100, 10)])
def test_noise_is_seldom_said_to_matter(runs, others):
    random = np.random.default_rng(runs)
    alarms = sum(bool(clear(draw(random, runs, others), random.lognormal(0, 2, runs))) for _ in range(SWEEPS))
    print(f"\n{runs} runs, {others + 1} parameters of noise: {alarms} false alarms in {SWEEPS}")
    assert alarms <= 0.1 * SWEEPS


@pytest.mark.parametrize(
    ("shape", "runs", "others", "share", "least"),
    [
        (slope, 12, 2, 0.8, 0.7),
        (valley, 20, 5, 0.8, 0.85),
        (valley, 30, 10, 0.5, 0.6),
        (valley, 30, 100, 0.8, 0.9),
        (slope, 100, 10, 0.2, 0.7),
    ],
)
def test_a_real_effect_is_found_and_little_beside_it(shape, runs, others, share, least):
    random, hits, alarms = np.random.default_rng(runs + others), 0, 0
    for _ in range(SWEEPS):
        sets = draw(random, runs, others)
        noise = random.normal(0, math.sqrt(1 / share - 1), runs)
        found = clear(sets, np.array(list(map(shape, sets))) + noise)
        hits, alarms = hits + ("lr" in found), alarms + bool(found - {"lr"})
    print(
        f"\n{shape.__name__} of {share:.0%}, {runs} runs, {others + 1} parameters: {hits} hits, {alarms} false alarms"
    )
    assert hits >= least * SWEEPS and alarms <= 0.12 * SWEEPS


def test_seeds_of_a_few_settings_are_not_so_many_pieces_of_evidence():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(SWEEPS):
        sets = [params | {"seed": seed} for params in draw(random, 8, 5) for seed in range(5)]
        alarms += bool(clear(sets, np.repeat(random.normal(size=8), 5) + random.normal(0, 0.1, 40)))
    assert alarms <= 0.1 * SWEEPS


def test_seeds_do_count_in_a_grid_and_get_no_share():
    sets = [{"act": act, "seed": seed} for act in ("relu", "gelu") for seed in range(6)]
    found = effects(sets, [(one["act"] == "gelu") + one["seed"] / 10 for one in sets])
    assert list(found) == ["act"] and found["act"].verdict == "clear"


def test_shares_are_those_that_were_put_in():
    random = np.random.default_rng(0)
    sets = draw(random, 1000, 6)
    scores = [0.6**0.5 * slope(one) + 3**0.5 * one["p0"] + random.normal(0, 0.15**0.5) for one in sets]
    found = effects(sets, scores)
    assert list(found)[:2] == ["lr", "p0"]
    assert [one.share for one in found.values()] == pytest.approx([0.6, 0.25, 0, 0, 0, 0, 0], abs=0.04)
    assert found == effects(sets, scores)


def test_two_parameters_of_a_small_grid_do_not_hide_each_other():
    sets = [{"a": a, "b": b} for a, b in itertools.product(range(3), repeat=2)]
    found = effects(sets, [one["a"] + one["b"] for one in sets])
    assert [(one.verdict, round(one.share, 1)) for one in found.values()] == [("clear", 0.5)] * 2


@pytest.mark.parametrize("outlier", [1e12, math.inf])
def test_one_diverged_run_does_not_decide(outlier):
    sets = [params | {"flag": run == 7} for run, params in enumerate(draw(np.random.default_rng(1), 30, 3))]
    found = effects(sets, [outlier if one["flag"] else valley(one) for one in sets])
    assert next(iter(found)) == "lr" and found["lr"].share > 0.6


def test_parameters_that_moved_together_share_one_share():
    sets = draw(np.random.default_rng(2), 30, 3)
    for one in sets:
        one |= {"steps": 1 / one["lr"], "size": f"w{one['p1']}"}
    found = effects(sets, list(map(slope, sets)))
    assert (found["lr"].together_with, found["steps"].together_with) == (["steps"], ["lr"])
    assert found["lr"].share == found["steps"].share > 0.9 and found["p1"].together_with == ["size"]


def test_a_close_follower_is_named_and_a_loose_one_gets_no_credit():
    random = np.random.default_rng(3)
    sets = draw(random, 60, 0)
    for one in sets:
        one |= {"close": slope(one) + random.normal(0, 0.02), "loose": slope(one) + random.normal(0, 0.7)}
    found = effects(sets, [slope(one) + random.normal(0, 0.4) for one in sets])
    assert found["lr"].together_with == ["close"] and found["loose"].verdict == "chance"


def test_a_parameter_that_follows_two_others_does_not_take_their_shares():
    random = np.random.default_rng(4)
    sets = [{"a": a, "b": b, "sum": a + b + random.normal(0, 0.2)} for a, b in random.random((100, 2)).tolist()]
    assert clear(sets, [one["a"] + one["b"] + random.normal(0, 0.1) for one in sets]) == {"a", "b"}


def test_missing_none_and_mixed_values_count_beside_numbers():
    values = [1, 2, 3, 4, None, "auto", math.nan, True] * 4
    sets = [{"clip": value, "other": run % 3} for run, value in enumerate(values)] + [{"other": 0}] * 2
    assert clear(sets, [one["clip"] if type(one.get("clip")) is int else 9 for one in sets]) == {"clip"}


@pytest.mark.parametrize("scores", [[], [1], [1, 2], [1, 2, 3, 4, 5], [1] * 9, [None] * 9])
def test_too_few_runs_tell_nothing(scores):
    found = importance(["lr"], [({"lr": run}, score) for run, score in enumerate(scores)])
    assert found.limit is None and [(one.share, one.verdict) for one in found.params] == [(None, "too_few")]
