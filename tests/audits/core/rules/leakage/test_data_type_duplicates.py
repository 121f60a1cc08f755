from dataclasses import replace

import numpy as np

from registry.core.cohorts.cohort import Matrix
from tests.audits.core.rules.rule_factories import make_inputs, run_preflight


def test_duplicates_are_found_if_only_one_cohort_has_data_types():
    inputs = make_inputs(patients=60, features=200, flaws={"duplicate-samples": 5})
    features, values = inputs.development.matrix.features, inputs.development.matrix.values
    names = tuple(f"{data_type}:{name}" for data_type in ("rna", "snv") for name in features)
    matrix = Matrix(names, np.hstack([values, np.zeros_like(values)]), ("rna", "snv"))
    typed_inputs = replace(inputs, development=replace(inputs.development, matrix=matrix))

    finding, expected = (run_preflight(study)["duplicate-samples"] for study in (typed_inputs, inputs))

    assert (finding.status, finding.summary) == ("flagged", expected.summary)
