"""Outputs of the vendor's own tools, kept beside the repository."""

from pathlib import Path

import pytest

GOLDEN = Path(__file__).resolve().parents[3] / "shared" / "golden"

needs_golden = pytest.mark.skipif(not GOLDEN.is_dir(), reason="the golden data is not in ../shared/golden")
