"""What changed between two runs, or between a baseline and a candidate."""

import difflib
import json
import os
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from collectors import Run
from reporting.analysis.comparison.difference import code_differs, difference_of
from reporting.analysis.comparison.difference.patches import between_patches, patches_of
from reporting.analysis.comparison.difference.sentences import no_slower_line_sentence, what_changed
from reporting.analysis.comparison.ranking import rank
from reporting.cli import main
from reporting.model.code import Code
from reporting.model.run_data import RunData, StepTimes, Trace, Worker
from reporting.model.stacks import Frame, Sampled, Window
from reporting.terminal.difference import difference_lines

from ..helpers import ROOT
from .runs import record

STEPS = np.arange(400)
FALLING = 0.3 + 2 * np.exp(-STEPS / 100)


def report(tmp_path, *arguments):
    assert main([*map(str, arguments), "-o", str(tmp_path / "r.html"), "--json", str(tmp_path / "r.json")]) == 0
    numbers = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert not [text for text in numbers["warnings"] if "could not be" in text]
    return (tmp_path / "r.html").read_text(), numbers["difference"]


def made_up(name, losses=(1,), every=1, params=None, code=None, lines=None, steps=1000):
    """`lines` has the seconds of each sampled frame."""
    step, value = np.arange(len(losses))[::every], np.array(losses, float)[::every]
    worker = Worker(status="finished", code=code)
    if lines:
        worker.steps = StepTimes(np.arange(steps), np.arange(steps) / 100, *np.ones((2, steps)), {})
        worker.windows = [Window(0, steps, [Sampled("compute", True, (one,), lines[one], 0) for one in lines])]
    trace = Trace(step, step * 1.0, value, np.full(len(step), np.nan), step)
    return RunData(name, params or {}, status="finished", traces={"loss": [trace]}, workers=[worker])


def between(old, new):
    old, new = (side if isinstance(side, list) else [side] for side in (old, new))
    return difference_of(rank(old + new, None, None), new, old)


def noisy(curve, seed, size=0.05):
    return curve + np.random.default_rng(seed).normal(0, size, len(curve))


def test_curves_that_differ_only_by_noise_never_part():
    for seed in range(20):
        for every in (1, 10):
            old, new = (made_up(str(n), noisy(FALLING, n), every) for n in (seed, seed + 100))
            assert between(old, new).parting.state == "together"
    assert between(made_up("a", FALLING), made_up("b", FALLING[:200])).parting.state == "identical"
    assert between(made_up("a", [2, 1]), made_up("b", [2, 1.5])).parting.state == "too short"


def test_the_step_at_which_curves_part():
    old = made_up("old", noisy(FALLING, 0))
    jump = between(old, made_up("new", noisy(FALLING + 0.3 * (STEPS >= 237), 1))).parting
    assert jump.at == pytest.approx(237, abs=3) and jump.identical_until is None and not jump.meets_again
    drift = between(old, made_up("new", noisy(FALLING, 0) + 0.01 * np.maximum(STEPS - 149, 0))).parting
    assert (drift.at, drift.identical_until) == (150, 149)
    sparse = between(old, made_up("new", noisy(FALLING + 0.5 * (STEPS >= 200), 1), every=10)).parting
    assert sparse.at == pytest.approx(200, abs=10)
    broken = between(old, made_up("new", np.where(STEPS < 300, noisy(FALLING, 1), np.nan))).parting
    assert broken.at == 300
    assert between(old, made_up("new", noisy(FALLING + 0.5 * (abs(STEPS - 100) < 50), 1))).parting.meets_again
    assert between(old, made_up("new", noisy(FALLING + 5 * (STEPS == 100), 1))).parting.state == "together"


@pytest.mark.parametrize("growth", [1.1, 1.3, 3])
def test_a_curve_that_explodes_parts_where_it_begins_to(growth):
    steps = np.arange(60)
    old = made_up("old", noisy(FALLING[:60], 0, 0.01))
    for start in (0, 10):
        new = made_up("new", noisy(FALLING[:60], 1, 0.01) * growth ** np.maximum(steps - start, 0))
        assert between(old, new).parting.at == pytest.approx(start + 2, abs=3)


def test_a_gap_within_the_spread_of_repeats_is_no_parting():
    def side(name, *offsets):
        return [made_up(f"{name}{n}", FALLING + offset) for n, offset in enumerate(offsets)]

    assert between(side("a", 0, 0.2, 0.4), side("b", 0.1, 0.3, 0.5)).parting.state == "together"
    assert between(side("a", 0, 0.2, 0.4), side("b", 1, 1.2, 1.4)).parting.at == 0
    assert between(side("a", 0, 0.2, 0.4), side("b", 0.4, 0, 0.2)).parting.state == "identical"


def test_lines_are_matched_by_their_text_and_judged_a_step():
    def line(number, source):
        return Frame("train.py", "train", number, source)

    old = {line(5, "x = load()"): 2, line(6, "y = gelu(x)"): 4, line(7, "log(y)"): 1, line(8, "z = f(x, 1)"): 1}
    new = {line(15, "x = load()"): 12, line(16, "y = silu(x)"): 8, line(17, "log(y)"): 2.6, line(18, "z = f(x, 9)"): 6}
    found = between(made_up("a", lines=old), made_up("b", lines=new | {line(19, "save()"): 3}, steps=2000))
    assert [(one.where, one.was, one.baseline, one.candidate) for one in found.slower_lines] == [
        ("train.py:15", None, 0.002, 0.006),
        ("train.py:18", "z = f(x, 1)", 0.001, 0.003),
        ("train.py:19", None, 0, 0.0015),
    ]
    few_samples = ({line(5, "x = load()"): seconds} for seconds in (0.05, 0.12))
    assert between(*(made_up(name, lines=one) for name, one in zip("ab", few_samples, strict=True))).slower_lines == []
    once = {line(1, "compile()"): 5}
    assert between(made_up("a", lines=once), made_up("b", lines=once, steps=100)).slower_lines == []
    assert between(made_up("a", lines=old), made_up("b")).slower_lines is None


def patch(before, after, name="f"):
    return "\n".join([f"diff --git a/{name} b/{name}", *difflib.unified_diff(before, after, lineterm="")])


def test_two_diffs_give_the_diff_between_their_trees():
    chance = random.Random(0)

    def edited(lines):
        lines = list(lines)
        for _ in range(chance.randrange(4)):
            place = chance.randrange(len(lines) + 1)
            lines[place : place + chance.randrange(3)] = chance.sample(["-- a", "+b", "", "@@ c"], chance.randrange(3))
        return lines

    for _ in range(500):
        base = [f"line {n}" for n in range(chance.randrange(40))]
        old = edited(base)
        new = edited(chance.choice([base, old]))
        sides = (patches_of(patch(base, lines))["f"] if lines != base else None for lines in (old, new))
        result = between_patches("f", *sides) if base != old or base != new else []
        for hunk in reversed(patches_of("\n".join(result))["f"].hunks if result else []):
            place = slice(hunk.start - 1, hunk.start - 1 + len(hunk.before))
            assert old[place] == hunk.before
            old[place] = hunk.after
        assert old == new


def coded(name, lr=0.1, commit="a" * 40, diff="", **more):
    code = Code("train.py", "go()", commit, bool(diff), diff, "1", diff, **more)
    return made_up(name, params={"lr": lr}, code=code)


def test_what_is_not_known_of_the_code_is_not_taken_for_equal():
    assert between(coded("a"), coded("b")).code.state == "same"
    unseen = [made_up("b", params={"lr": 0.1}), coded("b", changed_late=["train.py"])]
    unseen.append(coded("b", left_out=["changes to .env (may hold secrets)"]))
    for other in unseen:
        found = between(coded("a"), other)
        assert found.code.state == "unknown" and "whether the code changed is not known" in what_changed(found)
        assert not code_differs([coded("a"), other])


def test_without_git_the_script_is_still_said_to_be_the_same():
    assert "the script is the same, and whether other" in what_changed(between(*(coded(n, commit=None) for n in "ab")))
    late = coded("b", commit=None, changed_late=["train.py"])
    assert "the script is the same" not in what_changed(between(coded("a", commit=None), late))


def test_a_slower_step_with_too_few_samples_is_no_all_clear():
    def timed(name, seconds):
        run = made_up(name, lines={Frame("train.py", "train", 5, "x = load()"): 0.05})
        phases = {"compute": np.full(len(STEPS), seconds)}
        run.workers[0].steps = StepTimes(STEPS, STEPS * seconds, *np.ones((2, len(STEPS))), phases)
        return run

    assert no_slower_line_sentence(between(timed("a", 0.01), timed("b", 0.01))).startswith("No line got slower")
    assert no_slower_line_sentence(between(timed("a", 0.01), timed("b", 0.02))).startswith("A step got slower")


def test_diffs_against_different_commits_are_kept_apart():
    found = between(coded("a", diff=patch(["x"], ["y"])), coded("b", lr=0.2, commit="b" * 40))
    assert (found.code.diff, found.code.uncommitted) == ("", (patch(["x"], ["y"]), ""))
    assert "commit aaaaaaaa to bbbbbbbb" in what_changed(found) and "cannot be put down" in what_changed(found)


def test_a_file_that_one_side_left_out_is_not_shown_as_changed_back():
    old = coded("a", diff=patch(["x"], ["y"]))
    assert between(old, coded("b")).code.diff.endswith("-y\n+x")
    assert between(old, coded("b", left_out=["changes to f (too large)"])).code.diff == ""


def test_packages_and_settings_count_only_where_both_sides_have_them():
    old = coded("a", packages={"torch": "2.1", "tqdm": "4"}, settings={"tf32": False, "threads": 2})
    found = between(old, coded("b", packages={"torch": "2.2"}, settings={"tf32": True}))
    named = {
        kind: [(one.name, one.baseline, one.candidate) for one in facts]
        for kind, facts in found.facts.differing.items()
    }
    assert named == {
        "packages": [("torch", ["2.1"], ["2.2"]), ("tqdm", ["4"], [])],
        "settings": [("tf32", [False], [True])],
    }
    assert "the settings (tf32: False to True)" in what_changed(found)
    unknown = between(old, coded("b")).facts
    assert not unknown.differing and unknown.unknown == ["packages", "settings", "hardware"]


def test_a_variable_that_only_one_side_set_is_a_difference(tmp_path, monkeypatch):
    monkeypatch.delenv("RUNFOLIO_OFF", raising=False)
    monkeypatch.delenv("NCCL_ALGO", raising=False)
    for name, code in (("unset", True), ("set", True), ("unrecorded", False)):
        with Run(tmp_path / name, system=False, code=code) as run:
            run.log({"loss": 1})
        monkeypatch.setenv("NCCL_ALGO", "Ring")
    found = report(tmp_path, tmp_path / "unset", tmp_path / "set")[1]
    assert found["settings"] == [{"name": "NCCL_ALGO", "baseline": ["not set"], "candidate": ["Ring"]}]
    found = report(tmp_path, tmp_path / "set", tmp_path / "unrecorded")[1]
    assert found["settings"] == [] and "settings" in found["unknown"]


def test_the_terminal_names_the_file_and_shows_a_changed_indent():
    moved = patch(["    for x in data:", "        step()"], ["    for x in data:", "    step()"], "loop.py")
    lines = difference_lines(between(coded("a"), coded("b", diff=moved)))
    assert [line.spans[0].text for line in lines if line.indent == 4] == ["loop.py", "-     step()", "+ step()"]


def test_hardware_differs_by_its_kind_and_not_by_its_name():
    def on(node, card):
        run = made_up(node)
        run.nodes = {node: {"num_cores": 8, "gpu_0": {"name": card}}}
        return run

    assert "hardware" not in between(on("n1", "A100"), on("n2", "A100")).facts.differing
    assert "the hardware (GPUs: 1 × A100 to 1 × H100)" in what_changed(between(on("n1", "A100"), on("n2", "H100")))


def test_the_same_seeds_and_other_paths_are_no_difference(tmp_path):
    for side, losses in (("old", [1, 2, 3]), ("new", [2, 1, 3])):
        for seed, loss in enumerate(losses):
            record(tmp_path / side / str(seed), [loss], {"seed": seed, "out": f"runs/{side}/{seed}"})
    page, found = report(tmp_path, tmp_path / "new", "--baseline", tmp_path / "old")
    assert found["params"] == [] and [one["name"] for one in found["bookkeeping"]] == ["out"]
    assert "nothing that was recorded changed but names, paths" in found["summary"] and "1, 0 and 2" not in page
    documented = (ROOT / "docs" / "differences.md").read_text()
    assert [key for key in (*found, *found["code"], *found["curves"]) if f"`{key}`" not in documented] == []


def test_only_two_runs_have_a_difference_and_the_earlier_comes_first(tmp_path):
    for name in ("z", "a"):
        with Run(tmp_path / "runs" / name, {"act": f"<b>{name}</b>x"}, system=False) as run:
            run.log({"loss": 1})
    page, found = report(tmp_path, tmp_path / "runs")
    assert (found["baseline"], found["candidate"]) == (["z"], ["a"]) and "<b>z</b>x" not in page
    assert page.index('id="difference"') < page.index('id="findings"')
    record(tmp_path / "runs" / "third", [1])
    assert report(tmp_path, tmp_path / "runs")[1] is None


def test_a_bad_ending_is_said_and_a_side_without_parameters_has_changed_none(tmp_path):
    (tmp_path / "old.csv").write_text("step,val_loss\n0,2\n1,1\n")
    record(tmp_path / "new", [3], {"lr": 0.1}, ValueError("bad shape"))
    found = report(tmp_path, tmp_path / "new", "--baseline", tmp_path / "old.csv")[1]
    assert "The candidate failed; the best val_loss went from 1 to 3" in found["summary"]
    assert found["params"] == [] and "params" in found["unknown"]


MODEL = """import torch


def build():
    return torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 1))
"""
TRAINING = """import sys
import torch
from collectors.torch import TorchHook
from model import build

torch.manual_seed(0)
model, x, rate = build(), torch.randn(64, 8), float(sys.argv[2])
optimizer = torch.optim.SGD(model.parameters(), lr=rate)
with TorchHook(sys.argv[1], model, optimizer, params={"lr": rate}) as run:
    for _ in range(60):
        optimizer.zero_grad()
        loss = (model(x)[:, 0] - x[:, 0] * x[:, 1]).square().mean()
        loss.backward()
        optimizer.step()
        run.log({"loss": loss})
"""


@pytest.mark.slow
def test_an_uncommitted_swap_of_the_activation_is_shown_beside_the_rate(tmp_path, capsys):
    project = tmp_path / "project"
    project.mkdir()
    (project / "model.py").write_text(MODEL)
    (project / "train.py").write_text(TRAINING)
    author = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *command], cwd=project, check=True)
    # Both trees are dirty, and the change that they share is no difference.
    wider = MODEL.replace("32", "48")
    for name, rate, model in (("gelu", 0.02, wider), ("silu", 0.2, wider.replace("GELU", "SiLU"))):
        (project / "model.py").write_text(model)
        command = [sys.executable, "-B", "train.py", str(tmp_path / "runs" / name), str(rate)]
        subprocess.run(command, cwd=project, env=os.environ | {"PYTHONPATH": str(ROOT), "RUNFOLIO_OFF": ""}, check=True)
    page, found = report(tmp_path, tmp_path / "runs")
    assert found["summary"].startswith(
        "From gelu to silu, the code (model.py) and lr (0.02 to 0.2) changed, so the result cannot be put down"
    )
    changed = re.findall(r"^([-+]) .*Linear\(8, (\d+)\), torch.nn.(\w+)", found["code"]["diff"], re.MULTILINE)
    assert changed == [("-", "48", "GELU"), ("+", "48", "SiLU")]
    assert found["curves"]["at"] < 10 and found["packages"] == found["settings"] == found["unknown"] == []
    assert "torch.nn.SiLU()" in page and "torch.nn.SiLU()" in capsys.readouterr().out
    page, found = report(tmp_path, tmp_path / "runs", "--no-code")
    assert found["code"]["state"] == "different" and "cannot be put down" in found["summary"]
    assert "SiLU" not in page + json.dumps(found) + capsys.readouterr().out
