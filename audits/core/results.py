"""The schema of results.json: an evaluation, its audit, and every other input to its report."""

from audits.core.findings import Finding
from audits.core.history import History
from evaluations.core.confirmation.schemas import Confirmation
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.results import Characteristic, Evaluation, Flow, Power
from registry.core.base.frozen_model import FrozenModel
from registry.core.cohorts.totals import Totals
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import Stored
from registry.core.studies.conclusions import Conclusion, draw_conclusion


class CohortSummary(FrozenModel):
    spec: Stored[CohortSpec]
    totals: Totals


class CohortRun(FrozenModel):
    """Where one cohort was analysed, and the results that cannot be labelled with its name."""

    cohort: str
    at_site: bool
    key: str = ""
    """The public key with which the site signed its results."""
    flow: Flow | None
    """Null if the site did not answer by the deadline."""
    characteristics: list[Characteristic] = []


class Results(Evaluation):
    format: int = 1
    registered: bool
    findings: list[Finding]
    power: list[Power]
    probes: Diagnostics
    plan: Stored[Plan]
    signature: Stored[Signature]
    comparator: Stored[Signature] | None = None
    cohorts: list[CohortSummary]
    notes: list[str] = []
    """How the files were interpreted, such as names that were matched after R had mangled them."""
    history: History | None = None
    software: dict[str, str]
    """The versions of Prespec and of the libraries that computed the numbers."""
    confirmations: list[Confirmation] = []
    """The confirmation of each hypothesis. Empty if double programming did not run."""
    cohort_runs: list[CohortRun] = []
    """One for each cohort if any is held at its site, and otherwise empty."""

    @property
    def is_merged(self) -> bool:
        """Return whether the cohorts were analysed separately, so that no estimate describes all the patients."""
        return len(self.cohort_runs) > 1

    @property
    def conclusion(self) -> Conclusion:
        verdicts = [hypothesis.verdict for hypothesis in self.hypotheses if hypothesis.role == "primary"]
        return draw_conclusion(verdicts, self.plan.multiplicity)


class Preflight(FrozenModel):
    """The results of checking a plan without unblinding any outcome."""

    flow: Flow
    estimates: int
    """The number of estimates that the plan will produce."""
    findings: list[Finding]
    power: list[Power]
    notes: list[str] = []
