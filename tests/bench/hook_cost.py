"""Prints what the Python hook costs a busy job, as ratios measured in one run.

Timing two runs cannot resolve so small a cost. So this divides the CPU time of the hook's
thread by that of a pure Python loop running beside it, which wants the interpreter lock all the
time. With --tensorflow the job also has samplers, and the wrapper of get_cell is timed.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib" / "hook"))
import mltrain_hook  # noqa: E402

THREADS = 8
DEPTH = 40
CELLS = 20
STEP_S = 0.01
CALLS_PER_STEP = 10


def at_depth(depth, action):
    return at_depth(depth - 1, action) if depth else action()


def train(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(i * i for i in range(1000))


def wrapper_cost_s(sampler):
    """The time added to one call: the best of interleaved trials, wrapped less plain."""
    wrapped = type(sampler).get_cell
    best = {wrapped: float("inf"), wrapped.__wrapped__: float("inf")}
    for _ in range(15):
        for call in best:
            best[call] = min(best[call], timeit.timeit(lambda: call(sampler, "0"), number=10000))
    return (best[wrapped] - best[wrapped.__wrapped__]) / 10000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--interval", type=float, default=10)
    parser.add_argument("--tensorflow", action="store_true")
    args = parser.parse_args()

    if args.tensorflow:
        from tensorflow.python.eager import monitoring
    for _ in range(THREADS):
        threading.Thread(target=at_depth, args=(DEPTH, threading.Event().wait), daemon=True).start()

    with tempfile.TemporaryDirectory() as logdir:
        began_s = time.thread_time()
        mltrain_hook.start(logdir, args.interval)
        start_s = time.thread_time() - began_s
        if args.tensorflow:
            buckets = monitoring.ExponentialBuckets(0.5, 1.3, 40)
            sampler = monitoring.Sampler("/bench/seconds", buckets, "", "cell")
            for cell in range(CELLS):
                sampler.get_cell(str(cell)).add(cell)

        began_s = time.thread_time()
        at_depth(DEPTH, lambda: train(args.seconds))
        job_s = time.thread_time() - began_s
        [hook] = [thread for thread in threading.enumerate() if thread.name == "mltrain_hook"]
        hook_s = time.clock_gettime(time.pthread_getcpuclockid(hook.ident))
        [path] = Path(logdir).glob("mltrain.*.json")
        data = path.read_bytes()
        mltrain_hook._heartbeat.end()

    snapshot = json.loads(data)
    print(f"snapshot: {len(data)} bytes, {len(snapshot['stacks'])} stacks, "
          f"{len(snapshot['samplers'])} sampler cells, every {args.interval:g} s")
    print(f"start(): {start_s * 1e3:.1f} ms, once")
    ratio = hook_s / job_s
    print(f"heartbeat: {hook_s * 1e3:.1f} ms of CPU to the job's {job_s:.1f} s = {ratio:.3%}")
    if args.tensorflow:
        call_s = wrapper_cost_s(sampler)
        share = call_s * CALLS_PER_STEP / STEP_S
        print(f"get_cell: {call_s * 1e9:+.0f} ns a call; "
              f"{CALLS_PER_STEP} calls in a {STEP_S * 1e3:g} ms step = {share:.3%}")
        ratio += share
    print(f"cost: {ratio:.3%} (target: under 1%)")
    return 0 if ratio < 0.01 else 1


if __name__ == "__main__":
    sys.exit(main())
