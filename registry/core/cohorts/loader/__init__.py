"""Loading of a cohort from cohort.yaml and the tables that it references."""

from contextlib import closing

import numpy as np

from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import File
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.loader.feature_matrix import read_feature_matrix
from registry.core.cohorts.loader.repeated_patients import find_repeated_patients, iter_replicate_notes
from registry.core.cohorts.loader.row_selection import select_specimen_rows
from registry.core.cohorts.loader.sample_table import SampleTable, find_id_column, list_declared_columns
from registry.core.readers import gct
from registry.core.readers.header_detection import RowSource, find_grid
from registry.core.readers.streams import LineReader, open_bytes
from registry.core.readers.tables import Table, read_table
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec


def load_cohort(file: File) -> Cohort:
    return read_cohort(load_spec(CohortSpec, file), file)


def read_cohort(spec: CohortSpec, file: File, *, is_accepted: bool = False) -> Cohort:
    """Read the tables referenced by `spec`, relative to `file`. Raise one InputError with all problems found.

    A deposit that `is_accepted` must stay readable under later releases, so evidence of bias in it becomes a note.
    """
    if spec.is_planned:
        message = "The cohort is planned, and has no data yet."
        hint = "Once the data exist, name the sample table in `samples`. `prespec simulate --plan` writes dummy data."
        raise InputError(Problem("planned-cohort", message, hint, file.name, key="samples"))
    problems = ProblemCollector()
    table = _read_sample_table(spec, file)
    table, row_notes = select_specimen_rows(
        spec, table.clear_uncalculated_cells() if is_accepted else table, is_accepted=is_accepted
    )
    samples = SampleTable(spec, table, problems)
    ids = samples.read_specimen_ids()
    patients = samples.read_patient_ids(ids)
    covariates, provenance = samples.read_covariates(), samples.read_provenance()
    arm, outcomes = samples.read_arms(patients), samples.read_outcomes(patients)
    matrix, is_assayed, notes = None, np.ones(len(ids), dtype=bool), [*row_notes, *samples.notes]
    if not problems.problems:
        id_column = find_id_column(spec, table)
        bias_problems = samples.bias_problems + (
            [] if spec.patient else find_repeated_patients(table, id_column, outcomes)
        )
        notes += iter_replicate_notes(table, id_column) if spec.patient and len(set(patients)) < len(ids) else []
        if is_accepted:
            notes += [problem.message for problem in bias_problems]
        else:
            problems.add(*bias_problems)
    if spec.features and (unique_ids := list(dict.fromkeys(filter(None, ids)))):
        with problems.collect_errors():
            matrix, is_assayed, matrix_notes = read_feature_matrix(
                spec,
                file,
                unique_ids,
                list(filter(table.has_column, spec.missing_values or ())),
                is_accepted=is_accepted,
            )
            notes += matrix_notes
    if spec.enrolled is not None and spec.enrolled < (patient_count := len(set(patients))):
        message = (
            f"`enrolled` must be at least the {patient_count:,} patients in the sample table, got {spec.enrolled:,}."
        )
        hint = "Count every patient of the parent study, with or without a specimen."
        problems.add(Problem("too-few-enrolled", message, hint, file.name, key="enrolled"))
    problems.raise_if_any()
    return Cohort(spec, ids, patients, covariates, provenance, arm, outcomes, matrix, is_assayed, tuple(notes))


def _read_sample_table(spec: CohortSpec, file: File) -> Table:
    samples_file = file.resolve_sibling(spec.samples)
    if not gct.is_cls(samples_file.name):
        table = read_table(
            samples_file, [*list_declared_columns(spec), *(spec.filter or ())], spec.samples_sheet, spec.encoding
        )
        table.reject_footer()
        return table
    if not isinstance(spec.features, str):
        message = "A CLS file contains no specimen ids."
        raise InputError(
            Problem("missing-id", message, "Set `features` to the matching GCT file.", file.name, key="samples")
        )
    return read_classes(samples_file, file.resolve_sibling(spec.features))


def read_classes(file: File, matrix: File) -> Table:
    """Read the CLS `file` as a table with columns `id` and `class`, taking the ids from the GCT file `matrix`."""
    specimens = read_table(matrix).get_cells("id")
    with open_bytes(file) as stream, closing(LineReader(file.name, stream)) as lines:
        rows = gct.read_class_rows(lines, specimens)
    return Table(find_grid(RowSource(file.name, rows.__iter__, starts_with_header=True)))
