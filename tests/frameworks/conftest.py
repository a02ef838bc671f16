"""The end-to-end tests' fixtures serve here too."""
import runpy
import sys
from pathlib import Path

E2E = Path(__file__).resolve().parents[1] / "e2e"
sys.path.insert(0, str(E2E))
globals().update({name: value for name, value in runpy.run_path(E2E / "conftest.py").items()
                  if not name.startswith("_")})
