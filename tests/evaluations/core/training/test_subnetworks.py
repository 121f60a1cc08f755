import numpy as np
import pytest
from scipy import stats

from benchmarks.development import compare_schemes
from benchmarks.synthetic_cohorts import MODULE_SIZE, simulate_module_cohort
from evaluations.core.training.develop import develop_model
from evaluations.core.training.recipe_validation import prepare_dataset
from evaluations.core.training.selection import select_features
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.specs.loader import load_spec
from registry.core.specs.recipe import Recipe
from tests.evaluations.core.training.recipes import PATHWAYS, SUBNETWORK_SELECTOR, UNIVARIATE_SELECTOR, make_recipe


def find_subnetworks(cohort, edges, **settings):
    recipe = make_recipe(select={"kind": "subnetwork", "network": edges, **settings})
    dataset = prepare_dataset(recipe, cohort, "response")
    [[subnetworks]] = select_features(recipe.select, dataset, [dataset.all_rows])
    return [[dataset.pool.names[column] for column in subnetwork.columns] for subnetwork in subnetworks]


def grow_by_brute_force(cohort, edges, seed_gene, max_depth, max_size):
    z_scores = dict(zip(cohort.matrix.features, stats.zscore(cohort.matrix.values).T, strict=True))

    def compute_score(genes):
        return np.corrcoef(sum(map(z_scores.get, genes)), cohort.outcomes["response"].status)[0, 1] ** 2

    depths = {seed_gene: 0}
    while len(depths) < max_size:
        frontier = {}
        for source, target in [*edges, *map(reversed, edges)]:
            if depths.get(source, max_depth) < max_depth and target not in depths:
                frontier[target] = min(frontier.get(target, max_depth), depths[source] + 1)
        best_gene = max(frontier, key=lambda gene: compute_score([*depths, gene]), default=None)
        if best_gene is None or compute_score([*depths, best_gene]) <= 1.05 * compute_score(depths):
            break
        depths[best_gene] = frontier[best_gene]
    return list(depths)


@pytest.mark.parametrize(("max_depth", "max_size"), [(1, 20), (2, 20), (5, 4)])
def test_search_matches_brute_force(max_depth, max_size):
    cohort, edges = simulate_module_cohort(60, 80, seed=3, shift=0.5)
    subnetworks = find_subnetworks(cohort, edges, top=5, max_depth=max_depth, max_size=max_size)
    assert len(subnetworks) == 5
    assert subnetworks == [grow_by_brute_force(cohort, edges, genes[0], max_depth, max_size) for genes in subnetworks]


def test_overlap_between_subnetworks_is_limited():
    cohort, edges = simulate_module_cohort(100, 100, seed=1, shift=1)
    genes = [gene for subnetwork in find_subnetworks(cohort, edges, top=5, max_overlap=0) for gene in subnetwork]
    assert len(genes) == len(set(genes))
    first_genes, second_genes = find_subnetworks(cohort, edges, top=2, max_overlap=0.99)
    assert len(set(first_genes) & set(second_genes)) > len(second_genes) / 2


@pytest.mark.parametrize("endpoint", ["response", "relapse"])
def test_planted_module_is_recovered(endpoint):
    cohort, edges = simulate_module_cohort(300, 500, seed=1, shift=0.7)
    results = develop_model(
        make_recipe(select={"kind": "subnetwork", "network": edges, "top": 1}), cohort, endpoint
    ).results
    [subnetwork] = results.subnetworks
    assert len({f"G{index}" for index in range(MODULE_SIZE)} & set(subnetwork.genes)) >= MODULE_SIZE - 2


def test_complete_estimate_is_at_chance_on_noise():
    estimates = []
    for seed in range(30):
        cohort, edges = simulate_module_cohort(60, 200, seed=seed, shift=0)
        estimates.append(
            compare_schemes(cohort, "response", select={"kind": "subnetwork", "network": edges, "top": 5})[0]
        )
    _, selection_outside, complete = np.mean(estimates, axis=0)
    assert selection_outside > 0.9
    assert complete == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("message", "recipe_fields"),
    [
        ("must be the last step", {"select": [SUBNETWORK_SELECTOR, UNIVARIATE_SELECTOR]}),
        ("cannot be combined", {"select": SUBNETWORK_SELECTOR, "candidates": {"gmt": PATHWAYS}}),
        ("no interaction between two different genes", {"select": SUBNETWORK_SELECTOR | {"network": [["G1", "G1"]]}}),
        ("No edge of the network", {"select": SUBNETWORK_SELECTOR | {"network": [["G1", "TP53"]]}}),
    ],
)
def test_invalid_search_is_rejected(message, recipe_fields):
    cohort, _ = simulate_module_cohort(60, 70, seed=1, shift=0)
    with pytest.raises(InputError, match=message):
        develop_model(make_recipe(**recipe_fields), cohort, "response")


def load_network(directory, file_name, text):
    (directory / file_name).write_text(text)
    (directory / "recipe.yaml").write_text(
        f"select: {{kind: subnetwork, network: {file_name}, top: 1}}\nlearner: {{kind: ridge}}"
    )
    return load_spec(Recipe, DiskFile(directory / "recipe.yaml")).subnetwork_search.network


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("edges.tsv", "TP53\tMDM2\nATM\tTP53\nMDM2\tTP53\nATM\tATM\n"),
        ("edges.csv", '"","from","to"\n"1","TP53","MDM2"\n"2","ATM","TP53"\n'),
        ("links.txt", "protein1 protein2 combined_score\nTP53 MDM2 999\nATM TP53 900\n"),
        ("string.tsv", "#node1\tnode2\tnode1_string_id\tscore\nTP53\tMDM2\t9606.1\t0.9\nATM\tTP53\t9606.2\t0.9\n"),
        (
            "omnipath.tsv",
            "source\ttarget\tsource_genesymbol\ttarget_genesymbol\nP1\tP2\tTP53\tMDM2\nP3\tP1\tATM\tTP53\n",
        ),
        ("network.sif", "TP53\tpp\tMDM2\tATM\nESR1\n"),
    ],
)
def test_edge_list_layouts_give_the_same_network(file_name, text, tmp_path):
    assert load_network(tmp_path, file_name, text) == (("ATM", "TP53"), ("MDM2", "TP53"))


def test_gene_list_is_rejected_as_a_network(tmp_path):
    with pytest.raises(InputError, match="does not have two nodes"):
        load_network(tmp_path, "genes.txt", "TP53\nMDM2\n")
