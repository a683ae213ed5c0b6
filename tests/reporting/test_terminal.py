"""What one call of `make-report` prints, and its exit codes."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from collectors import Run
from reporting import Finding, cli
from reporting.cli import main
from reporting.terminal import run as run_view
from reporting.terminal.drawing import sparkline, time_bar
from reporting.terminal.parts import finding_lines
from reporting.terminal.text import Layout

from ..helpers import ROOT
from .runs import record, sweep
from .terminals import STYLE, Terminal

SAMPLES = ROOT / "sample_runs"
HOSTILE = "[red]a\x1b]0;title\x07\x1b[2J\x9b\r\nb\u202e:smile:"


def spark(values, width=8):
    return sparkline(np.array(values, float), width, Layout())


def test_a_running_run_in_plain_text(folder, capsys):
    with Run(folder, total_steps=100, system=False) as run:
        for step in run.iterate(range(40)):
            run.log({"loss": 40 - step})
        run.flush()
        assert main([str(folder)]) == 0
    heading, progress, metric, bar, *_, path = capsys.readouterr().out.splitlines()
    assert heading.startswith("run: running, ") and path == str(folder / "report.html")
    assert re.match(r"  40 of 100 steps · .+ left · last step \d+ s ago", progress)
    assert re.fullmatch("  loss  1  █.{38}▁  best 1 at step 39", metric) and bar.startswith("  time ")
    assert "no watcher updates this page" in (folder / "report.html").read_text()


def test_plain_text_needs_no_rich(folder, programs):
    record(folder, [3, 2, 1])
    result = programs.run("from reporting.cli import main\nmain([folder, '--watch'])\nassert 'rich' not in sys.modules")
    assert "\x1b" not in result.stdout and "Stale" not in (folder / "report.html").read_text().partition("<footer")[0]


def test_sparklines():
    assert spark(range(8)) == "▁▂▃▄▅▆▇█" and spark([1]) == ""
    assert len(set(spark([0.1] * 1001))) == 1
    assert spark([1e308, -1e308, math.nan, math.inf]) == "█▁!!" and spark([math.nan] * 2) == "!!"
    noisy = np.random.default_rng(0).normal(1, 0.1, 80_000)
    noisy[25_000], noisy[75_000] = 5, math.nan
    assert spark(noisy) == "▁▁█▁▁▁▁!"


def test_the_time_bar_is_in_proportion_and_drops_nothing():
    bar, legend = map(str, time_bar({"data": 3, "compute": 1}, Layout(47, has_unicode=False)))
    assert (bar, legend.strip()) == ("  time " + "#" * 30 + "=" * 10, "# data 75%  = compute 25%")
    assert "5 more 50%" in "".join(map(str, time_bar({f"p{n}": 1 for n in range(10)}, Layout())))
    assert time_bar({}, Layout()) == time_bar({"data": 0}, Layout()) == []


def test_findings_name_their_line_once_and_no_kind_is_hidden():
    found = [Finding("hot_spot", "warning", "Slow.", "Do.", where=f"a.py:{n}") for n in range(5)]
    found.append(Finding("stall", "warning", "Stalled at b.py:2.", "Do.", where="b.py:2"))
    lines = list(map(str, finding_lines([("", one) for one in found])))
    assert lines[0] == "  warning: Slow. (a.py:0)"
    assert lines[-2:] == ["  warning: Stalled at b.py:2.", "  and 2 more findings in the report"]


def test_a_part_that_raises_costs_only_itself(folder, capsys, monkeypatch):
    monkeypatch.setattr(run_view, "sparkline", lambda *_: 1 / 0)
    assert main([str(record(folder, [3, 2, math.nan]))]) == 0
    out = capsys.readouterr().out
    assert "the metrics could not be shown (ZeroDivisionError" in out and "became NaN" in out


@pytest.mark.parametrize(
    ("name", "flags", "code"),
    [
        ("torch", ["--fail-on", "warning"], 0),
        ("slow_loader", [], 0),
        ("slow_loader", ["--fail-on", "warning"], 1),
        ("slow_loader", ["--fail-on", "warning", "--watch"], 1),
        ("slow_loader", ["--fail-on", "critical"], 0),
        ("slow_loader", ["--fail-on", "warning", "--ignore", "input_bound"], 0),
        ("slow_loader", ["--fail-on", "warning", "--baseline", str(SAMPLES / "torch")], 1),
        ("torch", ["--fail-on", "warning", "--baseline", str(SAMPLES / "slow_loader")], 0),
    ],
)
def test_fail_on(tmp_path, capsys, name, flags, code):
    assert main([str(SAMPLES / name), "-o", str(tmp_path / "r.html"), *flags]) == code
    *_, reason, path = capsys.readouterr().out.splitlines()
    assert path == str(tmp_path / "r.html") and (reason == "  FAIL: --fail-on warning: input_bound") == code


def test_a_critical_finding_in_any_run_fails_both_levels(folder):
    sweep(folder)
    assert [main([str(folder), "--fail-on", level]) for level in ("warning", "critical")] == [1, 1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--fail-on", "info"],
        ["--on-finding", "true"],
        ["--watch", "--on-finding", " "],
        ["--watch", "--baseline", "missing"],
        ["--watch", "--check", "val_loss:1%"],
        ["--watch", "--metric", "never_logged"],
    ],
)
def test_wrong_use_exits_2(folder, capsys, flags):
    assert main([str(record(folder, [3, 2, 1])), *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("error", [MemoryError(), KeyError("two\nlines"), KeyboardInterrupt()])
def test_whatever_goes_wrong_exits_2_in_one_line(folder, capsys, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(cli, "build_report", fail)
    assert main([str(folder)]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_a_closed_pipe_changes_no_exit_code(folder):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "reporting.cli", record(folder, [3, 2, 1])]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("term", ["xterm-256color", "dumb"])
def test_users_text_stays_text(tmp_path, term):
    folder = record(tmp_path / HOSTILE, [3, 2], error=ValueError(HOSTILE), metric=f"val_loss {HOSTILE}")
    with Terminal(folder, TERM=term) as terminal:
        assert terminal.wait() == 0
    text = re.sub(r"\x1b\[[\d;]*m", "", terminal.raw.decode()).replace("\r\n", "\n")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert text.startswith("[red]a ]0;title") and ":smile:" in text and text.endswith("/report.html\n")
    assert bool(STYLE.search(terminal.raw.decode())) == (term != "dumb")


@pytest.mark.parametrize(("name", "columns"), [("ddp", 40), ("sweep", 40), ("ddp", 8)])
def test_a_narrow_window(tmp_path, name, columns):
    with Terminal(SAMPLES / name, "-o", tmp_path / "r.html", columns=columns) as terminal:
        assert terminal.wait() == 0
    *view, path = terminal.lines()
    assert max(map(len, view)) <= columns and path == str(tmp_path / "r.html")
    assert ("theotherswait" if name == "ddp" else "trial_007pruned") in "".join("".join(view).split())


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}])
def test_a_terminal_without_utf_8_gets_ascii(tmp_path, env):
    with Terminal(SAMPLES / "torch", "-o", tmp_path / "r.html", **env) as terminal:
        assert terminal.wait() == 0
    assert terminal.raw.isascii() and b"\\" not in terminal.raw
    assert any(re.match(r"  val_loss +[\d.]+  #[-._]+ ", line) for line in terminal.lines())


def test_one_odd_value_among_equal_ones_stands_for_its_stretch_only_if_it_is_rare():
    lengths = np.concatenate([np.full(100, 60), np.tile([30, 40], 50), np.full(10_000, 10)])
    lengths[50] = 10
    assert spark(lengths, 102).startswith("█▅▁")
    assert spark([0] * 49 + [1] + [0, 1] * 25 + [1] * 49 + [0], 3) == "▁▄█"
    assert spark([1] * 400 + [9] + [1] * 399) == "▁▁▁▁█▁▁▁"
