"""Ray's error.txt, when it is very long."""
import json

import pytest

HEADING = "Failure # 1 (occurred at 2026-01-01_00-00-00)\n"
TRACEBACK = ('Traceback (most recent call last):\n'
             '  File "/home/ml/train.py", line 7, in main\n    run()\nKeyError: 1\n')
ROW = "[0.5, 0.5, 0.5]".ljust(1023) + "\n"


@pytest.mark.parametrize("kib_before, kib_after", [(2000, 0), (0, 2000), (66000, 0)],
                         ids=["long start", "long message", "heading cut off"])
def test_long_file_keeps_its_exception(mltrain, tmp_path, kib_before, kib_after):
    trial = tmp_path / "trial"
    trial.mkdir()
    (trial / "result.json").write_text('{"training_iteration": 1, "timestamp": 1798216900}\n')
    (trial / "error.txt").write_text(HEADING + ROW * kib_before + TRACEBACK + ROW * kib_after)
    rows = map(json.loads, mltrain("export", tmp_path).stdout.splitlines())
    found = [(row["exception"], row["frames"]) for row in rows if row["kind"] == "traceback"]
    assert found == [("KeyError: 1", [["/home/ml/train.py", 7, "main"]])]
