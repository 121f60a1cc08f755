"""The in-memory cohort. Every array has one entry per specimen, in the same order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray, IntArray, StringArray
from registry.core.specs.cohort import CohortSpec

MISSING, NO_EVENT, EVENT, COMPETING = -1, 0, 1, 2
DATA_TYPE_SEPARATOR = ":"
UNMATCHED = -1
DESIGN_DEFAULTS = {"entry": 0.0, "weight": 1.0, "matched_set": UNMATCHED}
"""The fields of `Outcome` that describe the study design, with the value for a cohort that does not declare them."""


@dataclass(frozen=True)
class Matrix:
    features: tuple[str, ...]
    """Feature names after `feature_map`. Duplicates occur only if the cohort does not set `duplicate_features`."""
    values: FloatArray
    """Specimens by features. NaN marks a missing value; the row of a failed assay is all NaN."""
    data_types: tuple[str, ...] = ()
    """The keys of `features` if it is a mapping. Every feature is then named `type:name`."""

    def split_feature_name(self, feature: str) -> tuple[str, str]:
        """Return the data type of `feature` and its name within that type. A single matrix has the data type ""."""
        data_type, _, name = feature.partition(DATA_TYPE_SEPARATOR)
        return (data_type, name) if data_type in self.data_types else ("", feature)


@dataclass(frozen=True)
class Outcome:
    status: IntArray
    """EVENT, NO_EVENT or COMPETING; MISSING if the status or the time is missing."""
    years: FloatArray | None = None
    """The follow-up time, for a time-to-event endpoint."""
    entry: FloatArray | None = None
    """The entry time in years, for an endpoint with delayed entry. A patient is at risk in (`entry`, `years`]."""
    weight: FloatArray | None = None
    matched_set: IntArray | None = None
    """The sampling weight and the matched set's code. They reveal the cases, so they are removed with the outcome."""
    value: FloatArray | None = None
    """The measurement of a continuous endpoint, or NaN. `status` is NO_EVENT wherever it is known."""
    class_index: FloatArray | None = None
    """The index in `class_names` for a multi-class endpoint, or NaN. `status` is NO_EVENT wherever it is known."""

    @property
    def measurements(self) -> dict[str, FloatArray]:
        """Return the continuous fields that this outcome has, keyed by name, without those in `DESIGN_DEFAULTS`."""
        return {
            name: measurement
            for name, measurement in vars(self).items()
            if name != "status" and name not in DESIGN_DEFAULTS and measurement is not None
        }

    @classmethod
    def concatenate(cls, outcomes: Sequence["Outcome"]) -> "Outcome":
        """Concatenate `outcomes`, which must all have the same endpoint type."""
        names = ("status", *outcomes[0].measurements)
        columns = {name: np.concatenate([getattr(outcome, name) for outcome in outcomes]) for name in names}
        for name in DESIGN_DEFAULTS:
            if any(getattr(outcome, name) is not None for outcome in outcomes):
                columns[name] = np.concatenate([outcome.get_design_column(name) for outcome in outcomes])
        if (matched_set := columns.get("matched_set")) is not None:
            outcome_index = np.repeat(np.arange(len(outcomes)), [len(outcome.status) for outcome in outcomes])
            distinct_codes = outcome_index * (matched_set.max(initial=0) + 1) + matched_set
            columns["matched_set"] = np.where(matched_set == UNMATCHED, UNMATCHED, distinct_codes)
        return cls(**columns)

    def keep_status(self) -> "Outcome":
        """Return the final status as a binary outcome, with the same sampling weights and matched sets."""
        return Outcome(self.status, weight=self.weight, matched_set=self.matched_set)

    def get_design_column(self, name: str) -> np.ndarray:
        """Return the field `name` or, if it is None, its value in `DESIGN_DEFAULTS` for each patient."""
        column: np.ndarray | None = getattr(self, name)
        return np.full(len(self.status), DESIGN_DEFAULTS[name]) if column is None else column

    def select_rows(self, rows: IntArray | BoolArray) -> "Outcome":
        return Outcome(**{name: column[rows] for name, column in vars(self).items() if column is not None})

    def get_years(self) -> FloatArray:
        """Return the follow-up times in years. Raise KeyError if the endpoint has no follow-up times."""
        return self.measurements["years"]


@dataclass(frozen=True)
class Cohort:
    spec: CohortSpec
    ids: StringArray
    patients: StringArray
    """Each specimen's patient id, or its specimen id if there is none. Replicates have equal outcomes and arm."""
    covariates: pd.DataFrame
    """A float column for each numeric covariate and a string Categorical for each categorical one."""
    provenance: pd.DataFrame
    """A Categorical of text for each declared role, named by the role: `site`, `run_date`, and so on."""
    arm: IntArray | None
    """0 for control, 1 for treated, MISSING for neither."""
    outcomes: Mapping[str, Outcome]
    matrix: Matrix | None
    assayed: BoolArray
    """False for a specimen that is absent from the matrix."""
    notes: tuple[str, ...] = ()
    """Messages for the report on how the files were interpreted. They never contain an id or a cell value."""

    def __len__(self) -> int:
        return len(self.ids)

    def count_assayed(self) -> int | None:
        """Return the number of specimens that are in the feature matrix, or None if there is no matrix."""
        return int(self.assayed.sum()) if self.matrix else None

    def remove_outcomes(self) -> "Cohort":
        """Return a copy without outcomes, for use in a preflight."""
        return replace(self, outcomes={})
