"""Parsing and validation of the sample table columns that cohort.yaml declares."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray, IntArray, StringArray
from registry.core.base.errors import Problem, ProblemCollector
from registry.core.base.label_normalization import clean_label, normalize_label
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT, Outcome
from registry.core.cohorts.loader.follow_up import read_follow_up
from registry.core.cohorts.loader.sampling_columns import SamplingReader
from registry.core.cohorts.loader.selection_bias import iter_missing_outcome_problems
from registry.core.readers.dates import normalize_date_labels
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import Table, quote_cell
from registry.core.specs.cohort import CohortSpec, Treatment
from registry.core.specs.duration import UNITS_PER_YEAR
from registry.core.specs.endpoints import EndpointSpec, TimeColumn, ValueColumn

UNLISTED_CODE = -2
MAX_MEASUREMENT = 1e50
MIN_CHECKED_MEASUREMENTS = 10
MIN_YEARS_AT_RISK = 1e-5
"""An exit this close to the entry, about five minutes, differs from it only by rounding."""
_GENOTYPE_PATTERN = re.compile(r"([A-Z])(?!\1)(?i:\1)")


def list_declared_columns(spec: CohortSpec) -> list[str]:
    arm = spec.treatment.column if spec.treatment else None
    provenance = spec.provenance.model_dump().values()
    names = (spec.id, spec.patient, arm, *spec.covariates, *provenance, *spec.outcome_columns, *spec.design_columns)
    return [name for name in names if name]


def find_id_column(spec: CohortSpec, table: Table) -> str:
    """Return `spec.id`, or the column of row names if `table` has those and no such column."""
    return spec.id if table.has_column(spec.id) else table.row_names or spec.id


class SampleTable:
    """Reader for a sample table's declared columns.

    Methods add validation errors to `problems` instead of raising, so that all of them are reported together.
    """

    def __init__(self, spec: CohortSpec, table: Table, problems: ProblemCollector) -> None:
        self.spec, self.table, self.problems = spec, table, problems
        self.notes: list[str] = []
        self.bias_problems: list[Problem] = []
        """Reasons why the table, although it is readable, would give biased estimates."""

    def read_specimen_ids(self) -> StringArray:
        if (column := find_id_column(self.spec, self.table)) != self.spec.id:
            self.notes.append(f"The sample table has no column '{self.spec.id}', so its row names are the ids.")
        with self.problems.collect_errors():
            ids = self._read_identifiers(column)
            hint = (
                "Remove the duplicate row, or keep one row per id with `filter`. For replicates, use unique ids and "
                "set `patient` to the patient id column."
            )
            is_repeated = ~self._flag_first_occurrences(column) & (ids != "")
            self._report_invalid_rows(is_repeated, "repeated-id", "A specimen id is duplicated.", hint, column)
            return ids
        return np.full(len(self.table), "", dtype=object)

    def read_patient_ids(self, ids: StringArray) -> StringArray:
        if self.spec.patient:
            with self.problems.collect_errors():
                patients = self._read_identifiers(self.spec.patient)
                has_missing_patient = pd.Series(patients).isin(MISSING_VALUE_TOKENS - {""}) & pd.Series(
                    patients
                ).duplicated(keep=False)
                message = "Several specimens have a missing value as their patient id, so they would be averaged."
                self._report_invalid_rows(
                    has_missing_patient, "missing-id", message, "Add each specimen's patient id.", self.spec.patient
                )
                return patients
        return ids

    def read_covariates(self) -> pd.DataFrame:
        columns: dict[str, FloatArray | pd.Categorical] = {}
        for name, kind in self.spec.covariates.items():
            with self.problems.collect_errors():
                columns[name] = self.table.read_numbers(name) if kind == "number" else self._read_categorical(name)
        self._check_covariates_exclude_outcomes()
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.table)))

    def read_provenance(self) -> pd.DataFrame:
        columns = {}
        for role, name in self.spec.provenance.model_dump(exclude_none=True).items():
            with self.problems.collect_errors():
                columns[role] = self._read_categorical(name, is_date=role == "run_date")
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.table)))

    def read_arms(self, patients: StringArray) -> IntArray | None:
        if treatment := self.spec.treatment:
            with self.problems.collect_errors():
                arm = self._encode_labels(treatment.column, {0: treatment.control, 1: treatment.treated})
                self._check_replicates_agree(patients, treatment.column, arm)
                self._check_arm_labels(treatment, arm)
                return np.maximum(arm, MISSING)
        return None

    def read_outcomes(self, patients: StringArray) -> dict[str, Outcome]:
        outcomes = {
            name: self._read_entry(self._read_outcome(name, endpoint, patients), name, endpoint.entry_column, patients)
            for name, endpoint in self.spec.endpoints.items()
        }
        if self.spec.sampling:
            with self.problems.collect_errors():
                return SamplingReader(self.spec.sampling, self.table, patients).attach_design(outcomes)
        return outcomes

    def _read_entry(self, outcome: Outcome, name: str, column: TimeColumn | None, patients: StringArray) -> Outcome:
        """Return `outcome`, the endpoint `name`, with the entry times in `column`, which replicate `patients` share.

        As in R's `Surv`, the outcome is missing if the entry time is missing or equals the exit time.
        """
        if column is None:
            return outcome
        entry = self._read_years(column, patients)
        years_at_risk = outcome.get_years() - entry
        self._report_invalid_rows(
            years_at_risk < -MIN_YEARS_AT_RISK,
            "entry-after-exit",
            "An entry time is after the end of follow-up.",
            "Measure both times from the same origin and in the same unit, or empty the cell if it is unknown.",
            column.name,
        )
        if (np.abs(years_at_risk) <= MIN_YEARS_AT_RISK).any():
            self.notes.append(f"In '{name}', a patient whose follow-up ends at entry counts as having no outcome.")
        return replace(
            outcome, status=np.where(years_at_risk > MIN_YEARS_AT_RISK, outcome.status, MISSING), entry=entry
        )

    def _read_outcome(self, name: str, endpoint: EndpointSpec, patients: StringArray) -> Outcome:
        if value_columns := endpoint.value_columns:
            values = {field: self._read_values(name, column, patients) for field, column in value_columns.items()}
            return Outcome(np.where(np.isnan(list(values.values())).any(axis=0), MISSING, NO_EVENT), **values)  # type: ignore[arg-type]
        labels_by_code = dict(zip((EVENT, NO_EVENT, COMPETING), endpoint.status_labels.values(), strict=False))
        *first_keys, last_key = (f"`{key}`" for key in endpoint.status_labels)
        yaml_keys = f"{', '.join(first_keys)} or {last_key} of '{name}'"
        status = self._read_status(endpoint.status_column, labels_by_code, yaml_keys, patients)
        times: dict[str, Any] = {
            field: self._read_years(column, patients) for field, column in endpoint.time_columns.items()
        }
        for field, years in times.items():
            if not self.problems.problems:
                self.bias_problems += iter_missing_outcome_problems(
                    self.table, endpoint.status_column, endpoint.time_columns[field], status, years
                )
            status = np.where(np.isnan(years), MISSING, status)
        return Outcome(status, **times)

    def _read_values(self, name: str, column: ValueColumn, patients: StringArray) -> FloatArray:
        """Return the measurements or class indices in `column` of the endpoint `name`, with NaN where it is missing.

        The specimens of each of `patients` must agree.
        """
        if column.classes is not None:
            labels_by_code = dict(enumerate(column.classes.values()))
            codes = self._read_status(column.name, labels_by_code, f"`classes` of '{name}'", patients)
            return np.where(codes < 0, np.nan, codes)
        with self.problems.collect_errors():
            values = self.table.read_numbers(column.name)
            self._check_replicates_agree(patients, column.name, np.nan_to_num(values, nan=np.inf))
            message, hint = f"A measurement's magnitude exceeds {MAX_MEASUREMENT:g}.", "Deposit its logarithm."
            self._report_invalid_rows(
                np.abs(values) > MAX_MEASUREMENT, "measurement-too-large", message, hint, column.name
            )
            known_values = values[~np.isnan(values)]
            # Disclosure control protects a count of events more strictly than a mean.
            if len(known_values) >= MIN_CHECKED_MEASUREMENTS and len(np.unique(known_values)) <= 2:
                message = f"The measurement of '{name}' has at most two distinct values."
                hint = "Declare a binary endpoint, with `column`, `positive` and `negative`."
                self.problems.add(Problem("two-valued-measurement", message, hint, self.table.name, None, column.name))
            return values
        return np.full(len(self.table), np.nan)

    def _read_years(self, column: TimeColumn, patients: StringArray) -> FloatArray:
        with self.problems.collect_errors():
            times = read_follow_up(self.table, column)
            self._check_replicates_agree(patients, column.name, np.nan_to_num(times, nan=-1))
            return times / UNITS_PER_YEAR[column.unit]
        return np.full(len(self.table), np.nan)

    def _read_status(
        self, column: str, labels_by_code: Mapping[int, Sequence[str]], yaml_keys: str, patients: StringArray
    ) -> IntArray:
        with self.problems.collect_errors():
            status = self._encode_labels(column, labels_by_code)
            if (status == UNLISTED_CODE).any():
                is_unlisted = (status == UNLISTED_CODE) & self._flag_first_occurrences(column)
                hint = (
                    f"Add the value to {yaml_keys} in the cohort's YAML, or empty the cell if the outcome is unknown."
                )
                self._report_invalid_rows(
                    is_unlisted, "unlisted-status", "A status value is not declared for the endpoint.", hint, column
                )
            self._check_replicates_agree(patients, column, status)
            return status
        return np.full(len(self.table), MISSING)

    def _read_identifiers(self, column: str) -> StringArray:
        ids = self.table.get_column(column).to_numpy(zero_copy_only=False)
        self._report_invalid_rows(ids == "", "missing-id", "A row has no id.", "Add an id, or remove the row.", column)
        return ids

    def _flag_first_occurrences(self, column: str) -> BoolArray:
        # Codes are numbered in order of appearance, so the running maximum increases at each first occurrence.
        return np.diff(np.maximum.accumulate(self.table.encode_column(column)), prepend=-1) > 0

    def _encode_labels(self, column: str, labels_by_code: Mapping[int, Sequence[str]]) -> IntArray:
        """Encode `column` using `labels_by_code`, with MISSING for missing values and UNLISTED_CODE for other labels.

        A declared label takes precedence over a missing value token, so `NA` can be a label.
        """
        code_by_label = {
            normalize_label(label): code
            for code, labels in labels_by_code.items()
            for label in self.table.add_value_labels(column, labels)
        }
        codes, labels = self.table.factorize_column(column)
        label_codes = [
            code_by_label.get(normalize_label(label), MISSING if label in MISSING_VALUE_TOKENS else UNLISTED_CODE)
            for label in labels
        ]
        return np.array(label_codes, dtype=np.int64)[codes]

    def _read_categorical(self, column: str, *, is_date: bool = False) -> pd.Categorical:
        codes, labels = self.table.factorize_column(column)
        counts = zip(labels, np.bincount(codes), strict=True)
        # Beside `++` or `+-`, `--` is a genotype or a staining grade, and not the GDC's missing value.
        missing_tokens = MISSING_VALUE_TOKENS - ({"--"} if {"++", "+-", "-+", "+"} & set(labels) else set())
        label_counts = {label: count for label, count in counts if label not in missing_tokens}
        names = normalize_date_labels(label_counts) if is_date else self._choose_spellings(column, label_counts)
        levels = {name: level for level, name in enumerate(sorted(set(names.values()), key=_get_natural_sort_key))}
        level_codes = np.array([levels[names[label]] if label in names else -1 for label in labels])
        return pd.Categorical.from_codes(level_codes.tolist(), pd.Index(list(levels), dtype=object))[codes]

    def _choose_spellings(self, column: str, counts: Mapping[str, int]) -> dict[str, str]:
        """Map each label of `column` in `counts` to the most frequent spelling with the same normalised form."""
        spellings_by_key: dict[str, Counter[str]] = defaultdict(Counter)
        for label in sorted(counts):
            spellings_by_key[normalize_label(label)][clean_label(label)] += counts[label]
        variant_groups = [spellings for spellings in spellings_by_key.values() if len(spellings) > 1]
        if genotypes := [spellings for spellings in variant_groups if any(map(_GENOTYPE_PATTERN.fullmatch, spellings))]:
            message = "Labels that look like genotypes differ only in letter case, which Prespec ignores."
            detail = f"Found {', '.join(map(quote_cell, genotypes[0]))}."
            hint = "Recode them, for example as 0, 1 and 2."
            self.problems.add(Problem("ambiguous-label", message, hint, self.table.name, None, column, detail))
        if variant_groups:
            self.notes.append(f"In '{column}', labels that differ only in letter case or spacing were merged.")
        return {label: spellings_by_key[normalize_label(label)].most_common(1)[0][0] for label in counts}

    def _check_replicates_agree(self, patients: StringArray, column: str, column_values: IntArray | FloatArray) -> None:
        if self.spec.patient:
            has_conflict = pd.Series(column_values).groupby(patients, sort=False).transform("first") != column_values
            message = "Specimens from the same patient have conflicting values."
            hint = "Use the same outcome and arm in all rows of a patient."
            self._report_invalid_rows(has_conflict & (patients != ""), "replicates-disagree", message, hint, column)

    def _check_arm_labels(self, treatment: Treatment, arm: IntArray) -> None:
        """Report arm labels that `treatment` does not declare and that are probably typos.

        `arm` holds each row's arm code, which is UNLISTED_CODE for an undeclared label. Such patients would silently
        become ineligible.
        """
        codes, labels = self.table.factorize_column(treatment.column)
        declared_labels = {_strip_punctuation(label) for label in (*treatment.control, *treatment.treated)}
        is_near_match = np.array([_strip_punctuation(label) in declared_labels for label in labels])[codes]
        is_unlisted = (arm == UNLISTED_CODE) & self._flag_first_occurrences(treatment.column)
        hint = "Correct the value, or list it under `control` or `treated`."
        if (arm == 0).any() and (arm == 1).any():
            message = "An arm label differs from a declared arm only in punctuation or spacing."
            self._report_invalid_rows(is_unlisted & is_near_match, "unlisted-arm", message, hint, treatment.column)
        else:
            message = "One arm has no patients, and an arm label is in neither `control` nor `treated`."
            self._report_invalid_rows(is_unlisted, "unlisted-arm", message, hint, treatment.column)

    def _check_covariates_exclude_outcomes(self) -> None:
        """Report covariates that are outcome columns: covariates are visible before unblinding and to signatures."""
        outcomes = self.table.resolve_column_names(self.spec.outcome_columns)
        for name in self.spec.covariates:
            if self.table.resolve_column_names([name]) & outcomes:
                message = f"The column '{name}' is both a covariate and an outcome."
                self.problems.add(
                    Problem("outcome-as-covariate", message, "Remove it from `covariates`.", self.table.name)
                )

    def _report_invalid_rows(
        self, is_invalid: pd.Series | np.ndarray, code: str, message: str, hint: str, column: str
    ) -> None:
        if is_invalid.any():
            self.problems.add(*self.table.make_error(code, message, hint, column, np.flatnonzero(is_invalid)).problems)


def _strip_punctuation(label: str) -> str:
    """Return `label` normalised and without punctuation, except for signs (`RT+`, `RT-`) and decimal points."""
    return re.sub(r"[ _,;:*'\"]|\.(?!\d)|(?<=\w)-(?=\w)", "", normalize_label(label))


def _get_natural_sort_key(label: str) -> tuple[list[str], str]:
    """Return a case-insensitive natural sort key for `label`, so that "Level 2" precedes "Level 10"."""
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", label.casefold())], label
