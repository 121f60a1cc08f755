"""The aggregate outcome statistics of a cohort that may be released before unblinding."""

from pydantic import SerializerFunctionWrapHandler, model_serializer

from registry.core.base.frozen_model import FrozenModel

_OPTIONAL_KEYS = ("mean", "sd", "class_counts")


class EndpointTotals(FrozenModel):
    patients: int
    """The number of patients whose outcome is known."""
    events: int | None
    """Null if `patients` is below the cohort's minimum. Follow-up is then null too, and `competing` is 0. Also null
    for a continuous or multi-class endpoint."""
    competing: int = 0
    approximate: bool = False
    """Whether `events` and `competing` have a small random error, as in a registry unless the outcomes are public."""
    median_follow_up: float | None = None
    """Reverse Kaplan-Meier, in years. With delayed entry, follow-up and person-years count from entry."""
    follow_up_quartiles: tuple[float | None, float | None] = (None, None)
    person_years: float | None = None
    mean: float | None = None
    sd: float | None = None
    """The mean and standard deviation of a continuous endpoint. They are coarsely rounded if `approximate`."""
    class_counts: dict[str, int] | None = None
    """The patient count of each class of a multi-class endpoint."""

    @model_serializer(mode="wrap")
    def _omit_inapplicable_fields(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def] # noqa: ANN202
        # An annotated return type would replace the model's own JSON Schema.
        document = serialize(self)
        return {key: value for key, value in document.items() if value is not None or key not in _OPTIONAL_KEYS}

    def describe_distribution(self) -> str:
        """Return the mean and SD, or the class counts, as a phrase. It is empty if there are neither."""
        prefix = "about " if self.approximate else ""
        if self.mean is not None and self.sd is not None:
            return f"mean {prefix}{self.mean:g}, SD {prefix}{self.sd:.4g}"
        return ", ".join(f"{prefix}{count:,} {name}" for name, count in sorted((self.class_counts or {}).items()))

    entry_quartiles: tuple[float, float, float] | None = None
    """With delayed entry, the quartiles of the entry times in years, to two significant digits."""
    weight_ratio: float | None = None
    """With sampling weights, the mean weight of non-events over that of events, to the nearest power of √2."""
    weight_variance: float | None = None
    """With sampling weights, their squared coefficient of variation within those two classes, to one decimal."""

    def apply_minimum(self, min_cell_size: int) -> "EndpointTotals":
        """Return a copy without the statistics that describe fewer than `min_cell_size` patients."""
        if 0 < self.patients < min_cell_size:
            return EndpointTotals(patients=self.patients, events=None)
        if self.events is None:
            return self
        totals = self
        if self.patients < 4 * min_cell_size:
            totals = totals.model_copy(update={"entry_quartiles": None})
        if min(self.events, self.patients - self.events) < min_cell_size:
            totals = totals.model_copy(update={"weight_ratio": None, "weight_variance": None})
        # A reverse Kaplan-Meier quantile is one censored patient's time, and three of them split the cohort in four.
        censored_count = self.patients - self.events - self.competing
        if censored_count < min_cell_size or self.patients < 4 * min_cell_size:
            return totals.model_copy(update={"median_follow_up": None, "follow_up_quartiles": (None, None)})
        return totals


class Totals(FrozenModel):
    """Whole-cohort counts, which are never stratified or filtered."""

    patients: int
    specimens: int
    features: int
    endpoints: dict[str, EndpointTotals]

    def apply_minimum(self, min_cell_size: int) -> "Totals":
        """Return a copy without the statistics that describe fewer than `min_cell_size` patients."""
        endpoints = {name: totals.apply_minimum(min_cell_size) for name, totals in self.endpoints.items()}
        return self.model_copy(update={"endpoints": endpoints})
