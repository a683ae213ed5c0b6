import pytest

from collectors import Run
from reporting import load_run
from reporting.analysis.pairs import main_pairs
from reporting.model.names import meaning


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("loss", "val_loss"),
        ("train/loss", "val/loss"),
        ("loss", "eval_loss"),
        ("Loss/train", "Loss/test"),
        ("train_Prec@1", "val_Prec@1"),
        ("train_acc_step", "valid_acc"),
        ("train/epoch_loss", "validation/epoch_loss"),
    ],
)
def test_training_and_validation_are_paired(folder, train, val):
    with Run(folder, system=False) as run:
        for _ in range(2):
            run.log({"lr": 1, train: 1, val: 1})
    assert [(pair.train, pair.val) for pair in main_pairs(load_run(folder))] == [(train, val)]


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        (
            "min",
            [
                "epoch/val_loss",
                "dice_loss",
                "wer",
                "eval_runtime",
                "train/duration",
                "valLoss",
                "top1_error",
                "multi_scale_loss",
                "brier_score",
                "cross_entropy",
            ],
        ),
        (
            "max",
            [
                "val_acc",
                "Prec@5",
                "eval_rougeL",
                "mAP50",
                "train/samples_per_sec",
                "episode_reward_mean",
                "F1",
                "val_dice_coef",
            ],
        ),
        (None, ["lr", "grad_norm", "loss_scale", "glossary", "accumulation"]),
    ],
)
def test_direction(direction, names):
    assert {name: meaning(name).direction for name in names} == dict.fromkeys(names, direction)


def test_the_loss_comes_before_a_metric_that_only_validation_has(folder):
    with Run(folder, system=False) as run:
        run.log({"val_accuracy": 1, "loss": 1, "val_loss": 1})
    assert [pair.quantity for pair in main_pairs(load_run(folder))] == ["loss", "accuracy"]
