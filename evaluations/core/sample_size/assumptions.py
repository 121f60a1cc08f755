"""The inputs of a sample size calculation, and the distribution of the signature's predictions that they imply."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from scipy import special

from evaluations.core.data.errors import NotEstimableError
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import Cohort
from registry.core.scoring import compute_prediction, run_steps
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.duration import Duration
from registry.core.specs.plan import Plan
from registry.core.specs.planned import Distribution, PlannedData
from registry.core.specs.signature import Signature

T = TypeVar("T")
POINT_COUNT = 4096
"""The number of equally probable scores over which the population is integrated."""
QUANTILE_LEVELS = (np.arange(POINT_COUNT) + 0.5) / POINT_COUNT
GROUP_PROPORTIONS_KEY = "group"
_IRRATIONAL_STEPS = np.sqrt([5, 2, 3, 7, 13]) / [2, 1, 1, 1, 1] + [0.5, 0, 0, 0, 0]


def generate_uniform_sequence(dimension: int) -> FloatArray:
    """Return coordinate `dimension` (0 to 4) of a Kronecker sequence, with one value in (0, 1) for each point.

    The coordinates are uniform, and nearly independent of each other and of the score.
    """
    return ((np.arange(POINT_COUNT) + 0.5) * _IRRATIONAL_STEPS[dimension]) % 1


@dataclass(frozen=True)
class ScorePoints:
    """Equally probable predictions, in increasing order of score. A field is None if it is not determined."""

    score: FloatArray
    risk: FloatArray | None = None
    group: IntArray | None = None


@dataclass(frozen=True)
class Assumptions:
    plan: Plan
    signature: Signature
    cohort: CohortSpec
    planned: PlannedData
    development: Cohort | None = None
    """The source of the score distribution, if `planned` has none."""
    statements: dict[str, None] = field(default_factory=dict)
    """The sentences that describe the assumptions used so far, in order of first use."""
    _points_by_horizon: dict[Duration | None, ScorePoints] = field(default_factory=dict, init=False)

    def record_statement(self, sentence: str) -> None:
        self.statements[sentence] = None

    def require_value(self, value: T | None, key: str, description: str) -> T:
        """Return `value`. If it is None, raise NotEstimableError asking for `description`, at `key` of `planned`."""
        if value is None:
            raise NotEstimableError(f"The calculation needs {description} (`planned.{key}` in cohort.yaml).")
        return value

    def require_score_distribution(self) -> None:
        self.require_value(self.planned.score or self.development, "score", "the score's mean and standard deviation")

    def require_random_sample(self) -> None:
        if self.cohort.sampling or self.cohort.design == "case-control":
            raise NotEstimableError("This estimate needs a cohort whose patients are not sampled by outcome.")

    def get_proportion(self, variable: str, label: str) -> float:
        """Return the planned proportion of patients in whom the categorical `variable` has the level `label`."""
        proportions = {
            (normalize_label(name), normalize_label(level)): proportion
            for name, proportion_by_level in self.planned.proportions.items()
            for level, proportion in proportion_by_level.items()
        }
        proportion = self.require_value(
            proportions.get((normalize_label(variable), normalize_label(label))),
            f"proportions.{variable}",
            f"the proportion of patients whose {variable} is {label}",
        )
        self.record_statement(f"The proportion of patients whose {variable} is {label} is {proportion:g}.")
        return proportion

    def get_score_points(self, horizon: Duration | None) -> ScorePoints:
        """Return the distribution of the predictions, with risks at `horizon` (None if the endpoint has none)."""
        if horizon not in self._points_by_horizon:
            points = self._build_score_points(horizon)
            group = self._assign_planned_groups()
            if group is not None and self.signature.steps[-1].labels:
                points = ScorePoints(group.astype(float))
            self._points_by_horizon[horizon] = ScorePoints(
                points.score, points.risk, points.group if group is None else group
            )
        return self._points_by_horizon[horizon]

    def _build_score_points(self, horizon: Duration | None) -> ScorePoints:
        signature, last_step = self.signature, self.signature.steps[-1]
        if self.planned.score and not last_step.labels:
            scores = self._compute_score_quantiles(self.planned.score)
            if any(step is not last_step for step in signature.output_steps):
                return ScorePoints(scores)
            prediction = compute_prediction(signature, {last_step.name: scores}, horizon)
            return ScorePoints(scores, prediction.risk, prediction.group)
        if self.development is None:
            self.record_statement("The score is normally distributed.")
            return ScorePoints(special.ndtri(QUANTILE_LEVELS))
        prediction = compute_prediction(signature, run_steps(signature, self.development).values, horizon)
        scored_count = int(np.isfinite(prediction.score).sum())
        if scored_count < 2:
            raise NotEstimableError("Fewer than two specimens of the development cohort have a score.")
        rows = np.argsort(prediction.score)[(QUANTILE_LEVELS * scored_count).astype(int)]
        scores = prediction.score[rows]
        self.record_statement(
            f"The score is distributed as in the development cohort: mean {scores.mean():.3g}, SD {scores.std():.3g}."
        )
        return ScorePoints(
            scores,
            None if prediction.risk is None else prediction.risk[rows],
            None if prediction.group is None else prediction.group[rows],
        )

    def _compute_score_quantiles(self, distribution: Distribution) -> FloatArray:
        mean, sd, risk = distribution.mean, distribution.sd, self.signature.risk
        is_probability = risk is not None and risk.kind == "probability" and risk.from_ is None
        name = "a beta" if is_probability else "a normal"
        self.record_statement(f"The score has {name} distribution with mean {mean:g} and SD {sd:g}.")
        if not is_probability:
            return mean + sd * special.ndtri(QUANTILE_LEVELS)
        concentration = mean * (1 - mean) / sd**2 - 1
        if concentration <= 0:
            raise NotEstimableError(f"The score is a probability, so it cannot have mean {mean:g} and SD {sd:g}.")
        return special.betaincinv(mean * concentration, (1 - mean) * concentration, QUANTILE_LEVELS)

    def _assign_planned_groups(self) -> IntArray | None:
        """Return each point's group from the planned proportions or the signature's quantiles, or None."""
        groups, labels = self.signature.groups, self.signature.group_labels
        if GROUP_PROPORTIONS_KEY in self.planned.proportions and labels:
            proportions = np.array([self.get_proportion(GROUP_PROPORTIONS_KEY, label) for label in labels])
            return np.searchsorted(np.cumsum(proportions)[:-1] / proportions.sum(), QUANTILE_LEVELS)
        return np.searchsorted(groups.quantiles, QUANTILE_LEVELS) if groups and groups.quantiles else None
