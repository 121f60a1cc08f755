"""The patients analysed for one endpoint, and the size limits that disclosure control applies to sets of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from audits.core.disclosure_control.differencing import Span
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subset_masks import build_subset_mask
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.endpoints import get_outcome_type
from registry.core.base.array_types import BoolArray
from registry.core.cohorts.cohort import EVENT, MISSING

SMALL_SET_LIMIT = 30
"""A set with fewer patients releases its event count, and nothing that depends on which of its patients had events."""
MIN_CLASS_SIZE = 5
"""The minimum size of an outcome class. Statistics of the score could identify the members of a smaller one."""
MIN_CELL_CLASS_SIZE = 2
"""A cell needs this many patients with each outcome. At 1, suppression would itself show that all had one outcome."""

SetAdmission = Callable[[str, BoolArray], bool]
"""Given an endpoint and a mask over the patient table, returns whether that set's event count may be released."""


class Counts(NamedTuple):
    patients: int
    events: int

    @property
    def is_small(self) -> bool:
        return self.patients < SMALL_SET_LIMIT

    @property
    def has_both_outcomes(self) -> bool:
        return min(self.events, self.patients - self.events) >= MIN_CELL_CLASS_SIZE

    @property
    def is_small_and_homogeneous(self) -> bool:
        return self.patients > 0 and self.is_small and not self.has_both_outcomes


class EndpointPatients:
    """Masks over the patient table for one endpoint, and the sets whose event counts have been released."""

    def __init__(
        self, patient_table: PatientTable, endpoint: str, min_cell_size: int, admit_set: SetAdmission | None = None
    ) -> None:
        outcome = patient_table.outcomes[endpoint]
        self.patient_table, self.endpoint, self.min_cell_size = patient_table, endpoint, min_cell_size
        self.analysed: BoolArray = patient_table.usable & (outcome.status != MISSING)
        self.endpoint_type = get_outcome_type(outcome)
        if horizon := self.endpoint_type.get_horizon(patient_table.inputs.plan):
            outcome = self.endpoint_type.outcomes.censor_follow_up(outcome, horizon.years)
        self.has_event: BoolArray = self.analysed & (outcome.status == EVENT)
        """Whether each patient had the event (by the main horizon, for a time-to-event endpoint)."""
        self._admit_set = admit_set
        self._span = Span(self.analysed, min_cell_size)
        self._masks: dict[SubsetKey, BoolArray] = {}

    def get_mask(self, key: SubsetKey) -> BoolArray:
        if key not in self._masks:
            self._masks[key] = self.analysed & build_subset_mask(self.patient_table, key)
        return self._masks[key]

    def get_size(self, key: SubsetKey) -> int:
        return int(np.count_nonzero(self.get_mask(key)))

    def get_released_masks(self) -> BoolArray:
        """Return a basis of the sets that have been admitted, one mask per row."""
        return self._span.get_basis(len(self.analysed))

    def count_outcomes(self, mask: BoolArray) -> Counts:
        return Counts(int(np.count_nonzero(mask)), int(np.count_nonzero(mask & self.has_event)))

    def is_below_minimum(self, patient_count: int | None) -> bool:
        return patient_count is not None and 0 < patient_count < self.min_cell_size

    def has_event_in_small_early_risk_set(self, key: SubsetKey) -> bool:
        """Return whether, in the set `key`, an event occurred among few patients at risk before others had entered.

        It multiplies the survival by a factor such as 1/2, which would disclose the outcome of an early entrant.
        """
        outcome, mask = self.patient_table.outcomes[self.endpoint], self.get_mask(key)
        if outcome.entry is None or not mask.any():
            return False
        entries, exits = np.sort(outcome.entry[mask]), np.sort(outcome.get_years()[mask])
        event_times = outcome.get_years()[mask & (outcome.status == EVENT)]
        entered_counts = np.searchsorted(entries, event_times)
        at_risk_counts = entered_counts - np.searchsorted(exits, event_times)
        return bool(np.any((at_risk_counts < self.min_cell_size) & (entered_counts < len(entries) / 2)))

    def has_too_few_outcomes(self, counts: Counts, *, at_horizon: bool) -> bool:
        """Return whether a set with the patient and event `counts` is too small to release a statistic of the score.

        If `at_horizon` is true, the statistic needs patients with and without the event. Otherwise it uses event times,
        and needs only events.
        """
        smaller_class_size = min(counts.events, counts.patients - counts.events)
        class_size = smaller_class_size if at_horizon else self.endpoint_type.count_effective_events(*counts)
        return counts.is_small or class_size < MIN_CLASS_SIZE

    def admit_mask(self, mask: BoolArray) -> bool:
        """Return whether the event count of `mask` may be released, and if so record it as released."""
        if not mask.any():
            return True
        if self.is_below_minimum(int(np.count_nonzero(mask))) or not self._span.try_add_set(mask):
            return False
        return self._admit_set is None or self._admit_set(self.endpoint, mask)
