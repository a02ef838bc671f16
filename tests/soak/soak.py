"""Many writers, random faults and SIGKILLs: does every point arrive, at a flat cost?

The kills fill the first half of the time. One collectd then runs through the second half, with the
faults going on, so that its memory and descriptors can be compared early and late. The seed fixes
the order of faults; their timing against collectd's polls is up to the machine.
"""
import argparse
import collections
import contextlib
import errno
import itertools
import os
import random
import re
import shutil
import socketserver
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from daemons import Collectd, wait_for, watch  # noqa: E402
from events import record_header  # noqa: E402
from faults import (FORMATS, Log, Mount, descriptors, is_sanitized, memory_bytes,  # noqa: E402
                    unprivileged)

TICK_S, PATIENCE_S, DRAIN_S = 0.25, 5, 120
FAULT_CHANCE = 0.02  # for each writer at each tick


class Receiver(socketserver.ThreadingTCPServer):
    """Stands in for Graphite, and counts how often each point has come."""
    daemon_threads = True

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionResetError):
                for line in self.rfile:
                    if point := re.match(rb"\w+\.mltrain_scalar-(\w+)\.gauge-loss (\d+) ", line):
                        with self.server.lock:
                            self.server.points[point[1].decode(), int(point[2])] += 1

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.points, self.lock = collections.Counter(), threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def writer(self):
        return f"""<LoadPlugin write_graphite>
  FlushInterval 0.5
</LoadPlugin>
<Plugin write_graphite>
  <Node "soak">
    Host "127.0.0.1"
    Port "{self.server_address[1]}"
  </Node>
</Plugin>"""


class Writer:
    """Each fault is a generator that yields to let a tick pass."""

    def __init__(self, soak, number):
        self.soak, self.random = soak, random.Random(f"{soak.seed}/{number}")
        self.names = (f"w{number}x{life}" for life in itertools.count())
        self.steps = itertools.count(1)
        self.begin()
        self.fault = iter(())

    def begin(self):
        self.name = next(self.names)
        self.log = Log(self.soak.runs / self.name, self.random.choice(list(FORMATS)), steps=[])
        self.log.append(self.row())

    def row(self):
        """The next point, which must arrive from now on."""
        self.last = self.name, next(self.steps)
        self.soak.written.add(self.last)
        return self.log.row(self.last[1])

    def pause(self):
        yield from range(self.random.randint(1, 4))

    def settle(self):
        """What is destroyed before it was read is nobody's loss, so wait until it was."""
        while self.last not in self.soak.receiver.points:
            yield

    def late_data(self):
        late = self.row() + self.row()
        offset = self.log.append(bytes(len(late)) + self.row())
        yield from self.pause()
        self.log.overwrite(offset, late)

    def lasting_zeros(self):
        self.log.append(bytes(self.random.randint(20, 5000)) + self.row())
        yield from self.settle()

    def damage(self):
        junk = self.random.choice([record_header(2**60), self.log.row(0)[:9],
                                   self.random.randbytes(40), b"[" * 5000])
        self.log.append(re.sub(b'[",]', b" ", junk) + b"x\r\n" + self.row())
        yield from self.settle()

    def torn_write(self):
        row = self.row()
        cut = self.random.randrange(1, len(row))
        self.log.append(row[:cut])
        yield from self.pause()
        self.log.append(row[cut:])

    def rsync(self):
        self.log.rsync(self.log.path.read_bytes() + self.row())
        yield

    def recopy(self):
        data = self.log.path.read_bytes()
        cut = self.random.randrange(len(data))
        self.log.path.write_bytes(data[:cut])
        yield from self.pause()
        self.log.append(data[cut:])

    def different_content(self):
        yield from self.settle()
        replace = self.random.choice([self.log.rsync, self.log.path.write_bytes])
        replace(self.log.head + self.row())

    def deletion(self):
        yield from self.settle()
        shutil.rmtree(self.log.path.parent)
        self.begin()

    def denial(self):
        self.log.append(self.row())
        locked = self.random.choice([self.log.path, self.log.path.parent])
        locked.chmod(0)
        yield from self.pause()
        locked.chmod(0o755)

    def litter(self):
        fifo, loop = (self.log.path.with_name(name) for name in ("\n\x1b[2J.tfevents", "loop"))
        os.mkfifo(fifo)
        loop.symlink_to("..")
        yield from self.pause()
        fifo.unlink()
        loop.unlink()

    FAULTS = (late_data, lasting_zeros, damage, torn_write, rsync, recopy, different_content,
              deletion, denial, litter)

    def is_in_fault(self):
        return next(self.fault, "over") != "over"

    def tick(self):
        if self.is_in_fault():
            return
        self.log.append(self.row())
        if self.random.random() < FAULT_CHANCE:
            fault = self.random.choice(self.FAULTS)
            self.soak.faults[fault.__name__] += 1
            self.fault = fault(self)


class Soak:
    def __init__(self, options, scratch, receiver):
        self.seed, self.random = options.seed, random.Random(options.seed)
        self.runs, self.mount, self.receiver = scratch / "runs", Mount(scratch), receiver
        self.written, self.faults, self.samples = set(), collections.Counter(), []
        self.writers = [Writer(self, number) for number in range(options.writers)]
        self.daemon = Collectd(
            scratch / "collectd",
            watch(self.runs, 'Points "all"', f"Patience {PATIENCE_S}", unprivileged()),
            extra=receiver.writer(), interval=0.5, **self.mount.shim)

    def upset_mount(self):
        if self.mount.rule.is_symlink():
            if self.random.random() < 0.3:
                self.mount.heal()
        elif self.random.random() < 0.03:
            error = self.random.choice([0, errno.EIO, errno.ESTALE])
            self.mount.fail(self.runs, error, self.random.choice(["open", "stat", "list", "read"]))
            self.faults["failed_scan" if error else "hung_mount"] += 1

    def run(self, ticks, kills):
        kill_at = set(self.random.sample(range(ticks // 2), kills))
        for tick in range(ticks):
            began = time.monotonic()
            for writer in self.writers:
                writer.tick()
            self.upset_mount()
            if tick in kill_at:
                self.daemon.kill()
                self.daemon.start()
            assert self.daemon.process.poll() is None, self.daemon.log()[-4000:]
            if tick >= ticks // 2:
                self.samples.append((memory_bytes(self.daemon), descriptors(self.daemon)))
            time.sleep(max(0, began + TICK_S - time.monotonic()))

    def missing(self):
        with self.receiver.lock:
            return self.written - self.receiver.points.keys()

    def drain(self):
        self.mount.rule.unlink(missing_ok=True)
        with contextlib.suppress(AssertionError):  # judge() tells what is missing
            wait_for(lambda: not sum(writer.is_in_fault() for writer in self.writers)
                     and not self.missing(), timeout=DRAIN_S)

    def judge(self):
        """Prints the figures, and returns what is wrong."""
        lost, points = self.missing(), self.receiver.points
        invented = points.keys() - self.written
        # The first third is left out: collectd's cache is still filling with deleted runs.
        third = len(self.samples) // 3
        early, late = ([statistics.median(figures) for figures in zip(*samples)]
                       for samples in (self.samples[third:-third], self.samples[-third:]))
        print("faults:", ", ".join(f"{n} {name}" for name, n in sorted(self.faults.items())))
        print(f"points: {len(self.written)} written, {len(lost)} lost, {len(invented)} invented, "
              f"{points.total() - len(points)} repeated")
        print(f"memory: {early[0] / 2**20:.1f} MiB, then {late[0] / 2**20:.1f} MiB")
        print(f"descriptors: {early[1]:.0f}, then {late[1]:.0f}")
        checks = [(lost, f"lost: {sorted(lost)[:20]}"),
                  (invented, f"never written: {sorted(invented)[:20]}"),
                  (late[0] > 1.05 * early[0] and not is_sanitized(), "memory grew"),
                  (late[1] > early[1] + 2, "descriptors grew")]
        return [problem for is_wrong, problem in checks if is_wrong]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seed": 1, "seconds": 180, "writers": 200, "kills": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    ticks = int(options.seconds / TICK_S)
    if not 0 <= options.kills <= ticks // 2 or ticks < 6:
        parser.error("too few seconds, or too many kills for them")
    print(", ".join(f"{name} {value}" for name, value in vars(options).items()), flush=True)
    os.umask(0o022)
    scratch = Path(tempfile.mkdtemp(prefix="mltrain-soak-"))
    scratch.chmod(0o755)
    with Receiver() as receiver:
        soak = Soak(options, scratch, receiver)
        try:
            soak.daemon.start()
            soak.run(ticks, options.kills)
            soak.drain()
            print(f"stop: {soak.daemon.stop():.2f} s")
        finally:
            soak.daemon.kill()
    if problems := soak.judge():
        sys.exit("\n".join([*problems, f"FAILED; the files and the log are in {scratch}"]))
    shutil.rmtree(scratch)
    print("passed")


if __name__ == "__main__":
    main()
