"""Who wins a comparison, and whether the verdict says how far that can be trusted."""

import html
import json
import math
import re
from dataclasses import dataclass

import pytest

from collectors import Run
from reporting import compare, load_run, load_runs
from reporting.analysis.bookkeeping import bookkeeping_names
from reporting.analysis.comparison.outcome import compare_runs
from reporting.analysis.comparison.statements import statements
from reporting.analysis.params import Labels, is_repeat, short
from reporting.cli import main
from reporting.model.code import Code
from reporting.model.text import told_apart

from .stores import Job, write


@dataclass
class Told:
    """A report in its three views."""

    page: str
    terminal: str
    numbers: dict

    def says(self, text):
        views = (html.unescape(self.page), " ".join(self.terminal.split()), " ".join(self.numbers["verdict"]))
        found = {text in view for view in views}
        assert len(found) == 1, f"the views disagree on {text!r}: {self.numbers['verdict']}"
        return found.pop()

    @property
    def levels(self):
        return re.findall(r'class="notice (\w+)"', self.page.split('id="findings"')[1].split('class="note"')[0])


@pytest.fixture
def tell(tmp_path, capsys):
    def run(*arguments):
        page, numbers = tmp_path / "r.html", tmp_path / "r.json"
        assert main([*map(str, arguments), "-o", str(page), "--json", str(numbers)]) == 0
        told = Told(page.read_text(), capsys.readouterr().out, json.loads(numbers.read_text()))
        assert not [text for text in told.numbers["warnings"] if "error" in text]
        return told

    return run


def job(folder, losses, params=None, objective=None, **options):
    one = Job("a", 0, losses, params or {}, **options)
    return write(folder, one.add(0, "provenance", "objective", objective) if objective else one)


def study(folder):
    aim = {"metric": "val_loss", "direction": "min"}
    job(folder / "dips", [1, 0.1, 0.6], {"lr": 1}, aim)
    job(folder / "steady", [1, 0.5, 0.4], {"lr": 2}, aim)
    job(folder / "cut", [0.3], {"lr": 3}, aim, status="pruned")
    job(folder / "broke", [0.2], {"lr": 4}, aim, status="failed")
    return folder


def test_a_study_is_won_by_the_final_value_of_a_complete_trial(folder, tell):
    told, table = tell(study(folder)), compare(folder)
    assert told.says("steady wins with val_loss 0.4, ahead of dips (0.6)") and told.says("lowest final val_loss")
    assert told.says("broke reached 0.2, but failed")
    rows = told.numbers["leaderboard"]
    assert [row["name"] for row in rows] == list(table.index) == ["steady", "dips", "broke", "cut"]
    assert [row["best"] for row in rows] == list(table.best) == [0.4, 0.1, 0.2, 0.3]
    assert [row["value"] for row in rows] == list(table.final) == [0.4, 0.6, 0.2, 0.3]
    assert re.search(r"status +step +final", told.terminal)


def test_a_metric_that_is_asked_for_ranks_by_its_best_value(folder, tell):
    assert tell(study(folder), "--metric", "val_loss").numbers["winner"] == "dips"
    table = compare(folder, "val_loss")
    assert list(table.best) == [0.1, 0.2, 0.3, 0.4] and "final" not in table


def test_a_study_with_no_complete_trial_has_no_winner(folder, tell):
    study(folder)
    told = tell(folder / "cut", folder / "broke")
    assert told.numbers["winner"] is None and told.says("No trial has completed")


def test_an_objective_that_was_not_seen_is_said(folder, tell):
    for name, loss in (("a", 1), ("b", 2)):
        job(folder / name, [{"loss": loss}] * 2, objective={"metric": "objective", "direction": "max"})
    told = tell(folder)
    assert told.says("objective was not seen in any trial. The trials are ranked by loss instead")
    assert "good" not in told.levels and "not seen" in compare(folder).attrs["notes"][0]


def test_the_spellings_of_a_metric_are_ranked_together(folder, tell):
    names = ["val_loss", "val_loss", "eval_loss", "valid_loss", "val/loss", "test_loss", "val_dice_loss"]
    for place, name in enumerate(names):
        job(folder / f"r{place}", [{name: 9}, {name: 8 - place}])
    told = tell(folder)
    assert told.says("r4 wins with val_loss 4, ahead of r3") and told.says("are taken for one metric")
    assert told.says("5 of 7 were ranked: r5 and r6 have no usable val_loss")
    assert told.numbers["leaderboard"][0]["metric"] == "val/loss"


@pytest.mark.parametrize(
    ("repeat", "extra"),
    [
        ("seed", lambda name: {"out": f"runs/{name}"}),
        ("randomSeed", lambda name: {"name": name, "checkpoint_dir": f"/scratch/{name}/ckpt"}),
        ("fold", lambda name: {"tag": name}),
    ],
)
def test_repeats_group_despite_their_names_and_paths(folder, tell, repeat, extra):
    for lr, losses in ((0.1, [0.5, 0.51, 0.52]), (0.2, [0.1, 0.9, 0.95])):
        for number, loss in enumerate(losses):
            name = f"lr{lr}-{number}"
            job(folder / name, [1, loss], {**extra(name), "lr": lr, repeat: number})
    told = tell(folder)
    assert [(one["params"], one["n"]) for one in told.numbers["groups"]] == [({"lr": 0.1}, 3), ({"lr": 0.2}, 3)]
    assert told.numbers["bookkeeping_params"] == list(extra("")) and told.says("Taken for bookkeeping")
    assert "lr=0.1 leads with 0.51" in told.numbers["verdict"][0] and not told.says(" wins with")
    assert told.says("The best single run is lr0.2-0") and told.says("it used lr=0.2.")


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("out", ["runs/a", "runs/b", "runs/c"], True),
        ("out", ["a", "b", "c"], True),
        ("outputDir", ["x", "x", "y"], True),
        ("dest", ["/scratch/a/last", "/scratch/b/last", "/scratch/c/last"], True),
        ("model_dir", ["m/1", "m/2", "m/3"], True),
        ("name", ["one", "two", "three"], True),
        ("began", ["2025-01-02_10-11", "2025-01-02_10-12", "2025-01-02_10-13"], True),
        ("device", ["cuda:0", "cuda:1", "cuda:0"], True),
        ("device", ["cuda:0", "cpu", "cuda:0"], False),
        ("out", [10, 100, 1000], False),
        ("output", ["softmax", "sigmoid", "linear"], False),
        ("act", ["a", "b", "c"], False),
        ("name", ["wide", "wide", "deep"], False),
        ("model/name", ["vit", "resnet", "mlp"], False),
        ("data_dir", ["/mnt/a", "/mnt/b", "/mnt/c"], False),
        ("root", ["/data/a", "/data/b", "/data/c"], False),
        ("model_name_or_path", ["org/a", "org/b", "org/c"], False),
        ("checkpoint_dir", ["runs/base", "runs/base", "runs/large"], False),
        ("pretrained_model_dir", ["runs/x", "runs/y", "runs/z"], False),
        ("split", ["80/20", "70/30", "90/10"], False),
    ],
)
def test_what_is_bookkeeping(name, values, expected):
    assert bool(bookkeeping_names([name], [{name: value} for value in values], ["a", "b", "c"])) == expected


def test_a_name_that_holds_more_than_the_seed_is_a_choice():
    param_sets = [{"seed": seed, "init": f"{base}-seed{seed}"} for base in ("bert", "gpt") for seed in (0, 1)]
    assert bookkeeping_names(["seed", "init"], param_sets) == []
    assert bookkeeping_names(["seed", "init"], param_sets[:2]) == ["init"]


def test_the_spellings_of_a_seed_and_a_fold():
    repeats = "seed SEED randomSeed random-seed manualseed trainer/seed seed_everything randomState fold cv_fold foldId"
    others = "n_folds n_fold kfold k_fold num_seeds seed_size scaffold unfold repetition_penalty random_crop speed"
    assert [name for name in f"{repeats} {others}".split() if is_repeat(name)] == repeats.split()


def test_seeds_that_cannot_be_grouped_get_a_note(folder, tell):
    for seed in range(3):
        job(folder / str(seed), [1, seed / 10], {"seed": seed, "data": f"data/set-{'xyz'[seed]}"})
    assert tell(folder).says("The seeds differ, but no two runs share their data")


def seeds(folder, **settings):
    for act, losses in settings.items():
        for seed, loss in enumerate(losses):
            job(folder / f"{act}{seed}", [2, 1, loss], {"act": act, "seed": seed})
    return folder


def test_a_clear_lead_is_green(folder, tell):
    assert tell(seeds(folder, a=[0.1, 0.11, 0.12], b=[0.5, 0.51, 0.52])).levels == ["good", "good"]


def test_the_survivor_of_diverged_seeds_is_no_clear_lead(folder, tell):
    told = tell(seeds(folder, a=[0.1, math.nan, math.nan], b=[0.5, 0.51, 0.52]))
    assert told.says("act=a leads with 0.1 (n = 1), but 2 of 3 seeds diverged") and "good" not in told.levels
    assert told.numbers["groups"][0]["left_out"] == {"a1": "diverged", "a2": "diverged"}
    assert "a1 (diverged) and a2 (diverged)" in told.page


def test_a_setting_that_diverged_is_listed(folder, tell):
    told = tell(seeds(folder, a=[math.nan] * 3, b=[0.5, 0.51, 0.52]))
    assert told.says("with act=a, all 3 seeds diverged") and not told.says("differ only in their seed,")
    assert [(one["n"], one["mean"]) for one in told.numbers["groups"]] == [(3, 0.51), (0, None)]


def test_a_seed_that_has_just_started_is_not_in_the_mean(folder, tell):
    def start(seed, losses):
        run = Run(folder / str(seed), {"seed": seed}, system=False)
        for loss in losses:
            run.log({"val_loss": loss})
        run.flush()
        return run

    with start(0, [2, 1, 0.3]), start(1, [2, 1, 0.31]) as second, start(2, [2]):
        for _ in ("while all run", "once one has ended"):
            told = tell(folder)
            assert told.numbers["groups"][0]["left_out"]["2"] == "still running" and told.says("still running")
            assert told.numbers["groups"][0]["mean"] < 0.32
            second.close()


def test_a_baseline_is_marked_and_has_its_own_mean(tmp_path, tell):
    old, new = seeds(tmp_path / "old", a=[0.5, 0.51]), seeds(tmp_path / "new", a=[0.1, 0.11])
    assert tell(new, "--baseline", old).says("Over seeds, the candidate leads with 0.105")
    runs = load_runs(tmp_path)
    outcome = compare_runs(runs, None, None, None)
    outcome.baselines = runs[2:]
    assert outcome.labels()[1:3] == ["new/a1: seed=1", "old/a0 (baseline): seed=0"]


def test_parameters_are_not_the_cause_where_the_code_differs(folder):
    runs = load_runs(seeds(folder, a=[0.1, 0.11], b=[0.5, 0.51]))

    def verdict(*scripts):
        for run, script in zip(runs, scripts, strict=True):
            run.workers[0].code = Code("train.py", script, script_digest=script)
            run.set_focus(None, None)
        return " ".join(one.text for one in statements(compare_runs(runs, None, None, None)))

    assert "it used act=a" in verdict(*["gelu()"] * 4)
    text = verdict("silu()", "silu()", "gelu()", "gelu()")
    assert "it used" not in text and "cannot be put down to its parameters" in text and "may not be the cause" in text


def test_sizes_that_cannot_be_compared_get_a_note(folder, tell):
    for name, size, width in (("one", 1, 8), ("two", 2, 16), ("wide", 1, 16)):
        ranks = [Job("a", 0, [1, 1], {"width": width}, rank=rank, world_size=size) for rank in range(size)]
        write(folder / name, *ranks)
    assert tell(folder / "one", folder / "two").says("no speed-up to show: they also differ in width")
    told = tell(folder)
    assert len(told.numbers["scaling"]) == 2 and told.says("other parameters or no finish: one.")


def test_close_values_and_long_names_are_told_apart(folder, tell):
    root = "/datasets/" + "imagenet-" * 6
    for place, (decay, accuracy) in enumerate([(0.9995, 0.9906), (0.9999, 0.99139), (0.99999, 0.99141)]):
        name = f"{'train_' * 12}{place}{'_2025' * 12}"
        job(folder / name, [{"val_accuracy": accuracy}], {"decay": decay, "data": f"{root}v{place}"})
    told = tell(folder)
    assert told.says("0.99141, ahead of") and told.says("(0.99139); it used decay=0.99999") and told.says("-v2.")
    rows = [line.split() for line in told.terminal.splitlines() if re.search(r"\.\..* finished ", line)]
    assert len({row[0] for row in rows}) == 3 and {"0.99141", "0.99139"} < {cell for row in rows for cell in row}
    assert short(f"{root}v1") != short(f"{root}v2")
    paths = [f"{root}{part}{root}" for part in ("small", "large")]
    labels = Labels([{"data": path} for path in paths])
    assert "small" in labels.value("data", paths[0]) and "large" in labels.value("data", paths[1])


def test_texts_stay_apart_wherever_they_differ():
    texts = [f"{'x' * 30}{a}{'y' * 30}{b}{'z' * 30}{c}{'w' * 30}" for a in "01" for b in "01" for c in "01"]
    brief = told_apart(texts, 24).values()
    assert len(set(brief)) == 8 and max(map(len, brief)) <= 24


def test_compare_takes_paths(folder, monkeypatch):
    monkeypatch.chdir(seeds(folder, a=[0.1, 0.2, 0.3]))
    expected = compare(load_runs(folder))
    mixed = ["a0", load_run("a1"), folder / "a2"]
    for given in (["a0", "a1", "a2"], folder.iterdir(), mixed, folder, str(folder), [folder, "a0/.."]):
        assert compare(given).equals(expected)
    assert list(compare("a1").index) == list(compare(load_run("a1")).index) == ["a1"]
    with pytest.raises(FileNotFoundError, match="a9"):
        compare(["a0", "a9"])
    with pytest.raises(ValueError, match="not int"):
        compare(["a0", 1])
