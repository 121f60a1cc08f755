"""The schemas of endpoint declarations in cohort.yaml. Each states how its columns map to an `Outcome`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Discriminator, Field, Tag, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import ListOf, Name, Spec
from registry.core.specs.duration import Unit
from registry.core.specs.labels import MAX_CLASSES, Labels, require_disjoint_labels
from registry.core.specs.table_inlining import require_distinct


class TimeColumn(NamedTuple):
    name: str
    unit: Unit
    fallbacks: tuple[str, ...] = ()
    """The columns to try, in order, in rows where `name` has no value."""
    start: str | None = None
    """The column of start dates. If it is set, `name` and `fallbacks` contain end dates, and `unit` is days."""

    @property
    def names(self) -> list[str]:
        return [self.name, *self.fallbacks, *([self.start] if self.start else [])]


def _get_column_choice_kind(value: Any) -> str:
    return "<list>" if isinstance(value, list | tuple) else "<name>"


ColumnChoice = Annotated[
    Annotated[Name, Tag("<name>")] | Annotated[tuple[Name, ...], Field(min_length=1), Tag("<list>")],
    Discriminator(_get_column_choice_kind),
]
"""One column, or a list of columns of which each row uses the first that has a value."""


class ValueColumn(NamedTuple):
    name: str
    classes: Mapping[str, tuple[str, ...]] | None = None
    """The labels of each class, in the order of the class indices. None if the column is numeric."""


class EndpointSpec(Spec):
    """What the readers and writers of a sample table need to know about an endpoint of any type."""

    discrimination_metric: ClassVar[str]
    """The usual metric of a primary hypothesis."""
    has_horizons: ClassVar[bool]
    """Whether a plan must give `horizons` for this endpoint."""
    has_events: ClassVar[bool] = True
    """Whether the outcome is an event. If not, it is in `value_columns`, and a status says only whether it is known."""

    @property
    @abstractmethod
    def status_column(self) -> str: ...

    @property
    @abstractmethod
    def status_labels(self) -> dict[str, tuple[str, ...]]:
        """Return the labels of an event, no event and, optionally, a competing event, in that order, by YAML key."""

    @property
    @abstractmethod
    def time_columns(self) -> dict[str, TimeColumn]:
        """Return the names of the time columns, keyed by the `Outcome` field that they fill."""

    @abstractmethod
    def describe_event(self) -> str:
        """Return a sentence that gives the endpoint's type and the definition of its event."""

    @property
    def columns(self) -> list[str]:
        return [*(name for column in self.time_columns.values() for name in column.names), self.status_column]

    @property
    def entry_column(self) -> TimeColumn | None:
        """Return the column of the times at which patients join the risk set, if the endpoint has delayed entry."""
        return None

    @property
    def value_columns(self) -> dict[str, ValueColumn]:
        """Return the columns of an outcome that is no event, keyed by the `Outcome` field that they fill."""
        return {}

    @property
    def class_names(self) -> tuple[str, ...]:
        """Return the names of the classes, in the order of `Outcome.class_index`."""
        return ()

    @property
    def has_competing_events(self) -> bool:
        return bool(self.status_labels.get("competing"))

    @model_validator(mode="after")
    def _validate_disjoint_labels(self) -> Self:
        require_disjoint_labels(*self.status_labels.values())
        return self


class TimeToEvent(EndpointSpec):
    """A time-to-event endpoint, with a follow-up time and an event status."""

    discrimination_metric = "harrell_c"
    has_horizons = True

    time: ColumnChoice | None = None
    """The column of follow-up times, or a list of columns: each patient's first that has a value is used."""
    unit: Unit | None = Field(default=None, validate_default=True)
    """The unit of `time`."""
    start: Name | None = None
    """The column of dates on which follow-up starts. `start` and `end` replace `time` and `unit`."""
    end: ColumnChoice | None = None
    """The column of dates on which follow-up ends, or a list of columns, as for `time`."""
    entry: Name | None = None
    """For delayed entry (left truncation), the column of times at which patients came under observation. It has the
    origin and unit of `time`, or holds dates if `start` is set."""
    status: Name
    """The column of event statuses at the end of follow-up."""
    event: Labels
    """Status values that indicate the event."""
    censored: ListOf[Name]
    """Status values that indicate censoring."""
    competing: ListOf[Name] = ()
    """Status values that indicate a competing event, which precludes the event of interest."""
    desirable: bool = False
    """Whether the event is a favourable outcome."""

    @property
    def status_column(self) -> str:
        return self.status

    @property
    def status_labels(self) -> dict[str, tuple[str, ...]]:
        return {"event": self.event, "censored": self.censored, "competing": self.competing}

    @property
    def time_columns(self) -> dict[str, TimeColumn]:
        choice = self.time or self.end or ()
        name, *fallbacks = (choice,) if isinstance(choice, str) else choice
        return {"years": TimeColumn(name, self.unit or "days", tuple(fallbacks), self.start)}

    @property
    def entry_column(self) -> TimeColumn | None:
        return TimeColumn(self.entry, self.unit or "days", start=self.start) if self.entry else None

    @field_validator("unit")
    @classmethod
    def _require_unit_with_time(cls, unit: Unit | None, info: ValidationInfo) -> Unit | None:
        if unit is None and info.data.get("time"):
            raise PydanticKnownError("missing")
        return unit

    @model_validator(mode="after")
    def _validate_follow_up_keys(self) -> Self:
        keys = [key for key in ("time", "unit", "start", "end") if getattr(self, key)]
        if keys not in (["time", "unit"], ["start", "end"]):
            given_keys = ", ".join(f"`{key}`" for key in keys) or "none of them"
            raise ValueError(f"Follow-up requires either `time` and `unit`, or `start` and `end`; got {given_keys}.")
        if self.entry and self.entry.casefold() in map(str.casefold, self.columns):
            raise ValueError(f"`entry` must have its own column, but '{self.entry}' has another role in the endpoint.")
        return self

    def describe_event(self) -> str:
        competing_clause = f", competing if {' or '.join(self.competing)}" if self.competing else ""
        entry_clause = f", with delayed entry at {self.entry}" if self.entry else ""
        return f"Time to event{entry_clause}; an event if {self.status} is {' or '.join(self.event)}{competing_clause}."


class Binary(EndpointSpec):
    """A binary endpoint."""

    discrimination_metric = "auc"
    has_horizons = False

    column: Name
    """The column of outcomes."""
    positive: Labels
    """Values that indicate the event."""
    negative: Labels
    """Values that indicate no event."""
    desirable: bool = False
    """Whether the event is a favourable outcome, such as response to treatment."""

    @property
    def status_column(self) -> str:
        return self.column

    @property
    def status_labels(self) -> dict[str, tuple[str, ...]]:
        return {"positive": self.positive, "negative": self.negative}

    @property
    def time_columns(self) -> dict[str, TimeColumn]:
        return {}

    def describe_event(self) -> str:
        return f"Binary; an event if {self.column} is {' or '.join(self.positive)}."


class EventlessSpec(EndpointSpec):
    has_horizons = False
    has_events = False
    desirable: ClassVar[bool] = False

    @property
    def status_labels(self) -> dict[str, tuple[str, ...]]:
        return {}

    @property
    def time_columns(self) -> dict[str, TimeColumn]:
        return {}


class Continuous(EventlessSpec):
    """A continuous endpoint, such as age or a drug's IC50."""

    discrimination_metric = "pearson_r"

    measurement: Name
    """The column of measured values."""

    @property
    def status_column(self) -> str:
        return self.measurement

    @property
    def value_columns(self) -> dict[str, ValueColumn]:
        return {"value": ValueColumn(self.measurement)}

    def describe_event(self) -> str:
        return f"Continuous; the value of {self.measurement}."


class Multiclass(EventlessSpec):
    """A multi-class endpoint, such as a tumour's subtype or tissue of origin."""

    discrimination_metric = "kappa"

    column: Name
    """The column of classes."""
    classes: Annotated[dict[Name, Labels], Field(min_length=2, max_length=MAX_CLASSES)]
    """The values that indicate each class, by class name. A signature must predict exactly these names."""

    @property
    def status_column(self) -> str:
        return self.column

    @property
    def class_names(self) -> tuple[str, ...]:
        # The canonical form sorts mapping keys, so their order in the file must not matter.
        return tuple(sorted(self.classes, key=normalize_label))

    @property
    def value_columns(self) -> dict[str, ValueColumn]:
        return {"class_index": ValueColumn(self.column, {name: self.classes[name] for name in self.class_names})}

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        require_distinct(map(normalize_label, self.classes), "class")
        require_disjoint_labels(*self.classes.values())
        return self

    def describe_event(self) -> str:
        return f"Multi-class; {self.column} gives the classes {', '.join(self.class_names)}."


def _get_endpoint_kind(value: Any) -> str:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    if "measurement" in keys:
        return "continuous"
    if "classes" in keys:
        return "multi-class"
    return "binary" if {"column", "positive", "negative"} & set(keys) else "time-to-event"


Endpoint = Annotated[
    Annotated[TimeToEvent, Tag("time-to-event")]
    | Annotated[Binary, Tag("binary")]
    | Annotated[Continuous, Tag("continuous")]
    | Annotated[Multiclass, Tag("multi-class")],
    Discriminator(_get_endpoint_kind),
]
