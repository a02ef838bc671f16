"""The drill's job. It needs no framework, and writes what the frameworks write.

Before each step it reads its orders from a file, and does the mischief that they name.
"""
import argparse
import ctypes
import io
import itertools
import json
import os
import pickle
import random
import signal
import socket
import sys
import time
import zipfile
from pathlib import Path

import events

STEP_S, STEPS_PER_SAVE = 0.1, 10
RANK = int(os.environ.get("RANK", 0))
ORDERS = Path(f"{os.environ['ORDERS']}.{RANK}")


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def torch_logger(run):
    """Its file's name has the pid, and the file is not held open."""
    path = run / f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.0"
    append(path, events.header())
    return lambda step, loss: append(path, events.scalar("loss", step, loss))


def tensorboardx_logger(run):
    """Its file's name has no pid, and the file is held open."""
    file = open(run / f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}", "wb", 0)
    file.write(events.header())
    return lambda step, loss: file.write(events.scalar("loss", step, loss))


def csv_logger(run):
    """As Lightning's: there is neither a pid nor an open file."""
    append(run / "metrics.csv", b"epoch,step,train_loss\n")
    return lambda step, loss: append(run / "metrics.csv", f"0,{step},{loss}\n".encode())


def jsonl_logger(run):
    file = open(run / "metrics.jsonl", "w", buffering=1)
    return lambda step, loss: print(json.dumps({"step": step, "loss": loss}), file=file)


def appending_logger(run):
    file = open(run / "metrics.jsonl", "a", buffering=1)
    return lambda step, loss: print(json.dumps({"step": step, "loss": loss}), file=file)


def timed_logger(run):
    """Its rows have times, and each launch empties the file."""
    file = open(run / "metrics.jsonl", "w", buffering=1)
    return lambda step, loss: print(
        json.dumps({"step": step, "loss": loss, "timestamp": time.time()}), file=file)


def table_logger(run):
    """Each launch empties the file. Unless it is seeded, it has losses of its own."""
    file = open(run / "metrics.csv", "w", buffering=1)
    print("step,loss", file=file)
    noise = random.random() / 100
    return lambda step, loss: print(f"{step},{loss + noise}", file=file)


def seeded_logger(run):
    random.seed(1)
    return table_logger(run)


def print_logger(run):
    return lambda step, loss: print(f"step {step} | loss {loss:.4f}", flush=True)


LOGGERS = {"torch": torch_logger, "tensorboardx": tensorboardx_logger, "csv": csv_logger,
           "jsonl": jsonl_logger, "appending": appending_logger, "timed": timed_logger,
           "table": table_logger, "seeded": seeded_logger, "print": print_logger}


def save(path, step):
    """The archive that torch.save makes, with one tensor."""
    tensor, pickled = object(), io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", float, "0", "cpu", 4) if value is tensor else None
    Pickler(pickled, 2).dump({"model": {"linear.weight": tensor}, "step": step})
    zipfile.ZIP_FILECOUNT_LIMIT = 0  # PyTorch always writes the zip64 records
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{path.stem}/data.pkl", pickled.getvalue())
        archive.writestr(f"{path.stem}/data/0", bytes(16))
        archive.writestr(f"{path.stem}/version", "3\n")


def orders():
    return ORDERS.read_text()


def all_reduce(flag):
    """Waits for the other rank, if there is one, and says whether either has its flag set."""
    if "PEER_FD" not in os.environ:
        return flag
    peer = int(os.environ["PEER_FD"])
    os.write(peer, bytes([flag]))
    return os.read(peer, 1) == b"\1" or flag


def load_batch():
    raise ValueError("the batch is empty")  # RAISES


def obey(order):
    if order == "raise":
        load_batch()
    elif order == "give up":
        sys.exit(1)
    elif order == "segfault":
        ctypes.string_at(0)
    elif order == "eat memory":
        print(len(b"x" * (400 << 20)))
    elif order == "sleep":
        time.sleep(3600)  # HANGS
    elif order == "wait":
        while orders() == order:
            time.sleep(0.5)
    elif order == "spin":
        while orders() == order:
            sum(range(300_000))
            time.sleep(0.02)  # leaves some of the core to the other scenes
    elif order == "evaluate":
        while orders() == order:
            with open("/dev/zero", "rb") as samples:
                samples.read(1 << 20)
            time.sleep(0.05)
    elif order == "stumble":
        try:
            load_batch()
        except ValueError:
            sys.excepthook(*sys.exc_info())
        ORDERS.write_text("")
        time.sleep(2)


def main():
    if OPTIONS.ignores_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if OPTIONS.new_version:
        OPTIONS.run /= f"version_{len(list(OPTIONS.run.glob('version_*')))}"
    OPTIONS.run.mkdir(parents=True, exist_ok=True)
    log = LOGGERS[OPTIONS.logger](OPTIONS.run) if RANK == 0 else lambda step, loss: None
    for step in itertools.count(OPTIONS.first_step):
        order = orders()
        obey(order)
        if all_reduce(order == "finish"):
            return
        if step <= OPTIONS.last_step:
            log((step - 1) % OPTIONS.epoch + 1, 1 + 1 / step)
        if OPTIONS.saves and step % STEPS_PER_SAVE == 0 and order != "stop saving":
            save(OPTIONS.run / f"ckpt_{step}.pt", step)
        time.sleep(STEP_S)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("--logger", choices=LOGGERS, default="torch")
parser.add_argument("--first-step", type=int, default=1)
parser.add_argument("--epoch", type=int, default=sys.maxsize, help="steps until it counts anew")
parser.add_argument("--last-step", type=int, default=sys.maxsize, help="the last that it logs")
parser.add_argument("--new-version", action="store_true", help="in a new folder, as Lightning")
parser.add_argument("--saves", action="store_true")
parser.add_argument("--ignores-sigterm", action="store_true")
OPTIONS = parser.parse_args()
main()
