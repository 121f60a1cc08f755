"""Templates for the generated signature.yaml, cohort.yaml and plan.yaml."""

from collections.abc import Iterator

from registry.core.readers.name_matching import match_names
from registry.core.scaffolding.cohort_template import render_cohort
from registry.core.scaffolding.endpoint_inference import EndpointCandidate, infer_endpoints
from registry.core.scaffolding.file_detection import DetectedFiles
from registry.core.scaffolding.yaml_lines import append_comment, format_entry, format_placeholder, format_scalar
from registry.core.specs.endpoints import TimeToEvent

SCHEMA_DIRECTORY_NAME = ".schemas"


def render_templates(detected_files: DetectedFiles, directory_name: str) -> dict[str, str]:
    """Return the text of each YAML file for `detected_files`, keyed by file name.

    `directory_name` is the cohort's name, unless a GEO series was detected.
    """
    row_filter = detected_files.row_filter
    layout_columns = (detected_files.id, detected_files.patient, row_filter and row_filter.labels and row_filter.column)
    endpoints = infer_endpoints([column for column in detected_files.columns if column.name not in layout_columns])
    cohort_name = detected_files.series or directory_name or "Validation cohort"
    bodies = {
        "signature": _render_signature(detected_files),
        "cohort": render_cohort(detected_files, cohort_name, endpoints),
        "plan": _render_plan(cohort_name, endpoints[0] if endpoints else None),
    }
    return {
        f"{kind}.yaml": "\n".join([f"# yaml-language-server: $schema={SCHEMA_DIRECTORY_NAME}/{kind}.json", *body, ""])
        for kind, body in bodies.items()
    }


def _render_signature(detected_files: DetectedFiles) -> Iterator[str]:
    yield format_placeholder("name", "the signature's name, as shown in reports")
    yield format_placeholder("purpose", "diagnostic, prognostic, or predictive (then add `benefit: high` or `low`)")
    yield format_placeholder("population", "the intended-use patient population")
    yield append_comment("# assay:", "the assay platform and preprocessing that the signature requires")
    yield append_comment("steps:", "the last step is the score; a higher score means that the event is more likely")
    available_names = [*detected_files.named_features, *(column.name for column in detected_files.columns)]
    has_multiple_tables = len(detected_files.weights) > 1
    for number, (file, table) in enumerate(detected_files.weights.items(), 1):
        matched_count = len(match_names(table.weights, available_names).indices)
        yield f"  - name: {f'part{number}' if has_multiple_tables else 'score'}"
        yield "    kind: linear"
        yield format_entry(
            "    weights", file, "", f"{len(table.weights):,} inputs, {matched_count:,} of them in the cohort"
        )
    if len(detected_files.weights) != 1:
        yield "  - name: score"
        yield "    kind: formula"
        yield format_placeholder(
            "    formula",
            'in quotes, such as "part1 + part2"' if has_multiple_tables else 'such as "0.03 * age + ESR1"',
        )
    yield append_comment("# groups: {cuts: [0], labels: [low, high]}", "risk groups; use the published cut-offs")
    yield "# development:"
    yield append_comment("#   sources: []", "accessions and trial ids of the training data")


def _render_plan(cohort_name: str, endpoint: EndpointCandidate | None) -> Iterator[str]:
    spec_class = endpoint.spec_class if endpoint else TimeToEvent
    yield f"title: {format_scalar(f'Validation of a signature in {cohort_name}')}"
    yield "signature: signature.yaml"
    yield "cohorts: [cohort.yaml]"
    yield append_comment(
        f"endpoints: [{format_scalar(endpoint.name if endpoint else 'outcome')}]", "the first is the primary endpoint"
    )
    if spec_class.has_horizons:
        yield format_placeholder("horizons", "the prediction horizons, with a unit, such as [5 years]")
    yield append_comment("# covariates: []", "established clinical factors, for testing the signature's added value")
    yield append_comment("# subgroups: []", "categorical covariates that define subgroup analyses")
    if spec_class.has_events:
        yield append_comment("# imputation: {datasets: 20, inputs: []}", "imputes the covariates, and these inputs")
    yield "hypotheses:"
    yield "  - id: H1"
    yield "    role: primary"
    yield f"    metric: {spec_class.discrimination_metric}"
    chance_note = "; 0.5 is chance level" if spec_class.has_events else ""
    yield format_placeholder("    above", f"the value that the lower confidence limit must exceed{chance_note}")
    yield "disclosures:"
    yield format_placeholder("  funding", "the study's funding sources, or None")
    yield format_placeholder("  conflicts", "competing interests, or None")
    yield format_placeholder("  prior_outcome_access", "true if anyone on the team has seen these outcomes, else false")
