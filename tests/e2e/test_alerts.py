"""Alerts about real processes, as collectd's notifications."""
import math
import os
import pwd
import signal
import socket
import subprocess
import sys
import time

import pytest

from daemons import SOURCE, block, wait_for, watch
from events import EventFile
from jobs import QUICK_STALL, Dump, HuggingFace, RayTrial
from listener import Listener


def severities(daemon, name):
    return [alert.severity for alert in daemon.alerts(name)]


@pytest.fixture
def stalled(runs, trainer, collectd):
    """A collectd that has just paged, the job's event file, and its process."""
    daemon, process = collectd(watch(runs, QUICK_STALL)), trainer()
    job = EventFile(runs / "job", process)
    job.log(7, loss=1)
    daemon.wait_alert("stall", "FAILURE")
    return daemon, job, process


def test_a_live_process_that_stops_writing_pages_once_and_recovers(stalled):
    daemon, job, process = stalled
    daemon.wait_value("mltrain_run-job/bool-stalled", 1)
    daemon.wait_polls(5)
    (alert,) = daemon.alerts()
    assert alert.run == "job" and f"at step 7; pid {process.pid} is alive" in alert.message
    job.log(8, loss=1)
    wait_for(lambda: len(daemon.alerts()) > 1, "the recovery")
    assert daemon.alerts()[1].severity == "OKAY"
    assert "job: progress again at step 8" in daemon.alerts()[1].message


def test_killing_a_stalled_job_ends_its_alert(stalled):
    daemon, _, process = stalled
    process.kill()
    assert "its writer is gone" in daemon.wait_alert("stall", "OKAY").message


def test_a_restart_of_collectd_does_not_page_again(stalled):
    daemon, job, _ = stalled
    daemon.stop()
    daemon.start()
    silence = wait_for(lambda: daemon.value("mltrain_run-job/duration-silence"))
    daemon.wait_value("mltrain_run-job/duration-silence", lambda now: now > silence + 1)
    assert severities(daemon, "stall") == ["FAILURE"]
    job.log(8, loss=1)
    wait_for(lambda: severities(daemon, "stall")[:2] == ["FAILURE", "OKAY"], "the recovery")


def test_jobs_that_are_not_hung_do_not_page(runs, trainer, collectd):
    reaped, zombie, alive = trainer(), trainer(), trainer()
    EventFile(runs / "only_header", alive)
    jobs = [EventFile(runs / "reaped", reaped), EventFile(runs / "zombie", zombie),
            EventFile(runs / "elsewhere", pid=alive.pid)]
    reaped.communicate()
    zombie.stdin.close()
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    daemon = collectd(watch(runs, QUICK_STALL))
    for job in jobs:
        job.log(1, loss=1)
    for job in jobs:
        daemon.wait_values(f"mltrain_run-{job.path.parent.name}",
                           {"count-step": 1, "bool-running": 0, "bool-stalled": 0})
    EventFile(runs / "hung", alive).log(1, loss=1)
    daemon.wait_alert("stall", "FAILURE")
    assert [alert.run for alert in daemon.alerts()] == ["hung"]


def test_history_found_at_start_raises_nothing(runs, collectd):
    EventFile(runs / "diverged").log(1, loss=math.nan)
    trial = RayTrial(runs / "sweep/crashed")
    trial.report(1, loss=1)
    trial.crash()
    trial.set_status("ERROR")
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_run-diverged/count-nonfinite", 1)
    daemon.wait_value("mltrain_run-sweep__crashed/bool-failed", 1)
    daemon.wait_polls()
    assert not daemon.alerts()


def test_alerts_can_be_switched_on_and_off(runs, trainer, collectd):
    daemon = collectd(watch(runs, block("Alert", "stall", "After 0.2", "Enabled false"),
                            block("Alert", "quiet", "Enabled true")))
    EventFile(runs / "hung", trainer()).log(1, loss=1)
    EventFile(runs / "gone").log(1, loss=1)
    daemon.wait_alert("quiet", "WARNING")
    daemon.wait_value("mltrain_run-hung/bool-stalled", 1)
    daemon.wait_polls()
    assert [(alert.run, alert.name) for alert in daemon.alerts()] == [("gone", "quiet")]


def test_meta_data_says_where_and_whose(runs, public, collectd):
    script, told = public / "tell", public / "told"
    script.write_text(f"#!/usr/bin/python3\nopen('{told}', 'w').write(open(0).read())\n")
    script.chmod(0o755)
    daemon = collectd(watch(runs), f'LoadPlugin exec\n<Plugin exec>\n'
                      f'NotificationExec "{public.owner()}" "{script}"\n</Plugin>')
    daemon.wait_polls(1)
    EventFile(runs / "team/job").log(7, loss=math.inf)
    wait_for(lambda: told.exists() and told.read_text(), "the notification")
    headers, message = told.read_text().split("\n\n")
    assert 'job: "loss" is infinite at step 7' in message
    assert set(headers.splitlines()) >= {
        "Severity: WARNING", "Plugin: mltrain", "PluginInstance: team__job",
        "TypeInstance: nonfinite", f"path: {runs}/team/job", "step: 7", "host: trainer-01",
        "pid: 4711", f"owner: {pwd.getpwuid(os.getuid()).pw_name}"}


@pytest.mark.parametrize("points", ["latest", "all"])
def test_a_nan_is_counted_and_alerts_but_is_never_dispatched(points, runs, collectd):
    daemon = collectd(watch(runs, f'Points "{points}"'), csv=True)
    daemon.wait_polls(1)
    job = EventFile(runs / "job")
    job.log(1, loss=math.nan)
    job.log(2, loss=1)
    daemon.wait_alert("nonfinite", "WARNING")
    for step in (3, 4, 5):
        job.log(step, loss=math.nan)
    daemon.wait_alert("nonfinite", "FAILURE")
    daemon.wait_value("mltrain_run-job/count-nonfinite", 4)
    job.log_many(range(6, 200), time.time())
    daemon.wait_alert("nonfinite", "OKAY")
    assert severities(daemon, "nonfinite") == ["WARNING", "FAILURE", "OKAY"]
    assert all(map(math.isfinite, daemon.wait_points("mltrain_scalar-job/gauge-loss", 1)))


def test_hugging_face_hides_a_nan_loss_in_vain(runs, collectd):
    job = HuggingFace(runs / "job")
    job.save(10, loss=0.7, grad_norm=1.0)
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_scalar-job/gauge-loss", 0.7)
    for step in 20, 30, 40:
        job.save(step, loss=0.0, grad_norm=math.nan)
    assert '"grad_norm" is NaN at step 40' in daemon.wait_alert("nonfinite", "FAILURE").message


def test_a_dump_names_the_op_and_line_of_a_nan(runs, collectd):
    dump = Dump(runs / "job")
    dump.execute("Log", 2)
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_debug-job/count-executions", 1)
    dump.execute("RealDiv", 3, is_bad=True)
    message = daemon.wait_alert("nonfinite", "WARNING").message
    assert "RealDiv at /home/ml/train.py:3 in train" in message


def test_a_failed_trial_names_the_users_line(runs, collectd):
    trial = RayTrial(runs / "job")
    trial.report(4, loss=1)
    trial.set_status("RUNNING")
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_run-job/bool-running", 1)
    trial.crash()
    trial.set_status("ERROR")
    assert ("job: failed at step 4, at /home/ml/train.py:42 in train: RuntimeError: shard 4 is "
            "missing") in daemon.wait_alert("failed", "FAILURE").message


JOB = """import sys
def load_batch():
    print(flush=True); order = sys.stdin.readline()
    if order == "fail\\n":
        raise ValueError("bad batch")
load_batch()
"""


@pytest.fixture
def hooked(runs, tmp_path, cleanup):
    """Starts a job under the real hook, which waits at line 3 for its standard input."""
    def start():
        (runs / "job").mkdir()
        (tmp_path / "train.py").write_text(JOB)
        process = cleanup.enter_context(subprocess.Popen(
            [sys.executable, "-Bm", "mltrain_hook", "--logdir", runs / "job", "--interval", "0.1",
             tmp_path / "train.py"], env={"PYTHONPATH": str(SOURCE / "contrib/hook")},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        cleanup.callback(process.send_signal, signal.SIGKILL)
        process.stdout.readline()
        snapshot = runs / f"job/mltrain.{socket.gethostname()}.{process.pid}.json"
        wait_for(lambda: snapshot.exists() and "load_batch" in snapshot.read_text(), "a heartbeat")
        EventFile(runs / "job", process).log(1, loss=1)
        return process
    return start


def test_the_hook_names_the_line_of_a_hang_and_its_stack_is_relayed(runs, hooked, collectd):
    with Listener() as server:
        daemon = collectd(watch(runs, QUICK_STALL)
                          + block("Sink", "s", f'Address "{server.address}"'))
        process = hooked()
        assert "train.py:3 in load_batch" in daemon.wait_alert("stall", "FAILURE").message
        assert server.wait_tracebacks(1)[0].origin[-1][1:3] == (3, "load_batch")
        daemon.wait_polls(5)
        process.communicate("go on\n")
        daemon.wait_value("mltrain_run-job/bool-finished", 1)
        assert severities(daemon, None) == ["FAILURE", "OKAY"]
        assert len(server.tracebacks) == 1


def test_the_hook_names_the_line_of_an_exception(runs, hooked, collectd):
    daemon, process = collectd(watch(runs)), hooked()
    daemon.wait_value("mltrain_run-job/count-step", 1)
    process.communicate("fail\n")
    message = daemon.wait_alert("failed", "FAILURE").message
    assert "train.py:5 in load_batch: ValueError: bad batch" in message
