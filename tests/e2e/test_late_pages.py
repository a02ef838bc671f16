"""What befalls the collector, a pause, a restart or too much to send, must not cost a page."""
import collections
import contextlib
import json
import math
import re
import time

import pytest

from daemons import block, wait_for, watch
from events import EventFile, scalar
from faults import (NOTIFIER, NOTIFIER_CONFIG, SLOW, WRITER, Log, Mount, alerts_of, arrived,
                    collect_all, expect, outwait_a_stall, severities, suspended, wait_alert_of)
from jobs import QUICK_STALL

# A young job is allowed 3 s. If a wait of LONG_WAIT_S is learned as its gap, that becomes 5 s.
LEARNING_STALL = block("Alert", "stall", "After 1", "Factor 2")
LONG_WAIT_S = 2.5
each_mode = pytest.mark.parametrize("points", ['Points "latest"', 'Points "all"'],
                                    ids=["latest", "all"])


@pytest.fixture
def mount(tmp_path):
    return Mount(tmp_path)


@pytest.fixture
def shared_state(tmp_path):
    """The option by which one collectd succeeds another that had other options."""
    return f'StateFile "{tmp_path}/state"\n'


def limit_s(daemon):
    message = daemon.wait_alert("stall", "FAILURE").message
    return float(re.search(r"\(limit ([\d.]+) s\b", message)[1])


@pytest.mark.parametrize("pause", ["suspended", "writer_blocked"])
def test_our_own_pause_does_not_lengthen_the_limit(collectd, runs, mount, trainer, pause):
    daemon = collect_all(collectd, runs, LEARNING_STALL, **mount.shim)
    job = EventFile(runs / "job", trainer())
    for step in 1, 2, 3:
        job.log(step, loss=1)
        daemon.wait_value("mltrain_run-job/count-step", step)
    with suspended(daemon) if pause == "suspended" else mount.holding(WRITER):
        for step in range(4, 29):
            job.log(step, loss=1)
            time.sleep(LONG_WAIT_S / 25)
    assert limit_s(daemon) == 3


@pytest.mark.parametrize("watched", [True, False], ids=["watched", "found_later"])
def test_the_wait_for_the_first_step_is_forgotten_at_the_second(collectd, runs, trainer, watched):
    daemon = collectd(watch(runs, LEARNING_STALL)) if watched else None
    job = EventFile(runs / "job", trainer())
    time.sleep(LONG_WAIT_S + 0.5)
    job.log(1, loss=1)
    if watched:
        daemon.wait_value("mltrain_run-job/count-step", 1)
    job.log(2, loss=1)
    assert limit_s(daemon or collectd(watch(runs, LEARNING_STALL))) == 3


def test_the_wait_for_the_first_step_counts_until_the_second(collectd, runs, trainer):
    daemon = collectd(watch(runs, block("Alert", "stall", "After 0.2", "Factor 2")))
    job = EventFile(runs / "job", trainer())
    daemon.wait_value("mltrain-runs/count-runs_running", 1)
    time.sleep(1)
    job.log(1, loss=1)
    assert limit_s(daemon) > 1.5


@pytest.fixture
def crowd(collectd, runs, mount, trainer):
    """Makes forty jobs hang together, with more values than collectd's queue is given at once.
    Returns collectd and their names."""
    def hang():
        daemon = collectd(watch(runs, block("Alert", "stall", "After 0.5"), "Patience 0.5"),
                          NOTIFIER_CONFIG, interval=0.5, csv=True, **mount.shim)
        (daemon.directory / "nagios.cmd").touch()
        processes = {f"job{number}": trainer() for number in range(40)}
        row = b"".join(scalar(f"layer{number}", 1, 1) for number in range(60))
        with suspended(daemon):
            for name, process in processes.items():
                EventFile(runs / name, process).append(row + scalar("loss", 1, 1))
        return daemon, set(processes)
    return hang


def pages(daemon):
    """How many stall notifications each job of the crowd has had."""
    return collections.Counter(alert.run for alert in daemon.alerts("stall")
                               if alert.run != "witness")


def saved_stalls(daemon):
    with contextlib.suppress(FileNotFoundError):
        state = json.loads((daemon.directory / "mltrain.state").read_text())
        return {alert["run"] for ledger in state["ledgers"] for alert in ledger.get("open", [])
                if alert["alert"] == "stall"}
    return set()


def test_a_stop_among_the_alerts_pages_each_job_once(crowd, runs, mount, trainer):
    with mount.holding(NOTIFIER, SLOW):
        daemon, jobs = crowd()
        wait_for(lambda: pages(daemon), "the first page")
        daemon.stop()
    daemon.start()
    outwait_a_stall(daemon, runs, trainer)
    assert pages(daemon) == dict.fromkeys(jobs, 1)


def test_a_kill_among_the_alerts_loses_none_and_repeats_none_that_was_saved(crowd, runs, mount,
                                                                            trainer):
    with mount.holding(NOTIFIER, SLOW):
        daemon, jobs = crowd()
        wait_for(lambda: len(pages(daemon)) >= len(jobs) / 2, "half the pages")
        daemon.kill()
    saved = saved_stalls(daemon)
    daemon.start()
    outwait_a_stall(daemon, runs, trainer)
    counts = pages(daemon)
    assert set(counts) == jobs
    assert [job for job in saved if counts[job] > 1] == []


def test_alerts_are_saved_before_values_so_that_a_kill_repeats_none(crowd, runs, mount, trainer):
    mount.hang(NOTIFIER, "output")
    daemon, jobs = crowd()
    mount.wait_met()
    with mount.holding(WRITER):  # From the first alert on, no value gets out.
        wait_for(lambda: saved_stalls(daemon) == jobs, "the alerts to be saved")
        daemon.kill()
    daemon.start()
    outwait_a_stall(daemon, runs, trainer)
    assert pages(daemon) == dict.fromkeys(jobs, 1)


def restart_and_outwait_a_nan(daemon, runs):
    """Any NaN from before the restart has had its time to alert once a later one has."""
    daemon.stop()
    daemon.start()
    daemon.wait_polls(1)
    EventFile(runs / "witness").log(1, loss=math.nan)
    wait_alert_of(daemon, "nonfinite", "witness")
    daemon.wait_polls(1)


@each_mode
def test_a_nan_written_during_a_restart_alerts_once(collectd, runs, points):
    jobs = {name: EventFile(runs / name) for name in ("diverged", "recovered")}
    for job in jobs.values():
        job.log(1, loss=1)
    daemon = collectd(watch(runs, points))
    daemon.wait_value("mltrain-runs/count-runs_running", 2)
    daemon.stop()
    jobs["new"] = EventFile(runs / "new")
    for job in jobs.values():
        job.log(2, loss=math.nan)
    jobs["recovered"].log_many(range(3, 20), time.time(), spacing=0)
    daemon.start()
    for name in jobs:
        assert '"loss" is NaN at step 2' in wait_alert_of(daemon, "nonfinite", name).message
    restart_and_outwait_a_nan(daemon, runs)
    for name in jobs:
        assert severities(daemon, "nonfinite", name).count("WARNING") == 1, name


@each_mode
def test_a_nan_that_alerted_before_a_restart_does_not_alert_again(collectd, runs, points):
    daemon = collectd(watch(runs, points))
    daemon.wait_polls(1)
    jobs = {name: EventFile(runs / name) for name in ("diverged", "recovered")}
    for name, job in jobs.items():
        job.log(1, loss=math.nan)
        wait_alert_of(daemon, "nonfinite", name)
    jobs["recovered"].log_many(range(2, 20), time.time(), spacing=0)
    daemon.wait_alert("nonfinite", "OKAY")
    restart_and_outwait_a_nan(daemon, runs)
    assert severities(daemon, "nonfinite", "diverged") == ["WARNING"]
    assert severities(daemon, "nonfinite", "recovered") == ["WARNING", "OKAY"]


@pytest.mark.parametrize("retire_after_s", [3600, 1], ids=["lately", "before_retire_after"])
def test_a_job_that_hangs_at_the_first_start_pages_after_patience(collectd, runs, trainer,
                                                                  retire_after_s):
    exited = trainer()
    EventFile(runs / "hung", trainer()).log(1, loss=1)
    EventFile(runs / "exited", exited).log(1, loss=1)
    exited.communicate()
    time.sleep(1.5)  # They have been silent for longer than their limit when collectd starts.
    began = time.monotonic()
    daemon = collectd(watch(runs, QUICK_STALL, "Patience 1", f"RetireAfter {retire_after_s}"))
    daemon.wait_alert("stall", "FAILURE")
    assert time.monotonic() - began >= 1
    daemon.wait_polls()
    assert [alert.run for alert in daemon.alerts("stall")] == ["hung"]


def test_a_job_that_hung_while_deselected_pages_when_selected_again(collectd, runs, trainer,
                                                                    shared_state):
    job = EventFile(runs / "job", trainer())
    job.log(1, loss=1)
    selected = collectd(shared_state + watch(runs))
    selected.wait_value("mltrain_run-job/bool-running", 1)
    selected.stop()
    deselected = collectd(shared_state + watch(runs, QUICK_STALL, 'Run "witness"'))
    outwait_a_stall(deselected, runs, trainer)
    deselected.stop()
    assert alerts_of(deselected, "stall", "job") == []
    again = collectd(shared_state + watch(runs, QUICK_STALL))
    assert wait_alert_of(again, "stall", "job").severity == "FAILURE"


def test_a_nan_behind_undelivered_points_alerts_before_them(collectd, runs, shared_state):
    steps = range(1, 5001)
    slow = collect_all(collectd, runs, "Patience 0.3", interval=0.2,
                       plugin=shared_state + "MaxValuesPerSecond 50")
    slow.wait_polls(1)
    log = Log(runs / "a", steps=steps)
    log.append(scalar("aux_loss", steps[-1], math.nan))
    slow.wait_alert("nonfinite", "WARNING")
    assert len(arrived(slow)) < len(steps) / 2
    slow.wait_log("points are behind")
    slow.wait_polls(1)
    assert slow.value("mltrain-runs/bytes-backlog") > log.path.stat().st_size / 3
    slow.stop()

    quick = collect_all(collectd, runs, plugin=shared_state)
    wait_for(lambda: steps[-1] in arrived(quick), "the last point")
    assert arrived(slow) + arrived(quick) == list(steps)
    quick.wait_value("mltrain-runs/bytes-backlog", 0)
    assert "WARNING" not in severities(quick, "nonfinite")


def test_a_new_runs_nan_alerts_beside_a_large_backlog(collectd, runs):
    backlog = Log(runs / "a", steps=range(1, 1001))
    backlog.append(backlog.rows(range(1, 1001)) * 200)
    daemon = collect_all(collectd, runs, interval=0.2, plugin="MaxValuesPerSecond 5")
    wait_for(lambda: arrived(daemon), "the first point")
    EventFile(runs / "new").log(1, loss=math.nan)
    assert daemon.wait_alert("nonfinite", "WARNING").run == "new"


def diverge_and_hang(daemon, runs, trainer):
    """Waits for both alerts of a job that starts now."""
    EventFile(runs / "job", trainer()).log(1, loss=math.nan)
    wait_alert_of(daemon, "nonfinite", "job")
    wait_alert_of(daemon, "stall", "job")


def test_alerts_go_on_while_a_writer_is_blocked_and_no_point_is_lost(collectd, runs, mount,
                                                                     trainer):
    log = Log(runs / "a")
    daemon = collect_all(collectd, runs, QUICK_STALL, **mount.shim)
    expect(daemon, [1, 2, 3])
    with mount.holding(WRITER):
        log.add(*range(4, 3001))
        mount.wait_met()
        diverge_and_hang(daemon, runs, trainer)
        assert len(arrived(daemon)) < 10
    expect(daemon, range(1, 3001))


def test_alerts_do_not_wait_for_a_long_first_report(collectd, runs, mount, trainer):
    row = b"".join(scalar(f"layer{number}", 1, 1) for number in range(4000))
    for number in range(5):
        EventFile(runs / f"wide{number}").append(row)
    with mount.holding(WRITER, SLOW):  # These 20000 values would take two minutes.
        daemon = collectd(watch(runs, QUICK_STALL), interval=0.2, csv=True, **mount.shim)
        wait_for(daemon.instances, "the report to begin")
        diverge_and_hang(daemon, runs, trainer)
        assert len(daemon.series()) < 20000
        daemon.kill()
