"""`TuneCallback` on real Ray Tune. Starting Ray is slow, so one program runs every experiment."""

import os
import subprocess
import tempfile

import pytest

from reporting import compare, load_runs

from ..helpers import ROOT, values
from ..isolation import isolated_python

pytestmark = pytest.mark.slow

EXPERIMENTS = """
import math, os, pickle
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule
from ray.tune.search import BasicVariantGenerator
from collectors.ray import TuneCallback

class Pickling(tune.Callback):
    def __init__(self, callback):
        self.callback = callback

    def on_trial_result(self, *args, **info):
        pickle.dumps(self.callback)

def fit(name, train, space, run={}, **config):
    callback = TuneCallback(name)
    tune.Tuner(
        train,
        param_space=space,
        tune_config=tune.TuneConfig(max_concurrent_trials=1, reuse_actors=True, **config),
        run_config=tune.RunConfig(
            storage_path=os.path.abspath("storage"), verbose=0, callbacks=[callback, Pickling(callback)], **run
        ),
    ).fit()

def train(config):
    kind = config["kind"]
    for step in range(1, 6):
        if kind == "raises" and step == 2:
            raise ValueError("bad batch")
        gain = {"good": 10, "poor": -10, "diverges": 100 if step < 5 else math.nan}.get(kind, 10)
        tune.report({"gain": gain + config["noise"], "more": {"step": step}})

class Stepper(tune.Trainable):
    def step(self):
        kind = self.config["kind"]
        return {"cost": -self.config["order"], "done": kind == "done", "enough": kind == "stopper"}

    def reset_config(self, config):
        return True

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
fit(
    "median",
    train,
    {"kind": tune.grid_search(["good", "poor", "diverges", "raises"]), "noise": tune.uniform(0, 0.1)},
    {"failure_config": tune.FailureConfig(max_failures=1)},
    metric="gain",
    mode="max",
    search_alg=BasicVariantGenerator(random_state=0, max_concurrent=1),
    scheduler=MedianStoppingRule("training_iteration", grace_period=2, min_samples_required=1),
)
kinds = ["max_t", "done", "stopper"]
fit(
    "ends",
    Stepper,
    {"order": tune.grid_search([0, 1, 2]), "kind": tune.sample_from(lambda config: kinds[config["order"]])},
    {
        "stop": lambda trial_id, result: result["enough"],
        "checkpoint_config": tune.CheckpointConfig(checkpoint_at_end=False),
    },
    scheduler=ASHAScheduler(metric="cost", mode="min", max_t=3),
)

def endless(config):
    for step in range(10**6):
        if config["kind"] == "dies":
            os._exit(1)
        tune.report({"rounds": step})

never = MedianStoppingRule(metric="rounds", mode="max", grace_period=10**6)
space = {"kind": tune.grid_search(["criterion", "dies"])}
fit("cut", endless, space, {"stop": {"rounds": 2}}, scheduler=never)

def dips(config):
    for loss in {"dips": [1, 0.1, 0.6], "steady": [1, 0.5, 0.4]}[config["kind"]]:
        tune.report({"loss": loss})

fit("final", dips, {"kind": tune.grid_search(["dips", "steady"])}, metric="loss", mode="min")
fit("returned", lambda config: len(config["kind"]), {"kind": tune.grid_search(["short", "longest"])}, mode="max")

from ray.tune.execution.tune_controller import TuneController
from tests.blame import changed_for_us
for name, replacement in {"_stopper": "something else", "scheduler_alg": None}.items():
    with changed_for_us(TuneController, name, replacement):
        fit(name, train, {"kind": "good", "noise": 0}, scheduler=MedianStoppingRule(metric="gain", mode="max"))
ray.shutdown()
"""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    root = tmp_path_factory.mktemp("tune")
    (root / "experiments.py").write_text(EXPERIMENTS)
    command = [*isolated_python(), "experiments.py"]
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, open(root / "output", "w") as output:
        env = {**os.environ, "PYTHONPATH": str(ROOT), "RAY_TMPDIR": short}
        result = subprocess.run(command, env=env, cwd=root, stdout=output, stderr=output, timeout=300)
    assert result.returncode == 0, (root / "output").read_text()[-4000:]
    return lambda name: {run.params["kind"]: run for run in load_runs(root / name)}


def test_median_stopping(played):
    runs = played("median")
    statuses = {kind: run.status for kind, run in runs.items()}
    assert statuses == {"good": "finished", "poor": "pruned", "diverges": "finished", "raises": "failed"}
    table = compare(runs.values())
    assert table.attrs == {"metric": "gain", "direction": "max"}
    assert table.index[0] != runs["diverges"].name
    assert table.best.iloc[0] == pytest.approx(10, abs=0.1)


def test_the_winner_is_the_one_with_the_best_final_value(played):
    table = compare(played("final").values())
    assert table[["kind", "final", "best"]].values.tolist() == [["steady", 0.4, 0.4], ["dips", 0.6, 0.1]]
    assert list(compare(played("returned").values()).final) == [7, 5]


def test_only_the_trials_own_values_are_recorded(played):
    run = played("median")["good"]
    assert set(run.metrics.metric) == {"gain", "more/step"}
    assert values(run, "gain") == [10 + run.params["noise"]] * 5
    assert list(run.metrics.query("metric == 'gain'").step) == [1, 2, 3, 4, 5]
    assert (run.nodes, len(run.system), run.warnings) == ({}, 0, [])


def test_a_retry_is_a_new_attempt_with_its_own_traceback(played):
    run = played("median")["raises"]
    assert [(worker.attempt, worker.status) for worker in run.workers] == [(0, "failed"), (1, "failed")]
    assert run.error.endswith("ValueError: bad batch")
    assert run.error.count("in train\n    raise ValueError") == 1
    assert "\x1b" not in run.error


def test_a_planned_end_is_not_pruning(played):
    runs = played("ends")
    ends = {kind: (run.status, len(values(run, "cost"))) for kind, run in runs.items()}
    assert ends == {"max_t": ("finished", 3), "done": ("finished", 1), "stopper": ("finished", 1)}
    assert {run.objective for run in runs.values()} == {("cost", "min")}


def test_a_stop_criterion_and_a_dead_worker(played):
    runs = played("cut")
    assert (runs["criterion"].status, values(runs["criterion"], "rounds")) == ("finished", [0, 1, 2])
    assert runs["dies"].status == "failed"
    assert "died" in runs["dies"].error


@pytest.mark.parametrize("name", ["_stopper", "scheduler_alg"])
def test_a_private_name_of_tune_is_gone_or_changed(played, name):
    run = played(name)["good"]
    assert (run.status, values(run, "gain")) == ("finished", [10] * 5)
    assert "which trials were pruned" in run.warnings[0]


def test_tune_is_imported_on_demand_and_names_the_extra(programs):
    source = """
        import collectors.ray
        assert "ray.tune" not in sys.modules
        sys.modules["fsspec"] = None
        collectors.ray.TuneCallback
    """
    assert "runfolio[ray]" in programs.run(source, code=1, launcher=isolated_python()).stderr.splitlines()[-1]
