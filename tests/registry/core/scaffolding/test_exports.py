"""Tests that `prespec init` drafts a cohort that loads from each tool's export. All files are simulated."""

import numpy as np
import pytest

from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import load_cohort
from registry.core.scaffolding.upload_profiling import profile_upload
from registry.forms.column_mapping import ColumnsForm
from tests.registry.core.scaffolding.test_init import (
    PLACEHOLDER_VALUES,
    fill_placeholders,
    load_generated_yaml,
    run_init,
)
from tests.support.file_factories import collect_problems

IDS = [f"S{index}" for index in range(8)]
GENES = ["ESR1", "MKI67", "ERBB2"]
COUNTS = 1 + np.arange(24).reshape(8, 3)
SPECIMENS = list(zip(IDS, COUNTS.tolist(), strict=True))
PATIENTS = [f"TCGA-ZZ-000{index}" for index in range(8)]
PLACEHOLDERS = PLACEHOLDER_VALUES | {
    "unit": "days",
    "event": "Dead",
    "censored": "Alive",
    "positive": "1",
    "negative": "0",
    "formula": "ESR1",
    "Undetermined": "40",
}


def join_rows(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def build_gene_rows(build_labels, gene_values=COUNTS.T):
    return [[*build_labels(gene), *values] for gene, values in zip(GENES, gene_values.tolist(), strict=True)]


SAMPLES = join_rows([["id", "response"], *([name, index % 2] for index, name in enumerate(IDS))])
WEIGHTS = "gene,weight\nESR1,1\nMKI67,2\n"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, "utf-8")


def draft_cohort(directory, files):
    write_files(directory, files)
    result = run_init(directory)
    assert (result.exit_code, result.stderr) == (0, "")
    fill_placeholders(directory, PLACEHOLDERS)
    return load_cohort(DiskFile(directory / "cohort.yaml"))


def build_long_rows(build_row):
    return [
        build_row(name, gene, value) for name, values in SPECIMENS for gene, value in zip(GENES, values, strict=True)
    ]


def build_star_file(values, strand_index):
    rows = [[gene, value + 1, *np.roll([value, 0], strand_index)] for gene, value in zip(GENES, values, strict=True)]
    return join_rows([["N_unmapped", 900, 900, 900], ["N_noFeature", 9, 5000, 7000], *rows])


def build_rcc_file(values):
    rows = [["Endogenous", gene, "NM_1.1", value] for gene, value in zip(GENES, values, strict=True)]
    summary = join_rows([["CodeClass", "Name", "Accession", "Count"], *rows], ",")
    return (
        f"<Header>\nFileVersion,1.7\n</Header>\n\n<Code_Summary>\n{summary}</Code_Summary>\n\n<Messages>\n</Messages>\n"
    )


FILES_BY_EXPORT = {
    "Olink": {
        "npx.csv": join_rows(
            [
                ["SampleID", "OlinkID", "Assay", "QC_Warning", "LOD", "NPX"],
                *build_long_rows(lambda name, gene, value: [name, "OID1", gene, "PASS", -1.5, value]),
                *[["CONTROL", "OID1", "ESR1", "PASS", -1.5, 0]] * 2,
            ],
            ";",
        )
    },
    "QuantStudio": {
        "run.txt": "* Chemistry = TAQMAN\n\n[Sample Setup]\nWell\tSample Name\tTarget Name\n1\tS0\tESR1\n\n[Results]\n"
        + join_rows(
            [
                ["Well", "Sample Name", "Target Name", "CT", "Ct Mean"],
                *build_long_rows(lambda name, gene, value: [1, name, gene, value - 0.5, 0]),
                *build_long_rows(lambda name, gene, value: [2, name, gene, value + 0.5, 0]),
            ]
        )
    },
    "CFX without targets": {
        "cq.csv": join_rows(
            [
                ["", "Well", "Fluor", "Target", "Sample", "Cq"],
                *build_long_rows(lambda name, gene, value: ["", "A01", gene, "", name, value]),
            ],
            ",",
        )
    },
    "MaxQuant": {
        "weights.csv": WEIGHTS,
        "proteinGroups.txt": join_rows(
            [
                [
                    "Protein IDs",
                    "Gene names",
                    *(f"{block} {name}" for block in ("Intensity", "LFQ intensity") for name in IDS),
                ],
                *build_gene_rows(lambda gene: [f"P_{gene}", gene, *[7] * 8]),
                ["REV__P1", "", *[7] * 16],
            ]
        ),
    },
    "featureCounts": {
        "counts.txt": '# Program:featureCounts v2.0.6; Command:"featureCounts"\n'
        + join_rows(
            [
                ["Geneid", "Chr", "Start", "End", "Strand", "Length", *(f"bam/{name}.sorted.bam" for name in IDS)],
                *build_gene_rows(lambda gene: [gene, "1;1", "10;90", "50;200", "+;+", 151]),
            ]
        ),
        "counts.txt.summary": "Status\tbam/S0.sorted.bam\nAssigned\t6\n",
    },
    "STAR, forward": {f"{name}_ReadsPerGene.out.tab": build_star_file(values, 0) for name, values in SPECIMENS},
    "STAR, reverse": {f"star/{name}/ReadsPerGene.out.tab": build_star_file(values, 1) for name, values in SPECIMENS},
    "STAR, mixed": {
        f"{name}ReadsPerGene.out.tab": build_star_file(np.subtract(values, 1), values[0] % 2)
        for name, values in SPECIMENS
    },
    "Salmon": {
        f"quants/{name}_quant/quant.sf": join_rows(
            [
                ["Name", "Length", "EffectiveLength", "TPM", "NumReads"],
                *([gene, 900, 750.5, value, 99] for gene, value in zip(GENES, values, strict=True)),
            ]
        )
        for name, values in SPECIMENS
    },
    "merged Salmon": {
        "weights.csv": WEIGHTS,
        "salmon.merged.gene_tpm.tsv": join_rows(
            [["gene_id", "gene_name", *IDS], *build_gene_rows(lambda gene: [f"ID_{gene}", gene])]
        ),
    },
    "RCC": {f"{name}.RCC": build_rcc_file(values) for name, values in SPECIMENS},
    "nSolver": {
        "counts.csv": join_rows(
            [["Code Class", "Name", "Accession", *IDS], *build_gene_rows(lambda gene: ["Endogenous", gene, "NM_1.1"])],
            ",",
        )
    },
    "Xena with a probe map": {
        "weights.csv": WEIGHTS,
        "HiSeqV2": join_rows([["Ensembl_ID", *IDS], *build_gene_rows(lambda gene: [f"ID_{gene}"])]),
        "gencode.probeMap": join_rows(
            [
                ["id", "gene", "chrom", "chromStart", "chromEnd", "strand"],
                *([f"ID_{gene}", gene, "chr1", 1, 9, "+"] for gene in GENES),
            ]
        ),
    },
}


@pytest.mark.parametrize("export", FILES_BY_EXPORT)
def test_drafted_cohort_has_the_exported_values(export, tmp_path):
    matrix = draft_cohort(tmp_path, {"samples.tsv": SAMPLES} | FILES_BY_EXPORT[export]).matrix
    assert (list(matrix.features), matrix.values.tolist()) == (GENES, COUNTS.tolist())


def test_maxquant_zero_is_missing(tmp_path):
    text = FILES_BY_EXPORT["MaxQuant"]["proteinGroups.txt"].replace("\t22\n", "\t0\n").replace("Protein IDs", "protein")
    matrix = draft_cohort(tmp_path, {"samples.tsv": SAMPLES, "proteinGroups.txt": text}).matrix
    assert np.argwhere(np.isnan(matrix.values)).tolist() == [[7, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        [["Sample Name", "Target Name", "CT"], *build_long_rows(lambda *cells: cells)],
        [["gene", *IDS], *build_gene_rows(lambda gene: [gene])],
    ],
)
def test_value_of_undetermined_is_left_as_a_placeholder(rows, tmp_path):
    write_files(tmp_path, {"samples.tsv": SAMPLES, "ct.tsv": join_rows(rows).replace("\t24\n", "\tUndetermined\n")})
    run_init(tmp_path)
    assert load_generated_yaml(tmp_path, "cohort")["feature_substitutions"] == {"Undetermined": None}
    assert "feature_substitutions.Undetermined" in collect_problem_keys(tmp_path)
    assert draft_cohort(tmp_path, {}).matrix.values[7, 2] == 40


def collect_problem_keys(directory):
    return {problem.key for problem in collect_problems(load_cohort, DiskFile(directory / "cohort.yaml"))}


def test_export_without_sample_table_is_drafted_as_features(tmp_path):
    write_files(tmp_path, FILES_BY_EXPORT["Olink"])
    run_init(tmp_path)
    cohort = load_generated_yaml(tmp_path, "cohort")
    assert (cohort["samples"], cohort["features"], cohort["features_long"]["value"]) == (None, "npx.csv", "NPX")


def test_second_data_type_is_offered(tmp_path):
    matrix_text = join_rows([["gene", *IDS], *build_gene_rows(lambda gene: [gene])])
    draft_cohort(tmp_path, {"samples.tsv": SAMPLES, "cn.tsv": matrix_text, "rna.tsv": matrix_text})
    assert "# features: {cn: cn.tsv, rna: rna.tsv}" in (tmp_path / "cohort.yaml").read_text("utf-8")


def test_existing_merged_matrix_is_not_overwritten(tmp_path):
    write_files(tmp_path, {"samples.tsv": SAMPLES, "nanostring_counts.csv": "gene,S0\nA,1\n"} | FILES_BY_EXPORT["RCC"])
    assert "Delete it to merge" in run_init(tmp_path).stdout
    assert (tmp_path / "nanostring_counts.csv").read_text() == "gene,S0\nA,1\n"


@pytest.mark.parametrize(
    ("files", "message", "is_written"),
    [
        ({"S3.RCC": build_rcc_file([1, 2, 3])[:-45]}, "not a complete NanoString output", False),
        ({"repeat/S3.RCC": build_rcc_file([1, 2, 3])}, "2 files belong to the specimen 'S3.RCC'", False),
        ({"S0.RCC": build_rcc_file([1, 2, 3]).replace("ESR1", "PGR")}, "omits 1 of 8 files", True),
    ],
)
def test_inconsistent_specimen_files_are_reported(files, message, is_written, tmp_path):
    write_files(tmp_path, {"samples.tsv": SAMPLES} | FILES_BY_EXPORT["RCC"] | files)
    assert message in run_init(tmp_path).stderr
    assert (tmp_path / "nanostring_counts.csv").exists() == is_written


def build_gdc_rows():
    """Return two treatment rows for each patient. Odd patients died, some time after their last follow-up."""
    return [
        [
            f"uuid-{index}",
            patient,
            "TCGA-ZZ",
            -20000 - index,
            100 + index if index % 2 else "'--",
            ["Alive", "Dead"][index % 2],
            50 + index,
            treatment,
        ]
        for index, patient in enumerate(PATIENTS)
        for treatment in ("Radiation", "Pharmaceutical")
    ]


GDC_HEADER = (
    "case_id case_submitter_id project_id days_to_birth days_to_death vital_status days_to_last_follow_up "
    "treatment_type"
)
GDC_CLINICAL = join_rows([GDC_HEADER.split(), *build_gdc_rows()])
GDC_DAYS = [50, 101, 52, 103, 54, 105, 56, 107]


def get_days(cohort):
    (outcome,) = cohort.outcomes.values()
    return np.round(outcome.years * 365.25).tolist()


def test_gdc_cart_is_drafted(tmp_path):
    sample_ids = [*(f"{patient}-01A" for patient in PATIENTS), f"{PATIENTS[0]}-11A"]
    files = {"clinical.tsv": GDC_CLINICAL, "weights.csv": WEIGHTS}
    sheet_rows = [["File ID", "File Name", "Sample ID"]]
    for index, (sample_id, values) in enumerate(zip(sample_ids, [*COUNTS.tolist(), [0, 0, 0]], strict=True)):
        sheet_rows.append([index, f"{index}.rna_seq.augmented_star_gene_counts.tsv", sample_id])
        files[f"download/{index}/{sheet_rows[-1][1]}"] = "# gene-model: GENCODE v36\n" + join_rows(
            [
                ["gene_id", "gene_name", "unstranded", "tpm_unstranded"],
                ["N_unmapped", "", 900, ""],
                *([f"ID_{gene}", gene, value, 0.5] for gene, value in zip(GENES, values, strict=True)),
            ]
        )
    cohort = draft_cohort(tmp_path, files | {"gdc_sample_sheet.2024-01-01.tsv": join_rows(sheet_rows)})
    assert (cohort.ids.tolist(), get_days(cohort)) == (PATIENTS, GDC_DAYS)
    assert (list(cohort.matrix.features), cohort.matrix.values.tolist()) == (GENES, COUNTS.tolist())


def test_gdc_table_with_several_diagnoses_keeps_the_primary_one(tmp_path):
    header = (
        "cases.case_id cases.submitter_id project.project_id demographic.days_to_birth demographic.days_to_death "
        "demographic.vital_status diagnoses.days_to_last_follow_up treatments.treatment_type "
        "diagnoses.diagnosis_is_primary_disease"
    )
    rows = [[*row, "true"] for row in build_gdc_rows()]
    cohort = draft_cohort(
        tmp_path, {"clinical.tsv": join_rows([header.split(), [*rows[0][:6], "'--", "Surgery", "false"], *rows])}
    )
    assert (cohort.ids.tolist(), get_days(cohort)) == (PATIENTS, GDC_DAYS)


def test_upload_form_is_prefilled_with_both_time_columns(tmp_path):
    write_files(tmp_path, {"clinical.tsv": GDC_CLINICAL})
    profile = profile_upload({"clinical.tsv": DiskFile(tmp_path / "clinical.tsv")}, samples="", sheet=None)
    fields = ColumnsForm(profile=profile, paths=[]).fields
    assert [fields[name].initial for name in ("id", "time_1", "fallback_time_1")] == [
        "case_submitter_id",
        "days_to_death",
        "days_to_last_follow_up",
    ]


def test_xena_table_keeps_one_row_of_tumor_per_patient(tmp_path):
    rows = [
        [f"{patient}-{code}", ["Alive", "Dead"][index % 2], patient, 100 + index]
        for index, patient in enumerate(PATIENTS)
        for code in ("01A", "01B", "11A")[: 1 + index % 3]
    ]
    cohort = draft_cohort(tmp_path, {"survival.tsv": join_rows([["sample", "OS", "_PATIENT", "OS.time"], *rows])})
    assert sorted(set(cohort.patients)) == PATIENTS
    assert sorted(cohort.ids) == [row[0] for row in rows if "-11" not in row[0]]


def test_redcap_records_are_merged_across_events(tmp_path):
    header = (
        "record_id redcap_event_name enrolment_complete surgery_date vital_status death_date last_contact_date "
        "outcome_complete"
    )
    rows = []
    for index in range(8):
        rows.append([index, "baseline_arm_1", 2, "2020-01-01", "", "", "", ""])
        death_date = f"2020-01-2{index}" if index % 2 else ""
        rows.append(
            [index, "final_arm_1", "", "", ["Alive", "Dead"][index % 2], death_date, f"2020-01-1{index}", index % 3]
        )
    cohort = draft_cohort(tmp_path, {"export.csv": join_rows([header.split(), *rows], ",")})
    assert get_days(cohort) == [9, 20, 11, 22, 13, 24, 15, 26]
    assert "_complete" not in (tmp_path / "cohort.yaml").read_text("utf-8")
