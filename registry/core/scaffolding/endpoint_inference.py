"""Inference of a sample table's candidate endpoints from the names and values of its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from registry.core.scaffolding.column_inference import OUTCOME_PATTERN, STATUS_PATTERN, ColumnProfile, split_words
from registry.core.scaffolding.follow_up_inference import (
    TIME_PATTERN,
    UNIT_PATTERN,
    FollowUp,
    get_name_stem,
    infer_follow_up,
    list_end_candidates,
)
from registry.core.scaffolding.sample_exports import is_redcap_metadata
from registry.core.specs.endpoints import Binary, Continuous, EndpointSpec, Multiclass, TimeToEvent

MAX_INDICATOR_CODE, MAX_STATUS_CODE = 2, 10
VITAL_STATUS_PATTERN = re.compile(r"vital")
CLASS_PATTERN = re.compile(r"subtype|pam50|\b(class|diagnosis)$")
"""Matches outcomes whose categories are classes. Others, such as RECIST responses, are usually merged into two."""
MEASUREMENT_PATTERN = re.compile(r"outcome|respon|endpoint|\b(change|delta)\b|^(y|target)$")


@dataclass(frozen=True)
class EndpointCandidate:
    name: str
    spec_class: type[EndpointSpec]
    column: ColumnProfile
    """The column of statuses, classes or measurements."""
    follow_up: FollowUp | None = None

    @property
    def outcome_columns(self) -> list[ColumnProfile]:
        """The columns that hold this outcome or, if the follow-up is undecided, that may hold it."""
        time_columns = (self.follow_up.end_columns or self.follow_up.candidates) if self.follow_up else ()
        return [self.column, *time_columns]


def infer_endpoints(columns: Sequence[ColumnProfile]) -> list[EndpointCandidate]:
    """Return candidate endpoints for `columns`: time-to-event first, then binary and multi-class, then continuous."""
    columns = [column for column in columns if not is_redcap_metadata(column)]
    status_candidates = [column for column in columns if column.is_status_candidate and not _is_duration(column)]
    statuses = [column for column in status_candidates if column.name_matches(STATUS_PATTERN)]
    endpoints = list(_iter_time_to_event_endpoints(columns, status_candidates, statuses))
    categorical_outcomes = [
        column
        for column in columns
        if _has_classes(column) or (column in status_candidates and column.name_matches(OUTCOME_PATTERN))
    ]
    categorical_outcomes = [
        column for column in categorical_outcomes if all(column is not endpoint.column for endpoint in endpoints)
    ]
    # A subtype is usually a covariate if the table has any other outcome.
    categorical_outcomes.sort(key=lambda column: not column.name_matches(OUTCOME_PATTERN))
    if not endpoints and not any(column.name_matches(OUTCOME_PATTERN) for column in categorical_outcomes):
        categorical_outcomes = [*statuses, *categorical_outcomes]
    endpoints += [
        EndpointCandidate(_format_name(column), Multiclass if _has_classes(column) else Binary, column)
        for column in categorical_outcomes
    ]
    endpoints += [
        EndpointCandidate(_format_name(column), Continuous, column)
        for column in columns
        if column.kind == "number" and column.name_matches(MEASUREMENT_PATTERN) and not _is_duration(column)
    ]
    endpoint_by_name: dict[str, EndpointCandidate] = {}
    for endpoint in endpoints:
        endpoint_by_name.setdefault(endpoint.name, endpoint)
    return list(endpoint_by_name.values())


def _iter_time_to_event_endpoints(
    columns: Sequence[ColumnProfile], status_candidates: Sequence[ColumnProfile], statuses: Sequence[ColumnProfile]
) -> Iterator[EndpointCandidate]:
    """Yield an endpoint for each of `status_candidates` that has the name stem of a time column among `columns`.

    `statuses` are the candidates that are named as a status. A vital status among them is an endpoint too and, if there
    is no other endpoint, so is the one with the shortest stem.
    """
    candidates = list_end_candidates([column for column in columns if column not in statuses])
    if not candidates:
        return
    paired_statuses = [
        status
        for time in candidates
        for status in status_candidates
        if status is not time and get_name_stem(time) == get_name_stem(status) != ""
    ]
    for status in paired_statuses:
        yield EndpointCandidate(
            get_name_stem(status), TimeToEvent, status, infer_follow_up(status, candidates, columns)
        )
    other_statuses = [status for status in statuses if status.name_matches(VITAL_STATUS_PATTERN)]
    if not other_statuses and not paired_statuses:
        other_statuses = sorted(statuses, key=lambda status: len(get_name_stem(status)))
    for status in other_statuses[:1]:
        if status not in paired_statuses:
            follow_up = infer_follow_up(status, candidates, columns)
            has_one_time = len(follow_up.end_columns) == 1 and not follow_up.uses_dates
            name = get_name_stem(follow_up.end_columns[0]) if has_one_time else ""
            yield EndpointCandidate(name or "survival", TimeToEvent, status, follow_up)


def _is_duration(column: ColumnProfile) -> bool:
    """Return whether `column` holds times or dates. With few events, it can have as few values as a status."""
    if column.value_range is None:
        return column.has_dates
    max_code = MAX_INDICATOR_CODE if column.name_matches(UNIT_PATTERN) else MAX_STATUS_CODE
    return column.name_matches(TIME_PATTERN) and column.value_range[1] > max_code


def _has_classes(column: ColumnProfile) -> bool:
    return len(column.labels) > 2 and column.kind == "category" and column.name_matches(CLASS_PATTERN)


def _format_name(column: ColumnProfile) -> str:
    return split_words(column.name).replace(" ", "_")
