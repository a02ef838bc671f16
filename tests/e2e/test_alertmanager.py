"""Alerts reach a real Alertmanager, and through it the right person, once."""
import datetime
import json
import os
import pwd
import socket
import time

import pytest

from alertmanager import PASSWORD, USER, Alertmanager
from daemons import Collectd, WebServer, block, wait_for, watch
from events import EventFile
from jobs import QUICK_STALL
from listener import Certificates
from nginx import Nginx

ME = pwd.getpwuid(os.getuid()).pw_name


class Node(Collectd):
    """A collectd that posts to `url`, and takes the plugin's alerts through its socket too. It
    watches a directory of its own, `runs`."""

    def __init__(self, directory, url, host, **options):
        self.runs = directory / "runs"
        self.runs.mkdir(parents=True)
        lines = [f"{name} {value}" if isinstance(value, (int, float)) else f'{name} "{value}"'
                 for name, value in {"Interval": 0.5, **options}.items()]
        super().__init__(directory, watch(self.runs, QUICK_STALL)
                         + block("Alertmanager", url, *lines), host=host,
                         environment={"ASAN_OPTIONS": "detect_leaks=0"})  # PUTNOTIF leaks

    def notify(self, run, severity, **fields):
        # The socket opens before the plugin has started.
        self.wait_value("mltrain-alertmanager-1/count-open", lambda count: True)
        fields = {"host": self.host, "plugin": "mltrain", "plugin_instance": run, "time": 1,
                  "type_instance": "stall", "severity": severity, "message": "over", **fields}
        quoted = " ".join(f"{name}={json.dumps(str(value), ensure_ascii=False)}"
                          for name, value in fields.items())
        assert self.command(f"PUTNOTIF {quoted}") == []

    def stall(self, run, severity="failure", **meta):
        self.notify(run, severity, message=f"{run}: no progress",
                    **{f"s:{name}": value for name, value in {"owner": "alice", **meta}.items()})

    def recover(self, run):
        self.notify(run, "okay")

    def hang(self, run, process):
        """Starts a real job, which takes a step and no more."""
        events = EventFile(self.runs / run, host=self.host, pid=process.pid)
        events.log(7, loss=1)
        return events

    def wait_health(self, **wanted):
        self.wait_values("mltrain-alertmanager-1", {
            f"{'bool' if name == 'reachable' else 'count'}-{name}": value
            for name, value in wanted.items()})


@pytest.fixture
def alertmanager(tmp_path, cleanup):
    """Makes an Alertmanager, which is started unless `late`."""
    def make(late=False, **options):
        made = cleanup.push(Alertmanager(tmp_path / "alertmanager", **options))
        return made if late else made.start()
    return make


@pytest.fixture
def node(tmp_path, cleanup):
    def start(url, host="node1", **options):
        return cleanup.enter_context(Node(tmp_path / host, url, host, **options))
    return start


@pytest.fixture
def proxy(tmp_path, cleanup):
    """Starts an nginx in front of the server, and returns its URL, which has a prefix."""
    def start(server, rule):
        nginx = cleanup.enter_context(Nginx(
            tmp_path / "nginx", f"location /am/ {{ {rule} proxy_pass {server.url}/; }}"))
        return f"http://127.0.0.1:{nginx.port}/am/"
    return start


def seconds(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def test_a_stall_is_posted_at_once_and_then_resolved(alertmanager, node, trainer):
    server, process = alertmanager(), trainer()
    host = node(server.url, Interval=3600)
    events = host.hang("resnet", process)
    (alert,) = server.wait_alerts({"run": "resnet"})
    assert alert["labels"] == {"alertname": "mltrain_stall", "severity": "failure",
                               "instance": "node1", "run": "resnet", "owner": ME}
    assert alert["annotations"] == {
        "message": host.wait_alert("stall", "FAILURE").message, "path": f"{host.runs}/resnet",
        "step": "7", "host": "node1", "pid": str(process.pid)}
    server.wait_told("firing", ("default", "resnet"))
    events.log(8, loss=1)
    server.wait_told("resolved", ("default", "resnet"))
    assert "Alertmanager" not in host.log()


def test_only_this_hosts_own_alerts_are_posted(alertmanager, node):
    server = alertmanager()
    host = node(server.url)
    host.notify("threshold", "failure", type="count")
    host.notify("disk", "failure", plugin="df")
    host.notify("forwarded", "failure", host="node2")
    host.stall("ours", job_id=42)
    server.wait_alerts({"run": "ours", "job_id": "42"})
    host.wait_health(open=1, queued=0, sent=1, dropped=0, reachable=1)


def test_each_of_two_servers_is_told(tmp_path, cleanup, runs, collectd):
    servers = [cleanup.enter_context(Alertmanager(tmp_path / name)) for name in "ab"]
    daemon = collectd(watch(runs) + "".join(f'Alertmanager "{each.url}"\n' for each in servers))
    daemon.wait_polls(1)
    EventFile(runs / "job").log(1, loss=float("nan"))
    for server in servers:
        server.wait_alerts({"alertname": "mltrain_nonfinite", "run": "job"})


def test_any_text_arrives(alertmanager, node, trainer):
    server = alertmanager()
    host = node(server.url)
    host.hang('a"b\\é\udcff\x1b', trainer())
    (alert,) = server.wait_alerts({"alertname": "mltrain_stall"})
    assert alert["annotations"]["path"] == f'{host.runs}/a"b\\é\\xff\\x1b'


def test_a_change_of_labels_leaves_one_alert(alertmanager, node):
    server = alertmanager()
    host = node(server.url, Interval=3600)
    for labels in ({"severity": "warning"}, {"severity": "failure"}, {"job_id": "7"},
                   {"severity": "warning"}):
        host.stall("job", **labels)
        server.wait_alerts(labels)
        host.wait_health(open=1, queued=0)


def test_a_server_that_starts_late_hears_of_what_ended_meanwhile(alertmanager, node):
    server = alertmanager(late=True)
    host = node(server.url)
    host.stall("open", "warning")
    host.stall("open")
    host.stall("over")
    host.recover("over")
    host.wait_health(reachable=0, open=1, sent=0)
    server.start()
    server.wait_told("firing", ("default", "open"), ("default", "over"))
    server.wait_told("resolved", ("default", "over"))
    server.wait_alerts({"run": "open", "severity": "failure"})
    told = [alert for each in server.notifications() for alert in each["alerts"]]
    assert {(alert["labels"]["severity"], alert["labels"]["run"], "ended" in alert["annotations"])
            for alert in told if alert["status"] == "firing"} == {
                ("failure", "open", False), ("failure", "over", True)}
    assert host.log().count("trying again") == host.log().count("takes alerts again") == 1


def test_a_restarted_server_gets_the_open_alerts_again(alertmanager, node):
    server = alertmanager()
    node(server.url).stall("job")
    (before,) = server.wait_alerts({"run": "job"})
    server.kill()
    server.start()
    (after,) = server.wait_alerts({"run": "job"})
    assert after["startsAt"] == before["startsAt"]
    assert seconds(after["endsAt"]) > seconds(before["endsAt"]) >= seconds(after["startsAt"]) + 899


def test_a_silence_holds_and_a_route_finds_the_owner(alertmanager, node):
    server = alertmanager(owners=["alice", "bob"])
    server.silence(alertname="mltrain_stall", run="known")
    host = node(server.url)
    for run, owner in {"known": "alice", "a": "alice", "b": "bob", "c": "carol"}.items():
        host.stall(run, owner=owner)
    wanted = {("alice", "a"), ("bob", "b"), ("default", "c")}
    server.wait_told("firing", *wanted)
    known, *_ = server.wait_alerts(*({"run": run} for run in ("known", "a", "b", "c")))
    assert (known["status"]["state"], server.told()) == ("suppressed", wanted)


def test_500_stalls_are_one_group(alertmanager, node):
    server = alertmanager(group_by=["alertname"], group_wait="1s")
    host = node(server.url, Interval=60)
    for number in range(500):
        host.stall(f"job{number}")
    wait_for(lambda: any(len(each["alerts"]) == 500 for each in server.notifications()))
    assert len({each["groupKey"] for each in server.notifications()}) == 1
    for number in range(500):
        host.recover(f"job{number}")
    server.wait_alerts()
    host.wait_health(open=0, queued=0, sent=1000)


def test_a_restart_of_the_node_pages_nobody_again(alertmanager, node, trainer):
    server = alertmanager(owners=[ME])
    host, other = node(server.url), node(server.url, "node2")
    processes = {run: trainer() for run in ("stays", "ends")}
    for run, process in processes.items():
        host.hang(run, process)
    other.stall("ends", owner=ME)
    stays, other_ends = {"run": "stays", "owner": ME}, {"run": "ends", "instance": "node2"}
    before, *_ = server.wait_alerts(stays, other_ends, {"run": "ends", "instance": "node1"})
    server.wait_told("firing", (ME, "stays"), (ME, "ends"))
    host.stop()
    (stopped,) = [each for each in server.alerts() if each["labels"]["run"] == "stays"]
    host.start()
    wait_for(lambda: any(each["labels"]["run"] == "stays" and each["endsAt"] > stopped["endsAt"]
                         for each in server.alerts()), "a repeat")
    processes["ends"].terminate()
    after, _ = server.wait_alerts(stays, other_ends)
    assert (after["annotations"], after["startsAt"]) == (before["annotations"], before["startsAt"])
    server.wait_told("resolved", (ME, "ends"))
    assert {receiver for receiver, _ in server.told()} == {ME}


@pytest.mark.parametrize("rule", ["", "limit_except POST { deny all; }"])
def test_a_restored_alert_that_cannot_be_found_is_still_posted(rule, alertmanager, proxy, node,
                                                               trainer):
    server = alertmanager(late=True)
    host = node(proxy(server, rule))
    host.hang("job", trainer())
    host.wait_alert("stall", "FAILURE")
    host.stop()
    server.start()
    host.start()
    (alert,) = server.wait_alerts({"run": "job", "severity": "failure"})
    assert "owner" not in alert["labels"]
    assert "from before collectd restarted" in alert["annotations"]["message"]
    host.stall("job")
    server.wait_alerts({"run": "job", "owner": "alice"})
    assert host.log().count("cannot list its alerts (HTTP status 403)") == bool(rule)


def test_stopping_sends_what_is_queued_and_leaves_it_firing(alertmanager, node):
    server = alertmanager()
    host = node(server.url)
    host.stall("job")
    host.stop()
    assert [alert["labels"]["run"] for alert in server.alerts()] == ["job"]


def test_a_hung_server_holds_up_neither_alerts_nor_stopping(node):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        host = node(f"http://127.0.0.1:{hung.getsockname()[1]}", Timeout=3600)
        with hung.accept()[0]:
            host.stall("job")
            host.stop()
    assert "stopping with 1 changes of alerts not delivered" in host.log()


def test_failures_are_the_last_to_be_dropped(alertmanager, node):
    server = alertmanager(late=True)
    host = node(server.url, MaxAlerts=2)
    for run, severity in {"a": "warning", "b": "failure", "c": "failure", "d": "warning"}.items():
        host.stall(run, severity)
    host.wait_health(open=2, dropped=2)
    server.start()
    server.wait_alerts({"run": "b"}, {"run": "c"})
    host.wait_health(queued=0)
    host.recover("b")
    host.wait_log("has room again; 2 alerts were dropped")
    assert host.log().count("over 2 alerts") == 1


def test_tls_and_a_password(tmp_path, alertmanager, node):
    ours, theirs = Certificates(tmp_path / "ours"), Certificates(tmp_path / "theirs")
    server = alertmanager(tls=ours, password=True)
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    right.write_text(f"{USER}:{PASSWORD}\n")
    wrong.write_text(f"{USER}:stale\n")
    good = {"CACert": ours.ca_cert, "ClientCert": ours.client_cert,
            "ClientKey": ours.client_key, "BasicAuthFile": right}
    cases = {"good": good, "distrusts": {**good, "CACert": theirs.ca_cert},
             "anonymous": {"CACert": ours.ca_cert, "BasicAuthFile": right},
             "stale": {**good, "BasicAuthFile": wrong}}
    hosts = {name: node(server.url, name, **options) for name, options in cases.items()}
    for host in hosts.values():
        host.stall("job")
    hosts["distrusts"].wait_log("certificate")
    hosts["anonymous"].wait_health(reachable=0, queued=1)
    hosts["stale"].wait_log("HTTP status 401")
    server.wait_alerts({"instance": "good"})
    right.with_name("new").write_text(right.read_text())
    right.with_name("new").rename(wrong)
    server.wait_alerts({"instance": "good"}, {"instance": "stale"})


TOKEN_FILES = {
    "plain": (b"s3cret", None),
    "windows": (b"\xef\xbb\xbfs3cret \r\n\r\n", None),
    "utf16": ("s3cret".encode("utf-16"), "it is UTF-16"),
    "empty": (b"\n", "it is empty"),
    "two_lines": (b"s3cret\nHost: other", "it must hold one line"),
    "scheme": (b"Bearer s3cret", "it must hold the token alone"),
    "huge": (b"s" * 20000, "it is over 16 KiB"),
    "missing": (None, "No such file"),
}


def test_a_token_is_read_as_saved_or_the_log_says_why_not(tmp_path, alertmanager, proxy, node):
    server = alertmanager()
    url = proxy(server, 'if ($http_authorization != "Bearer s3cret") { return 401; }')
    for name, (content, problem) in TOKEN_FILES.items():
        path = tmp_path / f"{name}.token"
        if content:
            path.write_bytes(content)
        host = node(url, name, TokenFile=path)
        host.stall("job")
        if problem:
            host.wait_log(f"{path}: {problem}")
        assert "s3cret" not in host.log()
    server.wait_alerts({"instance": "plain"}, {"instance": "windows"})


def test_times_follow_the_servers_clock(node):
    class AnHourAhead(WebServer.Handler):
        def date_time_string(self, timestamp=None):
            return super().date_time_string(time.time() + 3600)

    with WebServer() as server:
        server.RequestHandlerClass = AnHourAhead
        host = node(server.url)
        host.stall("job")
        host.wait_health(sent=1)
        host.stop()
    (alert,) = [alerts for alerts in map(json.loads, server.bodies) if alerts][-1]
    assert seconds(alert["endsAt"]) > time.time() + 3600
    assert host.log().count("ahead of this host's") == 1
