"""The template for the generated cohort.yaml."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from registry.core.readers.name_matching import match_names
from registry.core.scaffolding.assay_exports import QPCR_TOOL
from registry.core.scaffolding.column_inference import (
    ARM_PATTERN,
    POST_BASELINE_PATTERN,
    PROVENANCE_PATTERNS,
    ColumnProfile,
)
from registry.core.scaffolding.endpoint_inference import EndpointCandidate
from registry.core.scaffolding.feature_detection import FeatureFile
from registry.core.scaffolding.file_detection import DetectedFiles
from registry.core.scaffolding.follow_up_inference import FollowUp
from registry.core.scaffolding.sample_exports import is_redcap_metadata
from registry.core.scaffolding.sampling_inference import SamplingCandidate, infer_sampling
from registry.core.scaffolding.yaml_lines import (
    append_comment,
    comment_out,
    format_entry,
    format_list,
    format_placeholder,
    format_scalar,
)
from registry.core.specs.endpoints import Binary, Continuous, Multiclass, TimeToEvent

SAMPLING_COMMENTS = {
    "subcohort": "marks the random subcohort of a case-cohort study",
    "weight": "the inverse of each patient's probability of being sampled",
    "matched_set": "the matched sets of a case-control study",
}


def render_cohort(detected_files: DetectedFiles, name: str, endpoints: Sequence[EndpointCandidate]) -> Iterator[str]:
    yield f"name: {format_scalar(name)}"
    yield format_placeholder(
        "design", "randomised-trial, prospective-cohort, retrospective-cohort, case-control or convenience"
    )
    if detected_files.series:
        yield f"sources: [{format_scalar(detected_files.series)}]"
    yield append_comment(
        f"public: {str(bool(detected_files.series)).lower()}", "true if the outcomes are already publicly available"
    )
    yield format_entry(
        "samples", detected_files.samples, "a table with one row per specimen", f"{detected_files.row_count:,} rows"
    )
    yield format_entry("id", detected_files.id, "the column of unique specimen ids")
    yield from _render_row_selection(detected_files)
    if detected_files.matrix:
        yield from _render_feature_layout(detected_files.feature_file)
        yield from _render_feature_names(detected_files)
    sampling = infer_sampling([column for column in detected_files.columns if column.name != detected_files.id])
    yield from _render_sampling(sampling)
    yield "endpoints:"
    yield from _render_endpoint(endpoints[0]) if endpoints else _render_placeholder_endpoint()
    for endpoint in endpoints[1:]:
        yield from map(comment_out, _render_endpoint(endpoint))
    # A subtype or diagnosis that is not the drafted endpoint is more often a covariate than an outcome.
    outcomes = [*endpoints[:1], *(endpoint for endpoint in endpoints[1:] if endpoint.spec_class.has_events)]
    hidden_columns = [
        *(column for endpoint in outcomes for column in endpoint.outcome_columns),
        *(candidate.column for candidate in sampling if candidate.is_clear),
    ]
    yield from _render_other_columns(
        detected_files,
        [
            column
            for column in detected_files.columns
            if column.name not in (detected_files.id, detected_files.patient)
            and column not in hidden_columns
            and not is_redcap_metadata(column)
        ],
    )


def _render_row_selection(detected_files: DetectedFiles) -> Iterator[str]:
    if detected_files.patient:
        yield format_entry("patient", detected_files.patient, "", "the specimens of one patient are averaged")
    else:
        yield append_comment("# patient:", "the column of patient ids, if some patients have several specimens")
    if row_filter := detected_files.row_filter:
        entry = f"filter: {{{format_scalar(row_filter.column)}: {format_list(row_filter.labels)}}}"
        if row_filter.labels:
            yield append_comment(entry, row_filter.comment)
        else:
            [column] = (column for column in detected_files.columns if column.name == row_filter.column)
            yield append_comment(f"# {entry}", f"{row_filter.comment}: {_summarize_column(column)}")


def _render_feature_layout(feature_file: FeatureFile) -> Iterator[str]:
    export = feature_file.export
    yield format_entry("features", feature_file.name, "", feature_file.description)
    if feature_file.alternatives:
        entries = ", ".join(
            f"{format_scalar(PurePosixPath(name).name.partition('.')[0])}: {format_scalar(name)}"
            for name in (feature_file.name, *feature_file.alternatives)
        )
        yield append_comment(f"# features: {{{entries}}}", "instead, if these files are different data types")
    if export.sheet:
        yield f"features_sheet: {format_scalar(export.sheet)}"
    if export.long_layout:
        entries = ", ".join(f"{role}: {format_scalar(column)}" for role, column in export.long_layout)
        yield f"features_long: {{{entries}}}"
    if export.prefix:
        yield format_entry("features_prefix", export.prefix, "", "the block of columns to read")
    if export.substitutions or feature_file.failure_words:
        yield "feature_substitutions:"
    for code, substitute in export.substitutions.items():
        yield append_comment(f'  "{code}": {substitute}', f"{export.tool} writes {code} if it has no measurement")
    example = ", such as the last cycle" if export.tool == QPCR_TOOL else ""
    for word in feature_file.failure_words:
        yield format_placeholder(
            f"  {format_scalar(word)}", f"`missing`, or the number that the signature assumes{example}"
        )


def _render_feature_names(detected_files: DetectedFiles) -> Iterator[str]:
    if detected_files.feature_map:
        yield f"feature_map: {format_scalar(detected_files.feature_map)}"
    elif detected_files.has_gene_names:
        entry = f"# feature_map: {format_scalar(detected_files.matrix)}"
        yield append_comment(entry, "uses the matrix's gene names instead of its ids")
    if len(set(detected_files.named_features)) < len(detected_files.named_features):
        if detected_files.feature_file.export.tool == QPCR_TOOL:
            yield append_comment("duplicate_features: mean", "averages replicate wells")
        else:
            yield append_comment("# duplicate_features: mean", "or max; combines features that have the same name")


def _render_sampling(candidates: Sequence[SamplingCandidate]) -> Iterator[str]:
    """Yield the `sampling` section, in which each of `candidates` is commented out unless its meaning is clear."""
    is_declared = any(candidate.is_clear for candidate in candidates)
    if candidates:
        yield append_comment("sampling:" if is_declared else "# sampling:", "if the patients were sampled by outcome")
    for key, column, is_clear in candidates:
        line = format_entry(f"  {key}", column.name, "", f"{SAMPLING_COMMENTS[key]}: {_summarize_column(column)}")
        yield line if is_clear else comment_out(line, 2 if is_declared else 0)
        if key == "subcohort":
            yield format_placeholder("  cohort_size", "the number of patients in the full cohort")


def _render_endpoint(endpoint: EndpointCandidate) -> Iterator[str]:
    render_keys = {
        TimeToEvent: _render_time_to_event_keys,
        Binary: _render_binary_keys,
        Multiclass: _render_multiclass_keys,
        Continuous: _render_continuous_keys,
    }[endpoint.spec_class]
    yield f"  {format_scalar(endpoint.name)}:"
    yield from render_keys(endpoint)


def _render_time_to_event_keys(endpoint: EndpointCandidate) -> Iterator[str]:
    assert endpoint.follow_up is not None
    yield from _render_follow_up(endpoint.follow_up)
    yield format_entry("    status", endpoint.column.name, "", _summarize_column(endpoint.column))
    yield format_placeholder("    event", "the values that indicate an event, as [a, b]")
    yield format_placeholder("    censored", "the values that indicate censoring (no event by that time)")


def _render_binary_keys(endpoint: EndpointCandidate) -> Iterator[str]:
    yield format_entry("    column", endpoint.column.name, "", _summarize_column(endpoint.column))
    yield format_placeholder("    positive", "the values that indicate an event, as [a, b]")
    yield format_placeholder("    negative", "the values that indicate no event")


def _render_multiclass_keys(endpoint: EndpointCandidate) -> Iterator[str]:
    yield format_entry("    column", endpoint.column.name, "", _summarize_column(endpoint.column))
    yield append_comment("    classes:", "for a binary endpoint, give `positive` and `negative` instead")
    yield from (f"      {format_scalar(label)}: {format_list([label])}" for label in endpoint.column.labels)


def _render_continuous_keys(endpoint: EndpointCandidate) -> Iterator[str]:
    yield format_entry("    measurement", endpoint.column.name, "", _summarize_column(endpoint.column))


def _render_follow_up(follow_up: FollowUp) -> Iterator[str]:
    key, columns = "    end" if follow_up.uses_dates else "    time", follow_up.end_columns
    if follow_up.uses_dates:
        origins = [column.name for column in follow_up.start_candidates]
        hint = "the column of dates on which follow-up starts" + (f"; one of {format_list(origins)}" if origins else "")
        yield format_entry("    start", origins[0] if len(origins) == 1 else "", hint, "the start of follow-up")
    if not columns:
        candidates = format_list(column.name for column in follow_up.candidates)
        hint = f"a column that covers every patient, or [event column, censoring column]; candidates are {candidates}"
        yield format_placeholder(key, hint)
    elif len(columns) == 1:
        yield format_entry(key, columns[0].name, "", _summarize_column(columns[0]))
    else:
        entry = f"{key}: {format_list(column.name for column in columns)}"
        yield append_comment(entry, "each patient's first column that has a value is used")
    if not follow_up.uses_dates:
        yield format_placeholder("    unit", "days, weeks, months or years")
    if entry_column := follow_up.entry:
        comment = f"delayed entry, in the unit of `time`: {_summarize_column(entry_column)}"
        line = format_entry("    entry", entry_column.name, "", comment)
        yield line if follow_up.has_clear_entry else comment_out(line, 4)


def _render_placeholder_endpoint() -> Iterator[str]:
    yield append_comment("  outcome:", "for a binary endpoint, give `column`, `positive` and `negative` instead")
    yield format_placeholder("    time", "the column of follow-up times")
    yield format_placeholder("    unit", "days, weeks, months or years")
    yield format_placeholder("    status", "the column of event status at the end of follow-up")
    yield format_placeholder("    event", "the values that indicate an event, as [a, b]")
    yield format_placeholder("    censored", "the values that indicate censoring (no event by that time)")


def _render_other_columns(detected_files: DetectedFiles, columns: Sequence[ColumnProfile]) -> Iterator[str]:
    varying_columns = [column for column in columns if column.distinct_count > 1]
    inputs = [name for table in detected_files.weights.values() for name in table.weights]
    input_indices = match_names(
        match_names(inputs, detected_files.named_features).absent_names, [column.name for column in varying_columns]
    ).indices
    yield append_comment("covariates:", "the columns that signatures and plans may use; never list an outcome")
    for index, column in enumerate(varying_columns):
        is_input = index in input_indices.values()
        kind = "number" if is_input and column.value_range else column.kind
        warning = "CAUTION: this column may reveal an outcome. " if column.name_matches(POST_BASELINE_PATTERN) else ""
        line = append_comment(f"  {format_scalar(column.name)}: {kind}", warning + _summarize_column(column))
        yield line if is_input else comment_out(line)
    yield append_comment("provenance:", "the columns that the audit tests for batch effects")
    for role, pattern in PROVENANCE_PATTERNS.items():
        suggested_column = next(
            (format_scalar(column.name) for column in varying_columns if column.name_matches(pattern)), ""
        )
        yield f"  # {role}: {suggested_column}".rstrip()
    if arm := next(
        (column for column in varying_columns if column.is_status_candidate and column.name_matches(ARM_PATTERN)), None
    ):
        yield append_comment(
            f"# treatment: {{column: {format_scalar(arm.name)}, control: [], treated: []}}", _summarize_column(arm)
        )
    if constant_columns := ", ".join(format_scalar(column.name) for column in columns if column.distinct_count <= 1):
        yield from (f"# {line}" for line in textwrap.wrap(f"Constant columns: {constant_columns}", 110))


def _summarize_column(column: ColumnProfile) -> str:
    if column.value_range and column.kind == "number":
        summary = "numbers from {:g} to {:g}".format(*column.value_range)
        summary += f"; non-numeric cells: {column.non_numeric_count:,}" if column.non_numeric_count else ""
    elif column.labels:
        summary = ", ".join(format_scalar(label if len(label) <= 60 else f"{label[:57]}...") for label in column.labels)
    else:
        summary = f"{column.distinct_count:,} distinct values"
    return f"{summary} ({column.missing_count:,} missing)" if column.missing_count else summary
