"""The `centroid` step, and the base class of steps that correlate specimens with class centroids."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import suggest_closest_match
from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import Name
from registry.core.specs.table_inlining import OrPath, get_referenced_file, require_distinct
from registry.core.steps.base import Combiner, CombiningStep


def compute_correlations(rows: FloatArray, centroids: FloatArray, method: str) -> FloatArray:
    """Return the correlation of each of `rows` with each of `centroids`, as a specimens-by-centroids array.

    `method` is "pearson", "spearman" or "cosine". Each correlation uses the specimen's non-missing features. It is NaN
    for a specimen with zero variance.
    """

    def transform_rows(profiles: FloatArray) -> FloatArray:
        profiles = rowwise.rank_rows(profiles) if method == "spearman" else profiles
        return profiles if method == "cosine" else rowwise.center_rows(profiles)

    specimens = transform_rows(rows)
    sum_of_squares = rowwise.sum_rows(specimens * specimens)
    columns = []
    for centroid in centroids:
        profile = transform_rows(np.where(np.isnan(rows), np.nan, centroid))
        # Dividing last keeps sums of ranks exact, so that equal Spearman correlations are tied.
        with np.errstate(invalid="ignore"):
            columns.append(
                rowwise.sum_rows(specimens * profile) / np.sqrt(sum_of_squares * rowwise.sum_rows(profile * profile))
            )
    return np.clip(np.column_stack(columns), -1, 1)


class CorrelationStep(CombiningStep):
    """A step that correlates a specimen with the centroid of each class."""

    centroids: Annotated[dict[Name, dict[Name, float]], Field(min_length=1), OrPath]
    """A table with `feature`, a column per class and optionally `center`; or a mapping of class to feature values."""
    center: dict[Name, float] = {}
    """The value to subtract from each feature before the correlation is computed."""
    method: Literal["pearson", "spearman", "cosine"]
    """The correlation measure."""

    @model_validator(mode="before")
    @classmethod
    def _inline_centroid_table(cls, step: Any, info: ValidationInfo) -> Any:
        if not (file := get_referenced_file("centroids", step, info)):
            return cls.fill_derived_keys(step)
        from registry.core.readers.centroids import read_centroids

        declared_classes = step.get("classes") or step.get("class")
        class_names = declared_classes if isinstance(declared_classes, list) else [declared_classes or ""]
        table_fields = read_centroids(file, list(map(str, class_names)))
        return cls.fill_derived_keys(table_fields | step | {"centroids": table_fields["centroids"]})

    @classmethod
    def fill_derived_keys(cls, step: Any) -> Any:
        """Return the raw `step` document with defaults derived from its centroids. Subclasses override this."""
        return step

    @model_validator(mode="after")
    def _validate_centroids(self) -> Self:
        require_distinct(map(normalize_label, self.centroids), "class")
        features = set(self.input_names)
        if any(centroid.keys() != features for centroid in self.centroids.values()) or self.center.keys() - features:
            raise ValueError("The centroids differ in their features, or `center` has a feature that they lack.")
        for label, centroid in self.centroids.items():
            distinct_values = set(centroid.values()) | ({0.0} if self.method == "cosine" else set())
            if len(distinct_values) < 2:
                raise ValueError(f"The centroid of '{label}' is constant, so its correlation is undefined.")
        return self

    @cached_property
    def input_names(self) -> Sequence[str]:
        return sorted(next(iter(self.centroids.values())))

    def resolve_class_name(self, label: str) -> str:
        """Return the key of `centroids` that matches `label` after normalisation, or raise ValueError."""
        for class_name in self.centroids:
            if normalize_label(class_name) == normalize_label(label):
                return class_name
        hint = suggest_closest_match(label, self.centroids) or f"The classes are {', '.join(self.centroids)}."
        raise ValueError(f"There is no centroid for '{label}'. {hint}")

    def build_correlator(self, labels: Sequence[str]) -> Callable[[FloatArray], FloatArray]:
        """Return a function that maps rows of inputs to their correlations with the centroids of `labels`."""
        profiles = [self.centroids[self.resolve_class_name(label)] for label in labels]
        centroids = np.array([[profile[name] for name in self.input_names] for profile in profiles])
        center = np.array([self.center.get(name, 0.0) for name in self.input_names])
        return lambda rows: compute_correlations(rows - center, centroids, self.method)


class Centroid(CorrelationStep):
    """The specimen's correlation with one class."""

    kind: Literal["centroid"] = "centroid"
    class_: Name = Field(alias="class")
    """The class whose centroid is used."""

    @model_validator(mode="after")
    def _validate_class_name(self) -> Self:
        self.resolve_class_name(self.class_)
        return self

    def build_combiner(self) -> Combiner:
        correlate_rows = self.build_correlator([self.class_])
        return lambda rows: correlate_rows(rows)[:, 0]
