"""Files of settings beside a log, damaged files with a known name, and the paths in warnings."""

import pytest

from collectors import Run
from reporting import create_report, load_run, load_runs
from tests.fuzz.other_logs import SETTINGS
from tests.fuzz.targets import write

LOG = b"epoch,loss\n0,2.5\n1,1.5\n"
STATE = b'{"global_step": 2, "log_history": [{"loss": 2.5, "step": 1}, {"loss": 1.5, "step": 2}]}'


def params(folder):
    return {run.name: run.params for run in load_runs(folder)}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_kind_of_file_gives_parameters(tmp_path, name):
    write(tmp_path, {"results.csv": LOG, name: SETTINGS[name], "tokenizer_config.json": b'{"pad": 1}'})
    for run in (load_run(tmp_path), load_run(tmp_path / "results.csv")):
        assert (run.params, run.warnings) == ({"lr": 0.001, "model": {"depth": 2}}, [])
        assert run.source == f"results.csv, {name}"


def test_nothing_is_run_and_secrets_are_masked(tmp_path):
    made = tmp_path / "made"
    files = {"config.py": f"import os\nos.mkdir('{made}')\nx = os.mkdir('{made}')\napi_key = 'hush-hush'\n".encode()}
    files["args.yaml"] = f"y: !!python/object/apply:os.mkdir ['{made}']\ndb: {{password: hush-hush}}\n".encode()
    run = load_run(write(tmp_path, files | {"log.csv": LOG}))
    assert run.params == {"x": f"os.mkdir('{made}')", "y": [str(made)], "api_key": "***", "db": {"password": "***"}}
    assert not made.exists()


@pytest.mark.parametrize(
    "name, content",
    [
        ("args.yaml", b"a: [" * 50_000),
        ("args.yaml", b"a: 1\n" * 300_000),
        ("config.py", b"a = " + b"-" * 50_000 + b"1"),
        ("config.py", b"a = ('hush"),
        ("config.json", b"[1, 2]"),
        ("config.toml", b"a ="),
        ("config.toml", b"a." * 30_000 + b"a = 1"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, name, content):
    run = load_run(write(tmp_path, {"log.csv": LOG, name: content}))
    assert run.params == {} and run.warnings[0].startswith(f"{name}: its parameters") and "hush" not in run.warnings[0]


def test_files_that_disagree_both_keep_their_value(tmp_path):
    write(tmp_path, {"log.csv": LOG, "config.yaml": b"lr: 1\na: 1\n", "args.yaml": b"lr: 2\na: 1\n"})
    assert load_run(tmp_path).params == {"lr": 2, "a": 1, "config.yaml": {"lr": 1}}


def test_among_several_logs_a_file_goes_by_its_name_or_is_said_to_be_assumed(tmp_path):
    write(tmp_path, {"a.csv": LOG, "b.csv": LOG, "a.yaml": b"lr: 1", "b_config.json": b'{"lr": 2}'})
    assert params(tmp_path) == {"a.csv": {"lr": 1}, "b.csv": {"lr": 2}}
    write(tmp_path, {"config.yaml": b"depth: 3"})
    assert all(run.params["depth"] == 3 and "assumed" in run.warnings[0] for run in load_runs(tmp_path))


def test_settings_above_a_log_count_only_where_they_have_no_other_run(tmp_path):
    write(tmp_path / "job", {".hydra/config.yaml": b"lr: 1"})
    write(tmp_path / "job" / "logs", {"version_0/metrics.csv": LOG})
    write(tmp_path / "other", {"config.yaml": b"lr: 2", "csv/log.csv": LOG})
    write(tmp_path, {"config.yaml": b"lr: 3", "bare/log.csv": LOG})
    assert params(tmp_path) == {"version_0": {"lr": 1}, "csv": {"lr": 2}, "bare": {}}
    assert params(tmp_path / "other" / "csv") == {"csv": {}}


def test_a_recorded_run_keeps_its_own_parameters(folder):
    with Run(folder, params={"lr": 1}) as run:
        run.log({"loss": 1.0})
    assert "depth" not in load_run(write(folder, {"config.yaml": b"depth: 3"})).params


@pytest.mark.parametrize(
    "name, content",
    [
        ("trainer_state.json", STATE[:15]),
        ("trainer_state.json", b"{}"),
        ("trainer_state.json", bytes(300)),
        ("events.out.tfevents.1.host", b"\xff" * 300),
        ("results.csv", b""),
        ("metrics.json", b'{"iterat'),
        ("history.json", b'{"loss": [1.5, 1.'),
    ],
    ids=range(7),
)
def test_a_damaged_log_stays_in_its_sweep_with_the_cause(tmp_path, name, content):
    good, bad = load_runs(write(tmp_path, {"a/trainer_state.json": STATE, f"b/{name}": content}))
    assert (good.warnings, bad.name, bad.traces) == ([], "b", {}) and bad.warnings[0].startswith(f"b/{name} ")
    assert f"b/{name}" in create_report(tmp_path).read_text()


def test_a_damaged_file_in_a_run_is_its_warning_with_no_absolute_path(tmp_path):
    files = {"trainer_state.json": STATE[:15], "checkpoint-2/trainer_state.json": STATE, "eval/results.csv": b""}
    files |= {"checkpoint-3/trainer_state.json": STATE[:50], "eval/metrics.json": b'{"bleu": 3}'}
    (run,) = load_runs(write(tmp_path, files))
    named = sorted(warning.split()[0] for warning in run.warnings)
    assert named == ["checkpoint-3/trainer_state.json", "eval/results.csv", "trainer_state.json"]
    assert str(tmp_path) not in create_report(tmp_path).read_text()


def test_a_damaged_file_above_the_runs_is_no_run_but_is_named(tmp_path):
    (run,) = load_runs(write(tmp_path, {"results.csv": b"", "a/log.csv": LOG}))
    assert run.warnings[0].startswith("results.csv cannot be read")
    assert len(load_runs(write(tmp_path, {"b/log.csv": LOG}))) == 2
    assert "results.csv cannot be read" in create_report(tmp_path).read_text()


def test_printed_output_gets_the_parameters_beside_it(tmp_path):
    printed = "".join(f"iter {step}: loss {9 / step:.4f}\n" for step in range(1, 30)).encode()
    assert load_run(write(tmp_path, {"slurm-1.out": printed, "config.yaml": b"lr: 1"})).params == {"lr": 1}
