"""Many collectors on shared storage, and one collector under load."""
import ctypes
import math
import os
import re
import socket
import struct
import time

import pytest

from daemons import WebServer, block, free_port, wait_for, watch
from events import EventFile
from jobs import QUICK_STALL, HuggingFace, save_tensorflow, write_backlog

NODES = ("node1", "node2", "node3")
DIVISIONS = {"Shard": "Shard {} 3", "LocalOnly": "LocalOnly true"}
JOBS = [f"job{number}" for number in range(9)]


def make_jobs(runs):
    """Each has two sub-runs and a checkpoint. Returns each job's training events."""
    files = {}
    for number, job in enumerate(JOBS):
        for part in ("validation", "train"):
            files[job] = EventFile(runs / job / part, host=NODES[number % 3])
            files[job].log(1, loss=number)
        save_tensorflow(runs / job / "saves", 1)
    return files


@pytest.mark.parametrize("division", DIVISIONS)
def test_three_collectors_deliver_every_run_and_alert_once(division, runs, influx, collectd):
    files, port = make_jobs(runs), free_port(socket.SOCK_DGRAM)
    central = collectd(None, influx.writer().replace(
        "</Plugin>", f'Listen "127.0.0.1" "{port}"\nForward true\n</Plugin>'), host="central")
    nodes = [collectd(watch(runs, DIVISIONS[division].format(number)),
                      influx.writer().replace(str(influx.collectd_port), str(port)),
                      host=host, interval=0.25) for number, host in enumerate(NODES, 1)]
    for node in nodes:
        node.wait_polls(1)
    for file in files.values():
        file.log(2, aux_loss=math.nan)
    wait_for(lambda: len(central.alerts()) >= len(JOBS), "an alert for each job")

    def stored():
        found = influx.query("SELECT count(value) FROM mltrain_scalar_value, "
                             "mltrain_checkpoint_value GROUP BY host, instance")
        return sorted({(series["tags"]["instance"], series["tags"]["host"]) for series in found})
    wait_for(lambda: len(stored()) >= 3 * len(JOBS), "every run")
    nodes[0].wait_polls(1)
    assert sorted(alert.run.split("__")[0] for alert in central.alerts()) == JOBS
    owners = {alert.run.split("__")[0]: alert.host for alert in central.alerts()}
    assert stored() == [(job + part, owners[job]) for job in JOBS
                        for part in ("", "__train", "__validation")]
    assert set(owners.values()) == set(NODES)
    if division == "LocalOnly":
        assert [owners[job] for job in JOBS] == list(NODES * 3)


@pytest.mark.parametrize("logs", ["runs/Jan01_00-00-00_node1", "logs"])
def test_hugging_face_logs_and_checkpoints_are_one_job(logs, runs, collectd):
    HuggingFace(runs / "job").save(10, loss=1)
    EventFile(runs / "job" / logs, host="node1").log(12, **{"train/loss": 1})
    daemon = collectd(watch(runs, "LocalOnly true"), host="node1")
    daemon.wait_polls(1)
    assert daemon.value("mltrain_checkpoint-job/count-unsaved_steps") == 2


def opened_files(root, cleanup):
    """Returns a function that gives the directories in which a file was opened since."""
    libc, in_open, in_directory = ctypes.CDLL(None), 0x20, 0x40000000
    stream = cleanup.enter_context(open(libc.inotify_init1(os.O_NONBLOCK), "rb"))
    watched = {libc.inotify_add_watch(stream.fileno(), bytes(path), in_open): path
               for path in root.glob("**")}

    def read():
        data, at = stream.read(), 0
        while at < len(data):
            number, mask, _, length = struct.unpack_from("iIII", data, at)
            at += 16 + length
            if not mask & in_directory:
                yield watched[number].relative_to(root)
    return read


@pytest.mark.parametrize("division", DIVISIONS)
def test_a_collector_opens_only_its_own_jobs_files(division, runs, cleanup, collectd):
    make_jobs(runs)
    opened = opened_files(runs, cleanup)
    daemon = collectd(watch(runs, DIVISIONS[division].format(1)), host="node1")
    daemon.wait_polls()
    own = daemon.instances("mltrain_checkpoint")
    assert 0 < len(own) < len(JOBS)
    assert {path.parts[0] for path in opened()} == own


@pytest.mark.parametrize("division", ["LocalOnly true", ""])
def test_a_job_that_resumes_elsewhere_does_not_page_on_its_old_node(
        division, runs, trainer, collectd):
    lingering, start = trainer(), time.time()
    old = collectd(watch(runs, division, QUICK_STALL), host="node1")
    new = collectd(watch(runs, "LocalOnly true"), host="node2")
    for job in ("moved", "hung"):
        EventFile(runs / job, host="node1", pid=lingering.pid, opened=start).log(1, start, loss=1)
        if job == "moved":
            resumed = EventFile(runs / job, host="node2", opened=start + 2)
    old.wait_alert("stall", "FAILURE")
    resumed.log(2, start + 2, loss=2)
    new.wait_value("mltrain_scalar-moved/gauge-loss", 2)
    old.wait_value(*(("mltrain-runs/count-runs_elsewhere", 1) if division
                     else ("mltrain_run-moved/bool-quiet", 1)))
    assert [alert.run for alert in old.alerts() + new.alerts()] == ["hung"]


def test_a_standing_alert_ends_when_its_job_moves(runs, trainer, collectd):
    old = collectd(watch(runs, "LocalOnly true", QUICK_STALL), host="node1")
    EventFile(runs / "job", host="node1", pid=trainer().pid).log(1, loss=1)
    old.wait_alert("stall", "FAILURE")
    EventFile(runs / "job", host="node2", opened=time.time() + 1)
    assert "moved to another collector" in old.wait_alert("stall", "OKAY").message


@pytest.mark.parametrize("points", ["latest", "all"])
def test_a_new_point_overtakes_another_runs_backlog(points, runs, collectd):
    live = EventFile(runs / "live")
    write_backlog(runs.parent / "big")
    daemon = collectd(watch(runs, f'Points "{points}"'))
    daemon.wait_polls(1)
    (runs.parent / "big").rename(runs / "big")
    daemon.wait_value("mltrain-runs/bytes-backlog", lambda size: size > 1e9)
    live.log(1, loss=1)
    daemon.wait_value("mltrain_scalar-live/gauge-loss", 1)
    EventFile(runs / "newcomer").log(1, loss=2)
    daemon.wait_value("mltrain_scalar-newcomer/gauge-loss", 2)
    daemon.wait_polls(1)
    assert daemon.value("mltrain-runs/bytes-backlog") > 0
    assert daemon.stop() < 5


PAST_US = block("Chain", "PostCache", block("Target", "write", 'Plugin "write_http/slow"'))


@pytest.mark.parametrize("points, chain", [("latest", ""), ("all", ""), ("latest", PAST_US)],
                         ids=["latest", "all", "written past us"])
def test_a_slow_writer_keeps_the_queue_bounded(points, chain, runs, cleanup, collectd):
    for run in range(4):
        EventFile(runs / f"job{run}").log(1, **{f"tag{number}": 1 for number in range(2000)})
    server = cleanup.enter_context(WebServer(delay=0.02))
    collectd("MaxValuesPerSecond 1000000\n" + watch(runs, f'Points "{points}"'), f"""
CollectInternalStats true
LoadPlugin write_http
<Plugin write_http>
  <Node "slow">
    URL "{server.url}"
    BufferSize 8192
  </Node>
</Plugin>
{chain}""", environment={"no_proxy": "127.0.0.1"})

    def queue_lengths():
        found = re.findall(r"write_queue/queue_length\S* \S+ [\d.]+:(\d+)", "".join(server.bodies))
        return list(map(int, found))
    # The lengths travel through the queue too, so they come after the values that they counted.
    wait_for(lambda: "".join(server.bodies).count("mltrain_scalar") >= 8000, "every value", 60)
    seen = len(queue_lengths())
    wait_for(lambda: len(queue_lengths()) >= seen + 3, "the queue's length")
    server.delay = 0
    assert 100 < max(queue_lengths()) < 3000
