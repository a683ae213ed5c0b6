"""The torch example on two ranks, of which one has a slow loader: torchrun --nproc-per-node 2 ddp_digits.py FOLDER"""

import sys
import time

import torch
import torch.distributed as dist
from digits import datasets, network
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from collectors.metrics import TopKAccuracy
from collectors.torch import TorchHook, validation_round


def collate(samples: list[tuple[torch.Tensor, torch.Tensor]]) -> list[torch.Tensor]:
    if dist.get_rank() == 1:
        time.sleep(0.015)  # stands in for a slow disk
    return default_collate(samples)


def main(folder: str, epochs: int = 8) -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    train, validation = datasets()
    sampler = DistributedSampler(train)
    loader = DataLoader(train, batch_size=32, sampler=sampler, collate_fn=collate)
    val_loader = DataLoader(validation, batch_size=64, sampler=DistributedSampler(validation, shuffle=False))
    model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    criterion, accuracy = torch.nn.CrossEntropyLoss(), TopKAccuracy()

    with TorchHook(folder, model, optimizer, params={"lr": 3e-3, "epochs": epochs}, interval=0.25) as hook:
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for x, y in hook.iterate(loader):
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                hook.log({"loss": loss})
            values, val_loss = validation_round(val_loader, model, criterion, [accuracy])
            hook.log({"val_loss": val_loss, "val_accuracy": values[accuracy] / 100})
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
