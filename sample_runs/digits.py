"""The data and the model that the torch examples share."""

from collections import OrderedDict

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import TensorDataset


def datasets() -> tuple[TensorDataset, TensorDataset]:
    digits = load_digits()
    images, labels = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32), torch.tensor(digits.target)
    x, x_val, y, y_val = train_test_split(images, labels, test_size=0.2, random_state=0)
    return TensorDataset(x, y), TensorDataset(x_val, y_val)


def network(width: int = 32) -> nn.Module:
    layers = OrderedDict(
        conv1=nn.Conv2d(1, width, 3, padding=1),
        relu1=nn.ReLU(),
        conv2=nn.Conv2d(width, width, 3, padding=1),
        relu2=nn.ReLU(),
        flatten=nn.Flatten(),
        head=nn.Linear(width * 64, 10),
    )
    return nn.Sequential(layers)


@torch.no_grad()
def evaluate(model: nn.Module, data: TensorDataset) -> dict[str, torch.Tensor]:
    x, y = data.tensors
    scores = model(x)
    return {"val_loss": nn.functional.cross_entropy(scores, y), "val_accuracy": (scores.argmax(1) == y).float().mean()}
