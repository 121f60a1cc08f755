"""The schema of an audit finding."""

from typing import Literal

from pydantic import JsonValue

from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import EstimateFilter

Family = Literal["leakage", "controls", "heterogeneity"]
Status = Literal["flagged", "passed", "not-checked", "not-applicable"]
Severity = Literal["critical", "major", "minor"]


class Finding(FrozenModel):
    rule: str
    family: Family
    title: str
    """The rule's human-readable name."""
    status: Status
    severity: Severity | None = None
    """The severity, set only if `status` is `flagged`."""
    summary: str
    """The observed statistics. It never contains a specimen id."""
    why: str = ""
    """The consequence of the finding for this study's claim."""
    advice: str = ""
    """The recommended action or, if the rule was not checked, the input that it requires."""
    basis: Literal["verified", "declared"] = "verified"
    """Whether the finding is computed from the data and the ledger, or from a user's declaration."""
    evidence: dict[str, JsonValue] = {}
    confidential: list[str] = []
    """The keys of `evidence` with specimen ids or counts below the minimum cell size. Only custodians get them."""
    quotes: list[EstimateFilter] = []
    """The proper patient subsets whose estimates `summary` and `evidence` repeat. If disclosure control
    withholds one of them, it must withhold those two as well."""
