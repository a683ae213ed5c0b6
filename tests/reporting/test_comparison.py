import json
import math
import time

import pytest

from collectors import Run, TrackingClient
from reporting import compare, create_report, load_run, load_runs
from reporting.cli import main

from ..helpers import ROOT
from .runs import record, sweep


def numbers(tmp_path, *arguments, code=0):
    assert main([*map(str, arguments), "-o", str(tmp_path / "r.html"), "--json", str(tmp_path / "r.json")]) == code
    return json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)


def test_the_table(folder):
    table = compare(load_runs(sweep(folder)))
    assert list(table.index) == ["good", "lucky", "fair", "slow", "crashed", "garbled"]
    assert list(table) == ["status", "best", "last", "duration", "samples_per_sec", "lr", "act"]
    assert table.loc["good", ["best", "last", "lr"]].tolist() == [1, 1.2, 0.01]
    assert table.status.tolist()[-2:] == ["failed", "unknown"]
    assert compare(load_runs(folder), "val_loss", "max").index[0] != "lucky"
    with pytest.raises(ValueError, match="closest are val_loss"):
        compare(load_runs(folder), "val_los")
    with pytest.raises(ValueError, match="6 runs"):
        load_run(folder)


def test_the_terminal_and_json_name_the_winner_and_the_choice(folder, tmp_path, capsys):
    found = numbers(tmp_path, sweep(folder), "--target", 2)
    out = capsys.readouterr().out
    assert "good wins with val_loss 1, ahead of fair" in out and "lr=0.01" in out
    assert "lowest val_loss: the main validation metric" in out and "garbled" in out
    assert [row["target"] and row["target"]["step"] for row in found["leaderboard"]] == [1, 0, 1, 2, None, None]
    assert found["constant_params"] == {"epochs": 3, "model/kind": "mlp", "num_replicas": 1}
    documented = (ROOT / "docs" / "comparing.md").read_text()
    assert [key for key in (*found, *found["leaderboard"][0]) if f"`{key}`" not in documented] == []


def test_names_that_clash_become_paths_and_links_end(folder, tmp_path, monkeypatch):
    for name, score in (("a/seed0", 0.5), ("b/seed0", 0.9), ("b/other", 0.1)):
        record(folder / name, [score], metric="val_accuracy")
    (folder / "a" / "loop").symlink_to(folder)
    (folder / "a" / "self").symlink_to(folder / "a" / "self")
    (folder / "0-latest").symlink_to(folder / "b" / "other")
    assert list(compare(load_runs(folder)).index) == ["b/seed0", "a/seed0", "other"]
    monkeypatch.chdir(tmp_path)
    assert "b/seed0 wins" in create_report([folder / "a", folder / "b"]).read_text()


@pytest.mark.parametrize(("offset", "lucky"), [(0.02, True), (0.5, False)])
def test_seeds_form_groups(folder, tmp_path, capsys, offset, lucky):
    for seed, loss in enumerate([1.0, 1.1, 1.2]):
        for lr, more in ((0.1, 0), (0.2, offset)):
            record(folder / f"{lr}-{seed}", [loss + more], {"lr": lr, "seed": seed})
    found = numbers(tmp_path, folder)
    leader = found["groups"][0]
    assert (leader["params"], leader["n"], leader["mean"], leader["spread"]) == (
        {"lr": 0.1},
        3,
        pytest.approx(1.1),
        pytest.approx(0.1),
    )
    assert found["within_spread"] == ("within the spread" in (tmp_path / "r.html").read_text()) == lucky


def test_scaling_adds_the_ranks_up(folder, tmp_path):
    for size, rate in ((1, 100), (2, 90), (4, 50)):
        for rank in range(size):
            client = TrackingClient(folder / str(size) / (f"rank{rank}_logs.json" if rank else "logs.json"))
            client.log_metric("train_log", {"samples_per_sec": rate})
    found = [(one["world_size"], one["speedup"], one["efficiency"]) for one in numbers(tmp_path, folder)["scaling"]]
    assert found == [(1, 1, 1), (2, 1.8, 0.9), (4, 2, 0.5)]


@pytest.mark.parametrize(
    ("metric", "old", "new", "passes"),
    [
        ("val_loss", [1], [1.05], True),
        ("val_loss", [1], [1.06], False),
        ("val_loss", [-1], [-0.9], False),
        ("val_loss", [0], [0.001], False),
        ("val_loss", [1], [0.1], True),
        ("accuracy", [1], [0.9], False),
        ("accuracy", [1], [2], True),
        ("val_loss", [1, 1, 0.1], [1, 1.01, 9], True),
        ("val_loss", [1], [1, 1, math.nan], False),
        ("val_loss", [math.nan], [1], False),
    ],
)
def test_the_gate(tmp_path, metric, old, new, passes):
    for side, values in (("old", old), ("new", new)):
        for index, value in enumerate(values):
            record(tmp_path / side / str(index), [0.5, value], metric=metric)
    arguments = [tmp_path / "new", "--baseline", tmp_path / "old", "--check", f"{metric}:5%"]
    found = numbers(tmp_path, *arguments, code=0 if passes else 1)
    assert (found["passed"], found["checks"][0]["passed"], len(found["leaderboard"])) == (
        passes,
        passes,
        len(old + new),
    )


@pytest.mark.parametrize("options", [{"error": OSError()}, {"error": KeyboardInterrupt()}, {"metric": "other_loss"}])
def test_a_broken_candidate_never_passes(tmp_path, options):
    new, old = record(tmp_path / "new", [0.1], **options), record(tmp_path / "old", [1])
    assert not numbers(tmp_path, new, "--baseline", old, "--check", "val_loss:99%", code=1)["passed"]


def test_the_two_sides_are_shown(tmp_path):
    for side, wait in (("old", 0), ("new", 0.1)):
        with Run(tmp_path / side, {"workers": side}) as run, run.phase("validation"):
            time.sleep(wait)
            run.log({"mystery": 1})
    numbers(tmp_path, tmp_path / "new", "--baseline", tmp_path / "old")
    sides = (tmp_path / "r.html").read_text().split('id="sides"')[1].split("</section>")[0]
    assert all(
        text in sides for text in ("<td>workers</td><td>old</td><td>new</td>", "hardware", "python", "validation")
    )
    for wrong in (["--check", "mystery:1%"], ["--check", "mystery"]):
        assert main([str(tmp_path / "new"), "--baseline", str(tmp_path / "old"), *wrong]) == 2
    assert main([str(tmp_path / "new"), "--check", "val_loss:1%"]) == 2


def test_a_folder_used_again_with_other_parameters_is_not_credited_with_the_old_score(folder):
    record(folder / "a", [0.1], {"lr": 0.1})
    record(folder / "a", [0.98], {"lr": 1e-5})
    record(folder / "b", [0.3], {"lr": 0.01})
    assert compare(load_runs(folder)).best.to_dict() == {"b": 0.3, "a": 0.98}
    assert "changed lr" in load_run(folder / "a").warnings[0]


def test_one_run_is_judged_by_the_metric_asked_for(folder, tmp_path):
    with Run(folder, system=False) as run:
        for kappa in (0.2, 0.7, 0.6):
            run.log({"loss": 1, "kappa": kappa})
    first = numbers(tmp_path, folder, "--metric", "kappa", "--direction", "max")["main_metrics"][0]
    assert (first["metric"], first["best"]) == ("kappa", 0.7)
    assert numbers(tmp_path, folder, "--metric", "kappa", "--target", 0.1)["target"]["reached"]["step"] == 0
