"""Logs five scalars a step with one tracker, and prints microseconds a step. It runs in the peers' own environment."""

import random
import sys
import time


def runfolio():
    from collectors import Run

    run = Run("run")
    return run.log, run.close


def trackio():
    import trackio

    trackio.init(project="bench", embed=False)
    return lambda values, step: trackio.log(values, step=step), trackio.finish


def wandb():
    import wandb

    run = wandb.init(mode="offline")
    return lambda values, step: run.log(values, step=step), run.finish


def tensorboard():
    from torch.utils.tensorboard import SummaryWriter

    writer = SummaryWriter("run")
    return lambda values, step: [writer.add_scalar(name, value, step) for name, value in values.items()], writer.close


def aim():
    import aim

    run = aim.Run(repo=".")
    return lambda values, step: run.track(values, step=step), run.close


def dvclive():
    from dvclive import Live

    live = Live(save_dvc_exp=False, dvcyaml=None)

    def log(values, step):
        for name, value in values.items():
            live.log_metric(name, value)
        live.next_step()

    return log, live.end


def mlflow():
    import mlflow

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    mlflow.start_run()
    return lambda values, step: mlflow.log_metrics(values, step=step), mlflow.end_run


if __name__ == "__main__":
    log, close = globals()[sys.argv[1]]()
    steps = int(sys.argv[2])
    # Made beforehand, since computing the values is no tracker's cost. A peer may keep its dict, so each gets a copy.
    names = ("loss", "val_loss", "accuracy", "grad_norm", "lr")
    rows = [{name: random.random() for name in names} for _ in range(1000)]
    start = time.perf_counter()
    for step in range(steps):
        log(rows[step % 1000].copy(), step)
    close()
    print(f"\nmicroseconds {1e6 * (time.perf_counter() - start) / steps}")
