"""The location of the optional public reference data, which is outside the checkout."""

from pathlib import Path

import pytest

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE_DIRECTORY.is_dir(), reason="the reference data are absent")
