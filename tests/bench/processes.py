"""The cost of following 1,000 jobs among 5,000 real processes at an interval of 10 s.

It takes a little over a minute, in a pid namespace of its own.
"""
import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from process_probe import build_program  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remote", type=int, default=0, metavar="N",
                        help="add up to 1,000 jobs that grow and have no process here")
    remote = parser.parse_args().remote
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.getuid() != 0:
        unshare.append("--map-root-user")
    with tempfile.TemporaryDirectory() as root:
        program = build_program(Path(__file__).resolve().with_suffix(".c"), f"{root}/processes")
        return subprocess.run([*unshare, program, root, str(remote)]).returncode


if __name__ == "__main__":
    sys.exit(main())
