"""The torch example with a costly augmentation in its loader, to show a finding: python slow_loader.py FOLDER"""

import sys

import torch
from digits import datasets, evaluate, network
from scipy import ndimage
from torch.utils.data import DataLoader

from collectors.torch import TorchHook


def rotate_finely(samples: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Enlarges each image, turns it a little and shrinks it again, all on the training thread."""
    images = []
    for image, _ in samples:
        large = ndimage.zoom(image[0].numpy(), 6)
        turned = ndimage.rotate(large, 20 * torch.rand(1).item() - 10, reshape=False)
        images.append(torch.from_numpy(ndimage.zoom(turned, 1 / 6))[None])
    return torch.stack(images), torch.stack([label for _, label in samples])


def main(folder: str, epochs: int = 6) -> None:
    torch.manual_seed(0)
    train, validation = datasets()
    loader = DataLoader(train, batch_size=32, shuffle=True, collate_fn=rotate_finely)
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

    with TorchHook(folder, model, optimizer, params={"lr": 2e-3, "epochs": epochs}, interval=0.25) as hook:
        for _ in range(epochs):
            for x, y in hook.iterate(loader):
                scores = model(x)
                loss = torch.nn.functional.cross_entropy(scores, y)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                hook.log({"loss": loss, "accuracy": (scores.argmax(1) == y).float().mean()})
            with hook.phase("validation"):
                hook.log(evaluate(model, validation))


if __name__ == "__main__":
    main(sys.argv[1])
