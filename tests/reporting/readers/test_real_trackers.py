"""What today's W&B, MLflow, DVCLive and Sacred really write. They run offline, where only loopback exists."""

import importlib.util
import math
import os
import time

import pytest

from reporting import create_report, load_run, load_runs
from reporting.analysis.learning import judged_metric, score

from ...helpers import values, wait_for
from ...isolation import isolated_python

pytestmark = pytest.mark.trackers

QUIET = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "DVC_NO_ANALYTICS": "1",
}
LOSSES = [3.0, math.nan, math.inf, 0.5]
PRELUDE = f"""
        from math import inf, nan
        LOSSES = {LOSSES}
"""


@pytest.fixture
def options(tmp_path, gpus):
    """For a program that sees two fake GPUs, and none of the user's own accounts or settings."""

    def of(tool):
        if not importlib.util.find_spec(tool):
            pytest.skip(f"needs {tool}: run make test-trackers")
        own = [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_", "DVC", "XDG_"))]
        own.append("PYTHONDONTWRITEBYTECODE")  # the tools are installed uncompiled, which is quicker
        unset = [word for name in own if name not in QUIET for word in ("-u", name)]
        home = tmp_path / ".home"
        return {"launcher": ("env", *unset, *isolated_python()), "env": QUIET | gpus | {"HOME": str(home)}}

    return of


def same(found, wanted):
    return found == pytest.approx(wanted, nan_ok=True)


def last_readings(run):
    (node,) = run.readings.values()
    return {name: one.value[-1] for name, one in node.items()}


def assert_memory_is_the_hosts(run):
    import psutil

    assert 10 < last_readings(run)["memory/used"] < psutil.virtual_memory().total / 2**20


def test_wandb_with_a_resume_that_fails(programs, options, tmp_path):
    source = """
        import numpy, wandb
        settings = wandb.Settings(x_stats_sampling_interval=0.2)
        config = {"lr": 0.1, "opt": {"name": "sgd"}}
        with wandb.init(id="abc", name="first", notes="a note", tags=["a"], config=config, settings=settings) as run:
            run.config.update({"late": 3})
            run.define_metric("val/*", step_metric="epoch")
            run.define_metric("val/wobble", summary="max")
            for epoch, loss in enumerate(LOSSES):
                run.log({"loss": loss, "norm": {"head": epoch}, "stage": "warm"})
                run.log({"val/wobble": epoch / 4, "epoch": epoch})
                time.sleep(0.5)
            run.log({"picture": wandb.Image(numpy.zeros((4, 4, 3), "uint8")), "spread": wandb.Histogram([1, 2])})
            run.log_artifact(__file__, name="script")
            run.summary["best"] = 0.75
        wandb.init(id="abc", resume="allow").log({"loss": 0.25})
        raise KeyError("gone")
    """
    began = time.time()
    programs.run(PRELUDE + source, code=1, **options("wandb"))
    (run,) = load_runs(tmp_path)
    assert (run.name, run.notes, run.labels, run.texts) == ("first", "a note", ["a"], {"stage": "warm"})
    assert run.params == {"lr": 0.1, "opt": {"name": "sgd"}, "late": 3}
    assert sorted(run.traces) == ["best", "loss", "norm/head", "val/wobble"]
    assert same(values(run, "loss"), [*LOSSES, 0.25])
    assert (values(run, "loss", "step"), values(run, "val/wobble", "epoch")) == ([0, 2, 4, 6, 9], [0, 1, 2, 3])
    assert score(run, "val/wobble").best == 0.75
    assert [(one.status, one.reason) for one in run.workers] == [("finished", None), ("failed", "KeyError: 'gone'")]
    assert began < run.workers[0].start < run.workers[0].end - 2 < run.workers[1].end < time.time()
    assert all(name in " ".join(run.warnings) for name in ("picture", "spread", "script"))
    assert 10 < last_readings(run)["memory/job"] < 2000
    assert {"cpu/percent", "net/bytes_sent"} <= last_readings(run).keys()
    assert "KeyError" in create_report(tmp_path / "wandb").read_text()


def test_wandb_while_it_writes(programs, options, tmp_path):
    source = """
        import wandb
        with wandb.init() as run:
            run.define_metric("*", step_metric="trainer/global_step")
            for step in range(1000):
                run.log({"loss": step, "trainer/global_step": 10 * step})
            os.write(1, b"logged\\n")
            sys.stdin.readline()
    """
    process = programs.ready(source, **options("wandb"))
    wait_for(lambda: any(file.stat().st_size > 10**5 for file in tmp_path.glob("wandb/off*/*.wandb")))
    run = load_run(tmp_path / "wandb" / "latest-run")
    assert (run.status, run.warnings) == ("running", [])
    assert values(run, "loss") == list(range(len(values(run, "loss"))))
    process.communicate("\n", timeout=120)
    run = load_run(tmp_path)
    assert (run.status, values(run, "loss", "step")) == ("finished", list(range(0, 10_000, 10)))


@pytest.mark.parametrize("store", ["mlruns", "sqlite:///mlflow.db"])
def test_mlflow(programs, options, tmp_path, store):
    source = """
        import mlflow
        mlflow.set_tracking_uri(sys.argv[1])
        mlflow.set_experiment("digits")
        mlflow.set_system_metrics_sampling_interval(0.2)
        with mlflow.start_run(run_name="a", description="a note", tags={"team": "x"}, log_system_metrics=True) as run:
            mlflow.log_params({"lr": 0.1, "opt/name": "sgd"})
            for step, loss in enumerate(LOSSES):
                mlflow.log_metric("train/loss", loss, step=10 * step)
            mlflow.log_text("step,loss\\n0,1\\n1,2\\n", "history.csv")
            while "system/cpu_utilization_percentage" not in mlflow.get_run(run.info.run_id).data.metrics:
                time.sleep(0.1)
            with mlflow.start_run(run_name="b", nested=True):
                mlflow.log_metric("accuracy", 0.5, model_id=mlflow.create_external_model(name="model").model_id)
        with mlflow.start_run(run_name="deleted") as run:
            pass
        mlflow.delete_run(run.info.run_id)
        with mlflow.start_run(run_name="c"):
            raise KeyError("gone")
    """
    began = time.time()
    assert "KeyError: 'gone'" in programs.run(PRELUDE + source, store, code=1, **options("mlflow")).stderr
    files = sorted(tmp_path.rglob("*"))
    run, child, failed = sorted(load_runs(tmp_path), key=lambda one: one.name)
    assert sorted(tmp_path.rglob("*")) == files
    assert [(one.name, one.status) for one in (run, child, failed)] == [
        ("a", "finished"),
        ("b", "finished"),
        ("c", "failed"),
    ]
    assert (run.params, run.notes) == ({"lr": "0.1", "opt/name": "sgd"}, "a note")
    assert (run.tags["team"], run.tags["experiment"], child.tags["parent run"]) == ("x", "digits", "a")
    assert same(values(run, "train/loss"), LOSSES)
    assert (values(run, "train/loss", "step"), values(child, "accuracy")) == ([0, 10, 20, 30], [0.5])
    assert began < run.workers[0].start < run.workers[0].end < time.time()
    assert judged_metric(run) == "train/loss"
    assert "MLflow's artifacts are not read: history.csv" in run.warnings
    assert_memory_is_the_hosts(run)
    assert last_readings(run)["gpu_0/utilization/gpu"] == 93
    assert {"gpu_1/utilization/gpu", "gpu_0/memory/used", "cpu/node_percent"} <= last_readings(run).keys()
    create_report(tmp_path)


def test_dvclive_with_a_resume(programs, options, tmp_path):
    source = """
        import dvclive, numpy
        with dvclive.Live(save_dvc_exp=False, report="html") as live:
            live.monitor_system(interval=0.05, num_samples=2)
            live.log_params({"lr": 0.1, "opt": {"name": "sgd"}})
            for loss in LOSSES:
                live.log_metric("train/loss", loss)
                live.log_metric("val/accuracy", live.step / 4, timestamp=True)
                live.next_step()
            table = "dvclive/plots/metrics/system/ram/usage (GB).tsv"
            while not os.path.exists(table) or len(open(table).readlines()) < 4:
                time.sleep(0.1)
        with dvclive.Live(save_dvc_exp=False, resume=True) as live:
            live.log_metric("train/loss", 0.25)
            live.log_metric("size", 7, plot=False)
            live.log_image("digit.png", numpy.zeros((4, 4, 3), "uint8"))
    """
    programs.run(PRELUDE + source, **options("dvclive"))
    (run,) = load_runs(tmp_path)
    assert (run.params, sorted(run.traces)) == (
        {"lr": 0.1, "opt": {"name": "sgd"}},
        ["size", "train/loss", "val/accuracy"],
    )
    assert same(values(run, "train/loss"), [*LOSSES, 0.25])
    assert (values(run, "val/accuracy", "step"), len(run.attempts)) == ([0, 1, 2, 3], 1)
    assert judged_metric(run) == "val/accuracy"
    assert "DVCLive's plots and artifacts are not read: plots/images/digit.png" in run.warnings
    assert {"gpu_0/memory/used", "gpu_1/memory/used"} <= last_readings(run).keys()
    assert_memory_is_the_hosts(run)
    create_report(tmp_path)


def test_sacred(programs, options, tmp_path):
    source = """
        import numpy, sacred
        experiment = sacred.Experiment("digits", save_git_info=False)
        experiment.observers.append(sacred.observers.FileStorageObserver("runs"))
        experiment.add_config(lr=0.1, shape=(2, 3), fails=False)

        @experiment.main
        def main(fails):
            for loss in LOSSES:
                experiment.log_scalar("loss", loss)
            if fails:
                raise KeyError("gone")
            return numpy.float32(0.75)

        experiment.run(options={"--comment": "a note"})
        experiment.run(config_updates={"fails": True})
    """
    began = time.time()
    programs.run(PRELUDE + source, code=1, **options("sacred"))
    run, failed = load_runs(tmp_path)
    assert (run.name, run.status, run.notes, run.warnings) == ("digits 1", "finished", "a note", [])
    assert (run.params["lr"], run.params["shape"], values(run, "result")) == (0.1, [2, 3], [0.75])
    assert same(values(run, "loss"), LOSSES)
    assert began < run.workers[0].start <= run.workers[0].end < time.time()
    assert (failed.status, failed.first_failure.reason) == ("failed", "KeyError: 'gone'")
