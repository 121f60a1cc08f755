"""The blind summary of a deposit, which is all that the registry learns about its files."""

from typing import Any

from pydantic import ConfigDict

from registry.core.base.frozen_model import FrozenModel
from registry.core.cohorts.fingerprints import Sketch
from registry.core.cohorts.totals import Totals


class DepositSummary(FrozenModel):
    # Validation errors are logged, and `exact_totals` is confidential.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    spec_document: dict[str, Any]
    """The canonical form of the cohort's spec, which is stored and hashed."""
    totals: Totals
    """The public totals, whose event counts are approximate."""
    exact_totals: Totals
    file_digests: dict[str, str]
    """The keyed digest of each file that the spec names, by path. The other uploaded files are not kept."""
    assayed_count: int | None
    """The number of specimens that are in the matrix, or None if there is no matrix."""
    reader_notes: list[str]
    """How the files were interpreted. The notes contain no id or cell value."""
    categories: dict[str, list[str]]
    """The public labels of each categorical covariate."""
    example_features: list[str]
    provenance: dict[str, dict[str, int]]
    """The specimen count of each public label, by provenance role."""
    sketches: list[Sketch]
    """The fingerprints that identify other deposits of the same patients."""
