import math
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from reporting import compare, create_report, findings, load_run, load_runs
from reporting.analysis.learning import judged_metric, main_metrics
from reporting.model.errors import ReportError
from reporting.readers.formats.mlflow import connection
from reporting.readers.loader import Loader

from ...helpers import ROOT, values
from ...tracker_files import T0, add_mlflow_run, mlflow_database, mlflow_files, run_id, write

LOSS = [(1, 3.0, 0), (2, math.nan, 1), (3, 1.0, 2)]


def run_of(folder, metrics, **options):
    return load_run(write(folder, mlflow_files(metrics=metrics, **options)))


def at_steps(*steps, start=0):
    return [(start + time, 1.0, step) for time, step in enumerate(steps)]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_run_of_the_file_store(folder):
    tags = {"mlflow.note.content": "a note", "team": "vision", "mlflow.parentRunId": run_id(2)}
    write(folder, mlflow_files(1, {"train/loss": LOSS}, tags=tags) | mlflow_files(2, status=4))
    write(
        folder / "7", {"meta.yaml": "artifact_location: x\nname: digits\n", "models/m-1/metrics.csv": "step,a\n0,1\n"}
    )
    write(folder / "7" / run_id(1), {"artifacts/history.csv": "step,loss\n0,1\n1,2\n"})
    run, parent = load_runs(folder)
    assert (run.name, run.status, run.params, run.notes) == ("run-1", "finished", {"opt/lr": "0.1"}, "a note")
    assert run.tags == {"run id": run_id(1), "experiment": "digits", "parent run": "run-2", "team": "vision"}
    assert values(run, "train/loss") == pytest.approx([3, math.nan, 1], nan_ok=True)
    assert (run.workers[0].start, run.workers[0].seconds, parent.status) == (T0, 60, "failed")
    assert run.warnings == ["MLflow's artifacts are not read: history.csv"]


def test_a_deleted_run_is_left_out_with_a_note_unless_it_is_named(folder):
    write(folder, mlflow_files(1, {"loss": LOSS}) | mlflow_files(2, {"loss": LOSS}, stage="deleted"))
    loader = Loader()
    assert [run.name for run in loader.load_all([folder])] == ["run-1"]
    assert "left out 1 run deleted in MLflow" in loader.problems[0]
    assert load_run(folder / "7" / run_id(2)).warnings == ["this run was deleted in MLflow"]


def test_a_comparison_takes_parameters_for_the_numbers_that_they_were(folder):
    texts = {"lr": ["0.1", "1e-05", "0.02"], "size": ["128", "16", "8"], "id": ["007", "123e45", "3.10"]}
    for number in range(3):
        params = {f"7/{run_id(number)}/params/{name}": its[number] for name, its in texts.items()}
        write(folder, mlflow_files(number, {"loss": [(1, float(number), 0)]}) | params)
    runs = load_runs(folder)
    table = compare(runs)
    assert [table[name].tolist() for name in texts] == [[0.1, 1e-5, 0.02], [128, 16, 8], texts["id"]]
    assert runs[0].params["size"] == "128"


def test_two_fits_in_one_run_are_not_two_epochs(folder):
    fits = [(10 * fit + step, 0.8**step, step) for fit in range(2) for step in range(9)]
    run = run_of(folder, {"rmse": fits, "best_iteration": [(9, 8.0, 0), (19, 8.0, 0)]})
    assert [trace.step.tolist() for trace in run.traces["rmse"]] == [list(range(9))] * 2


def test_a_run_that_has_long_been_running_has_no_known_end(folder):
    run = run_of(folder, {"loss": LOSS}, status=1)
    assert (run.status, run.workers[0].seconds, "recorded no end" in run.warnings[0]) == ("unknown", 3, True)


def test_damaged_and_half_written_lines_are_reported(folder):
    lines = f"{T0}000 3.0 10 data 1a2b\nnonsense\n{T0}001 2.0 11\n{T0}002 1.0 1"
    run = load_run(write(folder, mlflow_files() | {f"7/{run_id(1)}/metrics/loss": lines}))
    assert values(run, "loss", "step") == [10, 11]
    assert ["half-written" in run.warnings[0], "line 2" in run.warnings[1]] == [True, True]


def test_an_empty_meta_file_and_a_missing_line_end_cost_no_value(folder):
    files = {"meta.yaml": "", "metrics/loss": f"{T0}000 3.0 10\n{T0}001 2.0 11"}
    run = load_run(write(folder / run_id(1), files))
    assert (values(run, "loss"), run.status, "does not say how it ended" in run.warnings[0]) == (
        [3, 2],
        "unknown",
        True,
    )


def test_values_without_steps_are_numbered(folder):
    run = run_of(folder, {"loss": at_steps(0, 0, 0), "score": at_steps(0)})
    assert (values(run, "loss", "step"), len(run.attempts)) == ([0, 1, 2], 1)
    assert run.warnings == ["no step was logged with loss, so the values are numbered from 0"]


def test_steps_that_go_back_begin_an_attempt_for_every_metric(folder):
    run = run_of(folder, {"loss": at_steps(0, 1, 2, 3, 2, 3, 4), "val_loss": [(1, 1.0, 1), (6, 1.0, 4)]})
    assert (values(run, "loss", "attempt"), values(run, "val_loss", "attempt")) == ([0, 0, 0, 0, 1, 1, 1], [0, 1])
    assert [worker.status for worker in run.workers] == ["unknown", "finished"]


def test_a_count_within_each_epoch_is_no_restart(folder):
    run = run_of(folder, {"loss": at_steps(*range(4), *range(4)), "val_loss": [(3, 1.0, 0), (7, 1.0, 1)]})
    assert (values(run, "loss", "step"), len(run.attempts)) == (list(range(8)), 1)


def test_steps_out_of_order_are_no_restarts(folder):
    run = run_of(folder, {"loss": at_steps(1, 0, 3, 2, 5, 4, 7, 6)})
    assert (values(run, "loss", "step"), len(run.attempts)) == (list(range(8)), 1)


def test_a_logged_epoch_goes_to_the_values_of_its_step(folder):
    run = run_of(folder, {"loss": at_steps(9, 19), "epoch": [(0, 0.0, 9), (1, 1.0, 19)]})
    assert (list(run.traces), values(run, "loss", "epoch")) == (["loss"], [0, 1])


def test_system_metrics_are_readings_and_never_the_headline(folder):
    levels = {"cpu_utilization_percentage": 40, "system_memory_usage_megabytes": 9500, "disk_usage_percentage": 3}
    levels |= {"system_memory_usage_percentage": 95, "gpu_0_utilization_percentage": 5, "gpu_0_power_usage_watts": 70}
    metrics = {f"system/{name}": [(10 * n, level, n) for n in range(5)] for name, level in levels.items()}
    run = run_of(folder, metrics | {"system/n2/cpu_utilization_percentage": LOSS[:1], "wobble": at_steps(0, 1)})
    assert (judged_metric(run), main_metrics(run)) == ("wobble", ["wobble"])
    assert values(run, "system/cpu_utilization_percentage") == [40] * 5
    last = {name: one.value[-1] for name, one in run.readings["host"].items()}
    assert [last["cpu/node_percent"], last["gpu_0/power"], last["memory/used"]] == [40, 70_000, 9500e6 / 2**20]
    assert list(run.readings["n2"]) == ["cpu/node_percent"]
    assert {"gpu_idle", "memory_pressure"} <= {finding.kind for finding in findings(run)}


def test_a_run_of_only_system_metrics_has_no_headline_and_shows_them_under_nodes(folder):
    run = run_of(folder, {"system/cpu_utilization_percentage": at_steps(0, 1, 2)})
    page = create_report(folder).read_text()
    assert (judged_metric(run), "whole node" in page, "system/cpu" in page) == (None, True, False)


def test_a_database_holds_many_runs_and_leaves_out_the_deleted(folder):
    with closing(sqlite3.connect(mlflow_database(folder / "any name?#.sqlite", runs=2))) as database:
        add_mlflow_run(database, 3, stage="deleted")
        add_mlflow_run(database, 4, experiment=2)
        database.execute("INSERT INTO tags VALUES ('mlflow.parentRunId', ?, ?)", (run_id(1), run_id(2)))
        database.execute("UPDATE metrics SET is_nan = 1 WHERE rowid = 4")
        database.execute("UPDATE metrics SET value = ? WHERE rowid = 5", (-sys.float_info.max,))
        database.commit()
    write(folder, {f"mlruns/1/{run_id(1)}/artifacts/history.csv": "step,loss\n0,1\n1,2\n"})
    loader = Loader()
    first, second = loader.load_all([folder])
    assert (first.name, first.params, first.status, values(first, "loss")) == (
        "run-1",
        {"lr": "1"},
        "finished",
        [3, 2, 1],
    )
    assert first.warnings == ["MLflow's artifacts are not read: history.csv"]
    assert values(second, "loss") == pytest.approx([math.nan, -math.inf, 1], nan_ok=True)
    assert (second.tags["parent run"], second.tags["experiment"], second.workers[0].seconds) == ("run-1", "digits", 9)
    assert len(loader.problems) == 1 and "left out 2 runs deleted in MLflow" in loader.problems[0]
    assert "run-2" in create_report(folder).read_text()


def test_the_only_run_of_a_database_keeps_its_name(folder):
    assert load_run(mlflow_database(folder / "mlflow.db")).name == load_run(folder).name == "run-1"


@pytest.mark.parametrize("is_indexed", [True, False])
def test_each_run_costs_the_same_however_many_there_are(tmp_path, monkeypatch, is_indexed):
    work, connect = [], connection._open

    def counting(*arguments):
        database = connect(*arguments)
        database.set_progress_handler(lambda: work.append(1), 20)
        return database

    def work_for(runs):
        path = mlflow_database(tmp_path / f"{runs}.db", runs)
        with closing(sqlite3.connect(path)) as database:
            database.executescript("" if is_indexed else "DROP INDEX index_metrics_run_uuid")
        work.clear()
        assert len(load_runs(path)) == runs
        return len(work)

    monkeypatch.setattr(connection, "_open", counting)
    assert work_for(200) < 12 * work_for(20)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_reading_changes_nothing_and_leaves_no_file(folder, journal):
    before = contents(mlflow_database(folder / "mlflow.db", journal=journal).parent)
    assert values(load_run(folder), "loss") == [3, 2, 1]
    assert contents(folder) == before


def test_a_live_log_is_read_and_so_is_a_copy_without_its_index(tmp_path):
    live, copy = tmp_path / "live", tmp_path / "copy"
    with closing(sqlite3.connect(mlflow_database(live / "mlflow.db", journal="wal"))) as writer:
        add_mlflow_run(writer, 2)
        assert len(load_runs(live)) == 2
        add_mlflow_run(writer, 3)
        shutil.copytree(live, copy, ignore=shutil.ignore_patterns("*-shm"))
    before = contents(copy)
    assert (len(load_runs(copy)), contents(copy), os.listdir(live)) == (3, before, ["mlflow.db"])


@pytest.mark.parametrize("left_out", ["nothing", "*-shm", "*-*"])
def test_a_folder_that_cannot_be_written(tmp_path, left_out):
    folder = tmp_path / "copy"
    with closing(sqlite3.connect(mlflow_database(tmp_path / "live" / "mlflow.db", journal="wal"))) as writer:
        add_mlflow_run(writer, 2)
        shutil.copytree(tmp_path / "live", folder, ignore=shutil.ignore_patterns(left_out))
    # Permissions do not bind root, so the folder is mounted read-only.
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -o bind,ro "$0" "$0" && exec "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    program = "import os, sys, reporting; print(os.access(sys.argv[1], os.W_OK), len(reporting.load_runs(sys.argv[1])))"
    result = subprocess.run([*mounted, sys.executable, "-c", program, folder], capture_output=True, text=True, cwd=ROOT)
    assert result.stdout.split() == ["False", "1" if left_out == "*-*" else "2"], result.stderr


def test_a_damaged_database_is_named_and_another_programs_is_no_run(tmp_path):
    path = mlflow_database(tmp_path / "damaged" / "mlflow.db")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ReportError, match=r"mlflow\.db cannot be read as MLflow's database"):
        load_run(path.parent)
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        database.execute("CREATE TABLE runs (id INT)")
    with pytest.raises(ReportError, match="no run in"):
        load_run(tmp_path / "study.db")


def test_artifacts_without_their_database_say_where_the_values_are(folder):
    with pytest.raises(ReportError, match="the values are in MLflow's database"):
        load_run(write(folder, {f"1/{run_id(1)}/artifacts/notes.txt": ""}))
