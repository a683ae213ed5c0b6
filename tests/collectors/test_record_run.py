import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from reporting import create_report, load_run, time_breakdown
from reporting.analysis.summary import summarise

from ..helpers import ROOT

RECORD_RUN = [sys.executable, "-m", "collectors.cli"]
ENV = {**os.environ, "PYTHONPATH": str(ROOT)}
COUNTS_SIGNALS = """
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2]
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    print(os.isatty(1), flush=True)
    patience = 30  # record-run holds signals until it has opened the run
    while got := signal.sigtimedwait(numbers, patience):
        print(got.si_signo, flush=True)
        patience = 3
"""


def record(folder, *command, **options):
    return subprocess.run([*RECORD_RUN, folder, "--", *command], env=ENV, capture_output=True, timeout=60, **options)


@pytest.fixture
def wrapped(folder):
    return (*RECORD_RUN, str(folder), "--", sys.executable)


def test_streams_pass_unchanged_and_the_code_is_the_reason(folder):
    data = bytes(range(256)) * 4000
    result = record(folder, "sh", "-c", "cat; echo oops >&2; exit 3", "--api-key", "hunter2", input=data)
    assert (result.returncode, result.stdout, result.stderr) == (3, data, b"oops\n")
    run = load_run(folder)
    assert (run.status, run.first_failure.reason, run.error, run.first_failure.last_step) == (
        "failed",
        "exit code 3",
        None,
        None,
    )
    assert run.first_failure.provenance["program"]["command"][-2:] == ["--api-key", "***"]
    assert 0 < len(run.first_failure.output) <= 32_000
    assert "exit code 3" in create_report(folder).read_text()


def test_the_traceback_and_a_spike_between_samples_are_found(programs, folder, wrapped):
    programs.run("len(b'x' * 300 * 2**20)\ntry: {}[1]\nexcept KeyError: 1 / 0", launcher=wrapped, code=1)
    run = load_run(folder)
    assert "KeyError" in run.error and run.error.endswith("ZeroDivisionError: division by zero\n")
    assert 300 < summarise(run).peak_memory / 2**20 < 350


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_both_and_the_output_is_kept(programs, folder, wrapped, number):
    process = programs.ready("print('so far'); time.sleep(60)", launcher=wrapped)
    (child,) = psutil.Process(process.pid).children()
    deadline = time.monotonic() + 10
    while not (folder / "logs.json").exists() or '"type":"output"' not in (folder / "logs.json").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert load_run(folder).status == "running"
    process.send_signal(number)
    assert process.wait(10) == -number
    run = load_run(folder)
    assert (run.status, run.workers[0].output) == ("killed", "so far\n")
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(programs, wrapped, send):
    process = programs.ready(COUNTS_SIGNALS, launcher=("setsid", *wrapped))
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2"):
        send(process.pid, number := signal.Signals[f"SIG{name}"])
        assert int(process.stdout.readline()) == number
    assert (process.stdout.read(), process.wait(10)) == ("", 0)


def test_no_signal_is_lost_however_soon_it_follows_the_last(programs, wrapped):
    programs.start("while True: pass")  # a busy machine widens the moment in which one could be
    process = programs.ready(COUNTS_SIGNALS, launcher=("setsid", *wrapped))
    for number in [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM] * 50:
        os.kill(process.pid, number)
        assert process.stdout.readline() == f"{number:d}\n"


def test_a_terminal_stays_one_and_ctrl_c_arrives_once(programs, wrapped):
    ours, theirs = os.openpty()
    command = ["setsid", "--ctty", *wrapped, programs.write(COUNTS_SIGNALS)]
    with subprocess.Popen(command, env=ENV, stdin=theirs, stdout=theirs, stderr=theirs), open(ours, "r+b", 0) as screen:
        os.close(theirs)
        assert screen.readline() == b"True\r\n"
        screen.write(b"\x03")
        assert screen.readline().replace(b"^C", b"") == b"2\r\n"
        with pytest.raises(OSError):
            screen.readline()


def test_a_background_process_does_not_hold_it(folder):
    result = record(folder, "sh", "-c", "sleep 100 & echo $!")
    os.kill(int(result.stdout), signal.SIGKILL)
    assert load_run(folder).status == "finished"


def test_a_closed_reader_ends_the_command(folder):
    pipeline = ["bash", "-c", '"$@" | head -1; exit ${PIPESTATUS[0]}', "-", *RECORD_RUN, folder, "--", "yes"]
    result = subprocess.run(pipeline, env=ENV, capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (141, b"y\n", b"")
    assert load_run(folder).first_failure.reason == "SIGPIPE"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["run", "--", "no-such-program"], 127),
        (["run", "--", "/"], 126),
        ([], 2),
        (["run", "true"], 2),
        (["run", "--"], 2),
        (["/dev/null/run", "--", "true"], 2),
    ],
)
def test_what_cannot_start_gets_one_line_and_leaves_nothing(tmp_path, arguments, code):
    path = {"PATH": os.defpath}  # an unreadable folder on the path would turn "not found" into "denied"
    result = subprocess.run([*RECORD_RUN, *arguments], env=ENV | path, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n"), os.listdir(tmp_path)) == (code, 1, [])


def test_collectors_one_after_the_other_join_the_attempt(programs, folder, wrapped):
    source = """
        from collectors import Run
        with Run(folder + "-other"):
            pass
        try:
            for start in (0, 3):
                with Run(folder, start_step=start, interval=0.02) as run:
                    for _ in run.iterate(range(3)):
                        run.log({"loss": 1.0})
                        time.sleep(0.1)
                    assert not start, "inner"
        except AssertionError:
            sys.exit(5)
    """
    started = time.monotonic()
    programs.run(source, launcher=wrapped, code=5)
    took, run = time.monotonic() - started, load_run(folder)
    assert (len(run.workers), run.status, run.first_failure.reason) == (
        1,
        "failed",
        "exit code 5 (AssertionError: inner)",
    )
    assert "AssertionError: inner" in run.error
    assert list(run.steps.step) == list(run.traces["loss"][0].step) == list(range(6))
    assert 0.6 < time_breakdown(run).loc[0].sum() < took
    assert (run.system.metric == "memory/job").sum() <= took + 2
    assert load_run(f"{folder}-other").status == "finished"
    programs.run("pass", launcher=wrapped)
    run = load_run(folder)
    assert (len(run.attempts), run.status, run.error) == (2, "finished", None)


@pytest.mark.parametrize("restarts", [0, 1])
def test_torchrun_is_one_attempt(programs, folder, wrapped, restarts):
    source = """
        from collectors import Run
        is_first = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
        with Run(folder, start_step=0 if is_first else 2) as run:
            for _ in run.iterate(range(2)):
                run.log({"loss": 1.0})
            open(folder + os.environ["RANK"], "w").close()
            while is_first:
                assert os.environ["RANK"] == "0" or not os.path.exists(folder + "0"), "rank one"
                time.sleep(0.05)
    """
    options = ["--nproc-per-node=2", f"--max-restarts={restarts}", "--local-addr=127.0.0.1"]
    programs.run(source, launcher=(*wrapped, "-m", "torch.distributed.run", *options), code=1 - restarts)
    run = load_run(folder)
    assert [(worker.attempt, worker.rank) for worker in run.workers] == [(0, 0), (0, 1)]
    assert (len(run.steps), run.warnings) == (4 + 4 * restarts, [])
    assert "rank one" in run.workers[1].error
    if restarts:
        assert run.status == "finished"
    else:
        assert (run.status, run.first_failure.rank) == ("failed", 1) and "rank one" in run.error
    assert json.loads((folder / "logs.json").read_text())
    create_report(folder)
