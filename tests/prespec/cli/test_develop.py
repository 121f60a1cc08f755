import csv
import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from pypdf import PdfReader

from evaluations.core.simulation import Scenario, simulate, write_study
from evaluations.core.training.develop import develop_model
from prespec.cli import main
from registry.actions.signatures import register_signature
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import load_cohort
from registry.core.scoring import run_steps
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.recipe import Recipe
from registry.core.specs.signature import Signature
from registry.core.studies.submissions import read_submission
from tests.support.factories import make_team
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

FAST_VALIDATION = "validation: {folds: 4, repeats: 2, permutations: 9}"


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def study_directory(tmp_path):
    write_study(simulate(Scenario(patients=120, features=200, development=100, resamples=100)), tmp_path)
    return tmp_path


def run_develop(study_directory, recipe, *options):
    (study_directory / "recipe.yaml").write_text(recipe)
    files = study_directory / "development" / "cohort.yaml", study_directory / "recipe.yaml"
    return run_cli("develop", *files, "--endpoint", "relapse", "--out", study_directory / "developed", *options)


def test_develop_accepts_directories_for_cohort_and_recipe(study_directory):
    (study_directory / "recipe.yaml").write_text("learner: {kind: ridge}\nvalidation: {repeats: 1, permutations: 0}")
    result = run_cli(
        "develop",
        study_directory / "development",
        study_directory,
        "--endpoint",
        "relapse",
        "--out",
        study_directory / "developed",
    )
    assert result.exit_code == 0
    assert (
        load_spec(Signature, DiskFile(study_directory / "developed/signature.yaml")).development.cohort
        == "../development/cohort.yaml"
    )


def test_rehearsal_replays_cross_validation_of_developed_signature(study_directory):
    recipe = (
        f"select: [{{kind: univariate, top: [3, 10]}}]\nlearner: {{kind: ridge}}\nhorizon: 5 years\n{FAST_VALIDATION}"
    )
    result = run_develop(study_directory, recipe, "--json", "--name", "<b>Ten & more</b>")
    estimates = json.loads(result.stdout)["estimates"]
    assert [(estimate["metric"], estimate["where"], estimate["p"] is not None) for estimate in estimates[:3]] == [
        ("harrell_c", {"model": "resubstitution"}, False),
        ("harrell_c", {"model": "selection-outside"}, False),
        ("harrell_c", {"model": "complete"}, True),
    ]
    assert "Permutations" in result.stderr
    pages = [page.extract_text() for page in PdfReader(study_directory / "developed" / "report.pdf").pages]
    assert len(pages) <= 3
    for text in ("<b>Ten & more</b>", f"{estimates[2]['estimate']:.3f}", "Simulated data", "by number of features"):
        assert text in "".join(pages)

    def get_replay_finding():
        findings = json.loads(run_cli("rehearse", study_directory, "--json", "--out", study_directory / "out").stdout)[
            "findings"
        ]
        return next(
            (estimate["status"], estimate["basis"])
            for estimate in findings
            if estimate["rule"] == "selection-outside-cv"
        )

    plan = yaml.safe_load((study_directory / "plan.yaml").read_text())
    (study_directory / "plan.yaml").write_text(yaml.safe_dump(plan | {"signature": "developed/signature.yaml"}))
    assert get_replay_finding() == ("passed", "verified")
    signature = study_directory / "developed" / "signature.yaml"
    signature.write_text(
        signature.read_text().replace(f"harrell_c: {round(estimates[2]['estimate'], 3)}", "harrell_c: 0.95")
    )
    assert get_replay_finding() == ("flagged", "verified")


def test_rehearsal_audits_subnetwork_signature_from_several_cohorts(study_directory):
    write_study(simulate(Scenario(patients=80, features=200, development=0, seed=5)), study_directory / "other")
    other_path = (
        study_directory / "other" / yaml.safe_load((study_directory / "other/plan.yaml").read_text())["cohorts"][0]
    )
    other_path.write_text(yaml.safe_dump(yaml.safe_load(other_path.read_text()) | {"name": "Simulated second cohort"}))
    genes = load_cohort(DiskFile(other_path)).matrix.features
    (study_directory / "edges.tsv").write_text("".join(f"{pair[0]}\t{pair[1]}\n" for pair in pairwise(genes)))
    (study_directory / "recipe.yaml").write_text(
        "select: {kind: subnetwork, network: edges.tsv, top: 5}\nlearner: {kind: linear_svm}\n"
        "validation: {permutations: 3}"
    )
    output_directory = study_directory / "developed"
    arguments = study_directory / "development", other_path, study_directory, "--endpoint", "relapse"
    assert "in Simulated second cohort: 0." in run_cli("develop", *arguments, "--out", output_directory).stdout
    text = "".join(page.extract_text() for page in PdfReader(output_directory / "report.pdf").pages)
    for expected in ("Performance by cohort", "Subnetworks of the signature", "199 edges"):
        assert expected in text
    assert "network: interactions.csv" in (output_directory / "signature.yaml").read_text()

    plan = yaml.safe_load((study_directory / "plan.yaml").read_text())
    (study_directory / "plan.yaml").write_text(yaml.safe_dump(plan | {"signature": "developed/signature.yaml"}))
    results = json.loads(run_cli("rehearse", study_directory, "--json", "--out", study_directory / "out").stdout)
    findings = {finding["rule"]: finding for finding in results["findings"]}
    assert (findings["selection-outside-cv"]["status"], findings["selection-outside-cv"]["basis"]) == (
        "passed",
        "verified",
    )
    assert "leave-one-cohort-out" in findings["selection-outside-cv"]["summary"]
    assert not results["probes"]["failed"]
    assert {
        (comparison["first"], comparison["second"]) for comparison in results["probes"]["duplicates"]["comparisons"]
    } >= {
        (name, results["cohorts"][0]["spec"]["name"])
        for name in ("Simulated development cohort", "Simulated second cohort")
    }
    with pytest.raises(InputError, match="a registry links at most one"):
        read_submission(DiskFile(study_directory / "plan.yaml"))


def test_gene_set_path_is_relative_to_recipe(study_directory):
    genes = load_cohort(DiskFile(study_directory / "development" / "cohort.yaml")).matrix.features
    (study_directory / "sets.gmt").write_text(
        "".join(f"SET{index}\t\t" + "\t".join(genes[index : index + 9]) + "\n" for index in (0, 9, 18))
    )
    result = run_develop(
        study_directory, f"candidates: {{gmt: sets.gmt, method: ssgsea}}\nlearner: {{kind: ridge}}\n{FAST_VALIDATION}"
    )
    assert "3 candidates" in result.stdout
    assert "Complete" in result.stdout


def test_replaced_signature_files_are_backed_up(study_directory):
    output_directory, recipe = (
        study_directory / "developed",
        f"select: [{{kind: univariate, top: 3}}]\nlearner: {{kind: ridge}}\n{FAST_VALIDATION}",
    )
    output_directory.mkdir()
    existing_files = {"signature.yaml": "name: Mine\n", "weights.csv": "feature,weight\nA,1\n"}
    for name, text in existing_files.items():
        (output_directory / name).write_text(text)
    assert str(output_directory / "replaced-1") in run_develop(study_directory, recipe).stderr
    assert "replaced" not in run_develop(study_directory, recipe).stderr.replace(str(study_directory), "")
    assert str(output_directory / "replaced-2") in run_develop(study_directory, recipe, "--name", "Another").stderr
    assert {path.name: path.read_text() for path in (output_directory / "replaced-1").iterdir()} == existing_files


def test_all_recipe_errors_are_reported_together(study_directory):
    result = run_develop(
        study_directory, "select: [{kind: univariate}]\nlearner: {kind: ridge, penalti: 1}\nvalidation: {folds: 1}"
    )
    assert result.exit_code == 2
    for text in ("recipe.yaml", "`top`, `p` or both", "'penalty'", "folds"):
        assert text in result.stderr
    assert not (study_directory / "developed").exists()


@needs_reference
@pytest.mark.parametrize("learner", ["ridge", "pairs"])
def test_leukaemia_signature_scores_match_fitted_model(tmp_path, learner):
    matrix = shutil.copy(REFERENCE_DIRECTORY / "formats" / "Leukemia_hgu95av2.trim.gct", tmp_path / "matrix.gct")
    rows = [f"{kind}_{number},{kind}" for kind in ("ALL", "AML") for number in range(1, 25)]
    (tmp_path / "samples.csv").write_text("\n".join(["id,type", *rows]))
    cohort_file, recipe_file = tmp_path / "cohort.yaml", tmp_path / "recipe.yaml"
    cohort_file.write_text(
        "{name: Leukaemia, design: convenience, samples: samples.csv, id: id, features: matrix.gct,"
        " endpoints: {aml: {column: type, positive: AML, negative: ALL}}}"
    )
    recipe_file.write_text(f"select: [{{kind: univariate, top: 20}}]\nlearner: {{kind: {learner}}}\n{FAST_VALIDATION}")
    result = run_cli(
        "develop", cohort_file, recipe_file, "--endpoint", "aml", "--out", tmp_path / "developed", "--json"
    )
    assert json.loads(result.stdout)["estimates"][2]["estimate"] > 0.95

    cohort = load_cohort(DiskFile(cohort_file))
    development_result = develop_model(load_spec(Recipe, DiskFile(recipe_file)), cohort, "aml")
    fitted_scores = development_result.model.compute_scores(
        development_result.dataset, development_result.dataset.all_rows
    )
    score_rows = csv.DictReader(run_cli("score", tmp_path / "developed" / "signature.yaml", matrix).stdout.splitlines())
    expected = dict(zip(cohort.ids[development_result.dataset.specimens], fitted_scores, strict=True))
    assert {row["id"]: float(row["score"]) for row in score_rows} == pytest.approx(expected, abs=1e-12)


@pytest.mark.django_db
def test_developed_signature_scores_are_unchanged_after_registration(study_directory):
    run_develop(study_directory, f"select: [{{kind: rfe, top: 5}}]\nlearner: {{kind: centroid}}\n{FAST_VALIDATION}")
    written_signature = load_spec(Signature, DiskFile(study_directory / "developed" / "signature.yaml"))
    # A registry knows the development cohort by its id, which `prespec submit` puts in place of the path.
    detached_signature = written_signature.model_copy(
        update={"development": written_signature.development.model_copy(update={"cohort": None})}
    )
    team = make_team()
    stored_document = register_signature(actor=team.members.first(), team=team, spec=detached_signature).document
    locked_signature = parse_spec(Signature, json.loads(json.dumps(stored_document, sort_keys=True)))
    cohort = load_cohort(DiskFile(study_directory / "cohort.yaml"))
    assert locked_signature == detached_signature
    np.testing.assert_array_equal(
        run_steps(locked_signature, cohort).values["score"], run_steps(written_signature, cohort).values["score"]
    )
