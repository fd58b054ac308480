"""opkiln beside ninja and stock doit, on generated trees. `python -m benchmarks` prints the table."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for the tests' trees, servers and clusters
