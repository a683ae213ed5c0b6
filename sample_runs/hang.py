"""A plain DDP script in which one rank hangs: record-run --attach FOLDER -- torchrun --nproc-per-node 2 hang.py"""

import os
import queue
import signal
import threading

import torch
import torch.distributed as dist
from digits import datasets, network
from torch.utils.data import DataLoader, DistributedSampler

TIME_LIMIT_SECONDS = 25


def main(epochs: int = 20) -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    train, _ = datasets()
    loader = DataLoader(train, batch_size=32, sampler=DistributedSampler(train))
    model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    next_shard: queue.Queue[str] = queue.Queue()

    for epoch in range(epochs):
        for batch, (x, y) in enumerate(loader):
            if (epoch, batch, dist.get_rank()) == (6, 10, 1):
                end_the_job_later()
                next_shard.get()  # the bug: nothing ever fills this queue
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()


def end_the_job_later() -> None:
    """Stands in for a scheduler's time limit, by sending SIGTERM to torchrun."""
    threading.Timer(TIME_LIMIT_SECONDS, os.kill, [os.getppid(), signal.SIGTERM]).start()


if __name__ == "__main__":
    main()
