"""End-to-end CLI tests of irregular input files, using a simulated study."""

import csv
import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pypdf import PdfReader

from prespec.cli import main
from tests.support.file_factories import FILE_FORMATS

SIGNATURE_YAML = """\
name: Three genes
purpose: prognostic
population: Anyone
steps:
  - {name: genes, kind: linear, weights: weights.csv}
  - {name: score, kind: formula, formula: "genes + 0.3 * (grade == '3') + 0.01 * age"}
"""
COHORT_YAML = """\
name: Simulated
design: convenience
simulated: true
samples: samples.csv
id: id
features: matrix.csv
covariates: {age: number, grade: category}
provenance: {site: site, run_date: scanned}
endpoints:
  death: {time: days, unit: days, status: status, event: [2], censored: [1]}
"""
PLAN_YAML = """\
title: Odd files
signature: signature.yaml
cohorts: cohort.yaml
endpoints: death
horizons: 5 years
resamples: 200
hypotheses: {id: H1, role: primary, metric: harrell_c, above: 0.5}
disclosures: {funding: None, conflicts: None, prior_outcome_access: no}
"""
PATIENT_COUNT = 80
GENES = ["219340_s_at", "HLA-A", "SEPT2", "MARCH1", "ESR1"]


def simulate_tables():
    rng = np.random.default_rng(1)
    ids = [f"{number:03}" for number in range(PATIENT_COUNT)]
    matrix = pd.DataFrame(rng.normal(8, 1, (len(GENES), PATIENT_COUNT)).round(4), pd.Index(GENES, name="gene"), ids)
    days = rng.exponential(2000 * np.exp(8 - matrix.iloc[0])).round(1) + 1
    samples = {
        "id": ids,
        "age": rng.uniform(40, 80, PATIENT_COUNT).round(1),
        "grade": rng.choice(["1", "2", "3"], PATIENT_COUNT),
        "site": rng.choice(["North", "South"], PATIENT_COUNT),
        "scanned": rng.choice(["2024-03-01", "2024-03-04", "2024-04-03"], PATIENT_COUNT),
        "days": days.clip(max=3000),
        "status": np.where(days < 3000, "2", "1"),
    }
    weights = pd.DataFrame({"feature": GENES[:3], "weight": [0.9, -0.25, 0.125], "center": 8.0, "scale": 1.0})
    return {"samples": pd.DataFrame(samples).astype(object), "matrix": matrix.reset_index(), "weights": weights}


@dataclass
class Study:
    directory: object
    tables: dict = field(default_factory=simulate_tables)
    specs: dict = field(default_factory=lambda: {"signature": SIGNATURE_YAML, "cohort": COHORT_YAML, "plan": PLAN_YAML})
    format_name: str = "csv"

    def edit_spec(self, spec, old_text, new_text):
        assert old_text in self.specs[spec]
        self.specs[spec] = self.specs[spec].replace(old_text, new_text)

    def run_command(self, command, *options):
        for name, text in self.specs.items():
            (self.directory / f"{name}.yaml").write_text(text, "utf-8")
        for name, frame in self.tables.items():
            data = FILE_FORMATS[self.format_name]([list(frame.columns), *frame.to_numpy().tolist()])
            (self.directory / f"{name}.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return CliRunner().invoke(main, [command, str(self.directory), *map(str, options)], catch_exceptions=False)

    def rehearse_study(self, *options):
        result = self.run_command("rehearse", "--json", *options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    def get_check_error(self):
        result = self.run_command("check")
        assert result.exit_code == 2, result.output
        return result.stderr


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path)


@pytest.fixture(scope="module")
def baseline_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    return Study(directory).rehearse_study("--out", directory)


def extract_estimates(results):
    return [
        (estimate["metric"], estimate["estimate"], estimate["lower"], estimate["upper"], estimate["p"])
        for estimate in results["estimates"]
    ]


@pytest.mark.parametrize("format_name", ["title and decimal commas", "excel with notes"])
def test_results_do_not_depend_on_file_format(study, baseline_results, format_name):
    study.format_name = format_name
    assert study.rehearse_study()["estimates"] == baseline_results["estimates"]


def test_mangled_names_and_transposed_matrix_give_same_results(study, baseline_results):
    matrix = study.tables["matrix"].set_index("gene")
    matrix.index = ["X219340_s_at", "HLA.A", "SEPT2", "1-Mar", "ESR1"]
    study.tables["matrix"] = matrix.add_prefix("X").T[::-1].reset_index()
    results = study.rehearse_study()
    assert results["estimates"] == baseline_results["estimates"]
    assert all(fragment in " ".join(results["notes"]) for fragment in ("'HLA.A'", "80 specimen ids"))


def test_alternative_codes_units_and_dates_give_same_results(study, baseline_results):
    samples = study.tables["samples"]
    samples["status"] = samples["status"].map({"2": "1:DECEASED", "1": "0:LIVING"})
    samples["scanned"] = pd.to_datetime(samples["scanned"]).dt.strftime("%d %b %Y 09:30")
    study.edit_spec("cohort", "event: [2], censored: [1]", "event: 1:DECEASED, censored: 0:LIVING")
    study.edit_spec("plan", "5 years", "60 months")
    results = study.rehearse_study()
    assert extract_estimates(results) == extract_estimates(baseline_results)
    assert results["probes"]["batches"] == baseline_results["probes"]["batches"]


def test_patients_with_missing_data_are_counted_by_reason(study):
    study.tables["samples"].loc[:4, "age"] = ["NA", "N/A", "[Not Available]", ".", None]
    study.tables["samples"].loc[5, "days"] = "NA"
    study.tables["matrix"].pop("006")
    patient_flow = study.rehearse_study()["flow"]
    assert {reason: count for reason, count in patient_flow["excluded"].items() if count} == {
        "missing_input": 5,
        "missing_outcome": 1,
        "assay_failed": 1,
    }
    assert (patient_flow["deposited"], patient_flow["analysed"]) == (80, 73)


def test_constant_feature_produces_no_nan(study):
    study.tables["matrix"].iloc[[1, 4], 1:] = 8.0
    study.specs["signature"] += "standardize: z-score\n"
    results = study.rehearse_study()
    assert (results["flow"]["analysed"], results["hypotheses"][0]["verdict"]) == (80, "met")


def test_duplicate_signature_input_requires_duplicate_features(study):
    study.tables["matrix"].loc[3, "gene"] = "ESR1"
    assert study.run_command("check").exit_code == 0
    study.tables["matrix"].loc[3, "gene"] = "HLA-A"
    assert "duplicate_features" in study.get_check_error()
    study.specs["cohort"] += "duplicate_features: max\n"
    assert study.run_command("check").exit_code == 0


@pytest.mark.parametrize(
    ("table", "row", "column", "cell", "expected_fragments"),
    [
        ("matrix", 2, "gene", "2-Sep", ["'SEPT2'", "Excel", "'2-Sep'"]),
        ("matrix", 1, "gene", "PGR", ["'HLA-A'"]),
        ("samples", 3, "age", "<0.5", ["samples.csv, line 5", "'<0.5'"]),
        ("samples", 3, "status", "0", ["samples.csv, line 5", "'0'"]),
        ("samples", 3, "id", "002", ["samples.csv, line 5", "duplicated"]),
    ],
)
def test_check_rejects_invalid_cell(study, table, row, column, cell, expected_fragments):
    study.tables[table].loc[row, column] = cell
    message = study.get_check_error()
    assert [fragment for fragment in expected_fragments if fragment not in message] == []


def test_label_absent_from_cohort_is_rejected(study):
    study.edit_spec("signature", "'3'", "'III'")
    assert "III" in study.get_check_error()


def test_check_flags_linear_scale_intensities(study):
    assert "input-shift" not in study.run_command("check").stdout
    study.tables["matrix"].iloc[:, 1:] = 2 ** study.tables["matrix"].iloc[:, 1:]
    assert "input-shift" in study.run_command("check").stdout


def test_unicode_and_markup_are_rendered_as_literal_text(study):
    sites = ["Αθήνα Łódź 北京", "=SUM(A1) & <img src=x>"]
    study.tables["samples"]["site"] = study.tables["samples"]["site"].map({"North": sites[0], "South": sites[1]})
    study.rehearse_study("--out", "out")
    pdf_text = "".join("".join(page.extract_text().split()) for page in PdfReader("out/report.pdf").pages)
    assert [site for site in sites if "".join(site.split()) not in pdf_text] == []
    with (study.directory / "out" / "estimates.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert any(sites[1] in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
