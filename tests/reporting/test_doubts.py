"""When a comparison's lead is shown in green, and what the verdict says when it is not."""

import math
import random
import statistics

import pytest

from reporting import compare, load_runs
from reporting.analysis.comparison.lead import judge_lead
from reporting.analysis.comparison.outcome import compare_runs
from reporting.analysis.comparison.ranking import Ranking
from reporting.analysis.comparison.seeds import Group

from .test_ranking import job, seeds, tell

__all__ = ["tell"]


def folds(folder, **settings):
    for act, losses in settings.items():
        for fold, loss in enumerate(losses):
            job(folder / f"{act}{fold}", [2, loss], {"act": act, "fold": fold})
    return folder


def test_a_margin_just_over_the_spread_of_two_seeds_may_be_luck(folder, tell):
    told = tell(seeds(folder, a=[0.10, 0.11], b=[0.112, 0.122]))
    assert told.says("but with so few seeds it may be luck") and "good" not in told.levels
    assert told.numbers["within_spread"] is False


@pytest.mark.parametrize("count", [2, 3, 5, 12])
def test_one_in_twenty_leads_between_equal_settings_passes_the_test(count):
    draw, ranking = random.Random(0).gauss, Ranking("loss", "min", "", [], [], {}, [])

    def group():
        values = [draw(0, 1) for _ in range(count)]
        return Group({}, [], count, statistics.mean(values), statistics.stdev(values), {}, False)

    assert 30 < sum(judge_lead(ranking, [group(), group()]).is_beyond_chance for _ in range(1000)) < 70


def test_a_setting_that_wins_every_fold_leads_however_the_folds_differ(folder, tell):
    told = tell(folds(folder, a=[0.08, 0.47, 0.18, 0.275], b=[0.1, 0.5, 0.2, 0.3]))
    assert told.says("ahead of the next setting on each of the 4 folds") and told.levels == ["good", "good"]


def test_a_setting_that_loses_a_fold_may_lead_by_luck(folder, tell):
    assert tell(folds(folder, a=[0.08, 0.47, 0.21, 0.275], b=[0.1, 0.5, 0.2, 0.3])).says("so it may be luck")


@pytest.mark.parametrize("between", [{}, {"c": [0.2, 0.21]}])
def test_a_setting_that_lacks_the_hard_folds_has_no_clear_lead(folder, tell, between):
    told = tell(folds(folder, a=[0.11, 0.12], b=[0.1, 0.11, 0.5, 0.51, 0.52], **between))
    assert told.says("not over the same folds as that of act=b, and on those that they share act=b is ahead")
    assert "good" not in told.levels


def test_a_poor_setting_that_was_given_up_casts_no_doubt(folder, tell):
    assert tell(folds(folder, a=[0.1, 0.11, 0.12], b=[0.5, 0.51, 0.52], c=[0.9])).levels == ["good", "good"]


@pytest.mark.parametrize(("repeat", "is_noisy"), [(0.3, True), (0.15, False)])
def test_repeats_without_a_seed_show_the_noise(folder, tell, repeat, is_noisy):
    for name, lr, loss in (("a", 1, 0.1), ("b", 2, 0.2), ("again", 1, repeat)):
        job(folder / name, [1, loss], {"lr": lr})
    told = tell(folder)
    assert told.says("again has the same parameters as the winner and got 0.3, behind b") == is_noisy
    assert ("good" in told.levels) != is_noisy


def test_studies_with_opposite_aims_in_one_folder(folder, tell):
    for name, direction in (("a", "min"), ("b", "min"), ("c", "max")):
        job(folder / name, [1, 0.5], objective={"metric": "val_loss", "direction": direction})
    told = tell(folder)
    assert told.says("the lowest val_loss (2 trials) and the highest val_loss (1 trial)") and "good" not in told.levels
    assert told.says("a shares first place") and told.says("level with b (0.5) and 1 more")


@pytest.mark.parametrize(
    ("first", "second", "value", "is_mixed"),
    [("val_acc", "eval/acc", 85, True), ("val_acc", "eval/acc", 0.85, False), ("val_loss", "eval/loss", 85, False)],
)
def test_a_percentage_beside_a_fraction(folder, tell, first, second, value, is_mixed):
    job(folder / "a", [{first: 0.92}] * 2)
    job(folder / "b", [{second: value}] * 2)
    told = tell(folder)
    assert told.says("may be in percent") == is_mixed and ("good" in told.levels) != is_mixed
    assert ("may be in percent" in compare(folder).attrs["notes"][0]) == is_mixed


def test_a_winner_that_failed_is_not_green_and_diverged_runs_are_named(folder, tell):
    job(folder / "broke", [1, 0.1], {"lr": 1}, status="failed")
    job(folder / "fine", [1, 0.5], {"lr": 2})
    job(folder / "blew", [1, math.nan], {"lr": 3})
    told = tell(folder)
    assert told.says("but it then failed") and told.says("1 of 3 diverged: blew.") and "good" not in told.levels


def test_an_unreadable_log_is_named_by_its_relative_path(folder, tell):
    seeds(folder, a=[0.1, 0.2, 0.3])
    (folder / "gpu").mkdir()
    (folder / "gpu" / "gpu.csv").write_text("2025/01/02 10:11:12.000, 35, 1024, 16384\n" * 3)
    told = tell(folder)
    assert any(" gpu/gpu.csv" in text for text in told.numbers["warnings"])
    assert str(folder) not in told.page + str(told.numbers["warnings"])


def test_what_does_not_fit_is_counted_or_cut(folder, tell):
    for value in (1, 2):
        job(folder / f"{'trial_' * 20}{value}", [3, value], dict.fromkeys("abcdef", value))
    assert tell(folder).says("it used a=1, b=1, c=1, d=1 and 2 more.")
    names = [label.split(":")[0] for label in compare_runs(load_runs(folder), None, None, None).labels()]
    assert [(len(name), name[-1]) for name in names] == [(64, "1"), (64, "2")]
