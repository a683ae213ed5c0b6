import json
import math
import os
import pty
import shutil
import subprocess
import sys

import pytest

from collectors import HostLogger, Run, TrackingClient
from reporting import create_report, load_run
from reporting.cli import main

from ..helpers import ROOT, wait_for


@pytest.fixture
def sample(folder):
    return shutil.copytree(ROOT / "sample_runs" / "torch", folder)


def test_it_prints_the_status_and_the_path(sample, capsys):
    assert main([str(sample)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "finished" in lines[0]
    assert lines[-1] == str(sample / "report.html")
    assert (sample / "report.html").stat().st_size < 2_000_000
    assert not list(sample.glob(".*"))


@pytest.mark.parametrize("arguments", [["missing"], ["."], [], [".", "--watch", "0"], [".", "--typo"]])
def test_wrong_use_gets_one_line_and_exit_2(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines()), list(tmp_path.iterdir())) == ("", 1, [])


@pytest.mark.parametrize("content", ["", "garbage"])
def test_a_folder_with_nothing_readable_exits_2(tmp_path, capsys, content):
    (tmp_path / "logs.json").write_text(content)
    assert main([str(tmp_path)]) == 2
    assert "logs.json" in capsys.readouterr().err


def test_any_file_may_be_missing(tmp_path):
    with HostLogger(tmp_path / "host"):
        pass
    TrackingClient(tmp_path / "values" / "logs.json").log_metric("loss", 1)
    TrackingClient(tmp_path / "params" / "logs.json").log_param("lr", 1)
    sections = {
        name: {part for part in ("learning", "nodes", "parameters") if f'<section id="{part}"' in page}
        for name in ("host", "values", "params")
        if (page := create_report(tmp_path / name).read_text())
    }
    assert sections == {"host": {"nodes"}, "values": {"learning"}, "params": {"parameters"}}


def test_json_is_strict_and_has_the_pages_numbers(folder, tmp_path):
    with Run(folder, {"lr": math.inf}) as run:
        for loss in (3, 1, 2, math.nan):
            for _ in run.iterate([0]):
                run.log({"val_loss": loss})
    assert main([str(folder), "-o", str(tmp_path / "a" / "b.html"), "--json", str(tmp_path / "n.json")]) == 0
    numbers = json.loads((tmp_path / "n.json").read_text(), parse_constant=pytest.fail)
    assert (numbers["status"], numbers["steps"], numbers["epochs"]) == ("finished", 4, 4)
    assert numbers["metrics"]["val_loss"] == {
        **{"metric": "val_loss", "direction": "min", "last": None, "best": 1, "best_step": 1, "best_epoch": 1},
        **{"count": 4, "not_finite": 1},
    }
    documented = (ROOT / "docs" / "json.md").read_text()
    assert [key for key in (*numbers, *numbers["nodes"][0]) if f"`{key}`" not in documented] == []
    assert (tmp_path / "a" / "b.html").exists() and not (folder / "report.html").exists()


def test_open_starts_the_browser(sample, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    command = [sys.executable, "-m", "reporting.cli", sample]
    subprocess.run(command, env={**os.environ, "BROWSER": str(browser)}, check=True)
    assert not (tmp_path / "opened").exists()
    subprocess.run([*command, "--open"], env={**os.environ, "BROWSER": str(browser)}, check=True)
    assert (tmp_path / "opened").read_text().strip() == (sample / "report.html").as_uri()


def test_a_read_only_folder_points_to_the_output_flag(sample, programs):
    sample.chmod(0o555)
    launcher = ("setpriv", "--bounding-set=-dac_override", sys.executable) if os.geteuid() == 0 else (sys.executable,)
    result = programs.run("from reporting.cli import main\nsys.exit(main([folder]))", code=2, launcher=launcher)
    (line,) = result.stderr.splitlines()
    assert "report.html" in line and "-o" in line


def test_watch_rebuilds_until_the_run_ends(folder, programs):
    report = folder / "report.html"
    with Run(folder) as run:
        watcher = programs.ready("from reporting.cli import main\nsys.exit(main([folder, '--watch', '0.1']))")
        run.log({"late_arrival": 1})
        wait_for(lambda: "late_arrival" in report.read_text())
        assert "<body data-refresh" in report.read_text()
    assert watcher.wait(30) == 0
    assert "<body>" in report.read_text() and "finished" in watcher.stdout.read()


def test_loading_again_reads_only_what_was_appended(folder):
    from reporting.readers.loader import Loader
    from reporting.terminal.progress import ReadProgress

    progress, read = ReadProgress(), []
    progress.listener = lambda: read.append
    loader = Loader(progress, keep=True)
    with Run(folder, interval=0.05) as run:
        for part in range(3):
            for n in run.iterate(range(5000)):
                run.log({"loss": n + part})
            run.flush()
            loader.load(folder)
    again, fresh = loader.load(folder), load_run(folder)
    assert 0 < sum(read) < 1.01 * sum(path.stat().st_size for path in folder.iterdir())
    assert again.metrics.equals(fresh.metrics) and again.steps.equals(fresh.steps) and again.system.equals(fresh.system)


@pytest.mark.parametrize("at_a_terminal", [True, False])
def test_a_long_read_shows_progress_only_at_a_terminal(sample, at_a_terminal):
    ours, theirs = pty.openpty() if at_a_terminal else os.pipe()
    source = (
        "from reporting import cli; from reporting.terminal import progress; progress._DELAY_SECONDS = -1; cli.main()"
    )
    subprocess.run(
        [sys.executable, "-c", source, sample],
        stderr=theirs,
        env={**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "9"},
        check=True,
    )
    os.write(theirs, b"end")
    assert (b"Reading" in os.read(ours, 10_000)) == at_a_terminal
    os.close(ours)
    os.close(theirs)


def test_a_notebook_shows_an_escaped_summary(folder):
    with Run(folder, {"note": "<script>"}, name="<b>mine</b>") as run:
        run.log({"val_loss": 0.125})
    summary = load_run(folder)._repr_html_()
    assert "&lt;b&gt;mine" in summary and "finished" in summary and "0.125" in summary and "<script" not in summary
