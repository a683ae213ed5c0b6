"""How findings combine, what `--ignore` leaves out, and what an all-clear claims."""

import json
from types import ModuleType

import numpy as np
import pytest

from reporting import Finding, findings, load_run
from reporting.analysis.all_clear import all_clear
from reporting.analysis.causes import absorb_symptoms
from reporting.analysis.findings import CHECKS, not_learning
from reporting.analysis.verdict import ignore, verdict
from reporting.cli import main

from ..runs import record
from .made_up import MadeUp

GUESSING = [2.30, 2.31] * 200
LEARNING = {"loss": np.geomspace(2.3, 0.05, 300), "val_loss": [2.3, 0.8, 0.3, 0.12, 0.094]}


def found(kind, severity="warning", **more):
    return Finding(kind, severity, f"It has {kind}.", f"Mend {kind}.", **more)


@pytest.fixture
def cause(monkeypatch):
    """Adds a check that always finds a cause of not learning."""
    module = ModuleType("cause")
    module.LOOKS_FOR, module.check = "a cause", lambda run: [found("cause", "info", explains=("not_learning",))]
    monkeypatch.setattr("reporting.analysis.verdict.CHECKS", [*CHECKS, module])


def test_a_cause_absorbs_its_symptom(cause):
    run = MadeUp(steps=400, data=0.1).logs(loss=GUESSING)._run
    first, second = findings(run)
    assert (first.kind, first.severity, first.advice, second.kind) == ("cause", "warning", "Mend cause.", "input_bound")
    assert first.title.startswith("It has cause. As a result, the model does not learn: from step 0 to 399, loss")
    assert not_learning.LOOKS_FOR not in verdict(run).checked


def test_an_ignored_cause_leaves_its_symptom(cause):
    run = MadeUp(steps=400).logs(loss=GUESSING)._run
    ignore(run, ["cause"])
    assert [one.kind for one in findings(run)] == ["not_learning"] and "a cause" not in verdict(run).checked


def test_a_chain_of_causes_is_one_finding():
    (one,) = absorb_symptoms([found("c", "critical"), found("b", explains=("c",)), found("a", explains=("b",))])
    assert (one.kind, one.severity, set(one.absorbed)) == ("a", "critical", {"b", "c"})


def test_findings_that_explain_each_other_do_not_both_vanish():
    assert len(absorb_symptoms([found("a", explains=("b",)), found("b", explains=("a",))])) == 1


def test_a_cause_may_precede_a_finding_that_stays():
    given = [found("diverged", "critical", seconds=9), found("a", precedes=("diverged",)), found("failed", "critical")]
    ordered = absorb_symptoms(given)
    assert [one.kind for one in ordered] == ["failed", "a", "diverged"] and ordered[1].severity == "critical"


def test_a_fault_in_learning_stands_before_what_only_costs_time():
    given = [found("stall", seconds=1), found("input_bound", seconds=9), found("untrained_weights")]
    given += [found("dead_units", "info"), found("hung", seconds=2)]
    kinds = [finding.kind for finding in absorb_symptoms(given)]
    assert kinds == ["hung", "untrained_weights", "input_bound", "stall", "dead_units"]


def test_divergence_leaves_an_earlier_spike_alone():
    diverged = found("diverged", "critical", steps=[900])
    assert len(absorb_symptoms([diverged, found("loss_spike", steps=[100])])) == 2
    assert len(absorb_symptoms([diverged, found("loss_spike", steps=[890])])) == 1


@pytest.mark.parametrize("path", ["a", "."])
def test_every_view_says_what_was_ignored(folder, capsys, path):
    record(folder / "a", GUESSING, metric="loss"), record(folder / "b", [3, 2, 1], metric="loss")
    page, numbers = folder.parent / "page.html", folder.parent / "n.json"
    flags = ["--ignore", "not_learning", "--ignore", "gpu_idle", "-o", str(page), "--json", str(numbers)]
    assert main([str(folder / path), *flags]) == 0
    for view in (page.read_text(), capsys.readouterr().out):
        assert "Left out with --ignore: gpu_idle (none found) and not_learning (1 finding)." in view
        assert "does not learn" not in view and "It learned" not in view
    assert json.loads(numbers.read_text())["ignored"] == {"gpu_idle": 0, "not_learning": 1}
    assert "does not learn" not in numbers.read_text()


def test_an_unknown_kind_is_an_error_that_lists_the_kinds(folder, capsys):
    assert main([str(folder), "--ignore", "spike"]) == 2
    assert "no kind of finding 'spike'; the kinds are collapsed, " in capsys.readouterr().err


def test_an_all_clear_says_what_it_covers():
    clear = all_clear(MadeUp(steps=300, data=0.0001).logs(**LEARNING)._run)
    assert clear.text == "No problems found. It learned: val_loss fell from 2.3 to 0.094. Nothing slowed it."
    assert clear.is_earned


@pytest.mark.parametrize(("second_start", "has_learned"), [(2.855, True), (2.873, False)])
def test_an_attempt_that_goes_on_but_counts_from_0_adds_to_the_progress(second_start, has_learned, tmp_path):
    attempts = [[2.873, 2.867, 2.861], [second_start - 0.0057 * epoch for epoch in range(10)]]
    rows = [f"{epoch},{loss}\n" for losses in attempts for epoch, loss in enumerate(losses)]
    (tmp_path / "log.csv").write_text("".join(["epoch,val_loss\n", *rows]))
    assert all_clear(load_run(tmp_path / "log.csv")).is_earned == has_learned


def test_it_vouches_for_speed_only_where_a_check_could_have_failed():
    assert "slowed" not in all_clear(MadeUp(steps=300, forward=0.0001, data=0).logs(**LEARNING)._run).text
    run = MadeUp(steps=300, data=0.1).logs(**LEARNING)._run
    ignore(run, ["input_bound"])
    assert all_clear(run).text == "No other problems found. It learned: val_loss fell from 2.3 to 0.094."


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (MadeUp(), "too little data"),
        (MadeUp().gpu(), "too little data"),
        (MadeUp().logs(loss=[0.4, 0.41] * 30), "do not show that it learned"),
        (MadeUp().logs(loss=[3.9, 3.4, 3.6, 4.1], accuracy=[0.24, 0.29, 0.33, 0.35]), "do not show that it learned"),
        (MadeUp().logs(d_loss=[3, 2, 1], g_loss=[3, 2, 1]), "do not show whether it learned"),
        (MadeUp().logs(loss=[3, 2, 1], val_loss=[3, 3.1, 3]), "val_loss did not clearly improve"),
    ],
)
def test_no_green_without_learning(run, words):
    clear = all_clear(run._run)
    assert words in clear.text and not clear.is_earned
