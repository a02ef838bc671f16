"""What happens in a run's directory after its training: evaluation, reruns, ends told late."""
import json
import os
import shutil
import socket
import time

from daemons import block, fetch, free_port, listens, wait_for, watch
from events import EventFile
from faults import Log, Mount, collect_all, expect
from jobs import HuggingFace


def save_at(job, step, age):
    job.save(step, loss=1 / step)
    for path in (job.path(step), *job.path(step).iterdir()):
        os.utime(path, (time.time() - age,) * 2)


def snapshot(directory, pid, **keys):
    directory.mkdir(exist_ok=True)
    draft = directory / ".draft"
    draft.write_text(json.dumps({"version": 1, "time": time.time(), **keys}))
    draft.rename(directory / f"mltrain.{socket.gethostname()}.{pid}.json")


def top_run(mltrain, directory):
    run = next(run for run in json.loads(mltrain("runs", directory, "--json").stdout)
               if run["run"] == ".")
    return run["state"], run["step"]


def test_evaluating_an_old_checkpoint_is_no_resume(collectd, runs):
    job = HuggingFace(runs / "job")
    save_at(job, 500, 20)
    save_at(job, 1000, 10)
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_run-job/bool-finished", 1)
    before = daemon.value("mltrain_checkpoint-job/bytes-kept")
    (job.path(500) / "eval.txt").write_text("ok")
    daemon.wait_value("mltrain_checkpoint-job/bytes-kept", before + 2)
    assert [daemon.value(f"mltrain_run-job/{name}")
            for name in ("bool-finished", "count-step", "count-restarts")] == [1, 1000, 0]


def test_a_rerun_into_the_same_directory_shows_the_new_run(mltrain, runs):
    save_at(HuggingFace(runs), 1000, 86400)
    save_at(HuggingFace(runs), 100, 10)
    assert top_run(mltrain, runs) == ("running", 100)


def test_evaluation_by_the_same_process_leaves_a_job_finished(mltrain, runs):
    began = time.time() - 200
    training = EventFile(runs, opened=began)
    training.log(10, began + 10, **{"train/loss": 1, "train/total_flos": 10})
    EventFile(runs, opened=began + 100).log(10, began + 100, **{"eval/loss": 1})
    assert top_run(mltrain, runs) == ("finished", 10)


def test_a_job_known_by_its_checkpoints_may_be_silent_between_them(mltrain, runs, trainer):
    job = HuggingFace(runs)
    for number in range(4):
        save_at(job, 100 * (number + 1), 60 * (35 + 45 * (3 - number)))
    snapshot(runs, trainer().pid)
    assert top_run(mltrain, runs) == ("running", 400)


def test_a_job_with_only_the_hook_is_watched_until_it_ends(collectd, runs, trainer):
    pid, began = trainer().pid, time.monotonic()
    snapshot(runs / "job", pid)
    daemon = collectd(watch(runs, "RetireAfter 2"))
    wait_for(lambda: snapshot(runs / "job", pid) or time.monotonic() > began + 3)
    snapshot(runs / "job", pid, state="failed", exception={"text": "MemoryError: full"})
    assert "MemoryError: full" in daemon.wait_alert("failed", "FAILURE").message


def test_nan_in_events_is_not_told_again_from_the_state_file(collectd, runs):
    job = HuggingFace(runs / "job")
    job.save(1, loss=1)
    events = EventFile(runs / "job/logs")
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_run-job/count-step", 1)
    for step in range(2, 9):
        events.log(step, loss=float("nan" if step == 3 else 1))
    daemon.wait_alert("nonfinite", "OKAY")
    job.history.append({"step": 3, "loss": float("nan")})
    job.save(8, loss=1)
    daemon.wait_value("mltrain_run-job/count-nonfinite", 1)
    daemon.wait_polls()
    assert [alert.severity for alert in daemon.alerts()] == ["WARNING", "OKAY"]


def test_prometheus_forgets_a_retired_run(collectd, runs):
    port = free_port()
    EventFile(runs / "job").log(1, loss=1)
    collectd(watch(runs), interval=0.05, after="LoadPlugin threshold\nLoadPlugin write_prometheus\n"
             f'<Plugin write_prometheus>\nHost "127.0.0.1"\nPort "{port}"\n</Plugin>')
    wait_for(lambda: listens(port) and '"job"' in fetch(port, "/metrics"), "the run")
    shutil.rmtree(runs / "job")
    wait_for(lambda: '"job"' not in fetch(port, "/metrics"), "the run to go")


def test_a_root_that_vanishes_is_blindness(collectd, runs):
    daemon = collectd(watch(runs, block("Alert", "blind", "After 0.2")))
    daemon.wait_polls(1)
    runs.rmdir()
    assert "No such file" in daemon.wait_alert("blind", "WARNING").message
    runs.mkdir()
    daemon.wait_alert("blind", "OKAY")


def test_a_hang_is_told_while_blind_stands_for_a_limit(collectd, tmp_path, runs):
    mount = Mount(tmp_path)
    Log(runs / "a")
    (runs / "too/deep").mkdir(parents=True)
    daemon = collect_all(collectd, runs, "MaxDepth 1", block("Alert", "blind", "After 1"),
                         **mount.shim)
    expect(daemon, [1, 2, 3])
    assert "MaxDepth" in daemon.wait_alert("blind", "WARNING").message
    mount.hang(runs)
    wait_for(lambda: "hung" in daemon.alerts("blind")[-1].message, "the second alert")
    mount.heal()
    assert len(daemon.alerts("blind")) == 2
