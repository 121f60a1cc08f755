"""Result records of the diagnostics. Web pages import this module, so it must have no heavy imports.

Specimen and patient ids occur only in `Overlap.identifiers` and `Duplicates.pairs`, and
`Diagnostics.remove_identifiers` removes both.
"""

from typing import Literal, Self

from evaluations.core.training.schemas import Replay
from registry.core.base.frozen_model import FrozenModel

ProxyTarget = Literal["outcome", "length of follow-up"]
ProxyForm = Literal["graded", "two-valued", "one-sided"]
SearchMethod = Literal["fingerprint", "nearby", "close", "exact", "none"]


class Association(FrozenModel):
    """The result of a one-way analysis of variance."""

    explained: float
    """Adjusted R²: the fraction of variance explained, corrected for chance."""
    p: float


class Reuse(FrozenModel):
    """The analyzed patients of one validation cohort who are also in the development cohort."""

    cohort: str
    share: float
    main_arm: Literal["control", "treated"] | None = None
    """The arm that contains most of them. Null if the cohort has no arms, or too few patients are reused."""
    main_arm_share: float = 0


class Overlap(FrozenModel):
    """The identifiers that two cohorts have in common."""

    first: str
    second: str
    with_development: bool
    """Whether `first` is the development cohort."""
    counted: int
    """The number of patients of `second` who are also in `first`, by patient id or specimen id."""
    agreeing: int
    """The number of those whose identifier is a serial number, counted because their clinical records agree."""
    serial: int
    """The number of patients whose identifier is a serial number that both cohorts could use by chance."""
    compared: list[str]
    """The names of the clinical fields that were compared."""
    reuse: Reuse | None = None
    identifiers: list[str] = []
    """Confidential: the identifiers of the counted patients."""


class Pair(FrozenModel):
    """Two specimens with matching molecular profiles."""

    specimens: tuple[str, str]
    cohorts: tuple[str, str]
    similarity: float


class Comparison(FrozenModel):
    """One search for duplicates: between two cohorts, or within one if `second` is null."""

    first: str
    second: str | None
    with_development: bool
    """Whether `first` is the development cohort."""
    method: SearchMethod
    """`nearby` if there are too many specimens to compare all pairs. As the feature count decreases, the search finds
    only `close` duplicates, then only `exact` ones, and then `none`."""
    features: int
    """The number of features compared."""
    found: int = 0
    """The number of matching pairs, excluding declared replicates."""
    records_agree: int = 0
    """The number of pairs whose clinical records agree more closely than expected for unrelated patients."""
    outcomes_conflict: int = 0
    """The number of pairs in which only one specimen has the event."""
    reuse: Reuse | None = None


class Duplicates(FrozenModel):
    comparisons: list[Comparison]
    pairs: list[Pair] = []
    """Confidential: the matching specimen ids."""


class PcaEllipse(FrozenModel):
    """An ellipse that summarizes a group of patients on the first two principal components."""

    patients: int
    x: float
    y: float
    sd_x: float
    sd_y: float
    correlation: float


class Level(FrozenModel):
    """One site, run date, lot, instrument, operator or batch."""

    label: str
    patients: int
    events: int | None = None
    """Null before unblinding."""
    cloud: PcaEllipse | None = None


class BatchVariableSummary(FrozenModel):
    """One provenance variable of one cohort, and its associations."""

    role: str
    """`site`, `run_date`, `reagent_lot`, `instrument`, `operator` or `batch`."""
    levels: list[Level]
    missing: int = 0
    """The number of patients for whom the variable is missing."""
    outcome: Association | None = None
    score: Association | None = None
    component: int | None = None
    """The one-based index of the principal component most strongly associated with the variable."""
    components: Association | None = None
    """That component's association, with p adjusted for the number of components tested."""
    clusters: list[PcaEllipse] = []
    """The unsupervised k-means clusters of the leading components."""
    cluster_agreement: float | None = None
    """The adjusted Rand index between those clusters and the levels: 0 by chance, 1 if they coincide."""
    concordance: float | None = None
    """The score's AUC or Harrell's C over all pairs of the patients for whom the variable is recorded."""
    concordance_within: float | None = None
    """The same metric over pairs within one level. Null if no such pair is comparable."""
    concordance_within_lower: float | None = None


class Batches(FrozenModel):
    """The provenance variables of one cohort's analyzed patients."""

    cohort: str
    development: bool
    patients: int
    variance_explained: list[float] = []
    """The fraction of variance explained by each leading principal component. Empty if there is no matrix."""
    variables: list[BatchVariableSummary] = []


class ShiftedInput(FrozenModel):
    name: str
    outside: float
    """The fraction of specimens outside the development range."""
    shift: float
    """The difference in medians, in development SDs."""
    spread: float
    """The ratio of SDs, validation over development."""


class Shift(FrozenModel):
    """The covariate shift of one cohort's inputs from the development data."""

    cohort: str
    compared: int
    """The number of inputs with a reference range, from the development cohort or from the signature."""
    shifted: list[ShiftedInput] = []
    """The inputs that exceed the shift or scale threshold, by descending absolute shift."""
    score: float | None = None
    """The shift in the median score, in development SDs. Null if it is within the threshold."""
    outliers: list[str] = []
    """The inputs found to have values far from all others. The values are omitted, since each may be one patient's."""
    unlogged: bool = False
    """Whether the inputs appear to be linear intensities although the reference or assay is on a log scale."""
    saturated: float = 0
    """The fraction of predicted risks that are nearly 0 or 1."""


class Proxy(FrozenModel):
    """An input that is among the strongest univariate predictors of the outcome or of follow-up time."""

    input: str
    against: ProxyTarget
    concordance: float
    """The larger of the concordance and its complement."""
    lower: float
    """The lower confidence limit, Bonferroni-adjusted for the number of inputs."""
    form: ProxyForm = "graded"
    """`one-sided` if 99% of a large group of non-events have the same value, and most events do not."""
    rival: float | None = None
    """For a near-perfect diagnostic input, the second-highest concordance among all measurements."""


class Difference(FrozenModel):
    """A comparison of analyzed patients with eligible patients who were not analyzed."""

    variable: str
    difference: float
    """The standardized difference; for a categorical variable, that of the level with the smallest p-value."""
    p: float


class Attrition(FrozenModel):
    cohort: str
    analysed: int
    lost: int
    """The number of eligible patients without a score."""
    differences: list[Difference] = []


class FollowUp(FrozenModel):
    """Follow-up counts at one horizon of the primary endpoint."""

    horizon: str
    patients: int
    at_risk: int
    censored_before: int


class SamplingSigns(FrozenModel):
    """The signs of sampling by outcome among the analyzed patients of a cohort that declares no `sampling`."""

    cohort: str
    has_whole_ratio: bool
    """Whether the number of non-events is a small whole multiple of the number of events."""
    matched_on: list[str] = []
    """The variables over whose levels the events are spread more evenly than chance allows."""


class Diagnostics(FrozenModel):
    """The summaries of all diagnostics. Those that require outcomes are empty before unblinding."""

    overlaps: list[Overlap] = []
    duplicates: Duplicates = Duplicates(comparisons=[])
    batches: list[Batches] = []
    shifts: list[Shift] = []
    proxies: list[Proxy] = []
    attrition: list[Attrition] = []
    follow_up: list[FollowUp] = []
    sampling_signs: list[SamplingSigns] = []
    arms: list[str] = []
    """The arms with at least one analyzed patient."""
    replay: Replay | None = None
    failed: list[str] = []
    """The names of the fields whose diagnostic raised an exception."""

    def remove_identifiers(self) -> Self:
        """Return a copy without specimen or patient ids, for users other than the custodian."""
        return self.model_copy(
            update={
                "overlaps": [overlap.model_copy(update={"identifiers": []}) for overlap in self.overlaps],
                "duplicates": self.duplicates.model_copy(update={"pairs": []}),
            }
        )
