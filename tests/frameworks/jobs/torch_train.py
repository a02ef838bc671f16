"""An ordinary PyTorch job, which hangs after every twenty steps until it is told to go on."""
import sys

import torch
from torch.utils.tensorboard import SummaryWriter


def next_batch(step):
    if step and step % 20 == 0:
        sys.stdin.readline()  # HANGS
    return torch.rand(8, 4)


writer, model = SummaryWriter(sys.argv[1]), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for step in range(60):
    batch = next_batch(step)
    loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    writer.add_scalar("train/loss", loss, step)
    writer.add_histogram("weight", model.weight, step)
    if step % 20 == 19:
        print(loss.item(), flush=True)
writer.close()
