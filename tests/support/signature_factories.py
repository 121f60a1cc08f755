"""Factories of in-memory signatures and cohorts for scoring tests."""

import numpy as np
import pandas as pd
import pytest
import yaml

from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.cohorts.cohort import Cohort, Matrix
from registry.core.scoring import compute_prediction, run_steps
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.signature import Signature

NAN = float("nan")
SIGNATURE_METADATA = {"name": "Simulated", "purpose": "prognostic", "population": "Simulated patients"}


def make_document(*steps, **fields):
    named_steps = [{"name": "score"} | step for step in steps]
    return SIGNATURE_METADATA | {"steps": named_steps} | fields


def make_signature(*steps, **fields):
    return parse_spec(Signature, make_document(*steps, **fields))


def make_formula_step(text, **options):
    return {"kind": "formula", "formula": text, **options}


def write_signature_files(directory, *steps, files=None, **fields):
    for name, content in (files or {}).items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (directory / "signature.yaml").write_text(yaml.safe_dump(make_document(*steps, **fields), sort_keys=False))
    return directory / "signature.yaml"


def load_signature_files(directory, *steps, files=None, **fields):
    return load_spec(Signature, DiskFile(write_signature_files(directory, *steps, files=files, **fields)))


def make_cohort(features=None, **covariates):
    """Return a cohort from `features` (a DataFrame or mapping of columns) and the clinical columns `covariates`.

    A covariate with text is categorical.
    """
    features = None if features is None else pd.DataFrame(features)
    specimen_count = len(features if features is not None else next(iter(covariates.values())))
    columns = {
        name: pd.Categorical(cells) if any(isinstance(cell, str) for cell in cells) else np.array(cells, dtype=float)
        for name, cells in covariates.items()
    }
    ids = np.array([f"s{index}" for index in range(specimen_count)], dtype=object)
    return Cohort(
        spec=CohortSpec(name="Simulated", design="convenience", samples="samples.csv", id="id"),
        ids=ids,
        patients=ids,
        covariates=pd.DataFrame(columns, index=range(specimen_count)),
        provenance=pd.DataFrame(index=range(specimen_count)),
        arm=None,
        outcomes={},
        matrix=None if features is None else Matrix(tuple(features.columns), features.to_numpy(dtype=float)),
        assayed=np.ones(specimen_count, dtype=bool),
    )


def simulate_genes(specimen_count, gene_count, seed=0):
    feature_values = np.random.default_rng(seed).normal(8, 2, (specimen_count, gene_count))
    return pd.DataFrame(feature_values, columns=[f"G{index}" for index in range(gene_count)])


def predict_cohort(signature, cohort, horizon=None):
    return compute_prediction(signature, run_steps(signature, cohort).values, horizon)


def compute_scores(step, cohort):
    return predict_cohort(make_signature(step), cohort).score


def get_error_message(function, *args, **kwargs):
    with pytest.raises(InputError) as error_info:
        function(*args, **kwargs)
    return str(error_info.value)
