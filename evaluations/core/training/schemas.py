"""Result records of development and replay. Web pages import this module, so it must have no heavy imports."""

from evaluations.core.results import Curve, Estimate
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import Recipe


class PerformanceAtSize(FrozenModel):
    """Complete cross-validation performance at one fixed signature size."""

    size: int
    estimate: float
    lowest: float
    highest: float
    """`lowest` and `highest` are the range over the repeats."""
    chosen: bool
    """Whether tuning on all patients selected this size for the signature."""


class SelectedFeature(FrozenModel):
    name: str
    share: float
    """The fraction of folds whose model included the feature."""
    in_signature: bool


class SelectedSubnetwork(FrozenModel):
    genes: list[str]
    """The genes in the order in which they were added. The first is the seed."""


class DataTypeCounts(FrozenModel):
    name: str
    candidates: int
    in_signature: int


class CohortPerformance(FrozenModel):
    """Complete cross-validation performance among the patients of one of several development cohorts."""

    name: str
    patients: int
    events: int | None
    estimate: float | None
    """The main metric, or None if the cohort has no comparable pair of held-out patients."""


class DevelopmentResults(FrozenModel):
    """The results.json of `prespec develop`."""

    cohort: str
    simulated: bool
    endpoint: str
    horizon: Duration | None
    """The time at which a time-to-event endpoint is dichotomized for every metric except `harrell_c`."""
    patients: int
    events: int | None
    """Null for a continuous or multi-class endpoint."""
    excluded: dict[str, int]
    """The number of excluded patients, by reason."""
    candidates: int
    scheme: str
    """The validation scheme, such as `10 × 5-fold cross-validation`."""
    estimates: list[Estimate]
    """Performance estimates, with the main metric first."""
    permutations: list[float | None]
    """The complete cross-validation estimate of the main metric for each permutation of the outcomes."""
    by_size: list[PerformanceAtSize]
    features: list[SelectedFeature]
    """Every candidate included in at least one model, by descending selection frequency."""
    curves: list[Curve]
    recipe: Recipe
    notes: list[str]
    by_cohort: list[CohortPerformance] = []
    """Empty if there is one development cohort."""
    data_types: list[DataTypeCounts] = []
    """Empty unless the cohort's `features` is a mapping."""
    subnetworks: list[SelectedSubnetwork] = []
    """The signature's subnetworks, by descending score."""


class ReplayedClaim(FrozenModel):
    """A claimed metric and the values obtained by replaying the recipe on the development cohort."""

    metric: str
    """`auc`, `harrell_c`, `accuracy`, or `balanced_accuracy` for a claimed sensitivity and specificity."""
    claimed: float
    complete: float
    """The estimate with every step repeated inside each fold."""
    reach: float
    """The upper prediction limit of the complete estimate, allowing for random fold assignment."""
    selection_outside: float | None
    """The estimate with features selected once, on all patients."""
    resubstitution: float | None
    """The estimate on the training patients."""


class Replay(FrozenModel):
    """The result of replaying a signature's recipe on its development cohort. It contains no ids or feature names."""

    claims: list[ReplayedClaim] = []
    patients: int | None = None
    candidates: int | None = None
    scheme: str = ""
    """The validation scheme, such as `20 × 5-fold cross-validation`."""
    reason: str | None = None
    """The reason why no claim was replayed, if none was."""
