"""The sampling weights and matched sets of a cohort, from the columns that `sampling` declares."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray, IntArray, StringArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import EVENT, MISSING, Outcome
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import Table
from registry.core.specs.sampling import Sampling

MEMBER_LABELS = frozenset(map(normalize_label, ("1", "yes", "y", "true", "t")))
NON_MEMBER_LABELS = frozenset(map(normalize_label, ("0", "no", "n", "false", "f")))
MAX_WEIGHT_RATIO = 1e6
COHORT_SIZE_TOLERANCE = 0.005
"""The relative difference between `cohort_size` and the sum of the weights that their rounding can explain."""


class SamplingReader:
    """Reader for the columns of `table` that `sampling` declares. `patients` holds each row's patient id."""

    def __init__(self, sampling: Sampling, table: Table, patients: StringArray) -> None:
        self._sampling, self._table, self._patients = sampling, table, patients
        self._is_first_specimen = ~pd.Index(patients).duplicated()

    def attach_design(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """Return `outcomes` with `weight` and `matched_set` set. Raise InputError if a column is invalid."""
        sampling, weight, matched_set = self._sampling, None, None
        if sampling.weight:
            weight = self._read_weights(sampling.weight)
        if sampling.subcohort:
            weight = self._derive_case_cohort_weights(sampling.subcohort, outcomes)
        if sampling.matched_set:
            matched_set = self._read_matched_sets(sampling.matched_set, outcomes)
        return {name: replace(outcome, weight=weight, matched_set=matched_set) for name, outcome in outcomes.items()}

    def _read_weights(self, column: str) -> FloatArray:
        weights = self._table.read_numbers(column)
        hint = "Give each patient the inverse of their probability of being sampled, which is 1 for a certain one."
        is_valid = np.isfinite(weights) & (weights > 0)
        self._reject_rows(~is_valid, "invalid-weight", "A sampling weight is missing or not positive.", hint, column)
        self._require_agreeing_replicates(weights, column)
        if weights.max() <= 1:
            message = "No sampling weight exceeds 1, so the column seems to hold probabilities."
            self._reject_rows(weights < 1, "invalid-weight", message, hint, column)
        message = f"A sampling weight is more than {MAX_WEIGHT_RATIO:,.0f} times the smallest."
        self._reject_rows(weights / MAX_WEIGHT_RATIO > weights.min(), "invalid-weight", message, hint, column)
        cohort_size, total_weight = self._sampling.total_cohort_size, weights[self._is_first_specimen].sum()
        if cohort_size and not math.isclose(total_weight, cohort_size, rel_tol=COHORT_SIZE_TOLERANCE):
            raise self._make_error(
                "wrong-cohort-size",
                f"The sampling weights do not sum to `cohort_size`, {cohort_size:,}.",
                "Correct the weights. If each patient was sampled independently, remove `cohort_size`.",
                detail=f"They sum to {total_weight:,.0f}.",
            )
        return weights

    def _derive_case_cohort_weights(self, column: str, outcomes: Mapping[str, Outcome]) -> FloatArray:
        """Return weight 1 for each case, and for the others their stratum's non-cases in the cohort per sampled one.

        These are Borgan's (2000) estimator II weights, or Lin and Ying's (1993) if there is one stratum. `column`
        marks the subcohort, and `outcomes` identify the cases.
        """
        labels = self._read_labels(column)
        in_subcohort = np.isin(labels, list(MEMBER_LABELS))
        self._reject_rows(
            ~in_subcohort & ~np.isin(labels, list(NON_MEMBER_LABELS)),
            "invalid-subcohort",
            "A subcohort indicator is missing, or is neither 1 nor 0.",
            "Write 1 for each member of the subcohort, including its cases, and 0 for the other cases.",
            column,
        )
        self._require_agreeing_replicates(in_subcohort, column)
        is_case, weights = self._find_cases(in_subcohort, outcomes, column), np.ones(len(labels))
        for description, in_stratum, stratum_size in self._list_strata():
            patient_count, case_count = (
                int(np.sum(mask & in_stratum & self._is_first_specimen)) for mask in (True, is_case)
            )
            if stratum_size < patient_count:
                message = f"The `cohort_size` of {description}, {stratum_size:,}, is less than its number of patients."
                raise self._make_error("wrong-cohort-size", message, "Count every patient of the full cohort.")
            if patient_count == case_count < stratum_size:
                message = f"No subcohort member without the event represents the non-cases of {description}."
                raise self._make_error("invalid-subcohort", message, "Add the subcohort's rows, or merge strata.")
            weights[in_stratum & ~is_case] = (stratum_size - case_count) / max(patient_count - case_count, 1)
        return weights

    def _find_cases(self, in_subcohort: BoolArray, outcomes: Mapping[str, Outcome], column: str) -> BoolArray:
        """Return the mask of cases: patients with the event of the one of `outcomes` on which the cohort was sampled.

        Every patient who is not `in_subcohort` has that event. Of several such endpoints, the one with the fewest
        events is used, since the others are composites that include it. An error names `column`.
        """
        if not outcomes:
            return ~in_subcohort

        def find_unexplained(outcome: Outcome) -> BoolArray:
            return ~in_subcohort & ~np.isin(outcome.status, (EVENT, MISSING))

        def rank_candidate(name: str) -> tuple[int, int, int, str]:
            is_event = outcomes[name].status == EVENT
            return find_unexplained(outcomes[name]).sum(), np.sum(~is_event & ~in_subcohort), is_event.sum(), name

        outcome = outcomes[min(outcomes, key=rank_candidate)]
        self._reject_rows(
            find_unexplained(outcome),
            "invalid-subcohort",
            "A patient outside the subcohort did not have the event.",
            "Remove the rows of patients who were not sampled. If the cases of several endpoints were sampled, "
            "declare `weight` instead of `subcohort`.",
            column,
        )
        return ~in_subcohort | (outcome.status == EVENT)

    def _list_strata(self) -> list[tuple[str, BoolArray, int]]:
        """Return each subcohort stratum's description, row mask and size in the full cohort."""
        column, sizes = self._sampling.strata, self._sampling.cohort_size
        if not (column and isinstance(sizes, dict)):
            return [("the cohort", np.ones(len(self._table), dtype=bool), self._sampling.total_cohort_size or 0)]
        labels = self._read_labels(column)
        self._reject_rows(
            ~np.isin(labels, list(map(normalize_label, sizes))),
            "unlisted-stratum",
            "A sampling stratum is missing, or is not listed in `cohort_size`.",
            "Give every patient a stratum, and every stratum its size in the full cohort.",
            column,
        )
        self._require_agreeing_replicates(labels, column)
        return [(f"the stratum '{label}'", labels == normalize_label(label), size) for label, size in sizes.items()]

    def _read_matched_sets(self, column: str, outcomes: Mapping[str, Outcome]) -> IntArray:
        set_ids = np.array(self._table.get_cells(column), dtype=object)
        self._reject_rows(
            np.isin(set_ids, list(MISSING_VALUE_TOKENS)),
            "missing-matched-set",
            "A patient has no matched set.",
            "Give each case and its controls the same set id, or remove the row.",
            column,
        )
        hint = "Give a patient who is in several matched sets a row for each, with a different patient id."
        self._require_agreeing_replicates(set_ids, column, hint)
        matched_set = pd.factorize(set_ids, sort=True)[0]
        if outcomes and not any(count_discordant_sets(outcome, matched_set) for outcome in outcomes.values()):
            message = "No matched set has both a case and a control."
            raise self._make_error("invalid-matched-set", message, "Set `matched_set` to the column of set ids.")
        return matched_set

    def _read_labels(self, column: str) -> StringArray:
        codes, labels = self._table.factorize_column(column)
        return np.array(list(map(normalize_label, labels)), dtype=object)[codes]

    def _require_agreeing_replicates(
        self, column_values: np.ndarray, column: str, hint: str = "Use the same value in all rows of a patient."
    ) -> None:
        first_values = pd.Series(column_values).groupby(self._patients, sort=False).transform("first").to_numpy()
        message = "Specimens from the same patient have conflicting values."
        self._reject_rows(first_values != column_values, "replicates-disagree", message, hint, column)

    def _reject_rows(self, is_invalid: BoolArray, code: str, message: str, hint: str, column: str) -> None:
        if is_invalid.any():
            raise self._table.make_error(code, message, hint, column, np.flatnonzero(is_invalid))

    def _make_error(self, code: str, message: str, hint: str, detail: str = "") -> InputError:
        return InputError(Problem(code, message, hint, self._table.name, key="sampling", detail=detail))


def count_discordant_sets(outcome: Outcome, matched_set: IntArray) -> int:
    """Return the number of sets in `matched_set` that have a patient with the event of `outcome`, and one without."""
    is_event = outcome.status == EVENT
    return len(np.intersect1d(matched_set[is_event], matched_set[~is_event & (outcome.status != MISSING)]))
