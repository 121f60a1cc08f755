"""The key that identifies an estimate in hypotheses, audit rules, reports and manuscript claims."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import Name, Spec
from registry.core.specs.duration import Duration

ModelName = Literal[
    "comparator", "established", "extended", "recalibrated", "resubstitution", "selection-outside", "complete"
]


class EstimateFilter(Spec):
    """The patient subset, model and endpoint of an estimate. If empty, the signature on all analysed patients."""

    group: Name | None = None
    """Restricts the estimate to this group of the signature."""
    arm: Literal["control", "treated"] | None = None
    """Restricts the estimate to this treatment arm."""
    subgroup: str | None = None
    """A covariate and one of its levels, as in `grade=3`; for `subgroup_interaction`, only the covariate name."""
    site: str | None = None
    """Restricts the estimate to this site."""
    cohort: Name | None = None
    """Restricts the estimate to the cohort with this name."""
    pooled: Literal["site", "cohort"] | None = None
    """Selects the random-effects mean over sites or cohorts."""
    threshold: float | None = None
    """A decision threshold from the plan's `thresholds`."""
    model: ModelName | None = None
    """The model to evaluate instead of the signature."""
    against: Literal["comparator", "established"] | None = None
    """For a difference between models, the reference model."""
    mix: Literal["target"] | None = None
    """Selects the estimate standardised to the plan's `target_mix`."""
    analysis: Literal["complete-case"] | None = None
    """With `imputation`, selects the result without the patients who have missing values. No hypothesis can use it."""
    endpoint: Name | None = None
    """The endpoint name. Defaults to the plan's main endpoint."""
    horizon: Duration | None = None
    """One of the plan's `horizons`, as written there. Defaults to the main horizon."""

    class_: Name | None = Field(default=None, alias="class")
    """For a multi-class endpoint, the class that is compared with the rest."""

    @model_serializer(mode="wrap")
    def _serialize_set_fields(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def] # noqa: ANN202
        # An annotated return type would replace the model's own JSON Schema.
        return {key: value for key, value in serialize(self).items() if value is not None}

    def get_set_fields(self) -> dict[str, Any]:
        """Return the values that are set, by YAML key."""
        return {key: value for key, name in FILTER_FIELDS.items() if (value := self.__dict__[name]) is not None}

    def replace_fields(self, **filter_fields: Any) -> "EstimateFilter":
        """Return a copy with the fields in `filter_fields` replaced. A value of None unsets the field."""
        return self.model_copy(update={FILTER_FIELDS.get(key, key): value for key, value in filter_fields.items()})

    def __str__(self) -> str:
        return ", ".join(f"{key}: {value}" for key, value in self.get_set_fields().items())


FILTER_FIELDS = {field.alias or name: name for name, field in EstimateFilter.model_fields.items()}
"""The attribute name of each YAML key of an `EstimateFilter`."""
NO_FILTER = EstimateFilter()
COMPLETE_CASE = "complete-case"


def split_subgroup(text: str, covariates: Iterable[str]) -> tuple[str, str | None]:
    """Split an `EstimateFilter.subgroup` into its covariate and its label, which is None if `text` is only a covariate.

    Both may contain `=`, so the split is after the longest of `covariates` that `text` starts with, ignoring case and
    spacing. If none matches, it is at the first `=`. Computed estimates have a `SubsetKey`, and need no parsing.
    """
    names = set(map(normalize_label, covariates))
    separators = [index for index, character in enumerate(text) if character == "="]
    if normalize_label(text) in names or not separators:
        return text.strip(), None
    index = next((index for index in reversed(separators) if normalize_label(text[:index]) in names), separators[0])
    return text[:index].strip(), text[index + 1 :].strip()


class EstimateKey(NamedTuple):
    """The unique key of an estimate: a metric name and a filter."""

    metric: str
    where: EstimateFilter = NO_FILTER

    def __str__(self) -> str:
        return f"{self.metric} {{{self.where}}}" if self.where.get_set_fields() else self.metric
