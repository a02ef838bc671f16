"""Writes the recorded run again, record by record, as if the job were running now."""

import dataclasses
import itertools
import struct
import tarfile
import time
from pathlib import Path
from typing import Iterator

RECORDING = Path(__file__).with_name("recording.tar.xz")
MAX_PAUSE_S = 0.02
WALL_TIME = b"\x09"  # field 1, a double, begins both an Event and a DebugEvent


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 255]
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@dataclasses.dataclass
class Write:
    when: float
    name: str
    data: bytes
    is_record: bool

    def dated(self) -> bytes:
        if not self.is_record:
            return self.data
        header, rest = self.data[:12], self.data[21:-4]
        payload = WALL_TIME + struct.pack("<d", self.when) + rest
        return header + payload + _checksum(payload)


def _records(name: str, data: bytes) -> Iterator[Write]:
    """A record is a u64 size, its checksum, the payload and its checksum."""
    offset, when = 0, 0.0
    while offset < len(data):
        size, first_field, own_time = struct.unpack_from("<Q4xcd", data, offset)
        assert first_field == WALL_TIME, name
        when = max(when, own_time)  # so that sorting by time keeps a file's order
        yield Write(when, name, data[offset:offset + size + 16], True)
        offset += size + 16


def _writes() -> Iterator[Write]:
    """TensorFlow replaces its list of checkpoints at each save. The archive has only the
    last list, so the earlier ones are made again here."""
    listed = ""
    with tarfile.open(RECORDING) as archive:
        for member in sorted(archive, key=lambda member: member.mtime):
            path, content = Path(member.name), archive.extractfile(member)
            assert content, member.name
            if "tfevents" in member.name or "tfdbg_events" in member.name:
                yield from _records(member.name, content.read())
            elif path.name != "checkpoint":
                yield Write(member.mtime, member.name, content.read(), False)
            if path.suffix == ".index":
                listed += f'all_model_checkpoint_paths: "{path.stem}"\n'
                text = f'model_checkpoint_path: "{path.stem}"\n{listed}'
                yield Write(member.mtime, str(path.with_name("checkpoint")), text.encode(), False)


def _pause(earlier: Write, later: Write) -> float:
    """In the job's own time. Tracing and the debugger's overhead are not worth watching."""
    return 0 if "tfdbg_events" in later.name else min(later.when - earlier.when, MAX_PAUSE_S)


class Replay:
    """Spreads the recording over `seconds`, and moves the records' own times to match."""

    def __init__(self, root: Path, seconds: float) -> None:
        self._root = root
        self._pending = sorted(_writes(), key=lambda write: write.when)
        gaps = map(_pause, self._pending, self._pending[1:])
        offsets, now = list(itertools.accumulate(gaps, initial=0.0)), time.time()
        for write, offset in zip(self._pending, offsets):
            write.when = now + offset / offsets[-1] * seconds
        self._pending.reverse()

    def advance(self) -> bool:
        """Writes what is due, and says whether more is to come."""
        while self._pending and self._pending[-1].when <= time.time():
            write = self._pending.pop()
            path = self._root / write.name
            path.parent.mkdir(exist_ok=True)
            with path.open("ab" if write.is_record else "wb") as file:
                file.write(write.dated())
        return bool(self._pending)
