"""Random search with median stopping on scikit-learn's digits: python optuna_sweep.py FOLDER"""

import sys

import optuna
import torch
from digits import datasets, evaluate, network
from torch.utils.data import DataLoader

from collectors.optuna import trial_run
from collectors.torch import TorchHook


def main(folder: str, trials: int = 12, epochs: int = 8) -> None:
    train, validation = datasets()

    def objective(trial: optuna.Trial) -> float:
        torch.manual_seed(0)
        with trial_run(folder, trial, params={"epochs": epochs}) as run:
            model = network(trial.suggest_categorical("width", [8, 16, 32]))
            lr = trial.suggest_float("lr", 3e-3, 1.0, log=True)
            optimizer = torch.optim.SGD(model.parameters(), lr, momentum=trial.suggest_float("momentum", 0.5, 0.95))
            loader = DataLoader(train, batch_size=96, shuffle=True)
            with TorchHook(run.output_dir, model, optimizer) as hook:
                for epoch in range(epochs):
                    for x, y in hook.iterate(loader):
                        loss = torch.nn.functional.cross_entropy(model(x), y)
                        loss.backward()
                        optimizer.step()
                        optimizer.zero_grad()
                        hook.log({"loss": loss})
                    with hook.phase("validation"):
                        scores = evaluate(model, validation)
                    hook.log({"val_accuracy": scores["val_accuracy"]})
                    trial.report(scores["val_loss"].item(), epoch)
                    if trial.should_prune():
                        raise optuna.TrialPruned
        return scores["val_loss"].item()

    pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=2)
    study = optuna.create_study(direction="minimize", sampler=optuna.samplers.RandomSampler(seed=0), pruner=pruner)
    study.set_metric_names(["val_loss"])
    study.optimize(objective, n_trials=trials)


if __name__ == "__main__":
    main(sys.argv[1])
