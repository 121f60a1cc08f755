import jsonschema
import pytest
import yaml

from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.schemas import SPECS, build_editor_schema
from registry.core.specs.signature import Signature
from tests.support.file_factories import collect_problems, get_only_problem, make_file, make_upload
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

PLAN_YAML = """\
title: A study
signature: signature.yaml
cohorts: cohort.yaml
endpoints: [relapse]
horizons: [5 years]
hypotheses:
  - {id: H1, role: primary, metric: harrell_c, above: 0.5}
disclosures: {funding: None, conflicts: no, prior_outcome_access: false}
"""
SIGNATURE_YAML = """\
name: A score
purpose: prognostic
population: Anyone
steps:
  - {name: genes, kind: linear, weights: {ESR1: 0.5, 001: -1e-3}}
  - name: score
    kind: formula
    formula: "genes + 0.4 * (grade == '3')"
groups: {cuts: [0.5], labels: [low, high]}
"""
COHORT_YAML = """\
name: A trial
design: randomised-trial
samples: samples.csv
id: id
treatment: {column: arm, control: [no, null, 001], treated: None}
endpoints:
  relapse: {time: days, unit: days, status: status, event: 1, censored: [0]}
"""


def load_yaml_text(cls, text):
    return load_spec(cls, make_file(text, "spec.yaml"))


def test_scalars_are_strings_unless_field_type_differs():
    cohort = load_yaml_text(CohortSpec, "\ufeff---\n" + COHORT_YAML.replace("\n", "\r\n"))
    assert (cohort.treatment.control, cohort.treatment.treated) == (("no", "null", "001"), ("None",))
    assert cohort.endpoints["relapse"].event == ("1",)
    assert load_yaml_text(Signature, SIGNATURE_YAML).steps[0].weights == {"ESR1": 0.5, "001": -0.001}


def test_all_problems_are_reported_with_file_line_key_and_hint():
    text = (
        PLAN_YAML.replace("5 years", "5").replace("primary", "primry").replace("funding: None, ", "") + "alpah: 0.1\n"
    )
    assert list(map(str, collect_problems(load_yaml_text, Plan, text))) == [
        "spec.yaml, line 5, horizons[1]: '5' is not a duration. "
        "Write a positive number and a unit (days, weeks, months or years), such as '5 years'.",
        "spec.yaml, line 7, hypotheses[1].role: 'primry' is not a valid choice. Did you mean 'primary'? "
        "Use one of: primary, secondary.",
        "spec.yaml, line 8, disclosures.funding: This field is required. Enter a value.",
        "spec.yaml, line 9, alpah: Unknown key. Did you mean 'alpha'?",
    ]


@pytest.mark.parametrize(
    ("cls", "text", "line", "key", "expected_text"),
    [
        (Signature, SIGNATURE_YAML.replace("linear,", "linear, intercpt: 1,"), 5, "steps[1].intercpt", "'intercept'"),
        (Signature, SIGNATURE_YAML.replace("kind: linear", "kind: liner"), 5, "steps[1]", "Did you mean 'linear'?"),
        (Signature, SIGNATURE_YAML.replace("kind: linear, ", ""), 5, "steps[1]", "kind"),
        (Signature, SIGNATURE_YAML.replace("0.5, 001", "nan, 001"), 5, "steps[1].weights.ESR1", "finite"),
        (Signature, SIGNATURE_YAML.replace("genes + 0.4", "genes + * 0.4"), 8, "steps[2].formula", ""),
        (CohortSpec, COHORT_YAML.replace("[0]", "0, compeeting: 2"), 7, "endpoints.relapse.compeeting", "'competing'"),
        (CohortSpec, COHORT_YAML.replace("[0]", "[0, 1.0]"), 7, "endpoints.relapse", "two lists"),
        (CohortSpec, COHORT_YAML.replace("name: A trial", "name:"), 1, "name", "Enter a value"),
        (Plan, PLAN_YAML.replace("above", "where: {grup: low}, above"), 7, "hypotheses[1].where.grup", "'group'"),
        (Plan, PLAN_YAML + "alpha: 0,05\n", 9, "alpha", "decimal point"),
        (Plan, PLAN_YAML + "title: Again\n", 9, "", "defined twice"),
        (Plan, PLAN_YAML.replace("0.5}", "0,5}"), 7, "", "'5' has no value"),
        (Plan, PLAN_YAML.replace("A study", "Genes: a study"), 1, "", "quotes"),
        (Plan, PLAN_YAML.replace("  - {", "\t- {"), 7, "", "not tabs"),
        (Plan, PLAN_YAML.replace("[relapse]", "[relapse"), 4, "", "Close the bracket"),
        (Plan, PLAN_YAML.replace("A study", "!!python/name:os.system x"), 1, "", "Tags"),
        (Plan, PLAN_YAML + "---\n" + PLAN_YAML, 10, "", "second document"),
        (Plan, PLAN_YAML.replace("funding: None", 'funding: "a\\0"'), None, "", "NUL"),
        (Plan, "", None, "", "no keys"),
        (Plan, "title: Köln".encode("cp1252"), None, "", "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_invalid_yaml_reports_location_and_hint(cls, text, line, key, expected_text):
    problem = get_only_problem(load_yaml_text, cls, text)
    assert (problem.file, problem.line, problem.key) == ("spec.yaml", line, key)
    assert expected_text in str(problem)


def test_table_and_spec_problems_are_reported_together():
    text = SIGNATURE_YAML.replace("{ESR1: 0.5, 001: -1e-3}", "w.csv").replace("prognostic", "good")
    problems = collect_problems(
        load_spec, Signature, make_upload({"s.yaml": text, "w.csv": "feature,weight\nESR1,high\n"})
    )
    assert [(problem.file, problem.line) for problem in problems] == [("s.yaml", 2), ("w.csv", 2)]


def test_parse_spec_reports_key_without_file_name():
    assert str(get_only_problem(parse_spec, Plan, yaml.safe_load(PLAN_YAML) | {"disclosures": "None"})).startswith(
        "disclosures: "
    )


@pytest.mark.parametrize("name", SPECS)
def test_schemas_are_valid(name):
    jsonschema.Draft202012Validator.check_schema(build_editor_schema(name))


def test_schema_accepts_scalar_for_list_and_rejects_unknown_key():
    validator = jsonschema.Draft202012Validator(build_editor_schema("plan"))
    assert validator.is_valid(yaml.safe_load(PLAN_YAML))
    assert not validator.is_valid(yaml.safe_load(PLAN_YAML + "alpah: 0.1"))


@needs_reference
@pytest.mark.parametrize("name", ["signature", "cohort", "plan"])
def test_schemas_accept_reference_studies(name):
    validator = jsonschema.Draft202012Validator(build_editor_schema(name))
    paths = list(REFERENCE_DIRECTORY.rglob(f"{name}*.yaml"))
    assert paths
    for path in paths:
        validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("cls", "text"),
    [
        (Plan, COHORT_YAML),
        (Plan, SIGNATURE_YAML),
        (Signature, PLAN_YAML),
        (Signature, COHORT_YAML),
        (CohortSpec, SIGNATURE_YAML),
    ],
    ids=range(5),
)
def test_wrong_spec_type_is_one_problem(cls, text):
    assert [problem.code for problem in collect_problems(load_spec, cls, make_file(text, "a.yaml"))] == ["wrong-file"]
