"""bool-alert_NAME is 1 while the alert is open, and then 0 once."""
import shutil

import pytest

from daemons import block, wait_for, watch
from events import EventFile

STALL = "mltrain_run-job/bool-alert_stall"


@pytest.fixture
def stalled(collectd, runs, trainer):
    """Starts a collectd with these options, and gives it a job that stalls."""
    def start(*options):
        daemon = collectd(watch(runs, block("Alert", "stall", "After 0.5", "Factor 1"), *options),
                          csv=True)
        job = EventFile(runs / "job", trainer())
        job.log(1, loss=1)
        job.log(2, loss=1)
        assert daemon.wait_points(STALL, 3)[:3] == [1, 1, 1]
        return daemon, job
    return start


def values_of(daemon):
    return [value for _, value in daemon.points(STALL)]


def assert_ends_with_one_zero(daemon):
    wait_for(lambda: 0 in values_of(daemon), "the 0")
    daemon.wait_polls()
    values = values_of(daemon)
    assert values[values.index(0):] == [0]


@pytest.mark.parametrize("options", [(), ('Detail "brief"', "Refresh 3600")], ids=["full", "brief"])
def test_the_series_ends_with_its_run(stalled, runs, options):
    daemon, _ = stalled(*options)
    assert {name for name in daemon.series() if "alert_" in name} == {STALL}
    shutil.rmtree(runs / "job")
    assert_ends_with_one_zero(daemon)


def test_progress_gives_a_zero(stalled):
    daemon, job = stalled()
    job.log(3, loss=1)
    wait_for(lambda: 0 in values_of(daemon), "the 0")


def test_an_alert_stays_at_one_across_a_restart(stalled):
    daemon, _ = stalled()
    daemon.stop()
    before = len(values_of(daemon))
    daemon.start()
    assert set(daemon.wait_points(STALL, before + 3)) == {1}


def test_an_alert_that_ends_in_the_first_poll_gets_its_zero(stalled):
    daemon, _ = stalled()
    daemon.stop()
    daemon.config.write_text(daemon.config.read_text().replace("Factor 1", "Enabled false"))
    daemon.start()
    assert_ends_with_one_zero(daemon)
