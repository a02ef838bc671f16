"""Runs that are spread over several directories, or that log the same tags in several formats."""
import json
import os
import time

from daemons import DATA, block, watch
from events import EventFile
from test_formats import WHOLE, history, run_file

RUN = "mlruns/1/" + "ab" * 16


def rows_of(done, kind):
    return [row for row in map(json.loads, done.stdout.splitlines()) if row["kind"] == kind]


def points_of(done):
    return [(row["tag"], row["step"], row["value"]) for row in rows_of(done, "scalar")]


def test_recorded_mlflow_runs(mltrain):
    done = mltrain("export", "--strict", DATA / "logged-mlflow")
    runs = {row["run"][-32:-28]: row for row in rows_of(done, "run")}
    assert {name: run["state"] for name, run in runs.items() if name != "de2d"} == {
        "2757": "finished", "a039": "failed"}
    assert runs["de2d"]["state"] in ("running", "quiet") and runs["de2d"]["step"] == 50
    assert {(row["run"], row["tag"]) for row in rows_of(done, "scalar")} == {
        (run["run"], tag) for run in runs.values() for tag in ("loss", "no step", "val/acc")}


def test_mlflow_lines_system_readings_and_deletion(runs, mltrain):
    (runs / RUN / "metrics/system").mkdir(parents=True)
    (runs / RUN / "meta.yaml").write_text("run_id: ab\nstatus: 5\n")
    (runs / RUN / "metrics/system/cpu").write_text("1000 5 0\n")
    (runs / RUN / "metrics/loss").write_text("1000 2\r\n\n2000 0,5 1\n3000 nan 7 iris 1f\n")
    done = mltrain("export", runs)
    assert points_of(done) == [("loss", 0, 2), ("loss", 7, "nan")]
    assert '"2000 0,5 1" is not' in done.stderr
    assert [(row["run"], row["state"]) for row in rows_of(done, "run")] == [(RUN, "stopped")]
    (runs / RUN / "meta.yaml").write_text("lifecycle_stage: deleted\nrun_id: ab\nstatus: 3\n")
    assert "holds no run" in mltrain("export", runs, status=1).stderr


def test_explain_says_that_the_sqlite_store_is_not_read(runs, mltrain):
    (runs / "mlflow.db").write_bytes(b"SQLite format 3\0")
    assert "mlflow.db: left: MLflow's SQLite store is not read" in mltrain("explain", runs).stdout


def log_twice(directory):
    events = EventFile(directory)
    for step in 1, 2:
        events.log(step, loss=step)
    (directory / "history.csv").write_text("step,loss,lr\n1,1,8\n2,2,9\n")
    return events


def test_a_tag_in_two_formats_is_not_doubled(runs, mltrain, collectd):
    log_twice(runs / "job")
    assert points_of(mltrain("export", runs)) == [
        ("loss", 1, 1), ("loss", 2, 2), ("lr", 1, 8), ("lr", 2, 9)]
    daemon = collectd(watch(runs, 'Points "all"'), csv=True)
    assert daemon.wait_points("mltrain_scalar-job/gauge-lr", 2) == [8, 9]
    assert daemon.wait_points("mltrain_scalar-job/gauge-loss", 2) == [1, 2]


def test_a_format_takes_over_from_one_that_was_abandoned(runs, mltrain):
    os.utime(log_twice(runs).path, (time.time() - 3600,) * 2)
    with open(runs / "history.csv", "a") as table:
        table.write("3,3,\n")
    assert [step for tag, step, _ in points_of(mltrain("export", runs)) if tag == "loss"] == [
        1, 2, 3]


def test_a_run_that_was_copied_slowly_has_no_step_time(runs, mltrain):
    (runs / "checkpoint-10").mkdir()
    for step, path in (10, "checkpoint-10/trainer_state.json"), (20, "trainer_state.json"):
        rows = [{"step": logged, "loss": 1} for logged in range(10, step + 1, 10)]
        (runs / path).write_text(json.dumps({"global_step": step, "log_history": rows}))
        os.utime(runs / path, (1798266000 + step,) * 2)
    assert [run["step_time"] for run in rows_of(mltrain("export", runs), "run")] == [None]


def test_the_silence_of_wandb_raises_no_alert(runs, collectd):
    for job in "tracked", "plain":
        (runs / job).mkdir()
    daemon = collectd(watch(runs, block("Alert", "quiet", "Enabled true", "After 0.5")))
    daemon.wait_polls()
    (runs / "tracked/run-a.wandb").write_bytes(run_file(history(0, loss=1), history(1, loss=1)))
    daemon.wait_value("mltrain_run-tracked/count-step", 1)
    (runs / "plain/metrics.csv").write_text("step,loss\n0,1\n1,1\n")
    daemon.wait_alert("quiet", "WARNING")
    daemon.wait_polls()
    assert [alert.run for alert in daemon.alerts()] == ["plain"]


def test_checkpoints_above_the_logs_that_they_belong_to(runs, mltrain):
    EventFile(runs / "j/tensorboard").log(300, loss=2)
    (runs / "j/latest.pt").write_bytes(WHOLE.read_bytes())
    (saved,) = rows_of(mltrain("export", runs), "checkpoint")
    assert (saved["run"], saved["metrics"]) == ("j/tensorboard", {"loss": 2})
