"""Serialization of simulated studies to the input files that a user would provide."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

from registry.core.base.array_types import FloatArray, IntArray, StringArray
from registry.core.cohorts.cohort import EVENT, Cohort
from registry.core.signatures.writer import write_signature
from registry.core.specs.base import Spec
from registry.core.specs.duration import UNITS_PER_YEAR
from registry.core.specs.endpoints import TimeColumn
from registry.core.studies.inputs import StudyInputs

START_DATE = pd.Timestamp("2000-01-01")


def write_study(inputs: StudyInputs, output_directory: Path) -> None:
    """Write `inputs` to `output_directory` at the plan's paths. A signature's path must end in `signature.yaml`."""
    plan, signature = inputs.plan, inputs.signature
    _write_spec(plan, output_directory / "plan.yaml")
    write_signature(signature, (output_directory / plan.signature).parent)
    if plan.comparator and inputs.comparator:
        write_signature(inputs.comparator, (output_directory / plan.comparator).parent)
    for path, cohort in zip(plan.cohorts, inputs.cohorts, strict=True):
        _write_cohort(cohort, output_directory / path)
    if inputs.development and signature.development and signature.development.cohort:
        _write_cohort(inputs.development, (output_directory / plan.signature).parent / signature.development.cohort)


def _write_spec(spec: Spec, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    document = spec.model_dump(mode="json", exclude_defaults=True)
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    path.write_text(text, encoding="utf-8")


def _write_cohort(cohort: Cohort, path: Path) -> None:
    spec = cohort.spec
    _write_spec(spec, path)
    _build_sample_table(cohort).to_csv(path.parent / spec.samples, index=False)
    if cohort.matrix and isinstance(spec.features, str):
        columns = [cohort.matrix.features, *cohort.matrix.values[cohort.assayed]]
        table = pa.table(columns, names=["feature", *cohort.ids[cohort.assayed]])
        pyarrow.csv.write_csv(table, path.parent / spec.features)


def _build_sample_table(cohort: Cohort) -> pd.DataFrame:
    spec = cohort.spec
    samples = pd.DataFrame({spec.id: cohort.ids, spec.patient or spec.id: cohort.patients, **cohort.covariates})
    for role in cohort.provenance:
        samples[getattr(spec.provenance, str(role))] = cohort.provenance[role]
    if spec.treatment and cohort.arm is not None:
        samples[spec.treatment.column] = _decode_labels(cohort.arm, spec.treatment.control, spec.treatment.treated)
    for name, outcome in cohort.outcomes.items():
        endpoint = spec.endpoints[name]
        for field, value_column in endpoint.value_columns.items():
            values, classes = outcome.measurements[field], value_column.classes
            samples[value_column.name] = (
                _decode_labels(np.nan_to_num(values, nan=-1).astype(int), *classes.values()) if classes else values
            )
        if not endpoint.status_labels:
            continue
        for field, column in endpoint.time_columns.items():
            samples = samples.assign(**_format_times(outcome.measurements[field], column))
        if endpoint.entry_column and outcome.entry is not None:
            samples = samples.assign(**_format_times(outcome.entry, endpoint.entry_column))
        event_labels, no_event_labels, *competing_labels = endpoint.status_labels.values()
        samples[endpoint.status_column] = _decode_labels(
            outcome.status, no_event_labels, event_labels, *competing_labels
        )
    return samples.assign(**_format_sampling_columns(cohort))


def _format_sampling_columns(cohort: Cohort) -> dict[str, Any]:
    """Return the cells, by column name, from which the weights and matched sets of the first endpoint are read."""
    sampling, outcome = cohort.spec.sampling, next(iter(cohort.outcomes.values()), None)
    if sampling is None or outcome is None:
        return {}
    columns = {
        sampling.weight: outcome.weight,
        sampling.matched_set: outcome.matched_set,
        # The weights do not depend on which of the cases are in the subcohort.
        sampling.subcohort: 1 * (outcome.status != EVENT),
    }
    return {name: cells for name, cells in columns.items() if name}


def _format_times(years: FloatArray, column: TimeColumn) -> dict[str, Any]:
    """Return the cells, by column name, that represent the follow-up times `years` as `column` declares."""
    times = years * UNITS_PER_YEAR[column.unit]
    cells: dict[str, Any] = dict.fromkeys(column.fallbacks, "")
    if column.start:
        return cells | {column.start: START_DATE, column.name: START_DATE + pd.to_timedelta(np.ceil(times), unit="D")}
    return cells | {column.name: times.round(6)}


def _decode_labels(codes: IntArray, *labels_by_code: tuple[str, ...]) -> StringArray:
    """Map each of `codes` to the first label of its entry in `labels_by_code`, and the missing code (-1) to an empty
    string.
    """
    return np.array([*(labels[0] if labels else "" for labels in labels_by_code), ""], dtype=object)[codes]
