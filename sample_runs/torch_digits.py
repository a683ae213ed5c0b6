"""Trains a small torch model on scikit-learn's digits: python torch_digits.py FOLDER"""

import sys

import torch
from digits import datasets, evaluate, network
from torch.utils.data import DataLoader

from collectors.torch import TorchHook


def main(folder: str, epochs: int = 12, lr: float = 3e-3, seed: int = 0) -> None:
    torch.manual_seed(seed)
    train, validation = datasets()
    loader = DataLoader(train, batch_size=32, shuffle=True)
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=epochs * len(loader))

    with TorchHook(folder, model, optimizer, params={"lr": lr, "epochs": epochs, "seed": seed}, interval=0.25) as hook:
        for _ in range(epochs):
            for x, y in hook.iterate(loader):
                scores = model(x)
                loss = torch.nn.functional.cross_entropy(scores, y)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                hook.log({"loss": loss, "accuracy": (scores.argmax(1) == y).float().mean()})
            with hook.phase("validation"):
                hook.log(evaluate(model, validation))


if __name__ == "__main__":
    main(sys.argv[1])
