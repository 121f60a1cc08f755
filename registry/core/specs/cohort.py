"""The schema of cohort.yaml, which describes a cohort's data files and their columns."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic_core import PydanticKnownError

from registry.core.readers.name_matching import match_names
from registry.core.specs.base import FormatVersion, ListOf, Name, Spec, Text
from registry.core.specs.endpoints import Endpoint
from registry.core.specs.file_layout import ColumnPrefix, Encoding, FeaturePaths, LongLayout, Substitutions
from registry.core.specs.labels import Labels, require_disjoint_labels
from registry.core.specs.planned import PlannedData
from registry.core.specs.sampling import Sampling

Design = Literal["randomised-trial", "prospective-cohort", "retrospective-cohort", "case-control", "convenience"]
FILE_LAYOUT_KEYS = (
    *("filter", "missing_values", "encoding"),
    *("features_long", "features_prefix", "feature_substitutions", "feature_map"),
)
"""The optional keys that convert a tool's export to a plain sample table and matrix."""


class Provenance(Spec):
    """The columns that record the site and assay conditions of each specimen."""

    site: Name | None = None
    """The hospital or centre."""
    run_date: Name | None = None
    """The date of the assay run."""
    reagent_lot: Name | None = None
    """The lot of reagents, chips or kits."""
    instrument: Name | None = None
    """The scanner or sequencer."""
    operator: Name | None = None
    """The assay operator."""
    batch: Name | None = None
    """The plate, slide or other processing batch."""


class Treatment(Spec):
    """The treatment arm of each patient. Patients in neither `control` nor `treated` are ineligible."""

    column: Name
    """The column of treatment arms."""
    control: Labels
    """Values that indicate the control arm."""
    treated: Labels
    """Values that indicate the treated arm."""
    randomised: bool = False
    """Whether treatment allocation was randomised."""

    @model_validator(mode="after")
    def _validate_disjoint_labels(self) -> Self:
        require_disjoint_labels(self.control, self.treated)
        return self


class CohortSpec(Spec):
    """Specimens with their measurements, provenance and outcomes."""

    name: Name
    """The cohort's name in reports."""
    design: Design
    """The study design."""
    sources: ListOf[Name] = ()
    """Dataset accession numbers and trial ids."""
    sites: ListOf[Name] = ()
    """The recruiting sites, if `provenance` has no `site` column."""
    enrolled: Annotated[int, Field(ge=1, lt=2**53)] | None = None
    """The number of patients enrolled in the parent study, with or without a specimen."""
    public: bool = False
    """True if the outcomes are already publicly available."""
    simulated: bool = False
    """True if the data are simulated. Every report on the cohort states this."""
    designed_for_marker: bool = False
    """True if the trial was designed to test the signature. This determines the level of evidence."""
    planned: PlannedData | None = None
    """The expected size and outcomes of a cohort whose data do not exist yet."""
    samples: Text = Field(default="", validate_default=True)
    """The path of the sample table, which has one row per specimen. Required unless the cohort is `planned`."""
    samples_sheet: Name | None = None
    """The worksheet of `samples`, if it is a workbook with several candidate sheets."""
    id: Name = Field(default="", validate_default=True)
    """The column of specimen ids. Required with `samples`."""
    patient: Name | None = None
    """The column of patient ids. Specimens with the same patient id are replicates."""
    filter: dict[Name, Labels] | None = None
    """The rows to keep: each listed column must have one of its listed values. It cannot name an outcome column."""
    missing_values: dict[Name, Labels] | None = None
    """The codes that indicate a missing value, by column or feature."""
    encoding: Encoding | None = None
    """The character encoding of the cohort's text files, if it is not UTF-8."""
    features: FeaturePaths | None = None
    """The path of the feature matrix, with specimens in either rows or columns. For several data types, a mapping from
    each type's name to its path; features are then named `type:feature`."""
    features_long: LongLayout | None = None
    """The columns of `features`, if it has one row per specimen and feature."""
    features_prefix: ColumnPrefix | None = None
    """The text that precedes the specimen id in the columns to read, if `features` has several blocks of columns."""
    feature_substitutions: Substitutions | None = None
    """The number, or `missing`, that replaces each listed word or code in `features`."""
    features_sheet: Name | None = None
    """The worksheet of `features`, if it is a workbook with several candidate sheets."""
    feature_map: Text | None = None
    """The path of a table with columns `feature, name` that renames features, such as probes to genes."""
    duplicate_features: Literal["mean", "max", "most-variable"] | None = None
    """How to aggregate features that have the same name. `most-variable` keeps the one with the highest SD in this
    cohort, which the audit flags."""
    covariates: dict[Name, Literal["number", "category"]] = {}
    """The columns that signatures and plans may use, each with its type."""
    provenance: Provenance = Provenance()
    """The columns that hold each specimen's provenance."""
    treatment: Treatment | None = None
    """The treatment arms, if any."""
    sampling: Sampling | None = None
    """The sampling weights, subcohort or matched sets, if the patients are a sample that depends on the outcome."""
    endpoints: dict[Name, Endpoint] = {}
    """The endpoint definitions, by name."""
    format: FormatVersion = 1
    """The format version of this file."""

    @property
    def is_planned(self) -> bool:
        """Return whether the cohort has no data yet."""
        return not self.samples

    @property
    def feature_paths(self) -> dict[str, str]:
        """Return the path of each feature matrix, sorted by data type. A single matrix has the data type ""."""
        if isinstance(self.features, dict):
            # PostgreSQL does not preserve the order of a stored document's keys.
            return dict(sorted(self.features.items()))
        return {"": self.features} if self.features else {}

    @property
    def data_paths(self) -> list[str]:
        """Return the path of every data file, relative to cohort.yaml."""
        return [path for path in (self.samples, *self.feature_paths.values(), self.feature_map) if path]

    @property
    def outcome_columns(self) -> list[str]:
        """Return the columns that stay hidden until unblinding."""
        sampling_columns = self.sampling.hidden_columns if self.sampling else []
        return [*(name for endpoint in self.endpoints.values() for name in endpoint.columns), *sampling_columns]

    @property
    def design_columns(self) -> list[str]:
        """Return the columns of entry times and sampling strata. They are known at baseline, so may be covariates."""
        entry_names = [endpoint.entry_column.name for endpoint in self.endpoints.values() if endpoint.entry_column]
        return [*entry_names, *([self.sampling.strata] if self.sampling and self.sampling.strata else [])]

    @field_validator("samples", "id", mode="wrap")
    @classmethod
    def _require_unless_planned(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> str:
        if value != "":
            return validate(value)
        # An invalid `planned` is absent from `info.data`, and has its own error.
        if info.data.get("planned", True) is None or info.data.get("samples"):
            raise PydanticKnownError("missing")
        return ""

    @model_validator(mode="after")
    def _validate_planned_names(self) -> Self:
        for key in ("event_rate", "competing_rate", "measurement") if self.planned else ():
            if unknown_names := getattr(self.planned, key).keys() - self.endpoints.keys():
                raise ValueError(f"`planned.{key}` names '{min(unknown_names)}', which is not one of `endpoints`.")
        return self

    @model_validator(mode="after")
    def _validate_sampling(self) -> Self:
        if self.sampling is None:
            return self
        for name in self.sampling.hidden_columns:
            if not match_names([name], [self.id, self.patient or self.id]).absent_names:
                raise ValueError(f"`sampling` cannot name the id column '{name}'.")
        return self

    @model_validator(mode="after")
    def _validate_filter(self) -> Self:
        for name in self.filter or ():
            if not match_names([name], self.outcome_columns).absent_names:
                raise ValueError(f"`filter` cannot name the outcome column '{name}'. Filter on a baseline column.")
            if not match_names([name], [self.id, self.patient or self.id]).absent_names:
                raise ValueError(
                    f"`filter` cannot name the id column '{name}', because cohort.yaml is published with the "
                    "cohort's outcome totals. Filter on a baseline column, or remove the rows from the file."
                )
        return self

    @model_validator(mode="after")
    def _validate_feature_layout(self) -> Self:
        for key in ("features_long", "features_prefix", "feature_substitutions"):
            if getattr(self, key) and not self.features:
                raise ValueError(f"`{key}` describes the file in `features`, which is not set.")
        if self.features_long and self.features_prefix and len(self.feature_paths) == 1:
            raise ValueError("`features_long` and `features_prefix` describe different layouts. Set only one.")
        if invalid_types := [data_type for data_type in self.feature_paths if ":" in data_type]:
            raise ValueError(f"A data type in `features` cannot contain a colon, got '{invalid_types[0]}'.")
        if len(set(self.feature_paths.values())) < len(self.feature_paths):
            raise ValueError("`features` names one file for two data types. Give each data type its own file.")
        return self
