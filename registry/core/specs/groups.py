"""The definition of a signature's risk groups."""

from itertools import pairwise
from typing import Self

from pydantic import model_validator

from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import ListOf, Name, Probability, Spec
from registry.core.specs.table_inlining import require_distinct

RISK_NAME = "risk"


class Groups(Spec):
    """Patient groups, defined by cut points on a numeric value or by the classes of a categorical step."""

    by: Name | None = None
    """The name of the step that defines the groups, or `risk`. Defaults to the last step."""
    cuts: ListOf[float] = ()
    """Cut points in increasing order. A value equal to a cut point belongs to the higher group."""
    quantiles: ListOf[Probability] = ()
    """Quantiles of the validation cohort to use instead of `cuts`. The audit flags this option."""
    labels: ListOf[Name] = ()
    """The group labels, from lowest to highest. For a categorical step, optionally its classes in order."""
    reference: Name | None = None
    """For a categorical step, the reference class with which the others are compared."""

    @property
    def boundaries(self) -> tuple[float, ...]:
        return self.cuts or self.quantiles

    @model_validator(mode="after")
    def _validate_boundaries_and_labels(self) -> Self:
        require_distinct(map(normalize_label, self.labels), "label")
        if self.cuts and self.quantiles:
            raise ValueError("Specify either fixed cut points (`cuts`) or `quantiles`, not both.")
        if any(lower_boundary >= upper_boundary for lower_boundary, upper_boundary in pairwise(self.boundaries)):
            raise ValueError(
                f"Cut points must be strictly increasing, got {list(self.boundaries)}. List them in ascending order."
            )
        if self.boundaries and len(self.labels) != (group_count := len(self.boundaries) + 1):
            raise ValueError(
                f"The cut points define {group_count} groups, but `labels` has {len(self.labels)} entries. "
                f"Provide {group_count} `labels`, lowest first."
            )
        if self.boundaries and self.reference not in (None, self.labels[0]):
            raise ValueError("With cut points, the reference is always the lowest group. Remove `reference`.")
        return self

    def order_classes(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Return `classes` with the reference first, then in the order of `labels` if it is set.

        Raise ValueError if `labels` or `reference` does not match `classes`.
        """
        class_by_key = {normalize_label(label): label for label in classes}
        ordered_keys = [normalize_label(label) for label in self.labels or classes]
        reference_key = normalize_label(self.reference) if self.reference else ordered_keys[0]
        if sorted(ordered_keys) != sorted(class_by_key) or reference_key not in class_by_key:
            raise ValueError(
                f"The groups' `labels` and `reference` must match the step's classes: {', '.join(classes)}. "
                f"Got labels={list(self.labels)} and reference={self.reference!r}."
            )
        return tuple(class_by_key[key] for key in sorted(ordered_keys, key=lambda key: key != reference_key))
