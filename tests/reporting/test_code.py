"""Code in reports: shown, announced, and left out by --no-code."""

import json
import subprocess
import sys

import pytest

from reporting import create_report, load_run
from reporting.cli import main
from reporting.html.diffs import file_diffs
from reporting.model.run_data import RunData
from reporting.model.withholding import withhold_code

from ..collectors.test_code import Project

SCRIPT = """
import sys, time
from collectors import Run
with Run(sys.argv[1], system=False, capture_output=True, notes="a <b>note</b>", tags=["<i>tag"]) as run:
    print("printed" + "_marker")
    for step in run.iterate(range(30)):
        time.sleep(0.03)  # sampled_marker
        run.log({"loss": 1 / (1 + step)})
    script_marker = "</pre><script>alert(1)</script>"
    raise ValueError("it broke")  # raised_marker
"""
MARKERS = ["printed_marker", "sampled_marker", "script_marker", "raised_marker", "diff_marker"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two failed runs with different uncommitted changes."""
    project = Project(tmp_path_factory.mktemp("code"))
    project.write("train.py", SCRIPT)
    project.commit()
    for name in "ab":
        project.write("model.py", f"diff_marker = {name!r}\n")
        command = [sys.executable, "train.py", str(project.folder / name)]
        assert subprocess.run(command, cwd=project.root, env=project.env, capture_output=True).returncode == 1
    return project.folder


def report(tmp_path, capsys, *arguments):
    page, numbers = tmp_path / "page.html", tmp_path / "page.json"
    assert main([*map(str, arguments), "-o", str(page), "--json", str(numbers)]) == 0
    return page.read_text(), numbers.read_text(), " ".join(capsys.readouterr().out.split())


def test_a_runs_report_shows_its_code_notes_and_tags_as_text_and_says_so(runs, tmp_path, capsys):
    page, numbers, terminal = report(tmp_path, capsys, runs / "a")
    assert [marker for marker in MARKERS if marker not in page] == []
    assert "<script>alert" not in page and "<b>note" not in page and "<i>tag" not in page
    assert "a &lt;b&gt;note" in page and "&lt;i&gt;tag" in page
    notice = "This report holds code: the script, uncommitted changes, source lines and captured output."
    assert notice in page and notice in terminal
    found = json.loads(numbers)
    assert (found["notes"], found["tags"], found["code"]["text"]) == ("a <b>note</b>", ["<i>tag"], SCRIPT)
    assert found["warnings"] == []


def test_a_comparison_says_that_it_holds_code(runs, tmp_path, capsys):
    page, _, terminal = report(tmp_path, capsys, runs)
    assert "diff_marker" in page
    assert "This report holds code: a diff" in page and "This report holds code: a diff" in terminal


@pytest.mark.parametrize("arguments", [["a"], ["a", "--watch"], ["a", "b"], ["a", "--baseline", "b"]], ids=" ".join)
def test_no_code_leaves_all_of_it_out(runs, tmp_path, capsys, monkeypatch, arguments):
    monkeypatch.chdir(runs)
    page, numbers, terminal = report(tmp_path, capsys, *arguments, "--no-code")
    assert [marker for marker in MARKERS if marker in page + numbers + terminal] == []
    assert "holds code" not in page + terminal and "Made with --no-code" in page
    assert "ValueError: it broke" in terminal
    assert json.loads(numbers)["warnings"] == []


def test_no_code_changes_no_finding_and_runs_still_differ(runs, tmp_path, capsys):
    def kinds(*flags):
        found = json.loads(report(tmp_path, capsys, runs / "a", *flags)[1])["findings"]
        return [(one["kind"], one["severity"], one["where"]) for one in found]

    assert kinds("--no-code") == kinds()
    first, second = (load_run(runs / name) for name in "ab")
    for run in (first, second):
        withhold_code(run)
    assert first.code.differs_from(second.code)
    frames = {frame for window in first.workers[0].windows for one in window.samples for frame in one.stack}
    assert any("sleep(" in frame.text for frame in frames)


def test_create_report_without_code(runs, tmp_path):
    page = create_report(runs / "a", tmp_path / "page.html", code=False).read_text()
    assert [marker for marker in MARKERS if marker in page] == []
    assert "train.py" in page and 'id="packages"' in page


@pytest.mark.parametrize("prefix", ["", "[rank1]: ", "    | "])
def test_a_traceback_keeps_its_frames_and_loses_its_source(prefix):
    lines = [
        "Traceback (most recent call last):",
        '  File "a.py", line 3, in f',
        "    hidden(",
        "    ^^^^^^",
        "KeyError: 'x'",
        "hidden output",
        "During handling of the above exception, another exception occurred:",
        '  File "b.py", line 4, in g',
        "    hidden()",
        "ValueError: bad",
    ]
    run = RunData("run", error="\n".join(prefix + line for line in lines))
    withhold_code(run)
    assert run.error.splitlines() == [prefix + line for line in lines if "hidden" not in line and "^" not in line]


def test_a_diff_is_read_by_its_line_counts():
    diff = "diff --git a/a b.sql b/a b.sql\n--- a/a b.sql\n+++ b/a b.sql\n@@ -7,2 +7,2 @@\n--- old\n+++ new\n same\n"
    first, second = file_diffs(diff + "diff --git a/w b/w\nBinary files a/w and b/w differ\n")
    assert (first.name, first.added, first.removed, second.name, second.note) == ("a b.sql", 1, 1, "w", "binary")
    assert first.lines[1:] == [("removed", 7, "--- old"), ("added", 7, "+++ new"), ("", 8, " same")]


def test_a_restart_that_set_a_variable_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("RUNFOLIO_OFF", raising=False)
    monkeypatch.delenv("NCCL_ALGO", raising=False)
    script = "import sys; from collectors import Run; Run(sys.argv[1], system=False).log({'loss': 1})"
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script, str(tmp_path / "run")], cwd=tmp_path, check=True)
        monkeypatch.setenv("NCCL_ALGO", "Ring")
    assert "NCCL_ALGO (from not set to Ring)" in create_report(tmp_path / "run").read_text()
