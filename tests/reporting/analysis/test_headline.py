"""Which metric a run is judged by, and what is said where a name misleads or runs are unrelated."""

import json
import random

import numpy as np
import pytest

from collectors import Run
from reporting import compare, findings, load_run, load_runs
from reporting.analysis.all_clear import all_clear
from reporting.analysis.comparison.outcome import compare_runs
from reporting.analysis.comparison.statements import statements
from reporting.analysis.headline import default_metric

from ...helpers import ROOT
from ..views import views

FALLS, RISES = np.linspace(2, 0.5, 12), np.linspace(0.1, 0.9, 12)


def table(folder, curves):
    """Another tool's log, with a row for each epoch."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [dict(zip(curves, map(float, row), strict=True)) for row in zip(*curves.values(), strict=True)]
    (folder / "log.jsonl").write_text("".join(json.dumps({"epoch": n, **row}) + "\n" for n, row in enumerate(rows)))
    return folder


def recorded(folder, names):
    with Run(folder, system=False) as run:
        for step in range(3):
            run.log({name: 1 / (step + place + 1) for place, name in enumerate(names.split())})
    return folder


def verdict_on(path, **options):
    return statements(compare_runs(load_runs(path), options.get("metric"), options.get("direction"), None))


@pytest.mark.parametrize(
    ("names", "headline"),
    [
        ("val/box_loss val/cls_loss metrics/recall(B) metrics/mAP50(B) metrics/mAP50-95(B)", "metrics/mAP50-95(B)"),
        ("train_lr train_loss test_loss test_acc5 test_acc1", "test_acc1"),
        ("loss_cls loss_mask fast_rcnn/cls_accuracy total_loss lr", "total_loss"),
        ("total_loss bbox/AP50 bbox/APs bbox/AP-cat bbox/AP", "bbox/AP"),
        ("train_loss test_class_error test_loss_ce test_loss", "test_loss"),
        ("val/lr train/loss_cls train/loss", "train/loss"),
        (
            "episode_reward_max episode_reward_min results/episode_reward_mean episode_reward_mean",
            "episode_reward_mean",
        ),
        ("train/loss train/value_loss train/explained_variance rollout/ep_rew_mean", "rollout/ep_rew_mean"),
        ("loss val_loss_step val_loss_epoch", "val_loss_epoch"),
        ("loss val_acc_step val_loss_epoch", "val_loss_epoch"),
        ("loss best_val_acc val_loss", "val_loss"),
        ("loss eval_loss eval_f1 eval_exact_match", "eval_exact_match"),
        ("loss eval_rewards/chosen eval_rewards/margins eval_loss", "eval_loss"),
        ("loss val_ppl val_loss", "val_loss"),
        ("loss val_loss val_mae", "val_mae"),
        ("accuracy loss val_loss", "val_loss"),
        ("train_acc train_loss", "train_loss"),
        ("train_loss valid_loss accuracy", "accuracy"),
        ("d_loss g_loss fid", "fid"),
        ("d_loss g_loss D_acc d_real_acc", "d_loss"),
        ("metrics/mAP50-95(B) metrics/mAP50(M) metrics/mAP50-95(M)", "metrics/mAP50-95(M)"),
        ("eval_loss eval_overall_accuracy eval_overall_f1", "eval_overall_f1"),
        ("train_loss val_loss grad_acc_steps mixed_precision val_attention_map_entropy", "val_loss"),
        ("lr lm_loss", "lm_loss"),
        ("system/cpu_percent lr grad_norm foo", "foo"),
        ("system/cpu_percent lr/pg0", None),
        ("printed/val_loss printed/loss val_loss loss", "val_loss"),
    ],
)
def test_the_headline_of_another_tools_log(folder, names, headline):
    run = load_run(table(folder, dict.fromkeys(names.split(), FALLS)) / "log.jsonl")
    assert default_metric(run) == headline


@pytest.mark.parametrize(
    ("names", "headline"),
    [
        ("loss val_accuracy val_loss", "val_loss"),
        ("loss accuracy", "loss"),
        ("loss val_custom", "val_custom"),
        ("loss exact_match", "loss"),
        ("lpips psnr", "psnr"),
        ("val_total_loss val_accuracy", "val_accuracy"),
        ("d_loss g_loss", "d_loss"),
        # These were judged by their first name, which cannot speak for a run.
        ("loss_cls loss_box total_loss", "total_loss"),
        ("val_box_loss val_cls_loss metrics/mAP", "metrics/mAP"),
        ("val_lr loss", "loss"),
        ("episode_reward_max episode_reward_mean", "episode_reward_mean"),
        ("val_loss_step val_loss_epoch", "val_loss_epoch"),
    ],
)
def test_a_recorded_run_keeps_its_loss_first(folder, names, headline):
    assert default_metric(load_run(recorded(folder, names))) == headline


def test_a_log_beside_recorded_runs_does_not_change_their_metric(folder):
    recorded(folder / "own", "val_loss val_acc")
    for name in "ab":
        table(folder / name, {"val_loss": FALLS, "val_acc": RISES})
    assert compare_runs(load_runs(folder), None, None, None).ranking.metric == "val_loss"


def test_detectors_are_ranked_by_their_map(folder):
    for name, score, spelling in [("a", 0.3, "50-95(B)"), ("b", 0.6, "_0.5:0.95"), ("c", 0.5, "50-95(B)")]:
        losses = dict.fromkeys(["val/box_loss", "val/cls_loss"], FALLS * score)
        table(folder / name, {**losses, f"metrics/mAP{spelling}": RISES * score})
    assert [entry.name for entry in compare_runs(load_runs(folder), None, None, None).ranking.entries] == list("bca")
    assert [one.level for one in verdict_on(folder)] == ["good"]


def test_a_score_that_one_run_lacks_does_not_leave_it_unranked(folder):
    table(folder / "a", {"val_loss": FALLS, "val_acc": RISES})
    table(folder / "b", {"val_loss": FALLS / 2})
    assert verdict_on(folder)[0].text.startswith("b wins with val_loss")


def test_every_view_leads_with_the_headline(folder, tmp_path, capsys):
    parts = {f"val/{part}_loss": FALLS for part in "abcefhi"}
    shown = views(table(folder, {**parts, "metrics/mAP50": RISES}), tmp_path, capsys)
    assert shown.numbers["main_metrics"][0]["metric"] == "metrics/mAP50"
    assert "Best metrics/mAP50" in shown.page and "It learned: metrics/mAP50 rose" in shown.terminal


@pytest.mark.parametrize(
    ("good", "bad", "others"),
    [
        ("val_loss/dataloader_idx_0", "val_loss/dataloader_idx_1", []),
        ("eval_news_loss", "eval_web_text_loss", ["eval_news_runtime", "eval_web_text_runtime"]),
    ],
)
def test_overfitting_is_found_on_any_validation_set(folder, good, bad, others):
    turns = [2, 1.5, 1.1, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7, 1.8]
    curves = {"train_loss": FALLS, good: FALLS, **dict.fromkeys(others, FALLS)}
    (found,) = findings(load_run(table(folder / "bad", {**curves, bad: turns})))
    assert found.kind == "overfitting" and found.title.startswith(bad) and "train_loss" in found.title
    assert findings(load_run(table(folder / "good", {**curves, bad: FALLS}))) == []


def test_a_curve_that_goes_against_its_name_is_told(folder, tmp_path, capsys):
    shown = views(table(folder, {"loss": FALLS, "val_score": 0.7 + FALLS / 10}), tmp_path, capsys)
    assert "by its name higher is better, but it fell steadily from 0.9" in shown.page
    assert "--direction min" in shown.terminal and not shown.numbers["all_clear"]["is_earned"]
    assert "disagree" not in views(folder, tmp_path, capsys, "--metric", "val_score", "--direction", "min").page


def test_a_score_that_is_meant_to_fall_has_not_collapsed(folder, tmp_path, capsys):
    table(folder, {"loss": FALLS, "val_score": FALLS / 10})
    assert "collapsed" in [one["kind"] for one in views(folder, tmp_path, capsys).numbers["findings"]]
    assert views(folder, tmp_path, capsys, "--metric", "val_score", "--direction", "min").numbers["findings"] == []


def test_noise_and_overfitting_are_no_disagreement(folder):
    draw = random.Random(0).gauss
    cases = [{"loss": FALLS, "val_score": [draw(1, 0.3) for _ in FALLS]} for _ in range(40)]
    for number, curves in enumerate([*cases, {"loss": FALLS, "val_loss": RISES}]):
        assert "wrong_direction" not in [one.kind for one in findings(load_run(table(folder / str(number), curves)))]


def test_a_ranking_by_a_misleading_name_is_doubted(folder):
    for name, factor in [("a", 1), ("b", 2)]:
        table(folder / name, {"loss": FALLS, "val_score": FALLS * factor})
    assert {one.level for one in verdict_on(folder)} == {"warning"}
    assert "--direction min" in compare(folder).attrs["notes"][0]
    assert [one.level for one in verdict_on(folder, direction="min")] == ["good"]


def test_a_score_of_zero_earns_no_all_clear(folder):
    clear = all_clear(load_run(table(folder, {"loss": FALLS, "coco/bbox_mAP": FALLS * 0})))
    assert not clear.is_earned and "coco/bbox_mAP never left 0" in clear.text


def test_garbage_collection_is_not_vouched_for_where_nothing_was_sampled(folder, tmp_path, capsys):
    numbers = views(table(folder, {"loss": FALLS}), tmp_path, capsys).numbers
    assert "garbage collection" in numbers["not_checked"] and "garbage collection" not in numbers["checked"]


def test_a_wild_validation_loss_is_not_critical_while_the_score_improves(folder):
    curves = {"train_loss": FALLS, "valid_loss": [0.4, 0.4, 160, 90, 600, 150, 100, 400, 60, 40, 80, 70]}
    for name, score, severity in [("rises", RISES, "warning"), ("flat", RISES * 0 + 0.5, "critical")]:
        found = findings(load_run(table(folder / name, {**curves, "accuracy": score})))
        assert [one.severity for one in found if one.kind == "diverged"] == [severity]


def test_unrelated_runs_get_no_green_winner(folder):
    table(folder / "images", {"loss": FALLS, "val_loss": FALLS, "val_acc": RISES, "val_iou": RISES})
    table(folder / "speech", {"ctc_loss": FALLS, "val_loss": FALLS * 9, "val_wer": FALLS, "val_cer": FALLS})
    table(folder / "agent", {"ep_rew_mean": RISES})
    winner, doubt, *_ = verdict_on(folder)
    assert winner.level == "warning" and doubt.text.startswith("These runs may be of different tasks")


def test_the_public_logs_together_get_no_green_winner():
    if not (public := ROOT.parent / "shared" / "real-logs").exists():
        pytest.skip("needs the public logs in ../shared/real-logs")
    found = verdict_on(public)
    assert {one.level for one in found} == {"warning"} and any("different tasks" in one.text for one in found)


@pytest.mark.parametrize(
    ("name", "values", "has_learned"),
    [
        ("val_auc", [0.786, 0.792, 0.797, 0.801, 0.803], True),
        ("val_acc", [96.1, 97.4, 97.9, 98.1, 98.2, 98.2], True),
        ("val_auc", [0.786, 0.803, 0.781, 0.799, 0.803], False),
        ("val_acc", [0.990, 0.991, 0.992, 0.992, 0.992], False),
        ("val_reward", [0.786, 0.792, 0.797, 0.801, 0.803], False),
    ],
)
def test_a_score_near_its_top_is_judged_by_what_was_left_to_gain(folder, name, values, has_learned):
    assert all_clear(load_run(table(folder, {name: values}))).is_earned == has_learned
