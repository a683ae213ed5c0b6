"""Where the plain SVG figures put values, and what their axes read."""

import math
from itertools import pairwise

import pytest

from reporting.html.scales import NOT_SET, Scale
from reporting.model.text import told_apart


def texts(scale):
    return [tick.text for tick in scale.ticks()]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.9995, 0.9999, 0.99999], ["0.9995", "0.9999", "0.99999"]),
        ([0.9, 0.9995, 0.9999, 0.99999], ["0.9", "0.9995", "0.9999", "0.99999"]),
        ([0, 1e-5, 1e-4, 0.1], ["0", "1e-5", "0.0001", "0.1"]),
        ([1, 2, 1000, 1001], ["1", "2", "1,000", "1,001"]),
        ([NOT_SET, 5, 20, 100], ["not set", "5", "20", "100"]),
        ([NOT_SET, None, True, "auto", math.nan, 1, 9], ["not set", "None", "True", "auto", "nan", "1", "9"]),
        ([f"/datasets/imagenet/processed/shards/v{n}" for n in (1, 2)], ["…/shards/v1", "…/shards/v2"]),
    ],
)
def test_a_few_values_each_have_a_place_and_a_label(values, expected):
    scale = Scale(values[::-1], spread=True)
    assert texts(scale) == expected
    assert [tick.at for tick in scale.ticks()] == list(map(scale.place, values))
    assert all(b - a >= 8 for a, b in pairwise(map(scale.place, values)))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.9906 + n / 10_000 for n in range(9)], ["0.9906", "0.9908", "0.991", "0.9912", "0.9914"]),
        ([1 - 10 ** (-n / 2) for n in range(2, 11)], ["0.9", "0.99", "0.999", "0.9999", "0.99999"]),
        ([0.0, *(10 ** (-n / 2) for n in range(2, 9))], ["0", "0.0001", "0.001", "0.01", "0.1"]),
    ],
)
def test_many_values_get_round_labels_that_differ(values, expected):
    scale = Scale(values, spread=True)
    assert texts(scale) == expected and len(set(map(scale.place, values))) == len(values)


def test_a_missing_value_leaves_the_numbers_in_proportion():
    low, middle, high = map(Scale([10, NOT_SET, 4, 2]).place, (2, 4, 10))
    assert (middle - low) / (high - low) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    "pattern", ["/data/{}/images/train/shards/all", "x" * 40 + "{}" + "y" * 40, "/a/b/" * 9 + "{}"]
)
def test_long_texts_keep_the_part_in_which_they_differ(pattern):
    labels = list(told_apart((pattern.format(word) for word in ("cat", "dog")), 18).values())
    assert "cat" in labels[0] and "dog" in labels[1] and max(map(len, labels)) <= 18


def test_a_path_keeps_its_last_parts_and_a_sentence_its_start():
    path, note = "/mnt/sets/images/shards/v1/train", "tried a wider net, with 80/20-split"
    assert told_apart([path, note], 18) == {path: "…/shards/v1/train", note: "tried a w…20-split"}
