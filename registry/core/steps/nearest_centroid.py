"""The `nearest_centroid` step: classification by the highest centroid correlation."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from registry.core.base.array_types import FloatArray
from registry.core.specs.base import ListOf, Name
from registry.core.steps.base import Combiner
from registry.core.steps.centroid import CorrelationStep


class NearestCentroid(CorrelationStep):
    """The class whose centroid correlates most with the specimen. Ties resolve to the first class listed."""

    kind: Literal["nearest_centroid"] = "nearest_centroid"
    classes: ListOf[Name] = ()
    """The order of the classes. Defaults to the order in `centroids`."""

    @classmethod
    def fill_derived_keys(cls, step: Any) -> Any:
        # The canonical form sorts mapping keys, so the class order is stored explicitly in `classes`.
        if isinstance(step, dict) and isinstance(step.get("centroids"), dict):
            return {"classes": list(step["centroids"])} | step
        return step

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        if len(self.centroids) < 2:
            raise ValueError("There is only one centroid. Add the other classes, or use a `centroid` step.")
        if sorted(map(self.resolve_class_name, self.classes)) != sorted(self.centroids):
            raise ValueError(
                f"`classes` must be omitted, or list each centroid's class exactly once: {', '.join(self.centroids)}. "
                f"Got {list(self.classes)}."
            )
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        return self.classes

    @property
    def is_nominal(self) -> bool:
        return True

    def build_combiner(self) -> Combiner:
        correlate_rows = self.build_correlator(self.classes)
        return lambda rows: _find_nearest_class(correlate_rows(rows))


def _find_nearest_class(correlations: FloatArray) -> FloatArray:
    """Return the column index of the maximum of each row of `correlations`, or NaN if the row contains NaN."""
    return np.where(np.isnan(correlations).any(axis=1), np.nan, correlations.argmax(axis=1))
