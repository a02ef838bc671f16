"""Starts two ranks of a command. Like torchrun, it ends both if one fails or if it is
cancelled, and then exits with 1."""
import os
import signal
import socket
import subprocess
import sys


def end_all(*_):
    for rank in ranks:
        rank.terminate()
    for rank in ranks:
        rank.wait()
    sys.exit(1)


ends = socket.socketpair()
ranks = [subprocess.Popen(sys.argv[1:], pass_fds=[end.fileno()],
                          env={**os.environ, "RANK": str(number), "PEER_FD": str(end.fileno())})
         for number, end in enumerate(ends)]
signal.signal(signal.SIGTERM, end_all)
for _ in ranks:
    if os.wait()[1] != 0:
        end_all()
