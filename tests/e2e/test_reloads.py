"""Loading, retiring and regrouping a job must lose no point or page, and repeat none."""
import math
import os
import time

from daemons import wait_for, watch
from events import EventFile
from faults import alerts_of, arrived, collect_all, expect, severities, unprivileged
from jobs import QUICK_STALL, HuggingFace, RayTrial, write_backlog


def test_points_catch_up_after_a_brief_read_error(collectd, tmp_path, runs):
    tmp_path.chmod(0o755)
    job = EventFile(runs / "a")
    job.log_many(range(1, 2001), time.time() - 60)
    daemon = collect_all(collectd, "../runs", unprivileged(), plugin="MaxValuesPerSecond 800\n")
    wait_for(lambda: arrived(daemon))
    job.path.chmod(0)
    daemon.wait_log("Permission denied")
    daemon.wait_polls()
    job.path.chmod(0o644)
    expect(daemon, range(1, 2001))


def test_a_restart_keeps_the_backlog_of_a_job_older_than_retire_after(collectd, runs):
    job = EventFile(runs / "a")
    job.log_many(range(1, 2001), time.time() - 60)
    daemon = collect_all(collectd, runs, "RetireAfter 30", plugin="MaxValuesPerSecond 800\n")
    wait_for(lambda: arrived(daemon))
    daemon.stop()
    assert len(arrived(daemon)) < 2000
    os.utime(job.path, (time.time() - 60,) * 2)
    daemon.start()
    expect(daemon, range(1, 2001))


def test_a_retired_failure_does_not_page_again(collectd, runs):
    daemon = collectd(watch(runs, "RetireAfter 1"))
    daemon.wait_polls(1)
    trial = RayTrial(runs / "sweep/trial")
    checkpoint = trial.save(0)
    trial.report(1, saved=0, loss=1)
    trial.crash()
    trial.set_status("ERROR")
    daemon.wait_alert("failed", "OKAY")
    checkpoint.chmod(0o700)
    os.utime(checkpoint)
    daemon.wait_polls(40)
    assert severities(daemon, "failed") == ["FAILURE", "OKAY"]


def test_a_second_writer_in_the_process_does_not_hide_a_stall(collectd, runs, trainer):
    daemon, process = collectd(watch(runs, QUICK_STALL)), trainer()
    daemon.wait_polls(1)
    EventFile(runs / "exp_train", process).log_many(range(5), time.time() - 0.1)
    EventFile(runs / "exp_eval", process).log(5, val_loss=1)
    assert daemon.wait_alert("stall", "FAILURE").run == "exp_train"


def test_a_nan_that_is_written_during_the_first_load_alerts(collectd, runs):
    write_backlog(runs / "big")
    for path in sorted((runs / "big").iterdir())[10:]:
        path.unlink()
    job = EventFile(runs / "big", opened=time.time() + 1)
    job.log_many(range(1000, 1005), time.time() - 60)
    daemon = collectd(watch(runs))
    daemon.wait_polls(1)
    for step in range(1005, 1008):
        job.log(step, loss=math.nan)
    daemon.wait_alert("nonfinite", "FAILURE")


def test_a_nan_in_a_retired_job_outlasts_a_restart(collectd, runs):
    job = EventFile(runs / "job")
    job.log(1, loss=1)
    daemon = collectd(watch(runs, "RetireAfter 3"))
    daemon.wait_value("mltrain-runs/count-runs_retired", 1)
    for step in range(2, 6):
        job.log(step, loss=math.nan)
    daemon.wait_polls(1)
    daemon.stop()
    if not daemon.alerts():
        daemon.start()
        daemon.wait_alert("nonfinite", "FAILURE")


def test_an_open_alert_stays_open_when_a_first_checkpoint_regroups_its_job(collectd, runs):
    daemon = collectd(watch(runs))
    daemon.wait_polls(1)
    job = EventFile(runs / "out/runs/Dec26_10-00-00_trainer-01")
    for step in range(1, 5):
        job.log(step, **{"train/loss": math.nan})
    daemon.wait_alert("nonfinite", "FAILURE")
    HuggingFace(runs / "out").save(4)
    wait_for(lambda: any(name.startswith("mltrain_checkpoint-out/") for name in daemon.series()))
    daemon.wait_polls()
    assert "OKAY" not in severities(daemon, "nonfinite")
    assert len({alert.run for alert in alerts_of(daemon, "nonfinite")}) == 1
