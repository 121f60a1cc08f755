from dataclasses import replace

import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from audits.core.report.build import build_report
from audits.core.rules.contrasts import group_by_subgroup_variable
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.data.subsets import ALL_PATIENTS, Subgroup
from registry.core.specs.estimate_key import EstimateFilter, split_subgroup
from tests.support.unbalanced_studies import AUC_HYPOTHESIS, make_unbalanced_inputs, simulate_patient_frame


def rename_grade(inputs, name):
    [cohort] = inputs.cohorts
    return replace(inputs, cohorts=(replace(cohort, covariates=cohort.covariates.rename(columns={"grade": name})),))


@pytest.mark.parametrize(("covariate", "labels"), [("age>=50", ["yes", "no"]), ("size = mm", [">=20", "a=b=c"])])
def test_subgroup_name_and_label_may_contain_equals_sign(covariate, labels):
    subgroup = Subgroup(covariate=covariate, label=labels[0])
    hypotheses = [
        AUC_HYPOTHESIS,
        AUC_HYPOTHESIS | {"id": "H2", "metric": "risk", "where": {"subgroup": str(subgroup)}, "above": 0.1},
    ]
    table = simulate_patient_frame(202, grade={labels[0]: 100, labels[1]: 100, "x=rare": 2})
    inputs = rename_grade(make_unbalanced_inputs(table, subgroups=covariate, hypotheses=hypotheses), covariate)

    results = apply_disclosure_control(assess(inputs), build_patient_table(inputs), min_cell_size=5)

    risk = results.find_estimate(*inputs.plan.build_estimate_key("risk", EstimateFilter(subgroup=str(subgroup))))
    assert (risk.subset.subgroup, risk.events) == (subgroup, table.event[table.grade == labels[0]].sum())
    assert results.find_estimate("risk", subgroup=f"{covariate}={labels[1]}").estimate is None
    assert results.find_estimate("subgroup_interaction", subgroup=covariate).subset == ALL_PATIENTS
    assert "rare" not in results.model_dump_json()
    assert group_by_subgroup_variable(results.estimates).keys() == {covariate}
    assert f"by subgroup of {covariate}" in build_report(results).model_dump_json()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age>=50", ("age>=50", None)),
        ("Age>=50 = yes", ("Age>=50", "yes")),
        ("size=>=20", ("size", ">=20")),
        ("unknown=a=b", ("unknown", "a=b")),
    ],
)
def test_split_subgroup_prefers_longest_covariate(text, expected):
    assert split_subgroup(text, ["age>", "age>=50", "size"]) == expected
