"""What a job does, or what lies beside it, must neither lose its page nor mislead the reader."""
import errno
import itertools
import math
import os
import socket
import time

import pytest

from daemons import block, wait_for, watch
from events import EventFile, header, scalar
from faults import (Mount, alerts_of, outwait_a_stall, severities, suspended, unprivileged,
                    wait_alert_of)
from jobs import QUICK_STALL, HuggingFace, write_snapshot


@pytest.fixture
def watching(collectd, runs):
    """Starts a collectd and lets it poll, so that what is written next is news to it."""
    def start(*options, **settings):
        daemon = collectd(watch(runs, *options), **settings)
        daemon.wait_polls(1)
        return daemon
    return start


def test_a_job_whose_limit_is_longer_than_retire_after_pages(watching, runs, trainer):
    daemon = watching(block("Alert", "stall", "After 0.7"), "RetireAfter 1")
    EventFile(runs / "job", trainer()).log(1, loss=1)
    daemon.wait_alert("stall", "FAILURE")


def test_a_process_younger_than_the_file_is_not_its_writer(watching, runs, trainer):
    daemon = watching(QUICK_STALL)
    opened = time.time() - 60
    job = EventFile(runs / "job", trainer(), opened=opened)
    job.log(1, opened, loss=1)
    daemon.wait_value("mltrain_run-job/bool-quiet", 1)
    outwait_a_stall(daemon, runs, trainer)
    assert alerts_of(daemon, "stall", "job") == []


@pytest.mark.parametrize("name", ["last.ckpt", "checkpoint-1/trainer_state.json"])
def test_an_unreadable_checkpoint_does_not_hide_a_stall(collectd, tmp_path, runs, trainer, name):
    tmp_path.chmod(0o755)
    job = EventFile(runs / "job", trainer())
    checkpoint = runs / "job" / name
    checkpoint.parent.mkdir(exist_ok=True)
    checkpoint.write_bytes(bytes(100))
    checkpoint.chmod(0)
    daemon = collectd(watch("../runs", QUICK_STALL, unprivileged()))
    daemon.wait_log("Permission denied")
    job.log(1, loss=1)
    daemon.wait_alert("stall", "FAILURE")


@pytest.mark.parametrize("error", [errno.EMFILE, errno.EIO], ids=errno.errorcode.get)
def test_a_failed_read_of_proc_does_not_end_a_stall(watching, tmp_path, runs, trainer, error):
    mount, process = Mount(tmp_path), trainer()
    daemon = watching(QUICK_STALL, **mount.shim)
    EventFile(runs / "job", process).log(1, loss=1)
    wait_alert_of(daemon, "stall", "job")
    mount.fail(f"/proc/{process.pid}/", error)
    mount.wait_met()
    outwait_a_stall(daemon, runs, trainer)
    mount.heal()
    daemon.wait_polls()
    assert severities(daemon, "stall", "job") == ["FAILURE"]


def test_a_failed_read_of_proc_starts_no_alert_and_retires_no_job(watching, tmp_path, runs,
                                                                  trainer):
    mount, process = Mount(tmp_path), trainer()
    mount.fail(f"/proc/{process.pid}/", errno.EMFILE)
    daemon = watching(QUICK_STALL, block("Alert", "quiet", "Enabled true", "After 0.2"),
                      "RetireAfter 1", **mount.shim)
    EventFile(runs / "job", process).log(1, loss=1)
    mount.wait_met()
    time.sleep(1)  # The fault lasts for longer than RetireAfter.
    outwait_a_stall(daemon, runs, trainer)
    assert alerts_of(daemon, None, "job") == []
    mount.heal()
    assert wait_alert_of(daemon, "stall", "job").severity == "FAILURE"


def test_a_runtime_in_every_row_of_the_state_file_is_no_end(watching, runs, trainer):
    daemon, job = watching(QUICK_STALL), HuggingFace(runs / "job")
    write_snapshot(job.directory, socket.gethostname(), trainer().pid)
    job.save(10, loss=1, num_input_tokens_seen=640, train_runtime=1, train_tokens_per_second=640)
    daemon.wait_alert("stall", "FAILURE")
    job.close(1000)
    daemon.wait_value("mltrain_run-job/bool-finished", 1)
    daemon.wait_alert("stall", "OKAY")


def test_a_runtime_in_every_row_of_the_events_is_no_end(watching, runs, trainer):
    daemon, job = watching(QUICK_STALL), EventFile(runs / "job", trainer())
    job.log(10, **{"train/loss": 1, "train/train_runtime": 1, "train/num_input_tokens_seen": 640})
    daemon.wait_alert("stall", "FAILURE")
    job.log(10, **{"train/train_runtime": 9, "train/total_flos": 1e9, "train/train_loss": 1})
    daemon.wait_value("mltrain_run-job/bool-finished", 1)
    daemon.wait_alert("stall", "OKAY")


def test_a_trainer_that_ends_short_of_its_last_step_is_stopped(watching, runs, trainer):
    job = HuggingFace(runs.with_name("draft"), max_steps=1000)
    write_snapshot(job.directory, socket.gethostname(), trainer().pid)
    job.save(50, loss=1)
    job.close(56)
    daemon = watching(QUICK_STALL, block("Alert", "quiet", "Enabled true", "After 0.2"))
    job.directory.rename(runs / "job")
    daemon.wait_values("mltrain_run-job", {"bool-finished": 0, "bool-stopped": 1})
    outwait_a_stall(daemon, runs, trainer)
    assert alerts_of(daemon, None, "job") == []


def test_nonfinite_ends_when_the_job_exits(watching, runs, trainer):
    daemon, process = watching(), trainer()
    EventFile(runs / "job", process).log(1, loss=math.nan)
    daemon.wait_alert("nonfinite", "WARNING")
    daemon.wait_polls()
    process.communicate()
    assert "exited" in daemon.wait_alert("nonfinite", "OKAY").message


def test_checkpoint_ends_when_the_job_exits(watching, runs, trainer):
    daemon, process = watching(block("Alert", "checkpoint", "After 0.2")), trainer()
    EventFile(runs / "job", process).log(1, loss=1)
    HuggingFace(runs / "job").begin_save(1)
    assert "half written" in daemon.wait_alert("checkpoint", "WARNING").message
    process.communicate()
    assert "exited" in daemon.wait_alert("checkpoint", "OKAY").message
    daemon.wait_polls(5)
    assert severities(daemon, "checkpoint") == ["WARNING", "OKAY"]


def test_killing_a_hung_job_does_not_read_as_a_recovery(watching, runs, trainer):
    daemon, process = watching(QUICK_STALL), trainer()
    EventFile(runs / "job", process).log(1, loss=1)
    daemon.wait_alert("stall", "FAILURE")
    process.kill()
    message = daemon.wait_alert("stall", "OKAY").message
    assert "did not recover" in message and "its writer is gone" in message


def spoil_a_tag(daemon, job, count):
    """Logs `count` NaNs in a tag that is never logged again, and returns the steps to come."""
    job.append(b"".join(scalar("loss", step, 1) + scalar("warmup_loss", step, math.nan)
                        for step in range(1, count + 1)))
    severity = "FAILURE" if count >= 3 else "WARNING"
    assert '"warmup_loss"' in daemon.wait_alert("nonfinite", severity).message
    return itertools.count(count + 1)


@pytest.mark.parametrize("count", [1, 3], ids=["warning", "failure"])
def test_a_tag_that_stopped_does_not_hide_a_later_divergence(watching, runs, count):
    daemon, job = watching(), EventFile(runs / "job")
    steps = spoil_a_tag(daemon, job, count)
    job.log(next(steps), loss=1)
    daemon.wait_polls(1)
    for _ in range(count):
        job.log(next(steps), loss=math.nan)
    wait_for(lambda: '"loss" is NaN' in daemon.alerts("nonfinite")[-1].message, "the divergence")


def test_nonfinite_ends_when_the_job_goes_on_without_its_tag(watching, runs):
    daemon, job = watching(), EventFile(runs / "job")
    steps = spoil_a_tag(daemon, job, 1)

    def has_ended_after_more_steps():
        job.log_many(itertools.islice(steps, 10), time.time(), spacing=0)
        return severities(daemon, "nonfinite") == ["WARNING", "OKAY"]
    wait_for(has_ended_after_more_steps, "the end of the alert")


@pytest.mark.parametrize("pids", [(11, 12, 13), (12, 13, 11), (13, 12, 11)], ids=str)
def test_failed_names_the_first_rank_to_die(watching, runs, pids):
    daemon, began = watching(), time.time() - 10
    for pid in pids:
        write_snapshot(runs / "job", "trainer-01", pid, started=began, time=began)
    daemon.wait_value("mltrain_run-job/bool-running", 1)
    texts = ["ValueError: bad batch", "RuntimeError: peer is gone", "RuntimeError: peer is gone"]
    with suspended(daemon):  # One poll finds them all dead.
        for died, (pid, text) in enumerate(zip(pids, texts), int(began) + 5):
            path = write_snapshot(runs / "job", "trainer-01", pid, started=began, time=died,
                                  state="failed", exception={"text": text})
            os.utime(path, (died, died))
    assert "ValueError: bad batch" in daemon.wait_alert("failed", "FAILURE").message


def test_runs_whose_names_have_no_pid_are_separate_jobs(collectd, runs):
    paths = [runs / run / f"events.out.tfevents.{int(time.time())}.trainer-01"
             for run in ("team", "team/other")]
    for path in paths:
        path.parent.mkdir()
        path.write_bytes(header() + scalar("loss", 1, 1))
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain-runs/count-runs_running", 2)
    with open(paths[1], "ab") as stream:
        stream.write(scalar("loss", 2, math.nan))
    assert daemon.wait_alert("nonfinite", "WARNING").run == "team__other"


def test_a_sub_run_is_joined_by_any_of_its_files(collectd, runs):
    EventFile(runs / "job/accuracy", pid=11, opened=time.time() - 60)
    EventFile(runs / "job", pid=12).log(1, loss=1)
    sub_run = EventFile(runs / "job/accuracy", pid=12)
    sub_run.log(1, accuracy=1)
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain-runs/count-runs_running", 2)
    sub_run.log(2, aux_loss=math.nan)
    assert daemon.wait_alert("nonfinite", "WARNING").run == "job"
