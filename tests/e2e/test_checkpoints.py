"""Checkpoints and result rows, as each producer writes them while collectd watches."""
import math
import shutil
import time
import zipfile

import pytest

from daemons import block, copy_case, watch
from events import EventFile
from jobs import HuggingFace, RayTrial, save_tensorflow

SAVES = "mltrain_checkpoint-job"
LOSS = "mltrain_scalar-job/gauge-loss"


def test_hugging_face_saves_half_saves_prunes_and_finishes(runs, collectd):
    job = HuggingFace(runs / "job", max_steps=40)
    daemon = collectd(watch(runs, 'Points "all"'), csv=True)
    first = job.save(10, loss=4, eval_loss=3)
    daemon.wait_values(SAVES, {"count-kept": 1, "count-step": 10, "bytes-latest": first,
                               "gauge-latest_eval_loss": 3})
    job.begin_save(20)
    (job.path(20) / "trainer_state.json").write_text('{"global_step": 20, "log_hi')
    daemon.wait_polls(2)
    daemon.wait_values(SAVES, {"count-kept": 1, "count-step": 10, "bytes-kept": first})
    second = job.save(20, loss=3, eval_loss=1)
    daemon.wait_values(SAVES, {"count-kept": 2, "count-step": 20, "bytes-kept": first + second,
                               "count-best_step": 20})
    daemon.wait_value("mltrain_sampler-job/count-checkpoint", 1)
    third = job.save(30, loss=2, eval_loss=2)
    job.prune(10)
    daemon.wait_values(SAVES, {"count-step": 30, "count-kept": 2, "bytes-kept": second + third,
                               "count-best_step": 20, "gauge-best_eval_loss": 1,
                               "gauge-latest_eval_loss": 2, "duration-interval": lambda s: s > 0})
    assert daemon.value("mltrain_run-job/bool-finished") == 0
    job.save(40, loss=1, eval_loss=2)
    daemon.wait_value("mltrain_run-job/bool-finished", 1)
    assert daemon.wait_points(LOSS, 4) == [4, 3, 2, 1]


def test_unsaved_steps_come_from_the_event_files(runs, collectd):
    HuggingFace(runs / "job").save(10, loss=1)
    events = EventFile(runs / "job/runs/Jan01_00-00-00_trainer-01")
    daemon = collectd(watch(runs))
    for step in (10, 17):
        events.log(step, **{"train/loss": 1})
        daemon.wait_value(f"{SAVES}/count-unsaved_steps", step - 10)


def test_a_ray_checkpoint_counts_once_a_row_names_it(runs, collectd):
    trial = RayTrial(runs / "job")
    oldest = trial.save(0)
    trial.report(3, saved=0, loss=2, eval={"f1": 0.5})
    daemon = collectd(watch(runs))
    daemon.wait_values(SAVES, {"count-step": 3, "gauge-latest_eval__f1": 0.5})
    trial.save(1, size=50)
    trial.report(5, loss=1.5)
    daemon.wait_values(SAVES, {"count-unsaved_steps": 2, "count-kept": 1})
    trial.report(6, saved=1, loss=1)
    daemon.wait_values(SAVES, {"count-step": 6, "count-unsaved_steps": 0, "bytes-kept": 150})
    shutil.rmtree(oldest)
    daemon.wait_values(SAVES, {"count-kept": 1, "bytes-kept": 50, "gauge-latest_loss": 1})
    assert daemon.value("mltrain_run-job/duration-step") == 0.25
    assert not [name for name in daemon.series() if "config" in name or "pid" in name]


@pytest.mark.parametrize("producer", ["ray", "tensorflow"])
def test_a_checkpoint_that_appears_long_after_its_rows(producer, runs, collectd):
    daemon = collectd(watch(runs))
    if producer == "ray":
        trial = RayTrial(runs / "job")
        for step in range(1, 2001):
            trial.report(step, saved=0 if step == 5 else None, loss=step)
    else:
        EventFile(runs / "job").log_many(range(1, 2001), time.time() - 60)
    daemon.wait_value(LOSS, 2000)
    daemon.wait_polls(1)
    if producer == "ray":
        trial.save(0)
    else:
        save_tensorflow(runs / "job", 5)
    daemon.wait_values(SAVES, {"count-step": 5, "gauge-latest_loss": 5,
                               "count-unsaved_steps": 1995})


@pytest.mark.parametrize("options, best", [
    ("", 2), ('BestMetric "accuracy" "max"', 3), ('BestMetric "accuracy" "min"', 2),
    ('BestMetric "bleu" "max"\nBestMetric "val_loss" "max"\nBestMetric "accuracy" "max"', 4)])
def test_best_metric_and_never_a_nan(options, best, runs, collectd):
    trial = RayTrial(runs / "job")
    for step, (loss, accuracy) in enumerate([(math.nan, math.nan), (1, 0.5), (2, 0.9), (3, 0.7)]):
        trial.save(step)
        trial.report(step + 1, saved=step, val_loss=loss, accuracy=accuracy)
    collectd(watch(runs, options)).wait_values(
        SAVES, {"count-best_step": best, "gauge-best_val_loss": best - 1})


def test_ray_recopying_is_neither_points_nor_progress(runs, collectd):
    trial = RayTrial(runs / "job")
    trial.save(0)
    for step in (1, 2, 3):
        trial.report(step, saved=0 if step == 3 else None, loss=step)
    daemon = collectd(watch(runs, 'Points "all"'), csv=True)
    daemon.wait_points(LOSS, 3)
    text = trial.results.read_text()
    for length in (0, len(text) // 2, len(text), len(text)):
        trial.results.write_text(text[:length])
        daemon.wait_polls(1)
    silences = daemon.wait_points("mltrain_run-job/duration-silence", 4)
    assert silences == sorted(silences)
    assert set(daemon.wait_points(f"{SAVES}/count-step", 4)) == {3}
    trial.report(4, loss=4)
    daemon.wait_value(LOSS, 4)
    assert daemon.wait_points(LOSS, 4) == [1, 2, 3, 4]
    assert daemon.value("mltrain_run-job/count-restarts") == 0
    assert "[warning] mltrain" not in daemon.log()


def test_lightning_widens_its_csv_and_saves(runs, collectd):
    (runs / "job/checkpoints").mkdir(parents=True)
    (runs / "job/hparams.yaml").write_text("{}\n")
    metrics = runs / "job/metrics.csv"
    metrics.write_bytes(b"epoch,loss,step\r\n0,5,0\r\n0,4,1\r\n")
    daemon = collectd(watch(runs, 'Points "all"'), csv=True)
    daemon.wait_points(LOSS, 2)
    metrics.write_bytes(b"")
    daemon.wait_polls(1)
    metrics.write_bytes(b"acc,epoch,loss,step\r\n,0,5,0\r\n,0,4,1\r\n")
    daemon.wait_polls(2)
    silences = daemon.wait_points("mltrain_run-job/duration-silence", 3)
    assert silences == sorted(silences)
    with open(metrics, "ab") as stream:
        stream.write(b"0.5,0,,1\r\n,1,3,2\r\n")
    daemon.wait_value(LOSS, 3)
    assert daemon.wait_points(LOSS, 3) == [5, 4, 3]
    assert daemon.wait_points("mltrain_scalar-job/gauge-acc", 1) == [0.5]

    with zipfile.ZipFile(runs / "job/checkpoints/epoch=0-step=2.ckpt", "w") as archive:
        archive.writestr("archive/weights", bytes(100))
        archive.fp.flush()
        daemon.wait_value(f"{SAVES}/count-kept", 0)
    daemon.wait_values(SAVES, {"count-kept": 1, "count-step": 2, "gauge-latest_loss": 4,
                               "gauge-latest_acc": 0.5})


def test_keras_files_join_the_validation_of_their_epoch(runs, collectd):
    copy_case("tfckpt-keras", runs / "job")
    collectd(watch(runs)).wait_values(SAVES, {
        "count-kept": 7, "count-best_step": 2, "count-unsaved_steps": 0,
        "gauge-best_val_loss": pytest.approx(0.6129, abs=1e-4)})


@pytest.mark.parametrize("status, state", [("TERMINATED", "finished"), ("ERROR", "failed")])
def test_ray_says_how_a_trial_ended(status, state, runs, collectd):
    trial = RayTrial(runs / "job")
    trial.report(1, loss=1)
    trial.set_status("RUNNING")
    trial.crash()  # error.txt stays after a retry that succeeds
    daemon = collectd(watch(runs))
    daemon.wait_value("mltrain_run-job/bool-running", 1)
    trial.set_status(status)
    daemon.wait_values("mltrain_run-job", {f"bool-{state}": 1, "bool-running": 0})
    daemon.wait_value(f"mltrain-runs/count-runs_{state}", 1)


def test_a_file_that_stays_broken_is_told_once_and_the_last_reading_stands(runs, collectd):
    trial = RayTrial(runs / "job")
    trial.report(1, loss=1)
    trial.set_status("TERMINATED")
    daemon = collectd(watch(runs, "Patience 0.2"))
    daemon.wait_value("mltrain_run-job/bool-finished", 1)
    (state,) = runs.glob("experiment_state-*")
    state.write_text('{"trial_data": [[')
    daemon.wait_log(state.name)
    daemon.wait_polls(5)
    assert daemon.log().count(state.name) == 1
    assert daemon.value("mltrain_run-job/bool-finished") == 1


def test_a_save_left_half_written_alerts(runs, collectd):
    job = HuggingFace(runs / "job")
    job.save(10, loss=1)
    daemon = collectd(watch(runs, block("Alert", "checkpoint", "After 0.3")))
    daemon.wait_value(f"{SAVES}/count-kept", 1)
    job.begin_save(20)
    assert "checkpoint-20" in daemon.wait_alert("checkpoint", "WARNING").message
    job.save(20, loss=1)
    daemon.wait_alert("checkpoint", "OKAY")


def test_recorded_producers(runs, collectd):
    cases = {"tfckpt-saver": (3, 22), "hf-resumed-failed": (2, 20)}
    for case in [*cases, "ray-2.54-train-v2"]:
        copy_case(case, runs / case.replace(".", ""))
    daemon = collectd(watch(runs))
    for case, (kept, step) in cases.items():
        daemon.wait_values(f"mltrain_checkpoint-{case}", {"count-kept": kept, "count-step": step})
    daemon.wait_value("mltrain_checkpoint-ray-254-train-v2/count-kept", 3)
    daemon.wait_polls(1)
    assert daemon.value("mltrain_checkpoint-ray-254-train-v2/count-step") is None
