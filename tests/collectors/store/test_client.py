import json
import math
from pathlib import Path, PurePath

import numpy as np
import pytest
import torch
from tinydb import TinyDB

from collectors import TrackingClient
from collectors.store import writer

from ...helpers import documents, logged


@pytest.fixture
def path(tmp_path):
    return tmp_path / "deep" / "er" / "logs.json"


def test_tinydb_reads_each_record_at_once(path):
    client = TrackingClient(PurePath(path))
    for step in range(3):
        client.log_metric("epoch_log", {"loss": 0.5}, step=step)
        record = documents(path)[-1]
        assert record == {**record, "type": "metric", "name": "epoch_log", "data": {"loss": 0.5}, "step": step}
        assert set(record) == {"type", "name", "data", "step", "timestamp"}
    assert len(path.read_text().splitlines()) == 1 + 4 + 1


def test_getters_keep_the_kinds_apart(path):
    client = TrackingClient(path)
    client.log_param("params", {"lr": 0.1})
    client.log_tag("host_info", {"cores": 2})
    client.log_metric("loss", 3)
    client.log_metric("accuracy", 0.5)
    assert (
        client.get_params() == client.get_param("params") == [{"type": "param", "name": "params", "data": {"lr": 0.1}}]
    )
    assert (
        client.get_tags() == client.get_tag("host_info") == [{"type": "tag", "name": "host_info", "data": {"cores": 2}}]
    )
    assert [record["data"] for record in client.get_metrics()] == [3, 0.5]
    assert [record["data"] for record in client.get_metric("loss")] == [3]
    assert client.get_metric("params") == client.get_tag("x") == []


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        *[(same, same) for same in (1, True, None, "32", "NaN", "null", [1, [2.5, None]], {"a": {"b": False}})],
        *[(same, same) for same in (math.nan, math.inf, -math.inf, 2**80, -(2**63) - 1, "\ud800", {"\udc80": 1})],
        ({"$float": "nan"}, {"$float": "nan"}),
        ((1, 2), [1, 2]),
        ({3, 1, 2}, [1, 2, 3]),
        ({1: "a"}, {"1": "a"}),
        (np.float32(0.5), 0.5),
        (np.float64("nan"), math.nan),
        (np.int64(7), 7),
        (np.bool_(True), True),
        (np.str_("x"), "x"),
        (torch.tensor(1.5, dtype=torch.bfloat16), 1.5),
        (torch.tensor([2.0], requires_grad=True) * 2, 4.0),
        (PurePath("a/b"), "a/b"),
        (1j, "1j"),
    ],
    ids=ascii,
)
def test_values_round_trip(path, given, stored):
    client = TrackingClient(path)
    client.log_param("p", {"value": given})
    assert repr(client.get_params()[0]["data"]["value"]) == repr(stored)
    assert len(documents(path)) == 2


def test_an_append_reads_and_writes_only_the_tail(path):
    def bytes_moved():
        counters = dict(line.split(": ") for line in Path("/proc/thread-self/io").read_text().splitlines())
        return int(counters["rchar"]) + int(counters["wchar"])

    writer.writer_for(path).append([b'{"type":"metric","name":"x","data":1,"step":0}'] * 100_000)
    before = bytes_moved()
    TrackingClient(path).log_metric("x", 2)
    assert bytes_moved() - before < 30_000 < path.stat().st_size / 100
    assert documents(path)[-1].doc_id == 100_002


def test_threads_and_processes_share_a_file(programs, folder):
    source = """
        import threading
        from collectors import TrackingClient
        def work(name):
            client = TrackingClient(folder + "/logs.json")
            for step in range(300):
                client.log_metric(name, step, step)
        print("ready"); input()
        threads = [threading.Thread(target=work, args=(f"{sys.argv[1]}-{n}",)) for n in range(3)]
        [thread.start() for thread in threads]
    """
    processes = [programs.ready(source, name) for name in "abc"]
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.wait() for process in processes] == [0, 0, 0]
    records = documents(folder / "logs.json")
    assert len(records) == 1 + 9 * 300
    for name in {record["name"] for record in records[1:]}:
        assert [record["data"] for record in records if record["name"] == name] == list(range(300))


@pytest.mark.parametrize("options", [{}, {"indent": 2, "sort_keys": True}])
@pytest.mark.parametrize("table", ["_default", "notes"])
def test_tinydb_may_insert_between_appends(path, table, options):
    client = TrackingClient(path)
    client.log_metric("loss", math.nan)
    with TinyDB(path, **options) as db:
        db.table(table).insert({"note": "mine"})
    client.log_metric("loss", "2")
    client.log_metric("loss", 3)
    assert repr([record["data"] for record in client.get_metric("loss")]) == "[nan, '2', 3]"
    with TinyDB(path) as db:
        assert {"note": "mine"} in db.table(table).all()
    assert len(logged(path, "loss")) == 3


def test_an_open_tinydb_handle_sees_later_appends(path):
    client = TrackingClient(path)
    with TinyDB(path) as db:
        db.insert({"note": "mine"})
        client.log_metric("loss", 1)
        assert db.all()[-1]["name"] == "loss"


def test_old_text_values_get_their_types_back_and_new_ones_do_not(path):
    path.parent.mkdir(parents=True)
    old = {"size": "32", "flag": "False", "none": "None", "list": "['a', 1]", "id": "007", "version": "5.15"}
    path.write_text(json.dumps({"_default": {"1": {"name": "params", "data": old, "type": "param"}}}))
    client = TrackingClient(path)
    client.log_param("params", {"size": "32"})
    assert [record["data"] for record in client.get_params()] == [
        {"size": 32, "flag": False, "none": None, "list": ["a", 1], "id": "007", "version": "5.15"},
        {"size": "32"},
    ]


@pytest.mark.parametrize("content", ['{"my": "settings"}', "my notes\n", "[1, 2]"])
def test_a_file_that_is_no_store_is_left_alone(tmp_path, content):
    path = tmp_path / "logs.json"
    path.write_text(content)
    with pytest.raises(ValueError, match=r"logs\.json.*not a TinyDB store"):
        TrackingClient(path)
    assert path.read_text() == content


def test_a_newer_format_is_refused(path):
    TrackingClient(path)
    path.write_text(path.read_text().replace('"format":1', '"format":99'))
    with pytest.raises(ValueError, match=r"logs\.json.*99.*upgrade"):
        TrackingClient(path)


def test_a_short_write_raises_and_leaves_the_file_whole(programs, folder):
    result = programs.run("""
        import resource
        from collectors import TrackingClient
        client = TrackingClient(folder + "/logs.json")
        client.log_metric("kept", 1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, -1))
        try:
            client.log_metric("refused", "x" * 1000)
        except OSError as error:
            print(error)
        import json; json.load(open(folder + "/logs.json"))
        client.log_metric("kept", 2)
    """)
    assert "logs.json" in result.stdout
    assert [record["name"] for record in documents(folder / "logs.json")[1:]] == ["kept", "kept"]


def test_wrong_arguments_raise(path):
    client = TrackingClient(path)
    with pytest.raises(TypeError, match="step"):
        client.log_metric("loss", 1, step=0.5)
    with pytest.raises(TypeError, match="key"):
        client.log_metric({"loss": 1}, 1)
    assert client.get_metrics() == []
