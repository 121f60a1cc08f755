"""The schema of `sampling` in cohort.yaml, which declares how the deposited patients were selected from a cohort."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from registry.core.specs.base import Name, Spec

PatientCount = Annotated[int, Field(ge=1, lt=2**53)]


def _get_cohort_size_kind(value: Any) -> str:
    return "<mapping>" if isinstance(value, dict) else "<integer>"


CohortSize = Annotated[
    Annotated[PatientCount, Tag("<integer>")]
    | Annotated[dict[Name, PatientCount], Field(min_length=1), Tag("<mapping>")],
    Discriminator(_get_cohort_size_kind),
]


class Sampling(Spec):
    """The sampling design, if only a sample of the cohort was deposited. Set `weight`, `subcohort` or `matched_set`."""

    weight: Name | None = None
    """The column of sampling weights: the inverse of each patient's probability of being sampled."""
    subcohort: Name | None = None
    """For a case-cohort design, the column that is 1 (or `yes`, `true`) for members of the random subcohort, and 0
    for the cases outside it. The weights are derived."""
    cohort_size: CohortSize | None = None
    """The number of patients in the full cohort or, with `strata`, in each stratum. Required with `subcohort`. With
    `weight`, it declares that each weight is a stratum's size divided by the number sampled from it."""
    strata: Name | None = None
    """The column of the strata within which the subcohort was drawn."""
    matched_set: Name | None = None
    """For a matched or nested case-control design, the column of matched set ids."""

    @property
    def hidden_columns(self) -> list[str]:
        """Return the columns that reveal who the cases are."""
        return [name for name in (self.weight, self.subcohort, self.matched_set) if name]

    @property
    def has_weights(self) -> bool:
        return bool(self.weight or self.subcohort)

    @property
    def total_cohort_size(self) -> int | None:
        return sum(self.cohort_size.values()) if isinstance(self.cohort_size, dict) else self.cohort_size

    @property
    def label(self) -> str:
        """Return the design's name, as reports print it."""
        if self.matched_set:
            return "weighted matched case-control sample" if self.weight else "matched case-control sample"
        if self.subcohort:
            return "stratified case-cohort sample" if self.strata else "case-cohort sample"
        return "weighted sample"

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if not self.hidden_columns:
            raise ValueError("`sampling` requires `weight`, `subcohort` or `matched_set`.")
        if self.subcohort and (self.weight or self.matched_set):
            raise ValueError("`subcohort` determines the weights, so `weight` and `matched_set` cannot be set with it.")
        if self.subcohort and self.cohort_size is None:
            raise ValueError("`subcohort` requires `cohort_size`, the number of patients in the full cohort.")
        if self.cohort_size is not None and not self.has_weights:
            raise ValueError("`cohort_size` requires `subcohort` or `weight`. Use `enrolled` for the cohort's size.")
        if self.strata and not self.subcohort:
            raise ValueError("`strata` requires `subcohort`. With `weight`, the weights already describe the strata.")
        if bool(self.strata) != isinstance(self.cohort_size, dict):
            raise ValueError(
                "With `strata`, `cohort_size` must map each stratum's label to its size in the full cohort, as in "
                "`{low: 3622, high: 406}`. Without `strata`, it must be one integer."
            )
        if len({name.casefold() for name in self.hidden_columns}) < len(self.hidden_columns):
            raise ValueError(f"`weight` and `matched_set` must be different columns, got '{self.weight}' for both.")
        return self
