"""An alert says whose run it is and where, comes once, and follows its team's limits."""
import math
import os
import pwd
import re
import socket
import subprocess

import pytest

from daemons import block, free_port, wait_for, watch
from events import EventFile
from jobs import QUICK_STALL, RayTrial

ME = pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture
def slurm_task(cleanup):
    process = cleanup.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE,
                                                     env={**os.environ, "SLURM_JOB_ID": "4211"}))
    cleanup.callback(process.kill)
    return process


def stalled(daemon):
    return sorted(alert.run for alert in daemon.alerts("stall"))


def test_the_central_collectd_learns_the_path_owner_job_and_host(runs, collectd, slurm_task):
    port = free_port(socket.SOCK_DGRAM)
    network = ('<LoadPlugin network>\nFlushInterval 0.2\n</LoadPlugin>\n'
               f'<Plugin network>\n{{}} "127.0.0.1" "{port}"\n</Plugin>')
    central = collectd(None, network.format("Listen"))
    EventFile(runs / "my llm", host="node7", pid=slurm_task.pid).log(7, loss=1)
    collectd(watch(runs, QUICK_STALL), network.format("Server"), host="node7")
    message = central.wait_alert("stall", "FAILURE").message
    assert message.startswith(f"{runs}/my llm: no progress for ")
    assert "(limit 600 ms while the job is new)" in message
    assert re.search(rf" \[owner {ME}, job 4211, (container \S+, )?host node7\]$", message)


@pytest.mark.parametrize("detail", ["full", "brief"])
def test_owner_and_job_id_reach_the_store(detail, runs, collectd, influx, slurm_task):
    EventFile(runs / "llm", host="collector", pid=slurm_task.pid).log(7, loss=1)
    collectd(watch(runs, f'Detail "{detail}"'), influx.writer())
    for label in (f"owner_{ME}", "job_4211"):
        wait_for(lambda: 1 in influx.values("mltrain_run_value", instance="llm",
                                            type_instance=label), label)


def test_a_long_exception_leaves_room_for_the_run_and_its_owner(runs, collectd):
    trial = RayTrial(runs / ("deeper/" * 20) / "trial_7")
    trial.report(1, loss=1)
    trial.set_status("RUNNING")
    daemon = collectd(watch(runs))
    daemon.wait_polls()
    (trial.directory / "error.txt").write_text(
        "Failure # 1 (occurred at 2026-01-01_00-00-00)\n"
        'Traceback (most recent call last):\n  File "t.py", line 4, in main\n    go()\n'
        f"ValueError: {'very ' * 100}bad\n")
    trial.set_status("ERROR")
    message = daemon.wait_alert("failed", "FAILURE").message
    assert re.fullmatch(rf"/.*\.\.\..*/trial_7: failed .*t.py:4 in main: ValueError: very .*\.\.\."
                        rf" \[owner {ME}, host trainer-01\]", message)


def test_the_first_match_wins_and_keeps_the_directorys_other_settings(runs, collectd, trainer):
    for run in ("slow/a", "slow/urgent", "other", "muted"):
        EventFile(runs / run, host="collector", pid=trainer().pid).log(1, loss=1)
    daemon = collectd(watch(
        runs, block("Match", "/urgent/", block("Alert", "stall", "Factor 2")),
        block("Match", "/^slow//", block("Alert", "stall", "After 3600")),
        block("Match", "muted", block("Alert", "stall", "Enabled false")), QUICK_STALL))
    wait_for(lambda: len(stalled(daemon)) >= 2, "two stalls")
    daemon.wait_polls(10)
    assert stalled(daemon) == ["other", "slow__urgent"]


def test_a_match_has_the_directorys_tags_unless_it_names_its_own(runs, collectd):
    daemon = collectd(watch(
        runs, block("Alert", "nonfinite", 'IgnoreTag "loss"'),
        block("Match", "inherits", block("Alert", "nonfinite", "Count 2")),
        block("Match", "own", block("Alert", "nonfinite", 'IgnoreTag "reward"'))))
    daemon.wait_polls(1)
    for run in ("inherits", "own"):
        EventFile(runs / run).log(1, loss=math.nan)
    daemon.wait_value("mltrain_run-inherits/count-nonfinite", 1)
    wait_for(daemon.alerts, "an alert")
    daemon.wait_polls()
    assert {alert.run for alert in daemon.alerts()} == {"own"}


def test_run_name_never_gives_two_runs_one_name(runs, collectd):
    for run in ("alice/a/v0", "alice/b/v0", "alice/b/v0/validation", "alice/v0"):
        EventFile(runs / run).log(1, loss=1)
    daemon = collectd(watch(runs, 'Instance "x"', 'RunName "/^(alice)/[ab]/(v0)/" "$1/$2"',
                            'RunName "/^(alice)/b/" "second_$1"'))
    wait_for(lambda: len(daemon.instances()) == 4, "four runs")
    assert sorted(re.sub("___[0-9a-f]{8}$", "+", name) for name in daemon.instances()) == [
        "x__alice__v0", "x__alice__v0+", "x__alice__v0+", "x__alice__v0__validation+"]


def plain(path):
    return f'Directory "{path}"\n'


OVERLAPS = {
    "inner": (plain("@") + plain("@/llm"), "llm__job vision__job"),
    "inner first": (plain("@/llm/") + plain("@"), "job runs__vision__job"),
    "inner with wildcards": (plain("@") + watch("@/l*/job", 'Instance "l"'),
                             "l__llm__job vision__job"),
    "outer with wildcards": (plain("@/*") + watch("@/llm", 'Instance "l"'), "l__job vision__job"),
    "repeated": (plain("@") * 4, "llm__job vision__job"),
    "repeated with options": (plain("@") + watch("@/", 'Tag "loss"') + plain("@"),
                              "llm__job vision__job"),
    "repeated on purpose": (plain("@") + watch("@", 'Instance "again"'),
                            "again__llm__job again__vision__job llm__job vision__job"),
    "inner that selects": (plain("@") + watch("@/llm", 'Instance "l"', 'Run "none"'),
                           "llm__job vision__job"),
}


@pytest.mark.parametrize("case", OVERLAPS)
def test_directories_that_overlap_read_a_job_once(case, runs, collectd):
    body, wanted = OVERLAPS[case]
    for team in ("llm", "vision"):
        EventFile(runs / team / "job").log(1, loss=1)
    daemon = collectd(body.replace("@", str(runs)))
    wait_for(lambda: daemon.instances() >= set(wanted.split()), wanted)
    daemon.wait_polls()
    assert daemon.instances() == set(wanted.split())
