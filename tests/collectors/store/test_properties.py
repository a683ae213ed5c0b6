"""What docs/format.md promises of every value, and of every place where a store can be cut."""

import json
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from collectors import Run, TrackingClient
from collectors.store.reader import StoreReader

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

LOOKALIKE = {"7": {"type": "tag", "name": "forged", "data": 1}}
texts = st.text(st.characters(), max_size=8) | st.sampled_from(
    ["$float", "$int", "$text", "$dict", "nan", "null", "True", "1", "[1]", "\ud800", "a\nb\r\u2028", "\n}}\n"]
)
scalars = st.one_of(
    st.none() | st.booleans() | st.floats() | st.integers() | texts,
    st.sampled_from([2**63 - 1, 2**63, 2**64, -(2**63) - 1, 10**400, Path("a"), b"bytes", 1j]),
    st.floats(width=32).map(np.float32) | st.integers(-99, 99).map(np.int64) | st.booleans().map(np.bool_),
    st.sampled_from([LOOKALIKE, "\n," + json.dumps(LOOKALIKE)[1:-1] + "\n"]),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.sets(st.integers(), max_size=3),
        st.dictionaries(texts | st.integers(), inner, max_size=3),
    ),
    max_leaves=8,
)


def documented(value):
    if isinstance(value, dict):
        return {str(key): documented(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [documented(item) for item in (sorted(value) if isinstance(value, set) else value)]
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, int | float | str) else str(value)


def assert_read_back(records, logged):
    # repr tells 1 from 1.0 and True, and NaN equals itself there.
    assert repr([record["data"] for record in records]) == repr(documented(logged))


def assert_strict_json(path):
    constants = []
    json.loads(path.read_text("utf-8"), parse_constant=constants.append)
    assert not constants


@seeded
@given(texts, values)
def test_any_value_round_trips_through_the_client(key, value):
    with tempfile.TemporaryDirectory() as folder:
        client = TrackingClient(path := Path(folder, "logs.json"))
        client.log_metric(key, value)
        client.log_param(key, value)
        client.log_tag(key, value)
        assert_read_back(client.get_metric(key) + client.get_param(key) + client.get_tag(key), [value] * 3)
        assert_strict_json(path)


@settings(seeded, max_examples=50)
@given(st.lists(values.filter(lambda value: not isinstance(value, dict)), min_size=1, max_size=4))
@example([1, 2.5, True, None, float("nan"), 2**64])
def test_any_value_round_trips_through_a_run(logged):
    with tempfile.TemporaryDirectory() as folder:
        with Run(folder, system=False) as run:
            for value in logged:
                run.log({"x": value})
        assert_strict_json(path := Path(folder, "logs.json"))
        assert_read_back(TrackingClient(path).get_metric("x"), logged)


def test_a_run_joins_the_names_of_nested_dicts_with_a_slash(tmp_path):
    with Run(tmp_path, system=False) as run:
        run.log({"a": {"b": {"c": 1}, 2: [{"d": None}]}})
    records = TrackingClient(tmp_path / "logs.json").get_metrics()
    assert {record["name"]: record["data"] for record in records} == {"a/b/c": 1, "a/2": [{"d": None}]}


@settings(seeded, max_examples=15)
@given(st.lists(values, min_size=1, max_size=3))
@example([LOOKALIKE, [LOOKALIKE, LOOKALIKE], "\n," + json.dumps(LOOKALIKE)[1:-1] + "\n"])
def test_a_store_cut_at_any_byte_yields_exactly_the_records_before_the_cut(logged):
    with tempfile.TemporaryDirectory() as folder:
        client = TrackingClient(path := Path(folder, "logs.json"))
        for value in logged:
            client.log_tag("x", value)
        whole = path.read_bytes()
        ends = [at for at, byte in enumerate(whole) if byte == ord("\n")][2:-1]  # past the header and the version
        with open(path, "r+b") as file:
            for cut in reversed(range(len(whole) + 1)):
                file.truncate(cut)
                records = [record for record in StoreReader(path).read() if record["type"] != "version"]
                assert_read_back(records, logged[: sum(end <= cut for end in ends)])
