"""The records that an evaluation produces. The web process reads them, so this module has no heavy imports."""

from functools import cached_property
from typing import Any, Literal, cast

from pydantic import JsonValue

from evaluations.core.data.subsets import SubsetKey
from evaluations.core.precision import is_consistent
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey
from registry.core.specs.plan import Hypothesis
from registry.core.specs.stored import Stored

QUASI_BINOMIAL_METHOD = "Quasi-binomial"
"""The start of `Estimate.method` for a value that is pooled from counts."""
INVERSE_VARIANCE_KEY = "inverse_variance"
"""The key, in the `details` of such a value, of the REML result that agrees with R. It is never released."""
DATASET_VALUES_KEY = "dataset_values"
"""The key, in the `details` of an imputed estimate, of its apparent value in each dataset. It is never released."""


class MissingValueCount(FrozenModel):
    """The number of analysed patients for whom one variable was imputed or skipped."""

    name: str
    role: Literal["covariate", "input", "signature", "comparator"]
    """`covariate` or `input` for multiple imputation. Otherwise the model whose step handled the missing value."""
    method: Literal["multiple-imputation", "locked-value", "skipped"]
    patients: int | None
    """Null if withheld."""


class Flow(FrozenModel):
    """The patient flow: the patient count at each stage, for the main endpoint."""

    enrolled: int
    deposited: int
    eligible: int
    analysed: int
    events: int | None
    """The event count among the analysed patients, up to `censor_at`. Null before unblinding, and for an
    endpoint without events."""
    excluded: dict[str, int] = {}
    """Counts by exclusion reason: `other_arm` and `not_included` (not eligible); `assay_failed`, `missing_input` and
    `missing_outcome` (not analysed)."""
    missing_covariates: int = 0
    """The number of analysed patients who are excluded from the models that use the plan's covariates."""
    replicates: int = 0
    """The number of replicate specimens that were averaged into their patient's score."""
    imputed: int | None = None
    """The number of analysed patients with an imputed or skipped signature input. Null if withheld, or in format 1."""
    comparator_imputed: int | None = None
    """The equivalent of `imputed` for the comparator. Also null if there is no comparator."""
    missing_values: list[MissingValueCount] = []
    """The counts by variable. Empty in results that predate this field."""


CharacteristicKind = Literal["covariate", "arm", "site", "score", "group"]


class CategoryCount(FrozenModel):
    label: str
    patients: int


class Characteristic(FrozenModel):
    """The distribution of one baseline variable among the patients analysed for the main endpoint."""

    kind: CharacteristicKind
    name: str = ""
    """The variable's name, if it is a covariate."""
    quartiles: list[float] = []
    """The three quartiles of a numeric variable, to four significant digits."""
    values: list[CategoryCount] = []
    """The level counts of a categorical variable. Patients in neither these nor `missing` have a withheld level."""
    missing: int | None
    """The number of patients with a missing value. Null if withheld."""


class GroupCharacteristics(FrozenModel):
    """The covariates and arms of the analysed patients in one of the signature's groups."""

    group: str
    patients: int
    characteristics: list[Characteristic]


class Rounded(FrozenModel):
    """A record whose numbers disclosure control may have rounded."""

    decimals: dict[str, int] = {}
    """The decimal places to which each field was rounded, such as `{"estimate": 2, "details.tau2": 1}`. A negative
    value rounds to tens or more. A field that is not listed is exact."""

    def is_consistent_with(self, field: str, exact_value: float | None) -> bool:
        """Return whether the scalar `field` of this record is `exact_value` at the released precision."""
        return is_consistent(exact_value, getattr(self, field), self.decimals.get(field))


class Estimate(Rounded):
    metric: str
    where: EstimateFilter = NO_FILTER
    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    p: float | None = None
    n: int | None = None
    """The number of patients in the estimate's analysis set."""
    events: int | None = None
    method: str = ""
    reason: str | None = None
    """The reason why the estimate or its interval is null."""
    se: float | None = None
    """The standard error, on the metric's own scale: logit for a probability, log for a ratio."""
    details: dict[str, JsonValue] = {}
    """Method-specific values, such as `df`, `tau2` or `failed_resamples`."""
    subset: SubsetKey | None = None
    """The patient subset that the estimate describes. Null in results that predate this field."""

    @property
    def key(self) -> EstimateKey:
        return EstimateKey(self.metric, self.where)

    def get_confusion(self) -> dict[str, dict[str, int | None]]:
        """Return the patient counts by observed and then predicted class, or an empty dict. None is withheld."""
        return cast(dict[str, dict[str, int | None]], self.details.get("confusion") or {})


class Verdict(Hypothesis, Rounded):
    """A hypothesis with its verdict."""

    verdict: Literal["met", "not-met", "not-estimable"]
    bound: float | None = None
    side: Literal["above", "below"] | None = None
    """The side of `bound` on which the interval must lie. Both are null for `between`, and for a test statistic."""
    p: float | None = None
    """The decision interval inverted at the criterion, two-sided; 1 where the estimate is on the wrong side."""
    adjusted_p: float | None = None
    explanation: str = ""
    decision_lower: float | None = None
    decision_upper: float | None = None
    """The limits of the interval that decided the verdict, at 1 − alpha. Null for a test, and when withheld."""
    decision_method: str = ""
    """The method of that interval or test. Empty if the estimate's own interval or p decided the verdict."""
    max_multiplier: int | None = None
    """For one cohort's part of a study, the largest j, up to the family size, for which j × the exact p < alpha."""

    def list_bounds(self) -> list[float]:
        """Return the values that the interval must exclude: two for `between`, and none for a test statistic."""
        return list(self.between or ([] if self.bound is None else [self.bound]))


class Power(FrozenModel):
    """The power of one hypothesis, computed from no outcome data except the deposit's totals."""

    id: str
    patients: int
    events: float | None = None
    power: float | None = None
    patients_needed: int | None = None
    """The sample size required for 80% power."""
    reason: str | None = None
    """The reason why `power` is null."""
    estimable: bool = True
    """False if the estimate could not be computed even on synthetic outcomes."""


class Curve(Rounded):
    """A curve evaluated on a fixed grid, so that no point corresponds to a patient.

    | kind | x | y | counts |
    | --- | --- | --- | --- |
    | `survival`, `incidence` | years | Kaplan-Meier survival; Aalen-Johansen risk | patients at risk |
    | `roc` | 1 − specificity | sensitivity | |
    | `calibration` | predicted risk | smoothed observed risk | |
    | `calibration-groups` | mean predicted risk of a quantile group | its observed risk | its patients |
    | `decision` | threshold | net benefit; `label` is `treat all` for that strategy | patients who are positive |
    | `scores` | middle of a bin | fraction of patients; `label` is `event`, `no event` or `censored` | its patients |
    | `random-signatures` | middle of a bin of the statistic | fraction of random sets | |
    | `mean-groups` | mean score of a quantile group | its mean measurement | its patients |
    | `error-groups` | the same | its mean error; the limits are those of agreement | its patients |
    """

    kind: Literal[
        "survival",
        "incidence",
        "roc",
        "calibration",
        "calibration-groups",
        "decision",
        "scores",
        "random-signatures",
        "mean-groups",
        "error-groups",
    ]
    where: EstimateFilter = NO_FILTER
    label: str = ""
    n: int
    x: list[float]
    y: list[float | None]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    """Pointwise confidence limits: of calibration groups, and of curves over time."""
    counts: list[int | None] | None = None


Pattern = Literal["no-benefit", "prognostic-only", "benefit-differs-in-size", "benefit-confined"]


class Evaluation(FrozenModel):
    flow: Flow
    estimates: list[Estimate]
    hypotheses: list[Stored[Verdict]]
    success: bool
    """Whether the primary hypotheses are met: all of them if they are co-primary, else at least one."""
    pattern: Pattern | None = None
    """For a predictive signature on a cohort with arms, how the treatment's effect varies over the groups."""
    curves: list[Curve] = []
    characteristics: list[Characteristic] = []
    group_characteristics: list[GroupCharacteristics] = []
    """Empty if the signature has no groups, if they are withheld, and in results that predate this field."""
    covariate_effects: list[Estimate] = []
    """The covariates' own ratios for the main endpoint. `where.subgroup` is the covariate, with its level if it has
    one, and `method` says what is compared. Those that are withheld are omitted."""
    complete_cases: list[Estimate] = []
    """The complete-case result of each estimate that depends on multiple imputation, at `analysis: complete-case`."""

    @cached_property
    def _estimates_by_key(self) -> dict[EstimateKey, Estimate]:
        return {estimate.key: estimate for estimate in (*self.estimates, *self.complete_cases)}

    def find_estimate(self, metric: str, where: EstimateFilter = NO_FILTER, **filter_fields: Any) -> Estimate | None:
        """Return the estimate of `metric` at `where`, updated by `filter_fields`, or None if the plan produces none."""
        return self._estimates_by_key.get(EstimateKey(metric, where.replace_fields(**filter_fields)))
