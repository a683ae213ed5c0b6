"""A plain torch script with a bug that raises nothing: record-run --attach FOLDER -- python silent_bug.py"""

import torch
from digits import datasets, evaluate, network
from torch.utils.data import DataLoader


def main(epochs: int = 10) -> None:
    torch.manual_seed(0)
    train, validation = datasets()
    loader = DataLoader(train, batch_size=32, shuffle=True)
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    model.head = torch.nn.Linear(32 * 64, 10)  # the bug: the optimizer still holds the old head

    for epoch in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        model.eval()
        scores = evaluate(model, validation)
        print(f"epoch {epoch + 1}: val_loss {scores['val_loss']:.4f}, val_accuracy {scores['val_accuracy']:.4f}")


if __name__ == "__main__":
    main()
