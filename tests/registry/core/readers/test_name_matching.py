import shutil
import subprocess

import pytest

from registry.core.readers.name_matching import mangle_r_name, match_names


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("001", "X001"),
        ("TCGA-A1-01", "TCGA.A1.01"),
        ("219340_s_at", "X219340_s_at"),
        ("HLA-A", "HLA.A"),
        ("Esr1", "ESR1"),
    ],
)
def test_mangled_names_match_in_both_directions(name, variant):
    assert match_names([name], ["PGR", variant]).spelling_by_name == {name: variant}
    assert match_names([variant], ["PGR", name]).indices == {variant: 1}


def test_exact_match_takes_precedence():
    assert match_names(["HLA-A", "hla-a"], ["HLA.A", "hla-a", "HLA-A"]).indices == {"HLA-A": 2, "hla-a": 1}


@pytest.mark.parametrize(
    ("requested", "available"),
    [
        (["HLA-A", "HLA/A"], ["HLA.A"]),
        (["HLA.A"], ["HLA-A", "HLA/A"]),
        (["CD4+"], ["CD4-"]),
        (["CD4-"], ["CD4.", "CD4..1"]),
        (["esr1"], ["ESR1", "Esr1"]),
        (["1"], ["001", "X01"]),
    ],
)
def test_inexact_match_must_be_one_to_one(requested, available):
    assert match_names(requested, available).absent_names == tuple(requested)


def test_duplicate_names_are_reported_as_repeated():
    matches = match_names(["ESR1", "pgr", "AR"], ["ESR1", "PGR", "ESR1", "PGR", "AR"])
    assert (matches.indices, matches.ambiguous_names, matches.absent_names) == ({"AR": 4}, ("ESR1", "pgr"), ())


@pytest.mark.parametrize(
    ("gene", "date"), [("MARCH1", "1-Mar"), ("SEPT2", "X2.Sep"), ("SEPTIN2", "Sep-02"), ("MARCHF1", "2021-03-01")]
)
def test_gene_converted_to_date_is_explained_but_not_matched(gene, date):
    matches = match_names([gene], ["3-Mar", date])
    assert matches.absent_names == (gene,)
    assert f"Excel appears to have converted this gene to the date '{date}'" in matches.explain_absence(gene)


def test_header_with_unit_suffix_is_suggested():
    assert match_names(["kappa"], ["Kappa (mg/dL)"]).explain_absence("kappa") == "Did you mean 'Kappa (mg/dL)'?"


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_mangling_agrees_with_r():
    names = ["001", "1E5", "NA", "TRUE", "a b", "_a", ".1a", ".a", "HLA-A", "a/b(c)", "if", "219340_s_at"]
    script = "cat(make.names(readLines('stdin')), sep = '\\n')"
    r_process = subprocess.run(
        ["Rscript", "-e", script], input="\n".join(names), capture_output=True, text=True, check=True
    )
    assert list(map(mangle_r_name, names)) == r_process.stdout.lower().split()


@pytest.mark.parametrize("requested", ["ENSG00000091831", "ENSG00000091831.2", "ensg00000091831"])
@pytest.mark.parametrize("available", ["ENSG00000091831", "ENSG00000091831.24", "ENSG00000091831.24_7"])
def test_ensembl_version_is_ignored(requested, available):
    assert match_names([requested], ["ENSG00000091831.24_PAR_Y", available]).indices == {requested: 1}


def test_ensembl_match_must_be_one_to_one():
    versions = ["ENSMUST00000091831.1", "ENSMUST00000091831.2"]
    assert match_names(["ENSMUST00000091831"], versions).ambiguous_names == ("ENSMUST00000091831",)
    assert match_names(versions, ["ENSMUST00000091831"]).indices == {}
    assert match_names(["AC000120.1"], ["AC000120.2", "AC000120"]).indices == {}


@pytest.mark.parametrize(
    ("gene", "other_gene"),
    [("HER2", "HERC2"), ("BIRC5", "BIRC8"), ("NKX2", "NKX2-1"), ("Esr1", "Esr2"), ("hsa-mir-21", "hsa-mir-22")],
)
def test_gene_is_never_suggested_by_spelling(gene, other_gene):
    assert match_names([gene], [other_gene]).explain_absence(gene) == ""


def test_misspelled_clinical_variable_is_suggested():
    assert match_names(["grde"], ["grade"]).explain_absence("grde") == "Did you mean 'grade'?"
