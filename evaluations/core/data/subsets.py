"""The typed key of the patients that an estimate describes. Results contain it, so it has no heavy imports."""

from typing import Any, Literal, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer

from registry.core.base.frozen_model import FrozenModel


class Subgroup(FrozenModel):
    """One value of a categorical covariate. Both fields are arbitrary text, and may contain `=`."""

    covariate: str
    label: str

    def __str__(self) -> str:
        """Return the spelling used in `EstimateFilter.subgroup`."""
        return f"{self.covariate}={self.label}"


class SubsetKey(FrozenModel):
    """The intersection of the fields that are set. An empty key is everyone analysed.

    `EstimateFilter`, in contrast, identifies an estimate: a hazard ratio at `group: high` and a subgroup interaction
    both describe everyone. A regression or another model uses only the subset's complete cases.
    """

    group: str | None = None
    arm: Literal["control", "treated"] | None = None
    subgroup: Subgroup | None = None
    site: str | None = None
    cohort: str | None = None

    @model_serializer(mode="wrap")
    def _omit_unset_fields(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def] # noqa: ANN202
        # An annotated return type would replace the model's own JSON Schema.
        return {key: value for key, value in serialize(self).items() if value is not None}

    def replace_fields(self, **fields: Any) -> Self:
        """Return a copy with `fields` set, or unset where they are None."""
        return self.model_copy(update=fields)


ALL_PATIENTS = SubsetKey()
