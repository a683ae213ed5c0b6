"""`--check`: which figure of a run is judged, and which runs stand on each side."""

import json
import math

import pytest

from reporting.cli import main

from .runs import record
from .stores import Job, write

SLOW_BUT_FOR_THE_LAST = [2, 2, 2, 2, 2, 0.75]


def gate(tmp_path, *arguments, code):
    output = ["-o", str(tmp_path / "r.html"), "--json", str(tmp_path / "r.json")]
    assert main([*map(str, arguments), *output]) == code
    return json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)


def timed(folder, seconds, losses=None):
    """A run of one step an epoch, each of which takes so long."""
    job, now = Job(folder.name, 0, [], status=None), 0
    job.add(0, "provenance", "workload", {"tokens_per_sample": 10})
    for step, length in enumerate(seconds):
        at = {"step": [step], "gaps_ns": [0]}
        job.add(now, "steps", "", {"compute": [int(length * 1e6)]}, samples=[8], **at)
        now += length
        logged = {"loss": losses[step] if losses else 1 / (step + 1), "batch_time": length, "img/s": 8 / length}
        job.add(now, "block", "", {name: [value] for name, value in (logged | {"time": now}).items()}, **at)
        job.add(now, "metric", "epoch_log", {"duration": length, "samples_per_sec": 8 / length}, step=step)
    return write(folder, job.add(now, "status", "finished", {"status": "finished"}))


@pytest.mark.parametrize(
    ("metric", "old", "new"),
    [
        ("duration", 6, 10.75),
        ("train/duration", 6, 10.75),
        ("epoch/duration", 1, 10.75 / 6),
        ("samples_per_sec", 8, 48 / 10.75),
        ("train/samples_per_sec", 8, 48 / 10.75),
        ("epoch/samples_per_sec", 8, 48 / 10.75),
        ("tokens_per_sec", 80, 480 / 10.75),
        ("step_time", 1, 6.75 / 4),  # past two steps of warm-up
        ("batch_time", 1, 10.75 / 6),
        ("img/s", 8, 48 / 10.75),
        ("time", 6, 10.75),  # a clock, whose last value is the whole run's
    ],
)
def test_speed_is_that_of_the_whole_run(tmp_path, metric, old, new):
    sides = timed(tmp_path / "new", SLOW_BUT_FOR_THE_LAST), "--baseline", timed(tmp_path / "old", [1] * 6)
    (check,) = gate(tmp_path, *sides, "--check", f"{metric}:5%", code=1)["checks"]
    assert (check["baseline"], check["candidate"]) == pytest.approx((old, new), rel=1e-4)
    assert gate(tmp_path, *sides[::-1], "--check", f"{metric}:5%", code=0)["passed"]


def test_a_plain_run_has_a_duration_and_with_a_batch_size_a_throughput(tmp_path):
    old, new = (record(tmp_path / name, [1] * 6, {"batch_size": 4}) for name in ("old", "new"))
    # These runs are really timed, so any change must do.
    checks = ["--check", "duration:999999%", "--check", "samples_per_sec:100%", "--check", "step_time:999999999%"]
    found = gate(tmp_path, new, "--baseline", old, *checks, code=0)
    duration, rate, seconds = (check["candidate"] for check in found["checks"])
    assert duration == next(row["duration"] for row in found["leaderboard"] if row["name"] == "new")
    assert rate == pytest.approx(4 / seconds) and found["metric"] == "val_loss"


def test_what_cannot_be_measured_fails_and_says_why(tmp_path):
    sides = record(tmp_path / "new", [1]), "--baseline", record(tmp_path / "old", [1])
    checks = gate(tmp_path, *sides, "--check", "samples_per_sec:5%", "--check", "durration:5%", code=1)["checks"]
    assert "batch_size" in checks[0]["reason"] and "the closest are duration" in checks[1]["reason"]


def test_a_shorter_run_is_said_to_be_shorter(tmp_path):
    sides = timed(tmp_path / "new", [1] * 3), "--baseline", timed(tmp_path / "old", [1] * 6)
    reason = gate(tmp_path, *sides, "--check", "duration:5%", code=0)["checks"][0]["reason"]
    assert "the baseline did 6 steps and the candidate 3" in reason


@pytest.mark.parametrize("end", [math.nan, 1e6])
def test_a_candidate_that_diverged_fails_however_fast(tmp_path, end):
    fast = timed(tmp_path / "new", [0.5] * 6, [1, 0.5, 0.4, end, end, end])
    arguments = fast, "--baseline", timed(tmp_path / "old", [1] * 6), "--check", "duration:5%"
    assert gate(tmp_path, *arguments, code=1)["checks"][0]["reason"].startswith("the candidate diverged: loss")
    assert gate(tmp_path, *arguments, "--ignore", "diverged", code=0)["passed"]


def test_a_repeat_of_the_baseline_that_diverged_is_left_out(tmp_path):
    timed(tmp_path / "old" / "broken", [0.1] * 3, [1, math.nan, math.nan])
    timed(tmp_path / "old" / "sound", [1] * 3)
    sides = timed(tmp_path / "new", [1] * 3), "--baseline", tmp_path / "old"
    (check,) = gate(tmp_path, *sides, "--check", "duration:5%", code=0)["checks"]
    assert check["baseline"] == pytest.approx(3) and "1 of the baseline's 2 runs" in check["reason"]


def test_no_run_stands_on_both_sides(tmp_path, capsys):
    runs = tmp_path / "runs"
    old, new = record(runs / "old", [1]), record(runs / "new", [1.08])
    for candidate, baseline, side in ((new, runs, "baseline"), (runs, old, "candidates")):
        found = gate(tmp_path, candidate, "--baseline", baseline, "--check", "val_loss:5%", code=1)
        assert (found["checks"][0]["baseline"], found["checks"][0]["candidate"]) == (1, 1.08)
        assert [(row["name"], row["baseline"]) for row in found["leaderboard"]] == [("old", True), ("new", False)]
        assert f"left out of the {side}" in found["warnings"][0]
    assert main([str(new), "--baseline", str(new), "--check", "val_loss:5%"]) == 0
    assert "no other run to compare with" in " ".join(capsys.readouterr().out.split())
    assert "no other run to compare with" in gate(tmp_path, new, "--baseline", new, code=0)["warnings"][0]


@pytest.mark.parametrize(("value", "code", "word"), [(0.1, 1, "worse"), (-0.1, 0, "better"), (0, 0, "unchanged")])
def test_a_baseline_of_zero_gets_words(tmp_path, capsys, value, code, word):
    sides = record(tmp_path / "new", [value]), "--baseline", record(tmp_path / "old", [0])
    (check,) = gate(tmp_path, *sides, "--check", "val_loss:5%", code=code)["checks"]
    assert word in check["reason"] and check["change"] == (None if value else 0)
    assert "inf%" not in capsys.readouterr().out


def test_a_repeat_that_only_the_median_lets_pass_is_named(tmp_path):
    timed(tmp_path / "old", [1] * 6)
    for name, seconds in (("a", 1), ("b", 1), ("slow", 4)):
        timed(tmp_path / "new" / name, [seconds] * 6)
    sides = tmp_path / "new", "--baseline", tmp_path / "old"
    (check,) = gate(tmp_path, *sides, "--check", "duration:5%", code=0)["checks"]
    assert check["reason"].endswith("by the median, and slow alone would fail")
