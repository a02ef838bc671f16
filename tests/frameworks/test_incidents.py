"""Real PyTorch jobs with no hook, on the drill's stage. `pytest -s` shows what was told."""
import os
import signal
from pathlib import Path

import pytest

from daemons import block
from listener import Listener
from scenes import POLLS_FOR_RHYTHM, ends_quietly
from stage import Stage, alert, is_privileged, marked_line

JOBS = Path(__file__).resolve().parent / "jobs"
SCRIPT = JOBS / "torch_obeys.py"
HANGS, RAISES = marked_line(SCRIPT, "HANGS"), marked_line(SCRIPT, "RAISES")
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SLEEP_LIMIT = alert("stall", "IdleAfter 5")

pytestmark = pytest.mark.skipif(not is_privileged(), reason="needs root, with CAP_SYS_ADMIN")


def program(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@pytest.fixture
def stage(request):
    # The environments may lie where the user nobody cannot read.
    with Stage(getattr(request, "param", "") == "container", code=JOBS, as_nobody=False) as stage:
        yield stage
        stage.expect_no_more()
        for told in stage.told:
            print(f"\n{told.severity} {told.name} after {told.after_s:.1f} s: {told.message}")


def watch_with_py_spy(stage):
    stage.watch(SLEEP_LIMIT, plugin=f'PySpy "{program("MLTRAIN_PY_SPY")}"')


def train(stage, *arguments, framework="TORCH", output=None):
    job = stage.release(stage.start(
        program(f"MLTRAIN_{framework}_PYTHON"), *arguments, output=output, under=LOOPBACK_ONLY,
        env={"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}))
    stage.wait_progress(POLLS_FOR_RHYTHM)
    return job


@pytest.mark.parametrize("stage", ["container"], indirect=True)
def test_a_hang_in_a_container_pages_with_its_line(stage):
    watch_with_py_spy(stage)
    train(stage, SCRIPT.name, stage.runs_for_jobs / "job").order("sleep")
    stage.expect("FAILURE", "stall", "asleep", HANGS)


def test_torchrun_whose_rank_1_hangs(stage):
    watch_with_py_spy(stage)
    train(stage, *TORCHRUN, SCRIPT.name, stage.runs / "job").order("sleep", ranks=[1])
    stage.expect("FAILURE", "stall", "rank 1", HANGS)


@pytest.mark.parametrize("has_log", [False, True])
def test_torchrun_whose_rank_1_raises(stage, has_log):
    stage.watch()
    log = stage.outside / "output.txt" if has_log else None
    train(stage, *TORCHRUN, SCRIPT.name, stage.runs / "job", output=log).order("raise", ranks=[1])
    stage.expect("FAILURE", "failed", "rank 1", RAISES if has_log else "exited with 1")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_cancelled_torchrun_is_silent(stage, number):
    stage.watch(SLEEP_LIMIT)
    job = train(stage, *TORCHRUN, SCRIPT.name, stage.runs / "job", output=stage.outside / "out")
    job.signal(number)
    ends_quietly(stage, job, "stopped")


def test_a_torchrun_that_finishes_is_silent(stage):
    stage.watch(SLEEP_LIMIT)
    job = train(stage, *TORCHRUN, SCRIPT.name, stage.runs / "job", output=stage.outside / "out")
    job.order("finish")
    ends_quietly(stage, job, "finished")


def test_an_exception_pages_with_its_line_and_is_relayed(stage):
    listener = stage.enter_context(Listener())
    stage.watch(plugin=block("Sink", "test", f'Address "{listener.address}"'), interval_s=1)
    run = stage.directory("runs/job")
    job = train(stage, SCRIPT.name, run, output=run / "train.log")
    job.order("raise")
    job.wait()
    stage.expect_within_polls(2, "FAILURE", "failed", RAISES, "RuntimeError")
    frames = stage.wait(lambda: listener.tracebacks, "the traceback")[0].origin
    assert RAISES in [f"{Path(frame.file).name}:{frame.line}" for frame in frames]


def test_a_job_that_only_prints_pages_when_it_hangs(stage):
    watch_with_py_spy(stage)
    train(stage, SCRIPT.name, output=stage.runs / "train.log").order("sleep")
    stage.expect("FAILURE", "stall", HANGS)


def test_hugging_face_with_its_defaults_pages_when_it_hangs(stage):
    watch_with_py_spy(stage)
    run, script = stage.directory("runs/job"), JOBS / "hf_obeys.py"
    train(stage, script.name, run, framework="HF", output=run / "train.log").order("sleep")
    stage.expect("FAILURE", "stall", marked_line(script, "HANGS"))
