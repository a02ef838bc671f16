"""One torchrun rank that reads a DataLoader with forked workers, then with spawned ones."""

import os

import torch

if __name__ == "__main__":
    for method in "fork", "spawn":
        loader = torch.utils.data.DataLoader(
            range(8), num_workers=1, multiprocessing_context=method
        )
        assert sum(loader) == 28
    os.write(1, f"{os.getpid()}\n".encode())
