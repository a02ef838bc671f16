"""The Python hook against real frameworks.

MLTRAIN_TF_PYTHON names an interpreter that has TensorFlow, and MLTRAIN_TORCH_PYTHON one that has
PyTorch. The hook need not be installed in either.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

HOOK = Path(__file__).resolve().parents[2] / "contrib" / "hook"
JOBS = Path(__file__).resolve().parent / "jobs"
TIMEOUT_S = 120
LOOPBACK_ONLY = [
    "unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
]


def interpreter(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def snapshots(logdir):
    return [json.loads(path.read_bytes()) for path in logdir.glob("mltrain.*.json")]


def next_snapshot(logdir):
    now = time.time()
    return wait_for(lambda: [s for s in snapshots(logdir) if s["time"] > now])[0]


def finish(job, logdir):
    job.communicate("\n", timeout=TIMEOUT_S)
    assert job.returncode == 0
    assert [s["state"] for s in snapshots(logdir)] == ["finished"]


@pytest.fixture
def spawn():
    jobs = []

    def spawn(*command):
        env = {**os.environ, "PYTHONPATH": str(HOOK), "MLTRAIN_INTERVAL": "0.1"}
        pipe = subprocess.PIPE
        jobs.append(subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True))
        return jobs[-1]

    yield spawn
    for job in jobs:
        job.terminate()
        job.wait()


def tensorflow_job(script, logdir, when="early"):
    hook = ["-m", "mltrain_hook", "--logdir", logdir] if when == "early" else []
    return [interpreter("MLTRAIN_TF_PYTHON"), *hook, JOBS / script, logdir, when]


def test_library_sampler_and_checkpoint_durations(spawn, tmp_path):
    job = spawn(*tensorflow_job("hook_samplers.py", tmp_path))
    truth = json.loads(job.stdout.readline())
    samplers = next_snapshot(tmp_path)["samplers"]

    full, delta = [s for s in samplers if s["name"] == "/library/save_seconds"]
    assert full["labels"] == {"kind": "full", "disk": "ssd"}
    assert (full["num"], full["min"], full["max"]) == (4, 0.1, 20000)
    assert (full["bucket_limit"], full["bucket"]) == (truth["limits"], truth["bucket"])
    assert len(full["bucket"]) == 41 and full["bucket_limit"][:2] == [0.5, 0.65]
    assert (delta["labels"], delta["sum_squares"]) == ({"kind": "delta", "disk": "nfs"}, 4)

    by_name = {s["name"]: s for s in samplers}
    writes = by_name["/tensorflow/core/checkpoint/write/write_durations"]
    assert (writes["labels"], writes["num"]) == ({"api_label": "checkpoint_v2"}, 3)
    assert truth["saving_s"] / 100 < writes["sum"] <= truth["saving_s"]
    assert writes["min"] ** 2 < writes["sum_squares"] <= writes["sum"] ** 2
    assert (writes["bucket_limit"][0], writes["bucket_limit"][-1]) == (0.001, sys.float_info.max)
    assert by_name["/tensorflow/core/checkpoint/read/read_durations"]["num"] >= 1
    finish(job, tmp_path)


@pytest.mark.parametrize("when", ["early", "late"])
def test_coordinator_samplers(spawn, tmp_path, when):
    job = spawn(*LOOPBACK_ONLY, *tensorflow_job("hook_coordinator.py", tmp_path, when))
    assert job.stdout.readline() == "ready\n"
    counts = {s["name"]: s["num"] for s in next_snapshot(tmp_path)["samplers"]}
    prefix = "/tensorflow/api/ps_strategy/coordinator/"
    assert counts[prefix + "function_tracing"] == 1
    assert counts[prefix + "closure_execution"] == 5
    assert counts[prefix + "remote_value_fetch"] == 5
    finish(job, tmp_path)


@pytest.mark.parametrize("when", ["early", "late"])
def test_executions_reach_the_disk_while_the_job_lives(spawn, tmp_path, when):
    job = spawn(*tensorflow_job("hook_debugger.py", tmp_path, when))
    assert job.stdout.readline() == "ready\n"
    [executions] = tmp_path.glob("*.execution")
    wait_for(lambda: executions.read_bytes().count(b"__inference_step_") == 20)
    assert job.poll() is None
    finish(job, tmp_path)
    assert list(tmp_path.glob("*.execution")) == [executions]
    assert executions.read_bytes().count(b"__inference_step_") == 20


def test_torchrun_ranks_have_snapshots_and_their_workers_do_not(spawn, tmp_path):
    job = spawn(
        *LOOPBACK_ONLY, interpreter("MLTRAIN_TORCH_PYTHON"), "-m", "torch.distributed.run",
        "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29500",
        "-m", "mltrain_hook", "--logdir", tmp_path, JOBS / "hook_ranks.py",
    )
    ranks = job.communicate(timeout=TIMEOUT_S)[0].split()
    assert (job.returncode, len(ranks), len(os.listdir(tmp_path))) == (0, 2, 2)
    states = {str(s["pid"]): s["state"] for s in snapshots(tmp_path)}
    assert states == dict.fromkeys(ranks, "finished")
