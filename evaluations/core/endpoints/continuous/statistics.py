"""The statistics of a score against a measurement, as functions of sample means."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evaluations.core.stats.intervals import FISHER_SCALE, Scale
from evaluations.core.stats.mean_statistics import LINEAR_SCALE, MeanStatistic
from registry.core.base.array_types import FloatArray, IntArray

TAIL_FACTOR = 1.5
"""The largest unobserved residual, as a multiple of the largest observed one. Skewed errors make a sample's RMSE too
low in most samples, which are those that lack a large error. benchmarks/verdicts measures the resulting error rates."""
UNOBSERVED_QUANTILES = (0.16, 0.84)
"""The quantiles of the score at which an unobserved residual occurs: about one SD from the mean."""

SQUARE_SCALE = Scale(lambda x: np.sign(x) * x**2, lambda y: np.sqrt(np.maximum(y, 0)), lambda x: 2 * x)
UNEXPLAINED_SCALE = Scale(lambda x: -np.log(np.maximum(1 - x, 1e-300)), lambda y: -np.expm1(-y), lambda x: 1 / (1 - x))


@dataclass(frozen=True, eq=False)
class Sample:
    """Scores and measurements, with unobserved patients who have the scores of `unobserved_rows`."""

    score: FloatArray
    value: FloatArray
    unobserved_rows: IntArray
    unobserved_value: FloatArray

    @classmethod
    def from_values(cls, score: FloatArray, value: FloatArray) -> "Sample":
        """Return the sample of `score` and `value`, with unobserved residuals above and below its regression line."""
        deviations = _standardize_column(score)
        fitted_value = value.mean() + deviations * np.mean(deviations * value)
        residual = TAIL_FACTOR * np.abs(value - fitted_value).max()
        rows = np.argsort(score, kind="stable")[(np.repeat(UNOBSERVED_QUANTILES, 2) * len(score)).astype(int)]
        return cls(score, value, rows, fitted_value[rows] + residual * np.array([-1, 1, -1, 1]))

    def replace_score(self, score: FloatArray) -> "Sample":
        return replace(self, score=score)

    def _list_columns(self) -> tuple[FloatArray, FloatArray]:
        """Return the scores and measurements of the observed patients, followed by those of the unobserved ones."""
        return np.append(self.score, self.score[self.unobserved_rows]), np.append(self.value, self.unobserved_value)

    def _build_statistic(
        self, function: Callable[[FloatArray], FloatArray], terms: list[FloatArray], scale: Scale
    ) -> MeanStatistic:
        observed_terms, unobserved_terms = np.hsplit(np.array(terms), [len(self.score)])
        return MeanStatistic(
            function, np.ascontiguousarray(observed_terms), unobserved_terms, scale, has_unbounded_tail=True
        )

    def build_pearson_r(self) -> MeanStatistic:
        score, value = map(_standardize_column, self._list_columns())

        def compute_correlation(means: FloatArray) -> FloatArray:
            variance_product = (means[2] - means[0] ** 2) * (means[3] - means[1] ** 2)
            return np.clip((means[4] - means[0] * means[1]) / np.sqrt(variance_product), -1, 1)

        return self._build_statistic(
            compute_correlation, [score, value, score**2, value**2, score * value], FISHER_SCALE
        )

    def build_calibration_slope(self) -> MeanStatistic:
        score, value = (column - column.mean() for column in self._list_columns())
        return self._build_statistic(
            lambda means: (means[3] - means[0] * means[1]) / (means[2] - means[0] ** 2),
            [score, value, score**2, score * value],
            LINEAR_SCALE,
        )

    def build_mean_error(self) -> MeanStatistic:
        score, value = self._list_columns()
        return self._build_statistic(lambda means: means[0], [value - score], LINEAR_SCALE)

    def build_mae(self) -> MeanStatistic:
        score, value = self._list_columns()
        return self._build_statistic(lambda means: means[0], [np.abs(value - score)], LINEAR_SCALE)

    def build_rmse(self) -> MeanStatistic:
        score, value = self._list_columns()
        return self._build_statistic(lambda means: np.sqrt(means[0]), [(value - score) ** 2], SQUARE_SCALE)

    def build_r_squared(self) -> MeanStatistic:
        score, value = self._list_columns()
        deviations = value - self.value.mean()
        return self._build_statistic(
            lambda means: 1 - means[0] / (means[2] - means[1] ** 2),
            [(value - score) ** 2, deviations, deviations**2],
            UNEXPLAINED_SCALE,
        )

    def build_ccc(self) -> MeanStatistic:
        score, value = self._list_columns()
        score_deviations, value_deviations = score - self.score.mean(), value - self.value.mean()

        def compute_concordance(means: FloatArray) -> FloatArray:
            covariance = means[2] - means[0] * means[1]
            return 2 * covariance / (2 * covariance + means[3])

        terms = [score_deviations, value_deviations, score_deviations * value_deviations, (value - score) ** 2]
        return self._build_statistic(compute_concordance, terms, FISHER_SCALE)


def _standardize_column(column: FloatArray) -> FloatArray:
    """Return the z-scores of `column`, or zeros if it is constant."""
    if not np.ptp(column):
        return np.zeros(len(column))
    # The squares of a score such as a likelihood ratio can overflow.
    column = column / np.abs(column).max()
    return np.asarray((column - column.mean()) / column.std())
