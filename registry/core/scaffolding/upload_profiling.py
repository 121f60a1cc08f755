"""Profiling of an upload that has no cohort.yaml. It reads patient rows, so only a runner calls it."""

from collections.abc import Mapping

from registry.core.base.files import File
from registry.core.cohorts.upload_profile import ColumnSummary, UploadProfile
from registry.core.scaffolding.column_inference import POST_BASELINE_PATTERN, PROVENANCE_PATTERNS
from registry.core.scaffolding.endpoint_inference import EndpointCandidate, infer_endpoints
from registry.core.scaffolding.file_detection import MAX_PROFILED_COLUMNS, detect_cohort_files


def profile_upload(files: Mapping[str, File], *, samples: str, sheet: str | None) -> UploadProfile:
    """Return the columns of the sample table in `files`, which is detected if `samples` is empty.

    `samples` is the table's file name, and `sheet` its worksheet.
    """
    detected_files = detect_cohort_files(files, samples=samples, sheet=sheet)
    columns = [column for column in detected_files.columns if column.name != detected_files.id]
    export = detected_files.feature_file.export
    suggestions = {
        "id": detected_files.id,
        # The column mapping pages cannot declare a long table, or that a zero is missing.
        "features": "" if export.long_layout or export.prefix else detected_files.matrix,
        "feature_map": detected_files.feature_map,
    }
    for role, pattern in PROVENANCE_PATTERNS.items():
        suggestions[role] = next((column.name for column in columns if column.name_matches(pattern)), "")
    endpoints = infer_endpoints(columns)
    outcome_columns = [column for candidate in endpoints for column in candidate.outcome_columns]
    endpoint = next(iter(endpoints), None)
    if endpoint and _has_form_fields(endpoint):
        suggestions["status"] = endpoint.column.name
        time_columns = endpoint.follow_up.end_columns if endpoint.follow_up else ()
        suggestions |= {
            role: column.name for role, column in zip(("time", "fallback_time"), time_columns, strict=False)
        }
    return UploadProfile(
        samples=detected_files.samples,
        sheet=sheet,
        row_count=detected_files.row_count,
        columns=[
            ColumnSummary(
                name=column.name,
                labels=list(column.labels),
                is_numeric=column.value_range is not None,
                distinct_count=column.distinct_count,
                missing_count=column.missing_count,
                may_reveal_outcome=column in outcome_columns or column.name_matches(POST_BASELINE_PATTERN),
            )
            for column in detected_files.columns
        ],
        is_truncated=len(detected_files.columns) >= MAX_PROFILED_COLUMNS,
        suggestions=suggestions,
        endpoint_name=endpoint.name if endpoint else "",
    )


def _has_form_fields(endpoint: EndpointCandidate) -> bool:
    """Return whether `endpoint` needs only the fields that the column mapping pages prefill: a status and times."""
    if follow_up := endpoint.follow_up:
        return bool(follow_up.end_columns) and not follow_up.uses_dates and not follow_up.has_clear_entry
    return endpoint.column.is_status_candidate
