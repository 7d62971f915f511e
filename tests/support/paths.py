"""Locations that tests and benchmarks read."""

import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
PUBLIC_DATA = REPOSITORY_ROOT.parent / "shared" / "data"
WINCE_EXECUTABLE = str(Path(sys.executable).with_name("wince"))
