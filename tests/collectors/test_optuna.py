"""`trial_run` in real Optuna studies."""

import math
import pickle
import re
import signal
import threading

import optuna
import pytest

from collectors.optuna import trial_run
from reporting import compare, load_run, load_runs
from reporting.cli import main

from ..helpers import ROOT, values

STATUS = {"COMPLETE": "finished", "PRUNED": "pruned", "FAIL": "failed"}


def test_random_search_with_median_stopping(folder):
    def objective(trial):
        trial.suggest_int("depth", 1, 100)
        with trial_run(folder, trial, system=False):
            gain = trial.suggest_float("gain", 0, 1)
            for step in range(0, 50, 10):
                if (trial.number, step) == (1, 20):
                    raise ValueError("bad batch")
                value = gain * step if trial.number != 2 else (1000 if step < 20 else math.nan)
                trial.report(value, step)
                if trial.number > 2 and trial.should_prune():
                    raise optuna.TrialPruned
        return value

    pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0), pruner=pruner)
    study.optimize(objective, n_trials=12, catch=ValueError)

    runs = {run.name: run for run in load_runs(folder)}
    assert len(runs) == 12
    for trial in study.trials:
        run = runs[f"trial_{trial.number:03}"]
        assert run.params == trial.params | {"num_replicas": 1}
        assert list(run.metrics.step) == list(trial.intermediate_values)
        assert values(run, "objective") == pytest.approx(list(trial.intermediate_values.values()), nan_ok=True)
        assert run.status == ("finished" if trial.number == 2 else STATUS[trial.state.name])
    assert "ValueError: bad batch" in runs["trial_001"].error
    table = compare(runs.values())
    assert table.attrs == {"metric": "objective", "direction": "max"}
    assert table.index[0] == f"trial_{study.best_trial.number:03}"
    assert "pruned" in set(table.status)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_threads_and_several_objectives(folder):
    together = threading.Barrier(3, timeout=30)

    def objective(trial):
        with trial_run(folder, trial) as run:
            together.wait()
            x = trial.suggest_float("x", 0, 1)
            run.log({"reach": x, "cost": x})
        return x, x

    study = optuna.create_study(directions=["maximize", "minimize"])
    study.set_metric_names(["reach", "cost"])
    study.optimize(objective, n_trials=6, n_jobs=3)
    table = compare(load_runs(folder))
    assert table.attrs == {"metric": "reach", "direction": "max"}
    assert list(table.best) == list(table.x) == sorted((trial.values[0] for trial in study.trials), reverse=True)
    assert set(table.status) == {"finished"}


@pytest.mark.parametrize("jobs", [1, 3])
def test_an_objective_that_is_only_returned(folder, jobs):
    def objective(trial):
        with trial_run(folder, trial, system=False) as run:
            x = trial.suggest_float("x", 0, 1)
            run.log({"loss": x})
        return math.nan if trial.number == 1 else x

    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.HyperbandPruner())
    before = set(vars(study.sampler))
    study.optimize(objective, n_trials=6, n_jobs=jobs)
    table = compare(folder)
    assert table.attrs == {"metric": "objective", "direction": "max"}
    returned = sorted((trial.value for trial in study.trials if trial.number != 1), reverse=True)
    assert list(table.final[:5]) == list(table.best[:5]) == returned and table.index[-1] == "trial_001"
    assert set(vars(study.sampler)) == before


def test_the_study_has_the_last_word_on_a_trial(folder):
    study = optuna.create_study()
    trials = [study.ask() for _ in range(4)]
    for trial, reported in zip(trials, [0.5, 0.9, 0.1, 0.2], strict=True):
        with trial_run(folder, trial, system=False):
            trial.report(reported, 0)
    assert b"collectors" not in pickle.dumps(study)
    ends = [run.workers[0].end for run in load_runs(folder)]
    study.tell(trials[0], 0.5)
    study.tell(trials[1], 0.4)
    study.tell(trials[2], state=optuna.trial.TrialState.PRUNED)
    study.tell(trials[3], state=optuna.trial.TrialState.FAIL)
    table = compare(folder)
    assert list(table.index) == ["trial_001", "trial_000", "trial_002", "trial_003"]
    assert table.loc["trial_001", ["final", "best"]].tolist() == [0.4, 0.9]
    assert table.status["trial_002"] == "pruned"
    assert [(run.workers[0].end, run.warnings) for run in load_runs(folder)] == [(end, []) for end in ends]


def test_the_trial_is_left_as_it_was(folder):
    trial = optuna.create_study().ask()
    before = set(vars(trial))
    with pytest.raises(optuna.TrialPruned), trial_run(folder, trial, system=False):
        trial.report(1, 0)
        with pytest.warns(UserWarning, match="already reported"):
            trial.report(2, 0)
        raise optuna.TrialPruned
    trial.report(3, 1)
    assert set(vars(trial)) == before
    assert values(load_run(folder / "trial_000"), "objective") == [1]


def test_a_folder_belongs_to_one_trial(folder):
    first, second = optuna.create_study().ask(), optuna.trial.FixedTrial({})
    names = []
    for trial in (first, second, first):
        with trial_run(folder, trial, system=False) as run:
            names.append(run.output_dir.name)
    assert names == ["trial_000", "trial_000_2", "trial_000"]


def test_sigkill_keeps_the_parameters(programs, folder):
    source = """
        import optuna
        from collectors.optuna import trial_run
        trial = optuna.create_study().ask()
        with trial_run(folder, trial):
            trial.suggest_categorical("size", ["huge"])
            os.kill(os.getpid(), signal.SIGKILL)
    """
    programs.run(source, code=-signal.SIGKILL)
    assert load_run(folder / "trial_000").params["size"] == "huge"


def test_wrong_arguments(folder):
    study = optuna.create_study()
    with pytest.raises(TypeError, match="path of a folder"), trial_run(object(), study.ask()):
        pass
    with pytest.raises(TypeError, match="Optuna trial"), trial_run(folder, study):
        pass


def test_a_missing_optuna_names_the_extra(programs):
    assert "runfolio[optuna]" in programs.run("sys.modules['optuna'] = None; import collectors.optuna", code=1).stderr


def test_the_manual_example(programs, tmp_path):
    programs.run(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "sweeps.md").read_text(), re.S)[0])
    assert len(load_runs(tmp_path / "runs" / "sweep")) == 12


def test_the_sample_sweep():
    table = compare(load_runs(ROOT / "sample_runs" / "sweep"))
    assert (len(table), set(table.status), table.attrs["metric"]) == (12, {"finished", "pruned"}, "val_loss")
    assert table.index[0] == "trial_004" and table.best.idxmin() == "trial_003"


def test_the_best_trials_of_several_objectives_are_the_studys_own(folder, capsys):
    results = [(0.9, 50), (0.8, 60), (0.7, 10), (0.7, 20), (0.85, 30), (0.99, math.nan)]

    def objective(trial):
        with trial_run(folder, trial, system=False):
            return results[trial.number]

    study = optuna.create_study(directions=["maximize", "minimize"])
    study.optimize(objective, n_trials=len(results))
    assert [trial.number for trial in study.best_trials] == [0, 2, 4]
    assert main([str(folder)]) == 0
    best = "Best on objective and objective_1 together: trial_000, trial_004 and trial_002."
    assert best in " ".join(capsys.readouterr().out.split())
    page = (folder / "report.html").read_text()
    assert "Final objective_1" in page and page.count("<td>yes</td>") == 3 and 'class="notice good"' not in page
