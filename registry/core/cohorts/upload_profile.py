"""The profile of an upload, for the column mapping pages. It quotes cells, so only custodians may see it."""

from pydantic import ConfigDict

from registry.core.base.frozen_model import FrozenModel


class ColumnSummary(FrozenModel):
    name: str
    labels: list[str]
    """The distinct values, without missing values. Empty if there are many, or if none is repeated."""
    is_numeric: bool
    distinct_count: int
    missing_count: int
    may_reveal_outcome: bool
    """Whether the column's name suggests that it was recorded after baseline."""


class UploadProfile(FrozenModel):
    # Validation errors are logged.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    samples: str
    """The path of the sample table."""
    sheet: str | None
    row_count: int
    columns: list[ColumnSummary]
    is_truncated: bool
    """Whether the table may have more columns than `columns`."""
    suggestions: dict[str, str]
    """The inferred file or column, by role: `id`, `features`, `feature_map`, `status`, `time`, `fallback_time` or a
    provenance role."""
    endpoint_name: str
    """A name for the inferred endpoint."""
