import numpy as np
import pytest

from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_formula_step,
    make_signature,
    simulate_genes,
)

GENE_SET = ["G1", "G4", "G7", "G20"]
STEP = {"kind": "gene_set", "genes": GENE_SET, "method": "mean"}


def compute_reference_ssgsea(row):
    """Return the ssGSEA score of `row` by definition: the summed difference of two distribution functions by rank."""
    ranks = row.rank().sort_values(ascending=False)
    is_member = ranks.index.isin(GENE_SET)
    weights = ranks.to_numpy() ** 0.25 * is_member
    return np.sum(np.cumsum(weights) / weights.sum() - np.cumsum(~is_member) / np.sum(~is_member))


@pytest.mark.parametrize(
    ("method", "compute_expected"),
    [
        ("mean", lambda row: row[row.index.isin(GENE_SET)].mean()),
        ("rank", lambda row: row.rank(pct=True)[row.index.isin(GENE_SET)].mean()),
        ("ssgsea", compute_reference_ssgsea),
    ],
)
def test_score_matches_reference_implementation(method, compute_expected):
    data = simulate_genes(5, 50)
    data.loc[0, ["G1", "G2"]] = data.loc[4, ["G1", "G4"]] = NAN
    expected = [*(compute_expected(row.dropna()) for _, row in data[:4].iterrows()), NAN]
    step = STEP | {"method": method, "max_missing": 0.25, "missing": "skip"}
    assert compute_scores(step, make_cohort(data)) == pytest.approx(expected, nan_ok=True)


def test_score_with_ties_is_independent_of_feature_order():
    data, step = simulate_genes(5, 50).round(), STEP | {"method": "ssgsea"}
    assert (
        compute_scores(step, make_cohort(data)).tolist()
        == compute_scores(step, make_cohort(data.iloc[:, ::-1])).tolist()
    )


def test_genes_are_loaded_from_files(tmp_path):
    files = {"sets.gmt": "OTHER\tna\tG2\nHYPOXIA\tna\t" + "\t".join(GENE_SET), "genes.txt": "\n".join(GENE_SET)}
    gmt_step = {"kind": "gene_set", "gmt": "sets.gmt", "set": "HYPOXIA", "method": "mean"}
    assert load_signature_files(tmp_path, gmt_step, files=files) == make_signature(STEP | {"set": "HYPOXIA"})
    assert load_signature_files(tmp_path, STEP | {"genes": "genes.txt"}) == make_signature(STEP)
    assert "Did you mean 'HYPOXIA'" in get_error_message(load_signature_files, tmp_path, gmt_step | {"set": "HYPOXA"})
    assert load_signature_files(tmp_path, STEP | {"genes": "G1"}).inputs == ("G1",)
    assert "either" in get_error_message(load_signature_files, tmp_path, gmt_step | {"genes": GENE_SET})


def test_rank_method_rejects_covariates_steps_and_imputation():
    step = {"kind": "gene_set", "genes": ["age"], "method": "rank"}
    assert "as a covariate" in get_error_message(compute_scores, step, make_cohort(simulate_genes(2, 5), age=[1, 2]))
    assert "is a step" in get_error_message(make_signature, make_formula_step("1", name="age"), step)
    assert "cannot impute" in get_error_message(make_signature, step | {"max_missing": 1, "missing": 0})
