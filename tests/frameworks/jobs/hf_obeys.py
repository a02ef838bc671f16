"""A Hugging Face Trainer with its default logging and saving, that takes the drill's orders."""
import os
import sys
import time
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, features, labels):
        if Path(f"{os.environ['ORDERS']}.0").read_text() == "sleep":
            time.sleep(3600)  # HANGS
        time.sleep(0.02)
        return {"loss": (self.linear(features) - labels).square().mean()}


rows = [{"features": row, "labels": row.sum(0, keepdim=True)} for row in torch.rand(64, 4)]
Trainer(Model(), TrainingArguments(sys.argv[1], max_steps=100_000), train_dataset=rows).train()
