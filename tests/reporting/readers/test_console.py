"""Curves, parameters and endings from what a training printed."""

import json
import math
from datetime import datetime

import pytest

from reporting import create_report, findings, load_run, load_runs
from reporting.analysis.learning import judged_metric
from reporting.analysis.pairs import main_pairs
from reporting.cli import main
from reporting.model.errors import ReportError
from reporting.readers.formats.console import lines

from ...helpers import values
from .console_shapes import HELD_OUT, LOSSES, SHAPES, STEPS, thrice

PLAIN = thrice("step {s}: loss {loss}")
TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    go()\nValueError: no data\n'
)
CAUGHT = TRACEBACK.replace("<module>", "upload")
TIME_LIMIT = "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2024-03-01T10:00:00 DUE TO TIME LIMIT ***\n"
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0. Some of the step tasks have been OOM Killed.\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="slurm-1.out", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_run(tmp_path)

    return read


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_its_curves_and_no_others(shape, read, tmp_path):
    text, expected = SHAPES[shape]
    run = read(text)
    assert set(run.traces) == set(expected)
    for name, (steps, wanted) in ((name, curve) for name, curve in expected.items() if curve):
        assert (values(run, name, "step"), values(run, name)) == (steps, pytest.approx(wanted)), name
    assert len(run.attempts) == 1
    assert not run.warnings
    assert main([str(tmp_path)]) == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_what_windows_writes(encoding, read):
    assert values(read(PLAIN.replace("\n", "\r\n"), encoding=encoding), "loss") == LOSSES


def test_pieces_may_end_anywhere(read, monkeypatch):
    text = SHAPES["keras 3"][0] + TRACEBACK
    for size in (7, 50, 333):
        monkeypatch.setattr(lines, "_PIECE_BYTES", size)
        run = read(text)
        assert (values(run, "val_loss"), run.error) == (HELD_OUT, TRACEBACK)


def test_timestamps_give_times(read):
    run = read(thrice("2024-03-01 10:00:{s},250 INFO step {s} loss {loss}"))
    assert values(run, "loss", "time") == [datetime(2024, 3, 1, 10, 0, s, 250_000).timestamp() for s in STEPS]
    assert run.workers[0].seconds == 20


def test_nan_and_infinity_are_values(read):
    run = read(PLAIN + "step 40: loss -inf\nstep 50: loss NaN\n")
    assert values(run, "loss")[3] == -math.inf
    assert math.isnan(values(run, "loss")[4])
    assert "diverged" in [finding.kind for finding in findings(run)]


def test_names_that_differ_only_in_digits_stay_apart(read):
    run = read(thrice("step {s} loss_1 {loss}\nstep {s} loss_2 {val}"))
    assert (values(run, "loss_1"), values(run, "loss_2")) == (LOSSES, HELD_OUT)


def test_a_half_written_number_is_not_taken(read):
    run = read(PLAIN + "step 40: loss 0.")
    assert values(run, "loss") == LOSSES
    assert "half-written" in run.warnings[0]
    assert values(read(PLAIN + "step 40: loss 0.4"), "loss")[-1] == 0.4


@pytest.mark.parametrize("prefix", ["[rank%d]: ", "%d: ", "[1,%d]<stdout>:", "Rank %d | "])
def test_rank_prefixes(prefix, read):
    run = read(thrice(prefix % 0 + "step {s} loss {loss}\n" + prefix % 1 + "step {s} loss {val}"))
    assert [(trace.rank, trace.value.tolist()) for trace in run.traces["loss"]] == [(0, LOSSES), (1, HELD_OUT)]


def test_what_every_rank_prints_alike_is_kept_once(read):
    assert values(read(thrice("step {s} loss {loss} time 0.1\nstep {s} loss {loss} time 0.2")), "loss") == LOSSES


def test_ranks_with_no_prefix_are_one_attempt_even_if_one_lags(read):
    order = [1, 1, 2, 2, 3, 4, 3, 4, 5, 5, 6, 6]
    run = read("".join(f"step {step} loss {9 - step}.{place + 10}\n" for place, step in enumerate(order)))
    assert [trace.step.tolist() for trace in run.traces["loss"]] == [[1, 2, 3, 4, 5, 6]] * 2
    assert len(run.attempts) == 1
    assert "taken for processes" in run.printed_notes[0]


def test_a_step_that_goes_back_begins_an_attempt(read):
    once = thrice("step {s}: val loss {val}\niter {s}: loss {loss}")
    run = read(once + TIME_LIMIT + once)
    assert values(run, "val loss", "attempt") == values(run, "loss", "attempt") == [0, 0, 0, 1, 1, 1]
    assert [worker.status for worker in run.workers] == ["killed", "unknown"]


def test_a_step_that_takes_several_lines_is_one_process_and_may_restart(read):
    once = thrice("Epoch[{z}] Batch [20] Speed: 1{n}.5 acc={loss}\nEpoch[{z}] Batch [20] Speed: 1{n}.5 loss={val}")
    run = read(once * 2)
    assert (values(run, "Speed", "attempt"), run.printed_notes) == ([0, 0, 0, 1, 1, 1], [])


def test_a_resume_in_a_later_epoch_keeps_its_steps(read):
    line = "Epoch: [{}][{}/10] Loss 1.5{}\n".format
    run = read("".join(line(e, b, b) for e, b in [(0, 5), (1, 5), (2, 5), (1, 5), (2, 5)]))
    assert values(run, "Loss", "step") == [5, 15, 25, 15, 25]


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        (PLAIN, "unknown", None),
        (PLAIN + "Training finished.\n", "finished", None),
        (PLAIN + TRACEBACK, "failed", "ValueError: no data"),
        (PLAIN + "".join(f"[rank1]: {line}\n" for line in TRACEBACK.splitlines()), "failed", "ValueError: no data"),
        (PLAIN + TRACEBACK + TRACEBACK.replace("ValueError", "ChildFailedError"), "failed", "ValueError: no data"),
        (PLAIN + TRACEBACK.replace("ValueError: no data", "KeyboardInterrupt"), "killed", "Ctrl-C"),
        (PLAIN + CAUGHT + "step 40: loss 0.4\n", "unknown", None),
        (PLAIN + "Exception ignored in: <function f>\n" + TRACEBACK, "unknown", None),
        (PLAIN + TIME_LIMIT + "step 40: loss 0.4\n", "killed", "the scheduler's time limit"),
        (PLAIN + TRACEBACK + OOM, "killed", "the out-of-memory killer"),
        (PLAIN + "job.sh: line 4: 123 Killed   python train.py\n", "killed", "SIGKILL"),
    ],
    ids=range(11),
)
def test_how_it_ended(text, status, reason, read):
    run = read(text)
    assert (run.status, run.workers[-1].reason) == (status, reason)
    assert (status in [finding.kind for finding in findings(run)]) == (status in ("failed", "killed"))


@pytest.mark.parametrize(("errors", "status"), [(TRACEBACK, "failed"), (TIME_LIMIT, "killed"), (CAUGHT, "unknown")])
def test_two_streams_are_one_run(errors, status, read, tmp_path):
    (tmp_path / "slurm-1.err").write_text(errors)
    assert read(PLAIN).status == status
    assert load_run(tmp_path / "slurm-1.out").status == status


@pytest.mark.parametrize(
    "top",
    [
        "lr: 0.01\nmodel: small\nepochs: 3\n",
        "  lr ........ 0.01\n  model ..... small\n  epochs .... 3\n",
        "2024-03-01 10:00:00 INFO Namespace(lr=0.01, model='small', epochs=3)\n",
        "Config: {'lr': 0.01, 'model': 'small', 'epochs': 3}\n",
    ],
)
def test_settings_at_the_top_are_parameters(top, read):
    run = read("HOME=/h\nMODEL_DIR=/m\nSEED=3\n\n" + top + PLAIN)
    assert run.params == {"lr": 0.01, "model": "small", "epochs": 3}
    assert set(run.traces) == {"loss"}


def test_a_line_of_settings_gives_parameters_and_no_curves(read):
    run = read("engine/trainer: amp=True, batch=32, cfg=None, iou=0.7, model=a.pt, rect=False\n" + PLAIN)
    assert run.params == {"amp": True, "batch": 32, "cfg": None, "iou": 0.7, "model": "a.pt", "rect": False}
    assert set(run.traces) == {"loss"}
    assert values(read(thrice("step={s} loss={loss} amp=True best=False skipped=False")), "loss") == LOSSES


def test_an_unknown_metric_that_names_its_data_is_kept(read):
    assert values(read(thrice("step {s} acc=0.{n}\nstep {s} Train-SmoothL1={loss}")), "Train-SmoothL1") == LOSSES


def test_a_long_start_of_noise(read):
    noise = "".join(f"NCCL INFO Channel {number} via P2P\n" for number in range(9000))
    assert values(read(noise + PLAIN + noise), "loss") == LOSSES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("build.log", thrice("Step {n}/3 : RUN make\n[{n}/3] Building a.o, errors: 0, time {loss}s")),
        ("access.log", thrice('1.2.3.4 [01/Mar/2024:10:00:{s}] "GET /loss?step={n}" 200 12 cost={loss} score={val}')),
        ("ping.log", thrice("round {n}: 5 sent, packet loss {loss}%")),
        ("train.py", '"""\n' + PLAIN + '"""\n'),
        ("README.txt", PLAIN),
        ("usage.txt", "It prints:\n```\n" + PLAIN + "```\n"),
    ],
    ids=lambda value: value[:10],
)
def test_other_text_is_no_run(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ReportError, match="no run in"):
        load_runs(tmp_path)


def test_the_page_shows_a_masked_line_unless_code_is_withheld(read, tmp_path, capsys):
    read(thrice("step {s}: loss {loss} <b>fine</b> password=hunter2hunter2"))
    page = create_report(tmp_path, tmp_path / "a.html").read_text()
    assert "step 10: loss 2.5 &lt;b&gt;fine" in page
    assert "hunter2" not in page
    page = create_report(tmp_path, tmp_path / "b.html", code=False).read_text()
    assert "come from printed text" in page
    assert "step 10: loss" not in page
    main([str(tmp_path)])
    assert "The curves come from printed text." in capsys.readouterr().out


def test_several_jobs_are_several_runs(tmp_path):
    for name in ("slurm-1.out", "slurm-2.out"):
        (tmp_path / name).write_text(PLAIN)
    assert [run.name for run in load_runs(tmp_path)] == ["slurm-1.out", "slurm-2.out"]


def write_table(folder):
    folder.mkdir(exist_ok=True)
    rows = [{"step": step, "loss": loss + 0.001} for step, loss in zip(STEPS, LOSSES, strict=True)]
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("place", ["slurm-1.out", "logs/slurm-1.out"])
def test_text_adds_to_a_table_only_what_is_new(place, tmp_path):
    write_table(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / place).write_text(thrice("step {s}: train loss {loss}, val loss {val}") + TIME_LIMIT)
    (run,) = load_runs(tmp_path)
    assert (set(run.traces), list(run.printed), run.status) == ({"loss", "val loss"}, ["val loss"], "killed")


@pytest.mark.parametrize("strays", [["slurm-1.out"], ["slurm-1.out", "slurm-2.out"], ["logs/slurm-1.out"]])
def test_stray_output_beside_a_sweep_is_no_run_and_is_named(strays, tmp_path, capsys):
    for name in ("a", "b"):
        write_table(tmp_path / name)
    (tmp_path / "logs").mkdir()
    (tmp_path / "c").mkdir()
    for name in [*strays, "c/train.log"]:
        (tmp_path / name).write_text(PLAIN)
    assert [run.name for run in load_runs(tmp_path)] == ["a", "b", "c"]
    main([str(tmp_path)])
    assert "slurm-1.out" in "".join(capsys.readouterr())


def test_printed_epochs_join_a_table_that_counts_them_from_zero(tmp_path):
    (tmp_path / "log.csv").write_text("epoch,loss\n" + thrice("{z},{loss}"))
    (tmp_path / "slurm-1.out").write_text(SHAPES["keras 3"][0])
    run = load_run(tmp_path)
    assert values(run, "val_loss", "step") == values(run, "loss", "step") == [0, 1, 2]


def test_a_script_that_prints_itself_before_it_trains(read):
    code = "import torch\ndef train(step=0, lr=0.1):\n    loss = 0.0\n    seed = 1\n    epochs = 2\n"
    run = read(code + "".join(f"step:{step}/40 loss:{1 / step:.3f}\n" for step in range(1, 41)), "a1b2.txt")
    assert (set(run.traces), len(values(run, "loss")), run.params) == ({"loss"}, 40, {})


def test_yolo_is_judged_by_its_map_and_adds_no_copies_to_its_table(read, tmp_path):
    run = read(SHAPES["yolo"][0])
    assert (judged_metric(run), run.status) == ("val mAP50-95", "finished")
    header = "epoch,train/box_loss,metrics/mAP50(B),metrics/mAP50-95(B)\n"
    (tmp_path / "results.csv").write_text(header + thrice("{n},{loss}01,0.{n}501,0.{n}01"))
    assert not {"box_loss", "val mAP50", "val mAP50-95"} & set(load_run(tmp_path).traces)


@pytest.mark.parametrize(
    ("before", "prefix", "after", "word"),
    [
        ("=== Fold {}/3 ===\n", "", "", "fold"),
        ("", "Fold {}, ", "", "fold"),
        ("", "", "Trial {} finished\n", "trial"),
        ("seed: {}\n", "", "", "seed"),
    ],
)
def test_folds_are_separate_trainings(before, prefix, after, word, read, tmp_path):
    once = before + thrice("PREFIX epoch {n} loss {loss} val loss {val}").replace("PREFIX ", prefix) + after
    run = read("".join(once.replace("{}", number) for number in "123") + TIME_LIMIT)
    assert [training.params for training in run.separate_trainings] == [{word: number} for number in (1, 2, 3)]
    assert [training.status for training in run.separate_trainings] == ["finished", "finished", "killed"]
    assert (set(run.traces), run.status) == ({"loss", "val loss"}, "killed")
    assert main([str(tmp_path)]) == 0


def test_a_fold_may_be_restarted_and_a_closing_list_is_not_the_last_folds(read):
    results = "Fold 1 test accuracy 0.9\nFold 2 test accuracy 0.6\n"
    run = read(f"Fold 1\n{PLAIN}Fold 2\n{PLAIN}{TIME_LIMIT}Fold 2\n{PLAIN}{results}")
    assert [training.attempts for training in run.separate_trainings] == [[0], [1, 2]]
    assert (values(run, "test accuracy"), run.status) == ([0.6], "unknown")


def test_a_resume_with_a_new_seed_is_one_training(read):
    assert not read(f"seed 1\n{PLAIN}seed 2\nstep 20: loss 1.4\nstep 30: loss 0.4\n").separate_trainings


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("nohup.out", TRACEBACK, "ValueError: no data"),
        ("slurm-1.out", OOM, "the out-of-memory killer"),
        ("run.txt", "step 1: loss 2.5\n" + TRACEBACK, "ValueError: no data"),
    ],
    ids=range(3),
)
def test_a_named_job_that_died_before_any_curve_says_why(name, text, reason, tmp_path, capsys):
    (tmp_path / name).write_text("Namespace(lr=0.1)\n" + text)
    run = load_run(tmp_path / name)
    assert (run.workers[0].reason, run.params) == (reason, {"lr": 0.1})
    assert main([str(tmp_path / name)]) == 0
    assert reason in capsys.readouterr().out


def test_a_job_that_died_early_keeps_its_place_among_the_others(tmp_path):
    for name, text in {"slurm-1.out": PLAIN, "slurm-2.out": "Loading\n", "slurm-2.err": TRACEBACK}.items():
        (tmp_path / name).write_text(text)
    assert [run.status for run in load_runs(tmp_path)] == ["unknown", "failed"]
    assert load_run(tmp_path / "slurm-2.out").status == "failed"
    assert main([str(tmp_path)]) == 0


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK.replace("train.py", "app.py"),
        "Collecting torch\n" + TRACEBACK.replace("train.py", "setup.py"),
        TRACEBACK + "GET / 200\n" * 200,
    ],
    ids=["server", "build", "went on"],
)
def test_other_programs_deaths_are_no_runs(text, tmp_path):
    (tmp_path / "nohup.out").write_text(text)
    with pytest.raises(ReportError, match="no run in"):
        load_run(tmp_path / "nohup.out")


@pytest.mark.parametrize("row", ["| {} | {} |", "{},{}", "{}\t{}"], ids=["a table in Markdown", "commas", "tabs"])
@pytest.mark.parametrize(("ending", "status"), [(TIME_LIMIT, "killed"), (TRACEBACK, "failed"), ("", "unknown")])
def test_a_printed_table_does_not_hide_how_the_job_ended(row, ending, status, read):
    rows = [row.format(*cells) for cells in [("step", "loss"), *zip(STEPS, LOSSES, strict=True)]]
    run = read("\n".join(["loading data", *rows, ending]))
    assert (run.status, list(run.traces), values(run, "loss")) == (status, ["loss"], LOSSES)


@pytest.mark.parametrize(("ending", "status"), [(TIME_LIMIT, "killed"), ("", "unknown")])
def test_nor_do_printed_lines_of_json(ending, status, read):
    run = read(thrice('{{"step": {s}, "loss": {loss}}}') + ending)
    assert (run.status, list(run.traces), values(run, "loss")) == (status, ["loss"], LOSSES)


@pytest.mark.parametrize(("name", "train"), [("Average loss", "Loss"), ("avg loss", "Loss"), ("box loss", None)])
def test_the_whole_loss_is_paired_under_any_name_and_a_part_is_not(name, train, read):
    run = read(thrice(f"Train Epoch: {{n}} [10/100 (10%)]  Loss: {{loss}}\nTest set: {name}: {{val}}"))
    assert [pair.train for pair in main_pairs(run) if pair.val == f"Test {name}"] == [train]
