import pytest
from click.testing import CliRunner

from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from prespec.cli import main
from registry.core.studies.directory import load_study
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

SPECS = {
    "plan.yaml": """
title: A plan with no data yet
signature: score.yaml
cohorts: [trial.yaml]
endpoints: [relapse, response]
horizons: [3 years]
include: "age < 70 and stage != 'IV'"
covariates: [age]
subgroups: [stage]
resamples: 100
hypotheses:
  - {id: H1, role: primary, metric: interaction_per_sd, significant: true}
  - {id: H2, role: secondary, metric: auc, where: {subgroup: stage=II}, above: 0.5}
  - {id: H3, role: secondary, metric: risk, where: {group: low, site: Oslo}, below: 0.9}
disclosures: {funding: None, conflicts: None, prior_outcome_access: false}
""",
    "score.yaml": """
name: Two genes and stage
purpose: predictive
benefit: high
population: Anyone
steps: [{name: score, kind: formula, formula: "log2(ESR1) - 0.2 * log2(MKI67) + (stage == 'III')"}]
groups: {cuts: [6], labels: [low, high]}
""",
    "trial.yaml": """
name: Sequestered trial
design: randomised-trial
samples: /vault/samples.xlsx
id: id
features: /vault/counts.gct
covariates: {age: number, stage: category}
provenance: {site: centre, run_date: day}
treatment: {column: arm, control: [no], treated: [yes], randomised: true}
endpoints:
  relapse: {time: months, unit: months, status: state, event: [1], censored: [0], competing: [2]}
  response: {column: best, positive: [CR, PR], negative: [PD], desirable: true}
""",
}


def run_simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)


def test_simulate_injects_requested_flaws(tmp_path):
    flaws = "--flaw", "shared-identifiers=3", "--flaw", "prior-access"
    result = run_simulate(tmp_path / "study", "--patients", 50, "--features", 20, "--binary", *flaws)
    inputs = load_study(tmp_path / "study")

    assert result.exit_code == 0
    assert len(set(inputs.cohorts[0].patients) & set(inputs.development.patients)) == 3
    assert inputs.plan.disclosures.prior_outcome_access
    assert not inputs.plan.horizons


def test_dummy_data_make_every_hypothesis_estimable(tmp_path):
    for name, text in SPECS.items():
        (tmp_path / name).write_text(text)

    assert run_simulate(tmp_path / "dummy", "--plan", tmp_path, "--features", 10).exit_code == 0
    results = assess(load_study(tmp_path / "dummy"))

    assert results.cohorts[0].spec.simulated
    assert results.flow.eligible < results.flow.deposited == 400
    assert "not-estimable" not in {hypothesis.verdict for hypothesis in results.hypotheses}


@needs_reference
@pytest.mark.parametrize("name", ["gbsg-prognostic", "mammaprint-nki", "transbig-call", "ovarian-cohorts"])
def test_dummy_data_cover_every_risk_group_of_published_signature(name, tmp_path):
    assert (
        run_simulate(
            tmp_path, "--plan", REFERENCE_DIRECTORY / "studies" / name, "--features", 80, "--patients", 200
        ).exit_code
        == 0
    )
    patient_table = build_patient_table(load_study(tmp_path))

    assert set(patient_table.signature.group) == set(range(len(patient_table.inputs.signature.group_labels)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "is not empty"),
        (["--flaw", "batch-effect=big"], "SIZE must be a number"),
        (["--plan", ".", "--trial"], "sets the design"),
    ],
)
def test_simulate_rejects_invalid_input_without_overwriting(arguments, message, tmp_path):
    (tmp_path / "plan.yaml").write_text("mine")

    result = run_simulate(tmp_path, *arguments)

    assert result.exit_code == 2
    assert message in result.stderr
    assert (tmp_path / "plan.yaml").read_text() == "mine"
