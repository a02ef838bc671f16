"""Every file of contrib/examples does what its comment says, in a real collectd."""
import json
import math
import re
import shutil
import socket
import time

import pytest

from daemons import BUILD, SOURCE, WebServer, fetch, free_port, wait_for
from events import EventFile
from jobs import HuggingFace, RayTrial
from listener import Listener

EXAMPLES = SOURCE / "contrib/examples"
LOAD = f'PluginDir "{BUILD}/.libs"\nLoadPlugin mltrain\nPluginDir "/usr/lib/collectd"\n'


@pytest.fixture
def example(runs, collectd):
    """Starts collectd on an example, with parts of its text replaced."""
    def start(name, changes=(), **options):
        text = re.sub(r"(?m)^ *#.*\n", "", (EXAMPLES / f"{name}.conf").read_text())
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, str(new))
        text = text.replace("/srv/runs", str(runs)).replace("LoadPlugin mltrain\n", LOAD)
        assert "example.org" not in text
        daemon = collectd(None, text.replace("FlushInterval 10", "FlushInterval 0.2"), **options)
        assert not re.search(r"\[(error|warning)\] mltrain|[Uu]nknown|[Ii]nvalid", daemon.log())
        return daemon
    return start


def server(name, port):
    return {f'"{name}.example.org" "25826"': f'"127.0.0.1" "{port}"'}


def test_every_example_has_a_test():
    for path in EXAMPLES.glob("*.conf"):
        assert f'example("{path.stem}"' in open(__file__).read()


def test_minimal(runs, example):
    EventFile(runs / "job").log(1, loss=2)
    example("minimal").wait_value("mltrain_scalar-job/gauge-loss", 2)


def test_graphite(runs, carbon, example):
    EventFile(runs / "job").log(1, loss=2)
    example("graphite", {"graphite.example.org": "127.0.0.1", "2003": carbon.port})
    wait_for(lambda: 2 in carbon.values("collectd.collector.mltrain_scalar.job.gauge.loss"))


def test_influxdb(runs, influx, example):
    EventFile(runs / "job").log_many(range(5), time.time() - 60)
    example("influxdb", server("influxdb", influx.collectd_port))
    wait_for(lambda: influx.values("mltrain_scalar_value", type_instance="loss") == [*range(5)])


def test_prometheus(runs, example):
    EventFile(runs / "job").log(1, loss=2)
    port = free_port()
    example("prometheus", {"9103": port}).wait_polls(1)
    assert '{mltrain_scalar="job",type="loss",instance="collector"} 2 ' in fetch(port, "/metrics")


def test_cluster(runs, influx, example):
    port = free_port(socket.SOCK_DGRAM)
    EventFile(runs / "job", host="node1").log(1, loss=2)
    example("cluster-central", server("central", port) | server("influxdb", influx.collectd_port))
    example("cluster-node", server("central", port), host="node1")
    wait_for(lambda: 2 in influx.values("mltrain_scalar_value", host="node1", instance="job"))


def test_relay(runs, example):
    with Listener() as vision, Listener() as speech:
        daemon = example("relay", {"grpc://vision.example.org:6064": vision.address,
                                   "grpc://speech.example.org:6064": speech.address}, csv=True)
        for line, team in enumerate(["other", "vision", "speech"]):
            trial = RayTrial(runs / team / "job")
            trial.report(1, loss=1)
            trial.crash(line)
        vision.wait_tracebacks(1)
        speech.wait_tracebacks(1)
        daemon.wait_points("mltrain_scalar-other__job/gauge-loss", 4)
        assert [[call.origin[0].line for call in each.tracebacks]
                for each in (vision, speech)] == [[1], [2]]


MLTRAIN = 'LoadPlugin mltrain\n<Plugin mltrain>\n  Directory "/srv/runs"\n</Plugin>\n'
ORDERS = {
    "mltrain first": {},
    "threshold first": {MLTRAIN: "", "  </Plugin>\n</Plugin>\n": "</Plugin>\n" * 2 + MLTRAIN},
    "mltrain first, even without Interesting": {"Interesting false": ""},
}


@pytest.mark.parametrize("order", ORDERS)
def test_thresholds_fire_and_a_run_that_ends_is_not_missed(order, runs, example):
    EventFile(runs / "slow").log_many(range(10), time.time() - 600, spacing=40)
    EventFile(runs / "quick").log_many(range(10), time.time() - 600, spacing=1)
    saver = HuggingFace(runs / "saver")
    daemon = example("thresholds", {"WarningMax 7200": "WarningMax 0.001", **ORDERS[order]},
                     after="Timeout 10")
    for step in (1, 2):
        saver.save(step, loss=1)
        daemon.wait_value("mltrain_checkpoint-saver/count-step", step)
    daemon.wait_log("WARNING.*instance = saver, type = duration, type_instance = interval")
    for job in runs.iterdir():
        shutil.rmtree(job)
    wait_for(lambda: not daemon.instances("mltrain_sampler"), "the series to expire")
    daemon.wait_polls(1)
    assert "has not been updated" not in daemon.log()
    assert set(re.findall(r"FAILURE.*plugin_instance = (\w+).*type_instance = (\w+)",
                          daemon.log())) == {("slow", "step_p95")}


THRESHOLD = """LoadPlugin threshold
<Plugin threshold>
  <Plugin "mltrain_scalar">
    <Type "gauge">
      Instance "heat"
      WarningMax 5
      Interesting false
    </Type>
  </Plugin>
</Plugin>
"""


def test_notifications(runs, public, example):
    with WebServer() as hook:
        daemon = example("notifications", {
            "nobody": public.owner(),
            "https://chat.example.org/hooks/training":
                f'{hook.url}" "--state={public}/state" "--log={public}/log',
            "/usr/local/bin/notify-webhook": shutil.copy(EXAMPLES / "notify-webhook", public)},
            after=THRESHOLD, environment={"no_proxy": "127.0.0.1"})
        daemon.command('PUTNOTIF plugin=df severity=failure time=1 message="not ours"')
        daemon.wait_polls(1)
        EventFile(runs / "cool").log(1, heat=1)
        daemon.wait_log("OKAY.*plugin_instance = cool")
        EventFile(runs / "job").log(7, loss=math.nan)
        (posted,) = map(json.loads, wait_for(lambda: hook.bodies, "the post"))
        hot = EventFile(runs / "hot")
        for step, heat in enumerate([9, 1], 2):
            hot.log(step, heat=heat)
            wait_for(lambda: len(hook.bodies) >= step, "the threshold's post")
    assert [(each["PluginInstance"], each["Severity"])
            for each in map(json.loads, hook.bodies[1:])] == [("hot", "WARNING"), ("hot", "OKAY")]
    assert posted["text"] == 'WARNING on collector: job: "loss" is NaN at step 7'
    assert (posted["TypeInstance"], posted["path"]) == ("nonfinite", f"{runs}/job")
