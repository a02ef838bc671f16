"""The man pages name every option, series, alert and flag that the product has."""
import os
import pwd
import re
import subprocess

import pytest

from daemons import DATA, SOURCE, copy_case, wait_for
from listener import Listener


def page(name):
    return (SOURCE / "docs" / name).read_text().replace("\\-", "-")


def documented_series():
    """A pattern for each type-instance in the manual, by plugin."""
    section = page("collectd-mltrain.5").split(".SH SERIES")[1].split(".SH STATES")[0]
    return {part.split()[0]: [re.sub("[A-Z]+", ".+", name)
                              for line in re.findall(r"^\.B (.*)", part, re.M)
                              for name in line.split()]
            for part in section.split(".SS ")[1:]}


def undocumented(series):
    patterns = documented_series()
    return {(plugin, name) for plugin, name in
            (re.match(r"(\w+)[^/]*/(.*)", one).groups() for one in series)
            if not any(re.fullmatch(pattern, name) for pattern in patterns.get(plugin, []))}


def test_every_option_is_described():
    source = (SOURCE / "src/plugin/options.c").read_text()
    options = set(re.findall(r'\{\s*"([A-Z]\w+)",\s*(?:mlt_)?read_', source))
    assert {"Directory", "After", "MaxQueue"} <= options
    assert options - set(re.findall(r"\\fB<?(\w+)", page("collectd-mltrain.5"))) == set()


def test_every_alert_is_described():
    source = (SOURCE / "src/config/directory.c").read_text()
    alerts = re.findall(r'"(\w+)"', re.search(r"names\[MLT_ALERTS\] = \{(.*?)\}", source, re.S)[1])
    assert "stall" in alerts
    assert re.findall(r"^\\fB(\w+)\\fP \((?:WARN|FAIL)", page("collectd-mltrain.5"), re.M) == alerts


def test_every_series_of_the_recorded_runs_is_described(mltrain):
    series = [line.split()[1].split("/", 1)[1]
              for line in mltrain("values", DATA).stdout.splitlines()]
    assert undocumented(series) == set()
    plugins = {name.split("-")[0] for name in series}
    assert plugins == documented_series().keys() - {"Names", "mltrain_traceback"}


def test_every_series_of_the_relay_is_described(collectd, runs):
    copy_case("debug-full-health", runs / "nan")
    with Listener() as listener:
        daemon = collectd(f'Directory "{runs}"\n<Sink "a">\nAddress "{listener.address}"\n</Sink>')
        wait_for(lambda: {"mltrain-sink-a/bool-reachable", "mltrain_traceback-nan/count-nonfinite"}
                 <= daemon.series())
        assert undocumented(daemon.series()) == set()


def test_every_command_and_flag_is_described(mltrain):
    usage = mltrain("--help").stdout
    words = set(re.findall(r"--[a-z-]+", usage) + re.findall(r"^  ([a-z]+) ", usage, re.M))
    assert {"runs", "--json"} <= words
    assert words - set(re.findall(r"[a-z-]+", " ".join(
        re.findall(r"^\.B[IR]? (.*)", page("mltrain.1"), re.M)))) == set()


@pytest.mark.parametrize("name", ["mltrain.1", "collectd-mltrain.5"])
def test_page_formats_without_warnings(name):
    done = subprocess.run(["groff", "-man", "-ww", "-z", "-Tutf8", SOURCE / "docs" / name],
                          capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("block", re.findall(r"^\.EX\n(<.*?)^\.EE", page("collectd-mltrain.5"),
                                             re.M | re.S), ids=["directory", "sink"])
def test_example_in_the_manual_loads(collectd, runs, block):
    for named, ours in (("/scratch/*/runs", runs), ("mlmon", pwd.getpwuid(os.getuid()).pw_name),
                        ("debug.example.org", "127.0.0.1"), ("/etc/collectd/ca.pem", __file__)):
        block = block.replace(named, str(ours))
    daemon = collectd(f'Directory "{runs}"\n{block}')
    daemon.wait_polls()
    assert "[error] mltrain" not in daemon.log()
