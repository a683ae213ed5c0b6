"""Small made-up logs in the shapes that well-known programs print, and the values that each holds.

An expected curve is (steps, values). Every loss goes 2.5, 1.5, 0.5, and every validation loss 2.75, 1.75, 0.75.
"""
# ruff: noqa: E501

LOSSES, HELD_OUT = [2.5, 1.5, 0.5], [2.75, 1.75, 0.75]


def thrice(template):
    """The template for `n` = 1, 2, 3, with `z` = n - 1 and `s` = 10 n."""
    rows = zip((1, 2, 3), LOSSES, HELD_OUT, strict=True)
    return "".join(template.format(n=n, z=n - 1, s=10 * n, loss=loss, val=val) + "\n" for n, loss, val in rows)


STEPS, EPOCHS, FROM_ZERO = [10, 20, 30], [1, 2, 3], [0, 1, 2]
SHAPES = {
    "nanogpt": (
        thrice(
            "step {s}: train loss 3.0{n}, val loss {val}\nsaving to out\niter {s}: loss {loss}, time 35.5ms, mfu -9.5%"
        ),
        {"loss": (STEPS, LOSSES), "val loss": (STEPS, HELD_OUT), "train loss": None, "time": None}
        | {"mfu": (STEPS, [-9.5] * 3)},
    ),
    "pipes": (
        thrice(
            "| epoch   1 step   {s} |   {s} batches | lr 6e-05 | ms/batch 731.01 | loss  {loss} | ppl  7.754\n"
            "| Eval   {n} at step   {s} | time: 27.60s | valid loss  {val}"
        ),
        {"loss": (STEPS, LOSSES), "valid loss": (STEPS, HELD_OUT), "lr": (STEPS, [6e-5] * 3)}
        | dict.fromkeys(["ms/batch", "ppl", "Eval time"]),
    ),
    "word language model": (
        thrice(
            "| epoch   {n} |     5/   10 batches | lr 20.00 | loss  {loss}\n"
            "| end of epoch   {n} | time: 27.60s | valid loss  {val}"
        ),
        {"loss": ([5, 15, 25], LOSSES), "valid loss": (EPOCHS, HELD_OUT), "lr": None, "time": None},
    ),
    "fairseq": (
        thrice(
            "2024-03-01 10:00:{s} | INFO | train_inner | epoch 00{n}:     5 / 10 loss={loss}, wps=1200.5, num_updates={s}\n"
            "2024-03-01 10:00:{s} | INFO | valid | epoch 00{n} | valid on 'valid' subset | loss {val} | num_updates {s}"
        ),
        {"loss": (STEPS, LOSSES), "valid loss": (STEPS, HELD_OUT), "wps": None},
    ),
    "key=value": (
        thrice("INFO:root:step={s} loss={loss} val_loss={val} tokens=1,234,567 speed=1.5k top5=0.9"),
        {"loss": (STEPS, LOSSES), "val_loss": (STEPS, HELD_OUT), "tokens": (STEPS, [1234567] * 3)}
        | {"speed": (STEPS, [1500] * 3), "top5": None},
    ),
    "keras 2": (
        thrice(
            "Epoch {n}/3\n\r 1/10 [==>.......] - ETA: 3s - loss: 9.0\b\b\b\r 5/10 [====>.....] - ETA: 1:02 - loss: 8.0"
            "\b\b\r10/10 [==========] - 2s 5ms/step - loss: {loss} - val_loss: {val}"
        )
        + "4/4 [==========] - 0s 1ms/step - loss: 0.8\n",
        {"loss": (EPOCHS, LOSSES), "val_loss": (EPOCHS, HELD_OUT), "test loss": ([3], [0.8])},
    ),
    "keras 3": (
        thrice(
            "Epoch {n}/3\n\r\x1b[1m 1/10\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━━━\x1b[0m \x1b[1m3s\x1b[0m 9ms/step - loss: 9.0"
            "\r\x1b[1m10/10\x1b[0m \x1b[32m━━━━━━\x1b[0m \x1b[1m0s\x1b[0m 5ms/step - loss: 7.0"
            "\r\x1b[1m10/10\x1b[0m \x1b[32m━━━━━━\x1b[0m \x1b[1m1s\x1b[0m 5ms/step - loss: {loss} - val_loss: {val}\n"
            "\nEpoch {n}: val_loss improved from 9.1 to {val}, saving model to best.keras"
        ),
        {"loss": (EPOCHS, LOSSES), "val_loss": (EPOCHS, HELD_OUT)},
    ),
    "tqdm": (
        thrice(
            "\r {s}%|██▌   | {s}/100 [00:01<00:02, 30.5it/s, loss=9.5]\r {s}%|██▌   | {s}/100 [00:01<00:02, 1.5s/it, loss={loss}]"
        ),
        {"loss": (STEPS, LOSSES)},
    ),
    "lightning": (
        thrice(
            "Epoch {z}: 100%|████| 10/10 [00:01<00:00, 9.5it/s, v_num=0, train_loss={loss}]\n"
            "Validation DataLoader 0:  50%|██  | 1/2 [00:00<00:00, 90.1it/s]\x1b[A\n"
            "Epoch {z}: 100%|████| 10/10 [00:01<00:00, 9.5it/s, v_num=0, train_loss={loss}, val_loss={val}]\r"
            "Epoch {z}:   0%|    | 0/10 [00:00<?, ?it/s, v_num=0, train_loss={loss}, val_loss={val}]\r"
            "Epoch {n}:   0%|    | 0/10 [00:00<?, ?it/s, v_num=0, train_loss={loss}, val_loss={val}]"
        ),
        {"train_loss": (STEPS, LOSSES), "val_loss": (STEPS, HELD_OUT)},
    ),
    "lightning, last drawings only": (
        "".join(
            f"Epoch {epoch}: 100%|██| 10/10 [00:01<00:00, 9.5it/s, loss={LOSSES[epoch]}{held}]\n"
            for epoch, held in [(0, ""), (1, ", val_loss=2.75"), (2, ", val_loss=1.75"), (2, ", val_loss=0.75")]
        ),
        {"loss": (STEPS, LOSSES), "val_loss": (STEPS, HELD_OUT)},
    ),
    "tqdm, last drawings only": (
        thrice("100%|██| 10/10 [00:01<00:00, 9.5it/s, loss={loss}]"),
        {"loss": (STEPS, LOSSES)},
    ),
    "hugging face": (
        thrice(
            "\r {z}9%|█  | {z}9/30 [00:01<00:02, 3.5it/s]\r   \r{{'loss': {loss}, 'learning_rate': 5e-05, 'epoch': 0.{n}}}\n"
            "\r {s}%|█  | {s}/30 [00:01<00:02, 3.5it/s]\n"
            "\r100%|███| 4/4 [00:00<00:00, 9.5it/s]\r{{'eval_loss': {val}, 'eval_runtime': 0.5, 'epoch': 0.{n}}}\n"
            "\r {s}%|█  | {s}/30 [00:01<00:02, 3.5it/s]"
        ),
        {"loss": (STEPS, LOSSES), "eval_loss": (STEPS, HELD_OUT), "learning_rate": None, "eval_runtime": None},
    ),
    "hugging face, quoted and with no bar": (
        thrice(
            "{{'loss': '{loss}', 'grad_norm': 'nan', 'epoch': '0.{n}'}}\n{{'eval_loss': '{val}', 'epoch': '0.{n}'}}"
        ),
        {"loss": (EPOCHS, LOSSES), "eval_loss": (EPOCHS, HELD_OUT), "grad_norm": None},
    ),
    "megatron": (
        thrice(
            "[default7]: [2024-03-01 10:00:{s}] iteration       {s}/     100 | consumed samples:   {s}0 | "
            "elapsed time per iteration (ms): 179.8 | global batch size:   16 | lm loss: {loss}00E+00 | "
            "number of nan iterations:   0 |\n"
            "[default7]: validation loss at iteration {s} | lm loss value: {val}E+00 |"
        ),
        {"lm loss": (STEPS, LOSSES), "validation lm loss": (STEPS, HELD_OUT)}
        | dict.fromkeys(["consumed samples", "elapsed time per iteration (ms)", "global batch size"])
        | {"number of nan iterations": (STEPS, [0] * 3)},
    ),
    "torchtitan": (
        thrice(
            "[rank0]:[titan] 2024-03-01 10:00:{s},500 - root - INFO - \x1b[31mstep: {s}  \x1b[32mloss:  {loss}  "
            "\x1b[33mmemory: 5.25GiB(45.67%)  \x1b[34mtps: 6,759  \x1b[35mmfu: 45.5%\x1b[39m"
        ),
        {"loss": (STEPS, LOSSES), "memory": (STEPS, [5.25] * 3), "tps": (STEPS, [6759] * 3), "mfu": None},
    ),
    "mnist": (
        thrice(
            "Train Epoch: {n} [10/100 (10%)]\tLoss: {loss}\n\nTest set: Average loss: {val}, Accuracy: 9{n}0/1000 (9{n}%)\n"
        ),
        {"Loss": ([10, 110, 210], LOSSES), "Test Average loss": ([10, 110, 210], HELD_OUT)}
        | {"Test Accuracy": ([10, 110, 210], [91, 92, 93])},
    ),
    "mnist with a short last batch": (
        thrice("Train Epoch: {n} [64/150 (33%)]\tLoss: 3.0\nTrain Epoch: {n} [44/150 (67%)]\tLoss: {loss}\n"),
        {"Loss": ([64, 100, 214, 250, 364, 400], [value for loss in LOSSES for value in (3.0, loss)])},
    ),
    "imagenet": (
        thrice(
            "Epoch: [{z}][ 10/10]\tTime  0.5 ( 0.6)\tLoss {loss}e+00 (9.1e+00)\tAcc@1  5.00 (  4.00)\tAcc@5  9.00 (  8.00)\n"
            "Test: [1/2]\tLoss 9.0 (9.0)\tAcc@1  1.00 (  1.00)\nTest: [2/2]\tLoss 8.0 ({val})\tAcc@1  1.00 (  1.00)\n"
            " *   Acc@1 {s}.000 Acc@5 80.000"
        ),
        {"Loss": (STEPS, LOSSES), "Test Loss": (STEPS, HELD_OUT), "Test Acc@1": (STEPS, STEPS)}
        | dict.fromkeys(["Time", "Acc@1", "Acc@5", "Test Acc@5"]),
    ),
    "timm": (
        thrice(
            "Train: {z} [  10/10 (100%)]  Loss: {loss} (6.94)  Time: 0.5s, 2048.00/s  (0.6s, 1900.00/s)  LR: 1.0e-04"
        ),
        {"Loss": (STEPS, LOSSES), "Time": None, "LR": (STEPS, [1e-4] * 3)},
    ),
    "deit": (
        thrice("Epoch: [{z}]  [  10/10]  eta: 0:10:{s}  lr: 0.000001  loss: {loss} (7.0)  time: 0.5  max mem: 1000"),
        {"loss": (STEPS, LOSSES), "lr": None, "time": None, "max mem": None},
    ),
    "detectron2": (
        thrice(
            "[03/01 10:00:{s} d2.utils.events]:  eta: 1 day, 0:10:00  iter: {s}  total_loss: {loss}  max_mem: 2000M"
        ),
        {"total_loss": (STEPS, LOSSES), "max_mem": (STEPS, [2000] * 3)},
    ),
    "mmengine": (
        thrice(
            "2024/03/01 10:00:{s} - mmengine - INFO - Epoch(train)  [{n}][ 10/10]  lr: 2.0e-03  eta: 1:00:00  loss: {loss}\n"
            "2024/03/01 10:00:{s} - mmengine - INFO - Epoch(val)  [{n}][2/4]    eta: 0:00:01  time: 0.1\n"
            "2024/03/01 10:00:{s} - mmengine - INFO - Epoch(val) [{n}][4/4]    coco/bbox_mAP: 0.{n}  time: 0.1"
        ),
        {"loss": (STEPS, LOSSES), "val coco/bbox_mAP": (EPOCHS, [0.1, 0.2, 0.3]), "lr": None, "val time": None},
    ),
    "headings": (
        thrice("Epoch {z}/2\n----------\ntrain Loss: {loss} Acc: 0.{n}\nval Loss: {val} Acc: 0.{n}5\n"),
        {"train Loss": (FROM_ZERO, LOSSES), "val Loss": (FROM_ZERO, HELD_OUT), "Acc": None, "val Acc": None},
    ),
    "steps within epochs": (
        thrice(
            "Epoch [{n}/3], Step [5/10], Loss: 9.5\nEpoch [{n}/3], Step [10/10], Loss: tensor({loss}, device='cuda:0')"
        ),
        {"Loss": ([5, 10, 15, 20, 25, 30], [9.5, 2.5, 9.5, 1.5, 9.5, 0.5])},
    ),
    "cifar tutorial": (
        thrice("[{n},     5] loss: 9.5\n[{n},    10] loss: {loss}"),
        {"loss": ([5, 10, 15, 20, 25, 30], [9.5, 2.5, 9.5, 1.5, 9.5, 0.5])},
    ),
    "a step's loss and an epoch's": (
        thrice("epoch {n} step {s} loss {loss}\nepoch {n} loss {val}"),
        {"loss": (STEPS, LOSSES), "epoch/loss": (EPOCHS, HELD_OUT)},
    ),
    "a print after an open bar": (
        thrice(
            "Epoch {n}/3\n100%|██| 4/4 [00:01<00:00, 7.5it/s]03/27/2024 12:09:{s} - INFO - __main__ - valid_data: {{'loss': {val}}}"
        ),
        {"valid loss": (EPOCHS, HELD_OUT)},
    ),
    "yolo": (
        thrice(
            "      Epoch    GPU_mem   box_loss   cls_loss  Instances       Size\n"
            "\r  0%|    | 0/4 [00:00<?, ?it/s]"
            "\r        {n}/3      1.25G        9.5        9.5          7        640:  25%|█   | 1/4 [00:01<00:00,  2.5it/s]"
            "\r        {n}/3      1.25G        {loss}       {val}          2        640: 100%|████| 4/4 [00:01<00:00,  2.5it/s]\n"
            "     Class     Images  Instances      Box(P      R      mAP50  mAP50-95): 100%|██| 1/1 [00:00<00:00,  5.5it/s]\n"
            "       all          7         14        0.5      1      0.{n}5      0.{n}"
        )
        + "3 epochs completed in 0.1 hours.\n"
        + "     Class     Images  Instances      Box(P      R      mAP50  mAP50-95): 100% ━━━━ 1/1 5.5it/s 0.1s\n"
        + "       all          7         14        0.5      1      0.9      0.8\n       cat  7  14  0.5  1  0.7  0.6\n",
        {"box_loss": (EPOCHS, LOSSES), "cls_loss": (EPOCHS, HELD_OUT), "val mAP50-95": (EPOCHS, [0.1, 0.2, 0.3])}
        | dict.fromkeys(["GPU_mem", "Instances", "Size", "val P", "val R", "val mAP50"]),
    ),
    "yolov5": (
        thrice(
            "     Epoch   gpu_mem       box       obj    labels\n"
            "       {z}/2     2.03G       {loss}      {val}       185: 100%|██| 8/8 [00:08<00:00,  1.05s/it]\n"
            "     Class     Images     Labels     mAP@.5 mAP@.5:.95: 100%|██| 4/4 [00:00<00:00,  5.5it/s]\n"
            "       all        128        929      0.{n}5      0.{n}"
        ),
        {"box_loss": (FROM_ZERO, LOSSES), "val mAP@.5:.95": (FROM_ZERO, [0.1, 0.2, 0.3])}
        | dict.fromkeys(["gpu_mem", "obj_loss", "labels", "val mAP@.5"]),
    ),
    "fastai": (
        "epoch     train_loss  valid_loss  time\n" + thrice("{z}         {loss}    {val}    00:12"),
        {"train_loss": (FROM_ZERO, LOSSES), "valid_loss": (FROM_ZERO, HELD_OUT)},
    ),
    "a ruled table": (
        "│ Step │ Training Loss │ Validation Loss │\n" + thrice("│ {s} │ {loss} │ {val} │"),
        {"Training Loss": (STEPS, LOSSES), "Validation Loss": (STEPS, HELD_OUT)},
    ),
    "boosting": (
        thrice("[{s}]\ttraining's binary_logloss: {loss}\tvalid_1's binary_logloss: {val}"),
        {"training's binary_logloss": (STEPS, LOSSES), "valid_1's binary_logloss": (STEPS, HELD_OUT)},
    ),
    "a new best, said again": (
        thrice("epoch {n} loss {loss}\nValidation loss decreased (inf --> {val}).\nBest ppl: inf -> {val}"),
        {"loss": (EPOCHS, LOSSES)},
    ),
    "two values with a slash": (
        thrice("Epoch {n} train/val loss: {loss}/{val}"),
        {"train loss": (EPOCHS, LOSSES), "val loss": (EPOCHS, HELD_OUT)},
    ),
    "full-width punctuation": (thrice("Epoch {n}\uff0closs\uff1a{loss}"), {"loss": (EPOCHS, LOSSES)}),
    "paddle": (
        thrice("epoch: {z}, batch_id: 0, loss:9.5\nepoch: {z}, batch_id: 9, loss:{loss}"),
        {"loss": ([0, 9, 10, 19, 20, 29], [9.5, 2.5, 9.5, 1.5, 9.5, 0.5])},
    ),
    "cleanrl": (thrice("global_step={s}, episodic_return=[{loss}]"), {"episodic_return": (STEPS, LOSSES)}),
    "units that change": (
        "step 1 loss 2.5 time 900ms\nstep 2 loss 1.5 time 1.5s\nstep 3 loss 0.5 time 800ms\n",
        {"loss": (EPOCHS, LOSSES), "time": (EPOCHS, [900, 1500, 800])},
    ),
}
