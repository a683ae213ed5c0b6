"""What printed output adds to a run that was recorded: by `record-run`, or by a collector in a scheduler's job."""

import subprocess
import sys

import pytest

from collectors import Run
from reporting import compare, load_run, load_runs
from reporting.analysis.learning import judged_metric

from ...helpers import ROOT, values
from .console_shapes import HELD_OUT, LOSSES, STEPS, thrice

PRINTED = thrice("step {s}: loss {loss}, val loss {val}")
LOGGING = """
from collectors import Run
with Run(sys.argv[1]) as run:
    for step, loss in [(10, 2.5), (20, 1.5), (30, 0.5)]:
        run.log({"loss": loss}, step=step)
"""
LOOP = """
import torch
model = torch.nn.Linear(2, 1)
optimizer, log = torch.optim.SGD(model.parameters(), 0.1), print
{own}
for step in range(5):
    loss = model(torch.ones(4, 2)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    log(dict(loss=loss.item()) if log is not print else "")
"""
OWN_HOOK = "from collectors.torch import TorchHook\nlog = TorchHook(sys.argv[1], model, optimizer).log"


def record(folder, script, *options):
    recorder = [sys.executable, "-c", "import sys; from collectors.cli import main; sys.exit(main())"]
    command = [sys.executable, "-c", f"import sys\n{script}", str(folder)]
    arguments = [*recorder, *options, str(folder), "--", *command]
    subprocess.run(arguments, cwd=ROOT, capture_output=True, timeout=120, check=False)


def log(folder, shift=0.0):
    with Run(folder, params={"shift": shift}) as run:
        for step, loss in zip(STEPS, LOSSES, strict=True):
            run.log({"loss": loss + shift + 0.001}, step=step)


def test_curves_land_in_their_attempts_and_the_exit_code_gives_the_status(tmp_path):
    record(tmp_path, "sys.exit('no data')")
    record(tmp_path, f"print({PRINTED!r} + 'Killed')")
    record(tmp_path, "print('nothing to do')")
    run = load_run(tmp_path)
    assert (values(run, "val loss"), values(run, "loss", "attempt")) == (HELD_OUT, [1, 1, 1])
    assert [worker.status for worker in run.workers] == ["failed", "finished", "finished"]
    assert not run.warnings


def test_a_printed_name_that_clashes_is_set_apart(tmp_path):
    record(tmp_path, f"{LOGGING}print({PRINTED!r})")
    run = load_run(tmp_path)
    assert set(run.printed) == {"printed/loss", "val loss"}
    assert values(run, "printed/loss") == values(run, "loss") == LOSSES


@pytest.mark.parametrize(("logged", "headline"), [("loss", "loss"), ("residual", "residual"), ("lr", "val loss")])
def test_a_printed_metric_leads_only_where_no_logged_one_can(logged, headline, tmp_path):
    record(tmp_path, LOGGING.replace('"loss"', repr(logged)) + f"print({PRINTED!r})")
    assert judged_metric(load_run(tmp_path)) == headline


@pytest.mark.parametrize(("own", "headline"), [("", "val loss"), (OWN_HOOK, "loss")], ids=["attached", "own hook"])
def test_under_attach_a_printed_metric_may_lead(own, headline, tmp_path):
    pytest.importorskip("torch")
    record(tmp_path / "run", LOOP.format(own=own) + f"print({PRINTED!r})", "--attach")
    assert judged_metric(load_run(tmp_path / "run")) == headline


EPOCHS = """
from collectors import Run
with Run(sys.argv[1], system=False) as run:
    for epoch in range(1, 4):
        for batch in run.iterate(range(10)):
            step = 10 * epoch + batch - 10
            if batch % 3 == 0:
                print(f"{}")
        print(f"{}")
"""
ON_THE_AXIS = [10 * epoch + batch for epoch in range(3) for batch in (0, 3, 6, 9)]


@pytest.mark.parametrize(
    ("training", "validation", "steps", "is_estimated"),
    [
        ("Train Epoch: {epoch} [{batch * 32}/320]  loss: {9 - step / 4}", "val loss: {1 / epoch}", ON_THE_AXIS, True),
        ("epoch {epoch + 7} step {step + 500}: loss {9 - step / 4}", "val loss: {1 / epoch}", ON_THE_AXIS, True),
        ("step {step}: loss {9 - step / 4}", "val loss: {1 / epoch}", ON_THE_AXIS, False),
        ("", "epoch {epoch}: val loss {1 / epoch}", [], False),
        ("", "val loss: {1 / epoch}", [], True),
    ],
    ids=["samples", "from a checkpoint", "steps", "epochs", "nothing"],
)
def test_printed_values_lie_at_the_recorded_steps_whatever_the_text_counts(
    training, validation, steps, is_estimated, tmp_path
):
    record(tmp_path, EPOCHS.format(training, validation))
    run = load_run(tmp_path)
    assert (values(run, "loss", "global_step"), values(run, "val loss", "global_step")) == (steps, [9, 19, 29])
    assert ["spread evenly" in note for note in run.printed_notes] == [True] * is_estimated


def test_output_with_no_curves_changes_nothing(tmp_path):
    record(tmp_path, f"{LOGGING}print('step 1 of 2: done')")
    run = load_run(tmp_path)
    assert (set(run.traces), run.source, run.warnings) == ({"loss"}, "", [])


def test_each_ranks_file_gives_its_own_values(tmp_path):
    record(tmp_path, f"print({PRINTED!r})")
    opening = (tmp_path / "output.log").read_text().splitlines()[0]
    (tmp_path / "output.rank1.log").write_text(f"{opening}\n" + thrice("step {s}: loss {val}"))
    traces = load_run(tmp_path).traces["loss"]
    assert [(trace.rank, trace.value.tolist()) for trace in traces] == [(0, LOSSES), (1, HELD_OUT)]


@pytest.mark.parametrize("count", [1, 6])
def test_a_jobs_output_in_a_run_folder_leaves_the_run_as_it_was(count, tmp_path):
    log(tmp_path)
    for job in range(count):
        (tmp_path / f"slurm-{job}.out").write_text("a: 1\nlr: 2\nc: 3\n" + thrice("step {s}: loss {loss}") + "Killed\n")
    (run,) = load_runs(tmp_path)
    assert (set(run.traces), run.status, "lr" in run.params) == ({"loss"}, "finished", False)


def test_a_sweep_compares_as_it_did(tmp_path):
    for name, shift in [("a", 1.0), ("b", 0.0)]:
        log(tmp_path / name, shift)
    before = compare(load_runs(tmp_path))
    for place in ("slurm-1.out", "slurm-2.out", "a/slurm-1.out"):
        (tmp_path / place).write_text(PRINTED)
    runs = load_runs(tmp_path)
    assert [judged_metric(run) for run in runs] == ["loss", "loss"]
    assert compare(runs)[before.columns].equals(before)
