"""The end-to-end tests' fixtures, and the drill's stage, serve here too."""
import runpy
import sys
from pathlib import Path

E2E = Path(__file__).resolve().parents[1] / "e2e"
sys.path[:0] = [str(E2E), str(E2E.with_name("drill"))]
globals().update({name: value for name, value in runpy.run_path(E2E / "conftest.py").items()
                  if not name.startswith("_")})
