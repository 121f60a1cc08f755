"""The columns of each cohort to which the names in a plan's `imputation.inputs` refer."""

from typing import Any

import pandas as pd

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.variables import read_variable
from registry.core.cohorts.cohort import Cohort
from registry.core.readers.name_matching import NameMatches
from registry.core.scoring.input_matching import match_inputs
from registry.core.scoring.input_resolution import list_read_columns
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs


def match_columns(names: list[str], cohort: Cohort, inputs: StudyInputs) -> NameMatches:
    """Match `names` to the features and covariates of `cohort`, with the gene aliases of the models in `inputs`."""
    models = filter(None, (inputs.comparator, inputs.signature))
    aliases = {name: symbols for model in models for name, symbols in (model.gene_aliases or {}).items()}
    return match_inputs(names, cohort.matrix, cohort.covariates.columns, aliases)


def find_column_name(name: str, cohort: Cohort, inputs: StudyInputs) -> str | None:
    """Return how `cohort` spells `name`, an input of a model in `inputs`, or None if it has no such column."""
    matches = match_columns([name], cohort, inputs)
    return matches.available_names[matches.indices[name]] if name in matches.indices else None


def is_model_input(name: str, model: Signature, inputs: StudyInputs) -> bool:
    """Return whether `model` reads the column `name` of every cohort of `inputs`, directly or through a model term."""
    return all(find_column_name(name, cohort, inputs) in list_read_columns(model, cohort) for cohort in inputs.cohorts)


def read_input(name: str, patient_table: PatientTable) -> "pd.Series[Any]":
    """Return the input `name` for each row of `patient_table`. Raise InputError if a cohort lacks it."""
    inputs = patient_table.inputs
    column_names = [find_column_name(name, cohort, inputs) or name for cohort in inputs.cohorts]
    patient_indices = [mapping.patient - mapping.patient.min() for mapping in patient_table.specimens]
    return pd.Series(read_variable(column_names, inputs.cohorts, patient_indices))
