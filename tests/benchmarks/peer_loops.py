"""Logs five scalars a step with one tracker, and prints microseconds a step. It runs in the peers' own environment."""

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
    start = time.perf_counter()
    for step in range(steps):
        x = 1 / (step + 3)
        log({"loss": x, "val_loss": 2 * x, "accuracy": 1 - x, "grad_norm": 3 * x, "lr": x / 7}, step)
    close()
    print(f"\nmicroseconds {1e6 * (time.perf_counter() - start) / steps}")
