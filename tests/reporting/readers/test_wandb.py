import json
import math
import time

import pytest

from reporting import compare, findings, load_run, load_runs
from reporting.analysis.all_clear import all_clear
from reporting.analysis.learning import judged_metric, score
from reporting.model.errors import ReportError

from ...helpers import values
from ...tracker_files import (
    BLOCK,
    T0,
    WANDB_FOLDER,
    define,
    exit_with,
    field,
    framed,
    init,
    items,
    machine,
    printed,
    row,
    stats,
    summary,
    wandb_files,
    write,
)

LOSSES = [row(step, {"loss": 3.0 - step}) for step in range(3)]
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    go()\n'


def run_of(folder, *records):
    return load_run(write(folder, wandb_files([init(), *records])))


def readings(run, name):
    return run.system[run.system.metric == name].value.tolist()


def test_a_run_has_its_name_parameters_words_times_and_command(folder):
    changes = field(5, items(1, {("opt", "lr"): 0.5, "late": True}), items(2, {"gone": None}))
    records = [init({"opt": {"name": "sgd"}, "gone": 1}), machine(), changes, *LOSSES, exit_with(0)]
    run = load_run(write(folder, wandb_files(records)))
    assert (run.name, run.status, run.notes, run.labels, run.warnings) == ("sunny", "finished", "a note", ["base"], [])
    assert run.params == {"opt": {"name": "sgd", "lr": 0.5}, "late": True}
    assert (values(run, "loss"), values(run, "loss", "time")) == ([3, 2, 1], [T0, T0 + 1, T0 + 2])
    assert (run.workers[0].seconds, run.workers[0].provenance["program"]["command"]) == (2, ["train.py", "--fast"])


@pytest.mark.parametrize("named", ["", WANDB_FOLDER, "latest-run", "latest-run/files", "latest-run/run-abc.wandb"])
def test_whatever_is_named_it_is_one_run_with_the_whole_history(folder, named):
    text = "".join(f"iter {step}: loss {3.0 - step / 10}\n" for step in range(20))
    own = {"files/wandb-summary.json": '{"loss": 1.0, "_step": 2}', "files/output.log": text, "logs/debug.log": text}
    own |= {"files/config.yaml": "lr:\n  value: 1\n", "files/code/results.csv": "step,loss\n0,1\n1,2\n"}
    write(folder, wandb_files([init(), *LOSSES]) | {"debug-internal.log": text})
    write(folder / WANDB_FOLDER, own)
    (folder / "latest-run").symlink_to(WANDB_FOLDER)
    (run,) = load_runs(folder / named)
    assert (run.name, values(run, "loss"), run.params) == ("sunny", [3, 2, 1], {})


def test_a_link_that_was_copied_as_a_folder_is_no_second_run(folder):
    write(folder, wandb_files([init(), *LOSSES]) | wandb_files([init(), *LOSSES[:2]], "latest-run"))
    (run,) = load_runs(folder)
    assert values(run, "loss") == [3, 2, 1]


def test_a_cards_memory_in_percent_becomes_bytes(folder):
    run = run_of(folder, machine(cards=1), stats(0, {"gpu.0.memoryAllocated": 50}))
    assert readings(run, "gpu_0/memory/used") == [2**32]


def test_a_summary_without_its_history_is_no_curve_and_no_all_clear(folder):
    files = {"wandb-summary.json": '{"loss": 0.5, "_step": 452}', "config.yaml": "lr:\n  value: 0.1\n_wandb: {}\n"}
    run = load_run(write(folder / WANDB_FOLDER / "files", files).parents[1])
    assert (run.name, run.params, values(run, "loss", "step"), judged_metric(run)) == ("abc", {"lr": 0.1}, [452], None)
    assert run.warnings == ["only W&B's summary was found, with the last value of each metric and no curves"]


def test_an_empty_record_does_not_cost_the_summary_and_the_config(folder):
    files = {"files/wandb-summary.json": '{"loss": 0.5, "_step": 9}', "files/config.yaml": "lr:\n  value: 0.1\n"}
    run = load_run(write(folder / WANDB_FOLDER, files | {"run-abc.wandb": b""}))
    assert (run.params, values(run, "loss"), "no records" in run.warnings[0]) == ({"lr": 0.1}, [0.5], True)


def test_without_a_history_the_curves_come_from_the_output(folder):
    text = "".join(f"iter {step}: loss {3.0 - step / 10:.2f}\n" for step in range(20))
    write(folder / WANDB_FOLDER / "files", {"wandb-summary.json": '{"score": 0.5}', "output.log": text})
    assert len(values(load_run(folder), "loss")) == 20


def test_the_history_of_old_releases_is_read(folder):
    rows = "".join(json.dumps({"loss": 3 - step, "_step": step}) + "\n" for step in range(3))
    assert values(load_run(write(folder / WANDB_FOLDER, {"wandb-history.jsonl": rows})), "loss") == [3, 2, 1]


def test_the_summary_adds_only_what_the_history_lacks(folder):
    automatic = summary({"loss": 1.0, "_step": 2})
    run = run_of(folder, *LOSSES, automatic, summary({"best": 0.75, "loss": 0.5, ("loss2", "x"): 1}), exit_with(0))
    assert {name: values(run, name) for name in run.traces} == {
        "loss": [3, 2, 1],
        "best": [0.75],
        "loss2/x": [1],
        "summary/loss": [0.5],
    }
    assert judged_metric(run) == "loss"


def test_a_history_that_stops_before_its_summary_is_called_cut_short(folder):
    write(folder / WANDB_FOLDER, {"files/wandb-summary.json": '{"loss": 0.1, "_step": 900}'})
    run = run_of(folder, *LOSSES)
    assert values(run, "loss") == [3, 2, 1]
    assert "stops at its step 2, but wandb-summary.json is of step 900" in run.warnings[0]


def test_nested_values_nan_text_and_media(folder):
    image = {("img", "_type"): "image-file", ("img", "width"): 4, "old": {"_type": "histogram", "size": 3}}
    first = row(
        0, {("a", "b"): 1, "c": {"d": 2}, "loss": 1.0, "stage": "warm", "list": [1, 2], "nothing": None} | image
    )
    later = [row(1, {"loss": math.nan, "stage": "main"}), row(2, {"loss": "Infinity"})]
    run = run_of(folder, first, *later, field(8, field(5, "model")), exit_with(0))
    assert (sorted(run.traces), run.texts) == (["a/b", "c/d", "loss"], {"stage": "main"})
    assert values(run, "loss") == pytest.approx([1, math.nan, math.inf], nan_ok=True)
    assert run.warnings == [
        "W&B's media, tables and lists are not read: img, old and list",
        "W&B's artifacts are not read: model",
    ]


def test_values_that_are_not_json_text_and_a_step_outside_the_items(folder):
    typed = [field(1, field(1, name), value) for name, value in (("x", field(6, 0.5)), ("n", field(5, 5)))]
    run = run_of(folder, field(2, *typed, field(2, field(1, 7))))
    assert (values(run, "x"), values(run, "n"), values(run, "x", "step")) == ([0.5], [-3], [7])


def test_a_step_metric_for_everything_is_the_step(folder):
    rows = [row(n, {"train/loss": 1.0, "train/global_step": 10 * n + 10, "train/epoch": n / 2}) for n in range(3)]
    run = run_of(folder, define("*", "train/global_step"), *rows, row(3, {"eval/loss": 2.0}))
    assert sorted(run.traces) == ["eval/loss", "train/loss"]
    assert (values(run, "train/loss", "step"), values(run, "train/loss", "epoch")) == ([10, 20, 30], [0, 0.5, 1])
    assert values(run, "eval/loss", "global_step") == [30]


def test_a_validation_with_its_own_counter_stays_where_it_happened(folder):
    rows = []
    for epoch in range(2):
        rows += [row(len(rows) + n, {"loss": 1.0}) for n in range(3)]
        rows.append(row(len(rows), {"val/loss": 2.0, "epoch": epoch, "val/x": 1.0, "round": epoch + 1}))
    run = run_of(folder, define("val/*", "epoch"), define("val/x", "round"), *rows)
    assert [values(run, "val/loss", column) for column in ("step", "epoch", "global_step")] == [[0, 1], [0, 1], [3, 7]]
    assert (values(run, "val/x", "step"), len(run.attempts)) == ([1, 2], 1)


def test_a_logged_counter_is_the_step_and_a_threshold_is_not(folder):
    rows = [row(n, {"loss": 1.0, "iter": 250 * n, "recall": 0.5, "threshold": n / 4}) for n in range(3)]
    run = run_of(folder, define("recall", "threshold"), *rows)
    assert values(run, "loss", "step") == values(run, "recall", "step") == [0, 250, 500]
    assert values(run, "threshold") == [0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("name", "how", "direction"),
    [("wobble", {"goal": 2}, "max"), ("wobble", {"keep": 2}, "max"), ("loss", {"keep": 2}, "min")],
)
def test_a_goal_gives_the_direction(tmp_path, name, how, direction):
    for last in (5, 9):
        rows = [row(0, {name: last - 1}), row(1, {name: last})]
        write(tmp_path / str(last), wandb_files([init(name=f"to-{last}"), define(name, **how), *rows]))
    runs = load_runs(tmp_path)
    assert score(runs[0], name).direction == direction
    table = compare(runs).to_string()
    assert (table.index("to-9") < table.index("to-5")) == (direction == "max")


@pytest.mark.parametrize(
    ("records", "status", "reason"),
    [
        ([printed(TRACEBACK), printed("KeyError: 'x'\nbye\n"), exit_with(1)], "failed", "KeyError: 'x'"),
        ([exit_with(3)], "failed", "exit code 3"),
        ([exit_with(255)], "killed", "Ctrl-C"),
        ([field(23), exit_with(1)], "killed", "pre-empted"),
    ],
)
def test_how_it_ended(folder, records, status, reason):
    run = run_of(folder, *LOSSES, *records)
    assert (run.status, run.first_failure.reason) == (status, reason)
    assert f"at step 2: {reason}" in findings(run)[0].title.replace(" (train.py:3)", "")
    assert "start_step" not in findings(run)[0].advice
    assert run.error == (TRACEBACK + reason if "Error" in reason else None)


def curves_of(**curves):
    return [
        row(step, dict(zip(curves, values, strict=True)))
        for step, values in enumerate(zip(*curves.values(), strict=True))
    ]


FALLS = [0.9**step for step in range(30)]


@pytest.mark.parametrize(
    ("name", "how"), [("val_gap", {"keep": 1}), ("val_gap_score", {"keep": 1}), ("val_acc", {"goal": 1})]
)
def test_a_declared_direction_chooses_the_headline_and_earns_the_all_clear(folder, name, how):
    run = run_of(folder, define(name, **how), *curves_of(loss=FALLS, **{name: FALLS}), exit_with(0))
    assert (judged_metric(run), findings(run)) == (name, [])
    assert f"It learned: {name} fell" in all_clear(run).text


@pytest.mark.parametrize(
    ("keep", "curves", "kind"),
    [
        (2, {"val_elo": [*range(100, 1000, 50), *[120] * 12]}, "collapsed"),
        (1, {"train_gap": FALLS, "val_gap": [1 + (step - 12) ** 2 / 100 for step in range(30)]}, "overfitting"),
        (1, {"val_gap": FALLS[::-1]}, "wrong_direction"),
    ],
)
def test_a_declared_direction_reaches_the_findings(folder, keep, curves, kind):
    run = run_of(folder, define(list(curves)[-1], keep=keep), *curves_of(**curves), exit_with(0))
    assert [finding.kind for finding in findings(run)] == [kind]


def test_the_peak_of_a_gauge_makes_it_no_score(folder):
    run = run_of(folder, define("grad_norm", keep=2), *curves_of(loss=FALLS, grad_norm=FALLS), exit_with(0))
    assert (judged_metric(run), findings(run)) == ("loss", [])


def test_a_log_that_stops_early_earns_no_all_clear(tmp_path):
    whole = framed([init(), *curves_of(loss=FALLS), exit_with(0)])
    assert all_clear(load_run(write(tmp_path / "whole", {"run-abc.wandb": whole}))).is_earned
    clear = all_clear(load_run(write(tmp_path / "cut", {"run-abc.wandb": whole[:-200]})))
    assert not clear.is_earned
    assert clear.text.startswith("No problems found in the part that was logged. The log does not say how the run")


def test_epochs_that_start_again_are_pointed_out(folder):
    run = run_of(folder, *curves_of(epoch=[0, 1, 2] * 3, loss=[3, 2, 1] * 3), exit_with(0))
    assert run.warnings[0].startswith("epoch goes back 2 times")


def test_with_no_end_it_runs_only_if_it_wrote_lately(tmp_path):
    old, new = run_of(tmp_path / "old", *LOSSES), run_of(tmp_path / "new", row(0, {"loss": 1}, time.time()))
    assert (old.status, new.status, new.warnings) == ("unknown", "running", [])
    assert "recorded no end" in old.warnings[0]


def test_a_file_cut_anywhere_keeps_its_whole_records(folder):
    records = [init(), *(row(step, {"loss": step, "note": "x" * 9000 * step}) for step in range(9))]
    whole, ends = framed(records), [len(framed(records[: count + 1])) for count in range(1, len(records))]
    for size in (*ends, *(end + 3 for end in ends), *(end - 1 for end in ends[1:]), BLOCK, 2 * BLOCK + 1):
        run = load_run(write(folder, {"run-abc.wandb": whole[:size]}))
        assert values(run, "loss") == list(range(sum(end <= size for end in ends)))
        assert len(run.warnings) == 1


def test_damage_costs_one_block_and_is_reported(folder):
    data = bytearray(framed([init(), *(row(step, {"loss": step}) for step in range(2000)), exit_with(0)]))
    data[BLOCK + 100] ^= 1
    run = load_run(write(folder, {"run-abc.wandb": bytes(data)}))
    kept = values(run, "loss")
    assert kept == values(run, "loss", "step")
    assert (kept[0], kept[-1], 1300 < len(kept) < 1700) == (0, 1999, True)
    assert run.warnings == ["run-abc.wandb is damaged: skipped the records in up to 32 KiB of it"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "no records yet"), (b"version https://git-lfs.github.com", "Git LFS"), (b":W&B\xe1\xbe\x02", "version 2")],
)
def test_a_file_that_cannot_be_read_says_why(folder, content, cause):
    with pytest.raises(ReportError, match=f"run-abc.wandb .*{cause}"):
        load_run(write(folder, {"run-abc.wandb": content}))


@pytest.mark.parametrize(("first", "resume", "steps"), [(3, False, [3, 4]), (0, True, [3, 4]), (0, False, [0, 1])])
def test_a_resumed_run_is_one_run_of_two_attempts(folder, first, resume, steps):
    later = "offline-run-20231115_080000-abc"
    rows = [row(first + n, {"loss": 0.5}, T0 + 100 + n) for n in range(2)]
    write(folder, wandb_files([init({"lr": 1, "depth": 2}), *LOSSES]))
    write(folder, wandb_files([init({"lr": 2}, "", T0 + 99, resume), *rows, exit_with(0)], later))
    write(folder, wandb_files([init(name="other"), *LOSSES], "run-20231116_000000-xyz"))
    (folder / "latest-run").symlink_to(later)
    run, other = load_runs(folder)
    assert (run.name, other.name, run.status, run.params) == ("sunny", "other", "finished", {"lr": 2, "depth": 2})
    assert (values(run, "loss", "step"), values(run, "loss", "attempt")) == ([0, 1, 2, *steps], [0, 0, 0, 1, 1])
    assert bool(run.warnings) == resume


def test_system_statistics_have_our_names_and_units(folder):
    host = {"cpu": 25, "proc.memory.availableMB": 384, "proc.memory.rssMB": 900, "disk.a.in": 1, "disk.b.in": 2}
    card = {"gpu.0.gpu": 10, "gpu.0.powerWatts": 75.5, "gpu.0.memoryAllocatedBytes": 2**32, "gpu.1.gpu": 0}
    run = run_of(folder, machine(cards=2), *LOSSES, *(stats(15 * n, one) for n in range(4) for one in (host, card)))
    wanted = {"cpu/percent": 200, "memory/used": 16000, "memory/job": 900, "disk/read_bytes": 3 * 2**20}
    wanted |= {"gpu_0/power": 75500, "gpu_0/memory/used": 2**32}
    assert {name: readings(run, name) for name in wanted} == {name: [one] * 4 for name, one in wanted.items()}
    titles = {finding.kind: finding.title for finding in findings(run)}
    assert titles["gpu_idle"].startswith("gpu_0 was only 10")  # and gpu_1, which nothing used, is not the job's
    assert "of 16.0 GiB" in titles["memory_pressure"].replace("16 GiB", "16.0 GiB")


def test_a_neighbours_gpu_is_not_the_jobs(folder):
    sample = {"gpu.0.gpu": 5, "gpu.1.gpu": 95, "gpu.process.1.gpu": 95}
    run = run_of(folder, machine(cards=2), *LOSSES, *(stats(15 * n, sample) for n in range(4)), exit_with(0))
    assert "gpu_idle" not in [finding.kind for finding in findings(run)]
    assert "ran only on gpu_1" in run.warnings[0]


def test_in_a_container_the_memory_is_the_containers(folder):
    sample = {"proc.memory.availableMB": 512, "proc.memory.rssMB": 256, "proc.memory.percent": 25}
    run = run_of(folder, machine(), *LOSSES, *(stats(15 * n, sample) for n in range(4)))
    assert (run.nodes["node"]["limits"], readings(run, "memory/container")[0]) == ({"memory": 1024}, 512)
    assert "memory_pressure" not in [finding.kind for finding in findings(run)]


def test_secrets_are_masked(folder):
    records = [init({"api_key": "hunter2hunter2"}), printed("password=swordfish123\n"), *LOSSES]
    run = load_run(write(folder, wandb_files(records)))
    assert (run.params, run.workers[0].output) == ({"api_key": "***"}, "password=***\n")


def test_inside_one_of_our_runs_it_leaves_our_samples_alone(folder):
    from collectors import Run

    with Run(folder) as own:
        own.log({"accuracy": 0.5})
    before = load_run(folder)
    write(folder / "wandb", wandb_files([init(), machine(cores=999), *LOSSES, stats(0, {"cpu": 1})]))
    (run,) = load_runs(folder)
    assert (values(run, "loss"), run.nodes, len(run.system)) == ([3, 2, 1], before.nodes, len(before.system))
