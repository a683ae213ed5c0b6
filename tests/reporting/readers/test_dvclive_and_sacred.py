import math

import pytest

from reporting import findings, load_run, load_runs
from reporting.analysis.learning import judged_metric

from ...helpers import values
from ...tracker_files import DVCLIVE, T0, sacred_files, write


def test_dvclive_is_one_run_named_after_its_project(tmp_path):
    write(tmp_path / "digits" / "dvclive", DVCLIVE | {"plots/images/a.png": "", "artifacts/log.csv": "step,a\n0,1\n"})
    (run,) = load_runs(tmp_path)
    assert (run.name, run.params, run.texts) == ("digits", {"lr": 0.001, "model": {"depth": 2}}, {"stage": "main"})
    assert values(run, "train/loss") == pytest.approx([2.5, math.nan, 1.25], nan_ok=True)
    assert (values(run, "val/loss", "step"), values(run, "val/loss", "time")) == ([0, 2], [T0, T0 + 9])
    assert (values(run, "test/accuracy"), judged_metric(run), run.status) == ([0.5], "val/loss", "unknown")
    assert run.warnings == ["DVCLive's plots and artifacts are not read: plots/images/a.png and artifacts/log.csv"]


def test_one_damaged_table_costs_only_its_metric(folder):
    run = load_run(write(folder, DVCLIVE | {"plots/metrics/accuracy.tsv": "\0\0", "metrics.json": "{"}))
    assert sorted(run.traces) == ["train/loss", "val/loss"]
    assert ["accuracy.tsv" in run.warnings[0], "metrics.json" in run.warnings[1]] == [True, True]


def test_dvclives_system_readings_lose_their_partial_last_one(folder):
    def table(name, level):
        rows = "".join(f"{T0 + n}000\t0\t{level if n < 4 else level / 4}\n" for n in range(5))
        return f"timestamp\tstep\t{name.rpartition('/')[2]}\n{rows}"

    levels = {"ram/usage (GB)": 15.2, "ram/usage (%)": 95, "vram/usage (GB)/0": 2, "gpu/usage (%)/0": 10}
    files = {f"plots/metrics/system/{name}.tsv": table(name, level) for name, level in levels.items()}
    run = load_run(write(folder, DVCLIVE | files))
    assert run.readings["host"]["gpu_0/memory/used"].value.tolist() == [2**31] * 4
    assert run.nodes["host"]["memory"]["total"] == pytest.approx(16 * 1024)
    kinds = [finding.kind for finding in findings(run)]
    assert ("memory_pressure" in kinds, "gpu_idle" in kinds) == (True, False)  # its "usage" is no utilisation


def test_a_sacred_run(folder):
    write(folder / "1", sacred_files(artifacts=["scores.csv"]) | {"scores.csv": "step,a\n0,1\n", "cout.txt": "hello\n"})
    (run,) = load_runs(write(folder, {"_sources/results.csv": "step,a\n0,1\n1,2\n"}))
    assert (run.name, run.status, run.notes, run.labels) == ("digits 1", "finished", "a note", ["base"])
    assert (run.params, values(run, "result")) == ({"lr": 0.001, "shape": [2, 3]}, [0.75])
    assert (values(run, "loss"), values(run, "loss", "time")) == ([2.5, 1.5, 1.25], [T0 + 1, T0 + 2, T0 + 3])
    assert (run.workers[0].seconds, run.workers[0].output, judged_metric(run)) == (60, "hello\n", "loss")
    assert run.warnings == ["Sacred's artifacts are not read: scores.csv"]


@pytest.mark.parametrize(
    ("facts", "status", "said"),
    [
        ({"status": "FAILED", "fail_trace": ["Traceback\n", "KeyError: 'x'\n"]}, "failed", "at step 2: KeyError: 'x'"),
        ({"status": "INTERRUPTED"}, "killed", "interrupted"),
        ({"start_time": "14/11/2023"}, "finished", "is no ISO time"),
        ({"status": "RUNNING"}, "unknown", "recorded no end"),
    ],
)
def test_how_a_sacred_run_ended(folder, facts, status, said):
    run = load_run(write(folder, sacred_files(**facts)))
    assert run.status == status
    assert said in [*run.warnings, *(finding.title for finding in findings(run))][0]


def test_what_a_sacred_run_only_printed_is_read_too(folder):
    text = "".join(f"epoch {epoch}: accuracy {epoch / 20:.2f}\n" for epoch in range(1, 11))
    (run,) = load_runs(write(folder / "1", sacred_files() | {"cout.txt": text}))
    assert (run.name, len(values(run, "accuracy")), len(values(run, "loss"))) == ("digits 1", 10, 3)


def test_curves_that_a_sacred_run_kept_in_its_info(folder):
    info = '{"return_mean": [1, 2], "return_mean_T": [40, 80], "val_acc": [0.5, 0.6], "shape": [2, 3], "loss": [9]}'
    run = load_run(write(folder, sacred_files() | {"info.json": info}))
    assert sorted(run.traces) == ["loss", "result", "return_mean", "val_acc"]
    assert [values(run, name, "step") for name in ("return_mean", "val_acc", "loss")] == [[40, 80], [0, 1], [0, 1, 2]]
    assert run.warnings == ["the entries of Sacred's info.json are not read: shape and loss"]


def test_a_half_written_file_of_sacreds_costs_only_its_part(folder):
    run = load_run(write(folder, sacred_files() | {"metrics.json": '{"loss": {"steps": [0,'}))
    assert (run.status, run.params["lr"]) == ("finished", 0.001)
    assert "metrics.json is not valid JSON" in run.warnings[0]
