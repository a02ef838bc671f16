"""Alerts reach a real Alertmanager, and through it the right person, once."""
import datetime
import json
import socket
import subprocess
import time

import pytest

from alertmanager import PASSWORD, USER, Alertmanager
from daemons import BUILD, Daemon, WebServer, wait_for
from listener import Certificates
from nginx import Nginx


class Node(Daemon):
    """A host that raises alerts. The tests know it only by these methods."""

    def __init__(self, directory, url, host="node1", **settings):
        super().__init__(directory)
        self.host, self.settings = host, {"url": url, "period": 0.5, "grace": 20, **settings}

    def start(self):
        with open(self.directory / "output", "ab") as output:
            self.process = subprocess.Popen(
                [BUILD / "alert-driver", *(f"{k}={v}" for k, v in self.settings.items())],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, text=True,
                errors="surrogateescape")

    def stop(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0, self.log()

    def __exit__(self, *error):
        try:
            if self.process.returncode is None:
                self.stop()
        finally:
            self.kill()
            print(self.log())

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def set(self, run, severity, **fields):
        fields = {"name": "stall", "instance": self.host, "run": run, "severity": severity,
                  **fields}
        self.ask("\t".join(f"{name}={value}" for name, value in fields.items()))

    def stall(self, run, severity="failure", **fields):
        self.set(run, severity, **{"owner": "alice", "message": f"{run}: no progress", **fields})

    def recover(self, run):
        self.set(run, "okay")

    def restart(self, *open_runs):
        self.stop()
        self.start()
        for run in open_runs:
            self.set(run, "failure", restored=1)

    def wait_health(self, **wanted):
        wait_for(lambda: wanted.items() <= self.ask("health").items(), f"the health {wanted}")


@pytest.fixture
def alertmanager(tmp_path, cleanup):
    """Makes an Alertmanager, which is started unless `late`."""
    def make(late=False, **options):
        made = cleanup.push(Alertmanager(tmp_path / "alertmanager", **options))
        return made if late else made.start()
    return make


@pytest.fixture
def node(tmp_path, cleanup):
    def start(url, host="node1", **settings):
        return cleanup.enter_context(Node(tmp_path / host, url, host, **settings))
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


def test_an_alert_is_posted_at_once_and_then_resolved(alertmanager, node):
    server = alertmanager()
    host = node(server.url, period=3600)
    host.stall("resnet", job_id=42, path="/srv/runs/resnet", step=7)
    (alert,) = server.wait_alerts({"run": "resnet"})
    assert alert["labels"] == {"alertname": "mltrain_stall", "severity": "failure", "job_id": "42",
                               "instance": "node1", "run": "resnet", "owner": "alice"}
    assert alert["annotations"] == {"message": "resnet: no progress", "step": "7",
                                    "path": "/srv/runs/resnet"}
    server.wait_told("firing", ("default", "resnet"))
    host.recover("resnet")
    server.wait_told("resolved", ("default", "resnet"))
    host.wait_health(open=0, queued=0, sent=2, dropped=0, reachable=1)
    assert not host.log()


def test_any_text_arrives(alertmanager, node):
    server = alertmanager()
    node(server.url).stall('a"b\\é\udcff', message="\x1b" + "é" * 2000, **{"bad name": 1})
    (alert,) = server.wait_alerts({"run": 'a"b\\é\\xff'})
    assert alert["annotations"] == {"message": "\\x1b" + "é" * 508 + "..."}


def test_a_change_of_labels_leaves_one_alert(alertmanager, node):
    server = alertmanager()
    host = node(server.url, period=3600)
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
    host = node(server.url, period=60)
    for number in range(500):
        host.stall(f"job{number}")
    wait_for(lambda: any(len(each["alerts"]) == 500 for each in server.notifications()))
    assert len({each["groupKey"] for each in server.notifications()}) == 1
    for number in range(500):
        host.recover(f"job{number}")
    server.wait_alerts()
    host.wait_health(open=0, queued=0, sent=1000)


def test_a_restart_of_the_node_pages_nobody_again(alertmanager, node):
    server = alertmanager(owners=["alice"])
    host, other = node(server.url, 'no"de1'), node(server.url, "node2")
    runs = ("unchanged", "described", "moved", "ends")
    for run in runs:
        host.stall(run, job_id=1, step=7)
    other.stall("ends")
    server.wait_told("firing", *(("alice", run) for run in runs))
    host.restart(*runs)
    host.stall("described", job_id=1, message="still no progress")
    host.stall("moved", job_id=2)
    host.recover("ends")
    host.wait_health(open=3, queued=0)
    unchanged, described, *_ = server.wait_alerts(
        {"run": "unchanged", "job_id": "1"}, {"run": "described", "job_id": "1"},
        {"run": "moved", "job_id": "2"}, {"run": "ends", "instance": "node2"})
    assert unchanged["annotations"] == {"message": "unchanged: no progress", "step": "7"}
    assert described["annotations"] == {"message": "still no progress"}
    wait_for(lambda: server.alerts() and all(
        alert["endsAt"] > unchanged["endsAt"] for alert in server.alerts()), "a repeat of each")
    assert {receiver for receiver, _ in server.told()} == {"alice"}
    host.recover("unchanged")
    server.wait_told("resolved", ("alice", "unchanged"))


@pytest.mark.parametrize("rule", ["", "limit_except POST { deny all; }"])
def test_a_restored_alert_that_cannot_be_found_is_still_posted(rule, alertmanager, proxy, node):
    server = alertmanager()
    host = node(proxy(server, rule))
    host.restart("job")
    (alert,) = server.wait_alerts({"run": "job"})
    assert "owner" not in alert["labels"]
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
        host = node(f"http://127.0.0.1:{hung.getsockname()[1]}", timeout=3600, grace=0.1)
        with hung.accept()[0]:
            host.stall("job")
            host.stop()
    assert "stopping with 1 changes of alerts not delivered" in host.log()


def test_failures_are_the_last_to_be_dropped(alertmanager, node):
    server = alertmanager(late=True)
    host = node(server.url, max_alerts=2)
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
    good = {"ca_cert": ours.ca_cert, "client_cert": ours.client_cert,
            "client_key": ours.client_key, "basic_auth_file": right}
    cases = {"good": good, "distrusts": {**good, "ca_cert": theirs.ca_cert},
             "anonymous": {"ca_cert": ours.ca_cert, "basic_auth_file": right},
             "stale": {**good, "basic_auth_file": wrong}}
    hosts = {name: node(server.url, name, **settings) for name, settings in cases.items()}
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
        host = node(url, name, token_file=path)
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
