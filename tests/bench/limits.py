"""Writes a directory that fills one stated limit, or a part of it. Each function takes an empty
directory and a count."""
import json
import os
import time

import measure  # noqa: F401  (it puts tests/e2e on the path)
from events import field, header, record, scalar

BEGAN = int(time.time()) - 600
MB = 1 << 20


def event_file(directory, data, number=0):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"events.out.tfevents.{BEGAN}.trainer-01.4711.{number}").write_bytes(data)


def point(step=1, tag="loss"):
    return header(BEGAN) + scalar(tag, step, 0.5, BEGAN + step / 1000)


def runs(root, count):
    data = point()
    for number in range(count):
        event_file(root / f"run{number}", data)


def sub_runs(root, count):
    data = point()
    event_file(root, data)
    for number in range(count):
        event_file(root / f"part{number}", data, number + 1)


def directories(root, count):
    event_file(root, point())
    for number in range(count - 1):
        os.mkdir(f"{root}/{number // 1000}/{number}" if number % 1000 else
                 f"{root}/{number // 1000}")


def entries(root, count):
    event_file(root, point())
    for number in range(count - 1):
        os.mknod(f"{root}/{number}.jpg")


def event_files(root, count):
    for number in range(count):
        event_file(root, point(number), number)


def checkpoints(root, count):
    """In several directories, since one may hold no more than MaxFiles."""
    event_file(root, header(BEGAN) + b"".join(
        scalar("loss", step, 0.5, BEGAN + step / 1000) for step in range(count)))
    for step in range(count):
        saves = root / "checkpoints" / f"part{step % 4}"
        saves.mkdir(parents=True, exist_ok=True)
        (saves / f"epoch=0-step={step}.ckpt").write_bytes(b"PK\3\4")


def many_tags(count):
    return header(BEGAN) + b"".join(scalar(f"tag{n}", 1, 0.5, BEGAN) for n in range(count))


def tags(root, count):
    event_file(root, many_tags(count))


def total_tags(root, count):
    data = many_tags(5000)
    for number in range(count // 5000):
        event_file(root / f"run{number}", data)


def line_bytes(root, count):
    row = {"training_iteration": 1, "timestamp": BEGAN, "loss": 0.5,
           "config": {f"key{n:08}": "value" for n in range(count // 25)}}
    (root / "result.json").write_text((json.dumps(row) + "\n") * 10)


def document_bytes(root, count):
    rows = [{"loss": 0.5, "epoch": 1, "step": step} for step in range(count // 38)]
    (root / "trainer_state.json").write_text(json.dumps(
        {"global_step": len(rows), "log_history": rows}, separators=(",", ":")))


def debug_event(number, *fields):
    return record(field(1, float(BEGAN)) + field(number, b"".join(fields)))


def file_sets(root, count):
    executions = debug_event(9, field(1, "MatMul")) * 200
    for number in range(count):
        name = f"tfdbg_events.{BEGAN + number}.trainer-01"
        (root / f"{name}.metadata").write_bytes(debug_event(3, field(3, f"run{number}")))
        (root / f"{name}.execution").write_bytes(executions)


def graphs(root, count):
    """Each op has a graph of its own, which takes the most memory for the fewest bytes."""
    (root / f"tfdbg_events.{BEGAN}.trainer-01.graphs").write_bytes(b"".join(
        debug_event(7, field(1, "Add"), field(2, "add"), field(4, f"{n:x}")) for n in range(count)))


LIMITS = [
    ("MaxRuns", runs, 100_000),
    ("MaxDirectories", directories, 500_000),
    ("MaxEntries", entries, 250_000),
    ("MaxFiles, of event files", event_files, 10_000),
    ("MaxTags", tags, 5000),
    ("MaxTotalTags", total_tags, 2_000_000),
    ("MaxLineBytes, ten lines", line_bytes, 4 * MB),
    ("MaxDocumentBytes", document_bytes, 64 * MB),
    ("ops, past MaxDebugBytes", graphs, 500_000),
    ("debugger file sets, past 1024", file_sets, 5000),
    ("checkpoints of a job", checkpoints, 20_000),
    ("sub-runs of a job", sub_runs, 20_000),
]
