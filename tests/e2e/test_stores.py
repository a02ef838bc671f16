"""Values reach real stores, whole and in order."""
import math
import time

import pytest

from daemons import block, fetch, free_port, listens, wait_for, watch
from events import EventFile

LOSS = "mltrain_scalar-job/gauge-loss"
OTHER = "mltrain_scalar-job/gauge-other"


def chain(name, rule):
    return f"""LoadPlugin match_regex
LoadPlugin match_timediff
LoadPlugin target_set
<Chain "{name}">
{rule}
</Chain>
"""


def for_tag(tag, target):
    return f'<Rule>\n<Match "regex">\nTypeInstance "^{tag}$"\n</Match>\n{target}\n</Rule>'


def test_live_values_reach_graphite_and_influxdb(runs, carbon, influx, collectd):
    collectd(f'Directory "{runs}"', carbon.writer() + influx.writer())
    job = EventFile(runs / "resnet/lr3")
    for step, loss in [(1, 2.5), (2, -0.125)]:
        job.log(step, **{"train/loss": loss})
        for plugin, kind, name, wanted in [("scalar", "gauge", "train__loss", loss),
                                           ("run", "count", "step", step)]:
            metric = f"collector.mltrain_{plugin}-resnet__lr3.{kind}-{name}"
            wait_for(lambda: carbon.values(metric)[-1:] == [wanted], metric)
            wait_for(lambda: influx.values(f"mltrain_{plugin}_value", instance="resnet__lr3",
                                           type=kind, type_instance=name)[-1:] == [wanted], name)


def test_100000_points_all_reach_influxdb_in_order(runs, influx, collectd):
    job, start, count = EventFile(runs / "job"), time.time() - 600, 10000
    for step in range(count):
        job.log(step, start + step / 100, **dict.fromkeys("abcdefghij", step))
    daemon = collectd("MaxValuesPerSecond 20000\n" + watch(runs, 'Points "all"'),
                      "WriteThreads 5\n" + influx.writer(), interval=1)
    daemon.wait_value("mltrain_scalar-job/gauge-j", count - 1, timeout=180)
    for tag in "jihgfedcba":
        wait_for(lambda: len(influx.values("mltrain_scalar_value", type_instance=tag)) >= count,
                 f"every point of {tag}")
        assert influx.values("mltrain_scalar_value", type_instance=tag) == list(range(count))
    (first,) = influx.query("SELECT first(value) FROM mltrain_scalar_value")[0]["values"]
    assert first[0] / 1e9 == pytest.approx(start, abs=1e-4)
    assert "Value too old" not in daemon.log()


CHAINS = {
    "no chain": ("", OTHER),
    "named writers": (chain("PostCache", block("Target", "write", 'Plugin "csv" "mltrain"')),
                      OTHER),
    "one tag dropped": (chain("PreCache", for_tag("other", 'Target "stop"')), None),
    "one tag renamed": (chain("PreCache", for_tag(
        "other", '<Target "set">\nTypeInstance "new"\n</Target>')), "mltrain_scalar-job/gauge-new"),
    "plugin renamed": (chain("PreCache", for_tag(
        "other", '<Target "set">\nPlugin "training"\n</Target>')), "training-job/gauge-other"),
}


@pytest.mark.parametrize("case", CHAINS)
def test_points_keep_their_order_under_a_filter_chain(case, runs, collectd):
    extra, other = CHAINS[case]
    job, start, count = EventFile(runs / "job"), time.time() - 600, 2500
    for step in range(count):
        job.log(step, start + step / 100, loss=step, other=step + count)
    daemon = collectd(watch(runs, 'Points "all"'), extra, csv=True, interval=1)
    assert daemon.wait_points(LOSS, count) == list(range(count))
    if other:
        assert daemon.wait_points(other, count) == list(range(count, 2 * count))
    assert "Value too old" not in daemon.log()


def test_points_written_past_our_callback_all_arrive_and_reach_the_cache_in_order(runs, collectd):
    EventFile(runs / "job").log_many(range(3000), time.time() - 600, spacing=0.01)
    daemon = collectd(watch(runs, 'Points "all"'),
                      chain("PostCache", block("Target", "write", 'Plugin "csv"')),
                      csv=True, interval=1)
    daemon.wait_points(LOSS, 3000)
    assert [value for _, value in sorted(daemon.points(LOSS))] == list(range(3000))
    assert "Value too old" not in daemon.log()


def test_a_series_that_a_chain_stops_dropping_is_whole_and_regains_its_order(runs, collectd):
    job = EventFile(runs / "job")
    job.log_many(range(1000), time.time() - 3000)
    job.log_many(range(1000, 3000), time.time() - 60)
    rule = '<Rule>\n<Match "timediff">\nPast 1000\n</Match>\nTarget "stop"\n</Rule>'
    daemon = collectd(watch(runs, 'Points "all"'), chain("PreCache", rule), csv=True)
    assert sorted(daemon.wait_points(LOSS, 2000)) == list(range(1000, 3000))
    job.log_many(range(3000, 5000), time.time() - 30)
    assert daemon.wait_points(LOSS, 4000)[2000:] == list(range(3000, 5000))


def test_a_chain_that_drops_all_our_values_stops_no_alert(runs, collectd):
    job = EventFile(runs / "job")
    job.log_many(range(3000), time.time() - 600)
    daemon = collectd(watch(runs, 'Points "all"'), chain("PreCache", 'Target "stop"'))
    wait_for(lambda: job.log(3000, loss=math.nan) or daemon.alerts("nonfinite"), "the alert")
    assert daemon.stop() < 5


def test_a_restart_neither_repeats_nor_loses_points(runs, collectd):
    job, start = EventFile(runs / "job"), time.time() - 600
    job.log_many(range(4000), start)
    daemon = collectd("MaxValuesPerSecond 3000\n" + watch(runs, 'Points "all"'), csv=True)
    daemon.wait_points(LOSS, 100)
    daemon.stop()
    job.log_many(range(4000, 4100), start)
    daemon.start()
    daemon.wait_value(LOSS, 4099)
    assert daemon.wait_points(LOSS, 4100) == list(range(4100))


def test_points_with_one_wall_time_all_arrive(runs, influx, collectd):
    EventFile(runs / "job").log_many(range(200), time.time() - 60, spacing=0)
    daemon = collectd(watch(runs, 'Points "all"'), influx.writer(), interval=1)
    wait_for(lambda: influx.values("mltrain_scalar_value", instance="job") == list(range(200)))
    assert "Value too old" not in daemon.log()


def test_latest_gives_the_newest_value_on_the_collectors_clock(runs, collectd):
    began = time.time()
    EventFile(runs / "job").log_many(range(100), began - 600)
    daemon = collectd(watch(runs), csv=True)
    assert set(daemon.wait_points(LOSS, 3)) == {99}
    assert all(began <= when <= time.time() + 0.001 for when, _ in daemon.points(LOSS))


def test_prometheus_serves_the_values(runs, collectd):
    port = free_port()
    EventFile(runs / "job").log(7, loss=0.25)
    collectd(watch(runs), "LoadPlugin write_prometheus\n<Plugin write_prometheus>\n"
             f'Host "127.0.0.1"\nPort "{port}"\n</Plugin>')
    wait_for(lambda: listens(port), "write_prometheus")
    for line in ('collectd_mltrain_scalar_gauge{mltrain_scalar="job",type="loss",'
                 'instance="collector"} 0.25 ',
                 'collectd_mltrain_run_count{mltrain_run="job",type="step",'
                 'instance="collector"} 7 '):
        wait_for(lambda: line in fetch(port, "/metrics"), line)
