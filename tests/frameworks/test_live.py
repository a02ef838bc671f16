"""Real jobs, watched while they run, through real collectd."""
import json
import os
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from daemons import SOURCE, wait_for

JOBS = Path(__file__).resolve().parent / "jobs"
HOOKED = ["-m", "mltrain_hook", "--interval", "0.2", "--logdir"]
START_S = 120


@pytest.fixture
def job(cleanup):
    def start(framework, *arguments):
        process = cleanup.enter_context(subprocess.Popen(
            [os.environ[f"MLTRAIN_{framework}_PYTHON"], *arguments], text=True, bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": str(SOURCE / "contrib/hook")}))
        cleanup.callback(process.kill)
        return process
    return start


def marked_line(script, mark):
    return next((number, line) for number, line in enumerate(script.read_text().splitlines(), 1)
                if line.endswith(mark))


def wait_stored(carbon, metric, wanted):
    wait_for(lambda: carbon.values(f"collector.{metric}")[-1:] == [approx(wanted)], metric, START_S)


def test_keras_job_reaches_graphite_epoch_by_epoch(collectd, carbon, runs, job):
    daemon = collectd(f'Directory "{runs}"', carbon.writer())
    keras = job("TF", JOBS / "keras_fit.py", runs / "fit")
    for epoch in range(3):
        logs = json.loads(keras.stdout.readline())
        wait_stored(carbon, "mltrain_scalar-fit__train.gauge-epoch_loss", logs["loss"])
        wait_stored(carbon, "mltrain_scalar-fit__validation.gauge-epoch_loss", logs["val_loss"])
        wait_stored(carbon, "mltrain_checkpoint-fit.gauge-latest_val_loss", logs["val_loss"])
        daemon.wait_value("mltrain_checkpoint-fit/count-kept", epoch + 1)
        daemon.wait_value("mltrain_run-fit__train/count-step", epoch)
        print(file=keras.stdin)
    assert keras.wait(START_S) == 0
    assert daemon.value("mltrain_graph-fit__train/bool-conceptual_graph_keras") == 1
    assert daemon.value("mltrain_run-fit__train/count-tags_histograms") == 2
    assert daemon.alerts() == []


def test_pytorch_job_reaches_influxdb(collectd, influx, runs, job):
    daemon = collectd(f'<Directory "{runs}">\nPoints "all"\n</Directory>', influx.writer())
    torch = job("TORCH", JOBS / "torch_train.py", runs / "fit")

    def stored():
        found = influx.query("SELECT value FROM mltrain_scalar_value "
                             "WHERE instance = 'fit' AND type_instance = 'train__loss'")
        return [value for series in found for _, value in series["values"]]
    for steps in 20, 40, 60:
        loss = float(torch.stdout.readline())
        wait_for(lambda: len(stored()) == steps, f"{steps} points")
        assert stored()[-1] == approx(loss)
        if steps < 60:
            print(file=torch.stdin)
    daemon.wait_value("mltrain_histogram-fit/count-weight", 4)
    assert daemon.alerts() == []


def test_pytorch_job_that_hangs_under_the_hook_is_named_by_its_line(collectd, runs, job):
    daemon = collectd(f'<Directory "{runs}">\n<Alert "stall">\nAfter 1\n</Alert>\n</Directory>')
    script = JOBS / "torch_train.py"
    torch = job("TORCH", *HOOKED, runs / "fit", script, runs / "fit")
    number, _ = marked_line(script, "# HANGS")
    alert = daemon.wait_alert("stall", "FAILURE", START_S)
    assert f"torch_train.py:{number} in next_batch" in alert.message
    torch.communicate("\n\n", START_S)
    daemon.wait_value("mltrain_run-fit/bool-finished", 1)
    daemon.wait_alert("stall", "OKAY")


def test_tensorflow_sampler_reaches_graphite(collectd, carbon, runs, job):
    collectd(f'Directory "{runs}"', carbon.writer())
    job("TF", *HOOKED, runs / "fit", JOBS / "tf_nan.py", runs / "fit")
    wait_stored(carbon, "mltrain_sampler-fit.count-__job__save", 3)
    wait_stored(carbon, "mltrain_sampler-fit.bucket-__job__save_0p5_0p65", 2)
    wait_stored(carbon, "mltrain_sampler-fit.gauge-__job__save_sum", 13.1)


def test_tensorflows_own_servicer_answers_from_what_we_relay(collectd, runs, job):
    servicer, script = job("TF", JOBS / "tf_listener.py"), JOBS / "tf_nan.py"
    daemon = collectd(f'Directory "{runs}"\n<Sink "tf">\n'
                      f'Address "grpc://127.0.0.1:{int(servicer.stdout.readline())}"\n</Sink>')
    job("TF", *HOOKED, runs / "fit", script, runs / "fit")
    daemon.wait_value("mltrain-sink-tf/count-sent", 1, START_S)

    def query(*words):
        print(json.dumps(words), file=servicer.stdin)
        return json.loads(servicer.stdout.readline())
    number, line = marked_line(script, "# BORN")
    born = [str(script), number, "train_step"]
    assert (query("call_types"), query("call_keys")) == ([1], ["train_step"])
    assert born in query("origin_stack")[0]
    assert born in query("op_traceback", "Log")
    assert query("source_file_line", str(script), number) == line
    assert f"Log at tf_nan.py:{number}" in daemon.alerts("nonfinite")[0].message.replace(
        f"{JOBS}/", "")
