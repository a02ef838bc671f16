"""Runs are found, named, followed and retired, and each kind of data becomes its series."""
import json
import os
import re
import shutil
import struct
import sys
import time

import pytest

from daemons import block, copy_case, wait_for, watch
from events import EventFile, event, field, scalar

LOSS = "mltrain_scalar-job/gauge-loss"


def test_runs_are_found_later_and_at_any_depth(runs, collectd):
    daemon = collectd(watch(runs))
    daemon.wait_polls(1)
    for loss, (path, name) in enumerate([("a", "a"), ("a/b/c", "a__b__c"), (".", "runs")]):
        EventFile(runs / path, pid=100 + loss).log(1, loss=loss)
        daemon.wait_value(f"mltrain_scalar-{name}/gauge-loss", loss)
    daemon.wait_value("mltrain-runs/count-runs_running", 3)
    shutil.rmtree(runs / "a")
    daemon.wait_value("mltrain-runs/count-runs_running", 1)


def test_a_directory_that_does_not_exist_yet_is_one_warning(runs, collectd):
    daemon = collectd(watch(runs / "later"))
    daemon.wait_polls(directory="later")
    EventFile(runs / "later/job").log(1, loss=3)
    daemon.wait_value(LOSS, 3)
    assert len(re.findall(r"\[warning\].*later.*no such directory", daemon.log())) == 1


def test_wildcards_are_expanded_again(runs, collectd):
    EventFile(runs / "ann/logs/job").log(1, loss=1)
    EventFile(runs / "ann/other/job").log(1, loss=9)
    daemon = collectd(watch(f"{runs}/*/logs"))
    daemon.wait_value("mltrain_scalar-ann__logs__job/gauge-loss", 1)
    EventFile(runs / "bob/logs/job").log(1, loss=2)
    daemon.wait_value("mltrain_scalar-bob__logs__job/gauge-loss", 2)
    assert daemon.instances() == {"ann__logs__job", "bob__logs__job"}


def test_every_live_file_of_a_directory_is_followed(runs, collectd):
    older = EventFile(runs / "job", pid=1001, opened=time.time() - 60)
    newer = EventFile(runs / "job", pid=1002)
    daemon = collectd(watch(runs))
    for step in (1, 2):
        newer.log(step, accuracy=step)
        daemon.wait_value("mltrain_scalar-job/gauge-accuracy", step)
        older.log(100 * step, loss=step)
        daemon.wait_value(LOSS, step)
    assert daemon.value("mltrain_run-job/count-restarts") == 0


def test_a_half_written_record_waits_and_a_damaged_one_is_skipped(runs, collectd):
    job = EventFile(runs / "job")
    job.log(1, loss=1)
    daemon = collectd(watch(runs, 'Points "all"'), csv=True)
    whole = scalar("loss", 2, 2)
    for piece in (whole[:5], whole[5:-1]):
        job.append(piece)
        daemon.wait_polls(2)
        assert daemon.wait_points(LOSS, 1) == [1]
    job.append(whole[-1:])
    assert daemon.wait_points(LOSS, 2) == [1, 2]
    assert daemon.value("mltrain-runs/count-damaged_records") == 0

    job.append(scalar("loss", 3, 3).replace(struct.pack("<f", 3), struct.pack("<f", 6)))
    job.log(4, loss=4)
    assert daemon.wait_points(LOSS, 3) == [1, 2, 4]
    daemon.wait_value("mltrain-runs/count-damaged_records", 1)
    assert daemon.log().count("checksum") == 1


def test_two_runs_never_share_a_name(tmp_path, collectd):
    paths = ["a/runs/job", "a/runs/runs/job", "b/runs/job", "c/runs/job", "a/runs/x/y",
             "a/runs/x__y", "a/runs/x.y", "a/runs/" + "n" * 99 + "1" + "n" * 99,
             "a/runs/" + "n" * 99 + "2" + "n" * 99]
    for loss, path in enumerate(paths):
        EventFile(tmp_path / path).log(1, loss=loss)
    daemon = collectd("".join(watch(tmp_path / top / "runs") for top in "abc"))
    wait_for(lambda: len(daemon.instances()) == len(paths), "a name for each run")
    losses = {name: daemon.value(f"mltrain_scalar-{name}/gauge-loss")
              for name in daemon.instances()}
    assert sorted(losses.values()) == list(range(len(paths)))
    assert (losses["job"], losses["runs__job"]) == (0, 2)
    assert all(re.fullmatch(r"[\w-]{1,60}", name, re.ASCII) for name in losses)
    wait_for(lambda: len(daemon.instances("mltrain")) >= 3, "each Directory's health")


def test_a_silent_run_retires_and_wakes_without_repeating(runs, collectd):
    job = EventFile(runs / "job")
    daemon = collectd(watch(runs, "RetireAfter 0.5", "Interval 0.02", 'Points "all"'), csv=True)
    for step in (1, 2):
        job.log(step, loss=step)
        assert daemon.wait_points(LOSS, step) == list(range(1, step + 1))
        daemon.wait_polls(1)
        daemon.wait_value("mltrain-runs/count-runs_retired", 1)
    reports = len(daemon.points("mltrain_run-job/count-step"))
    daemon.wait_polls()
    assert len(daemon.points("mltrain_run-job/count-step")) == reports


@pytest.mark.parametrize("option, read", [("", {"new"}), ("RetireAfter 0", {"new", "old"})])
def test_old_runs_are_read_only_on_request(option, read, runs, collectd):
    then = time.time() - 7200
    old = EventFile(runs / "old", opened=then)
    old.log(1, then, loss=1)
    os.utime(old.path, (then, then))
    EventFile(runs / "new").log(1, loss=1)
    daemon = collectd(watch(runs, option))
    daemon.wait_polls()
    assert daemon.instances() == read


def test_step_time_comes_from_the_events_and_restarts_are_counted(runs, collectd):
    start = time.time() - 600
    daemon = collectd(watch(runs))
    EventFile(runs / "job", opened=start).log_many(range(1, 41), start, spacing=2)
    daemon.wait_values("mltrain_run-job", {
        "count-step": 40, "duration-step": 2, "count-restarts": 0, "percent-goodput": 100,
        "count-tags_scalars": 1, "bool-running": 1, "bool-quiet": 0})
    daemon.wait_values("mltrain_sampler-job", {
        "count-step": 39, "bucket-step_1_10": 39, "gauge-step_p95": 2, "gauge-step_sum": 78})
    assert [name for name in daemon.series() if "/bucket-" in name] == [
        "mltrain_sampler-job/bucket-step_1_10"]

    EventFile(runs / "job", pid=4712, opened=start + 90).log_many(range(31, 51), start + 30, 2)
    daemon.wait_values("mltrain_run-job", {
        "count-step": 50, "count-restarts": 1, "count-redone_steps": 10,
        "percent-goodput": lambda percent: 50 < percent < 90})


def test_histograms(runs, collectd):
    figures = b"".join(field(number, value) for number, value in
                       [(1, 0.0), (2, 4.0), (3, 100.0), (4, 150.0)])
    buckets = field(6, struct.pack("<3d", 1, 2, 4)) + field(7, struct.pack("<3d", 50, 40, 10))
    value = field(1, "weights") + field(5, figures + buckets)
    EventFile(runs / "job").append(event(field(5, field(1, value)), 1))
    daemon = collectd(watch(runs))
    daemon.wait_values("mltrain_histogram-job", {
        "count-weights": 100, "gauge-weights_min": 0, "gauge-weights_max": 4,
        "gauge-weights_mean": 1.5, "gauge-weights_p50": 1, "gauge-weights_p95": 3})
    daemon.wait_value("mltrain_run-job/count-tags_histograms", 1)


def test_graphs(runs, collectd):
    copy_case("events-graph-info", runs / "g")
    daemon = collectd(watch(runs / "g"))
    daemon.wait_value("mltrain_graph-run_graph/bool-run_graph", 1)
    daemon.wait_value("mltrain_graph-conceptual_graph/bool-conceptual_graph_keras", 1)
    daemon.wait_values("mltrain_graph-op_graph_and_profile", {
        "bool-op_graph_full": 1, "bool-profile_full": 1, "bool-conceptual_graph_full": 0,
        "bool-run_graph": 0})
    daemon.wait_polls(directory="g")
    assert not {"no_graph", "wrong_version"} & daemon.instances("mltrain_graph")
    assert daemon.log().count('"v2_graph" has graph metadata of an unknown version') == 1


def test_configured_samplers(runs, collectd):
    job = EventFile(runs / "job")
    job.log_many(range(1, 11), time.time() - 600, spacing=3, tag="load_s")
    daemon = collectd(watch(runs, block("Sampler", "step", "ExponentialBuckets 0.5 2 5"),
                            block("Sampler", "load", 'Tag "load_s"', "Buckets 2 5 10")))
    daemon.wait_values("mltrain_sampler-job", {
        "bucket-step_2_4": 9, "count-load": 10, "gauge-load_sum": 55, "gauge-load_min": 1,
        "gauge-load_max": 10, "gauge-load_p50": 5, "bucket-load_-inf_2": 1, "bucket-load_2_5": 3,
        "bucket-load_5_10": 5, "bucket-load_10_inf": 1})


def test_the_jobs_own_samplers_follow_its_snapshot(runs, collectd):
    (runs / "job").mkdir()
    daemon = collectd(watch(runs))
    for slow in (1, 4):
        (runs / "job/new").write_text(json.dumps({"version": 1, "samplers": [{
            "name": "demo/seconds", "labels": {"phase": "train"}, "num": 1 + slow,
            "sum": 1 + 5 * slow, "min": 1, "max": 5, "bucket_limit": [1, 2, sys.float_info.max],
            "bucket": [0, 1, slow]}]}))
        (runs / "job/new").rename(runs / "job/mltrain.trainer-01.4711.json")
        name = "demo__seconds__train"
        daemon.wait_values("mltrain_sampler-job", {
            f"count-{name}": 1 + slow, f"gauge-{name}_sum": 1 + 5 * slow,
            f"bucket-{name}_1_2": 1, f"bucket-{name}_2_inf": slow})
