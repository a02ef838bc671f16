"""An ordinary PyTorch job, alone or under torchrun, that takes the drill's orders.

With a directory it writes an event file there, and with none it only prints.
"""
import itertools
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.tensorboard import SummaryWriter

RANK = int(os.environ.get("RANK", 0))


def next_batch(order):
    if order == "sleep":
        time.sleep(3600)  # HANGS
    time.sleep(0.05)
    return torch.rand(8, 5 if order == "raise" else 4)


def should_finish(order):
    votes = torch.tensor(int(order == "finish"))
    if dist.is_initialized():
        dist.all_reduce(votes)
    return votes.item() > 0


def main():
    model = torch.nn.Linear(4, 1)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    writer = SummaryWriter(sys.argv[1]) if sys.argv[1:] and RANK == 0 else None
    for step in itertools.count(1):
        order = Path(f"{os.environ['ORDERS']}.{RANK}").read_text()
        if should_finish(order):
            break
        batch = next_batch(order)
        loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()  # RAISES
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if writer:
            writer.add_scalar("loss", loss.item(), step)
        elif RANK == 0:
            print(f"step {step} | loss {loss.item():.4f}", flush=True)
    if writer:
        writer.close()
    if dist.is_initialized():
        dist.destroy_process_group()


main()
