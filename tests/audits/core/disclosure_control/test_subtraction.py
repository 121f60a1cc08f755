"""Tests that no linear combination of the released sets is smaller than the minimum cell size."""

import numpy as np
from scipy.linalg import orth

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.stats.goodness_of_fit import assign_quantile_groups
from tests.support.unbalanced_studies import make_unbalanced_inputs, simulate_patient_frame

MIN_CELL_SIZE = 5
PATIENT_COUNT = 160
SEEDS = [*range(11), 69]
"""With seed 69, a subgroup's highest group is 9 of the 10 highest scores."""


def build_filter_mask(table, where):
    keys = {key: getattr(where, key) for key in ("group", "site", "cohort", "arm")}
    if where.subgroup and "=" in where.subgroup:
        keys["grade"] = where.subgroup.partition("=")[2]
    mask = np.ones(len(table), dtype=bool)
    for key, value in keys.items():
        mask &= True if value is None else (table[key] == value).to_numpy()
    return mask


def iter_estimate_masks(results, table):
    """Yield a mask for each subset of `table` whose event count follows from one estimate in `results`."""
    scores = table.x.to_numpy()
    for estimate in results.estimates:
        where, mask = estimate.where, build_filter_mask(table, estimate.where)
        if estimate.n is None or where.pooled or where.mix or where.model or where.against:
            continue
        if estimate.metric in ("risk", "auc", "oe_ratio") or where.threshold:
            yield mask
        if where.threshold and estimate.estimate is not None:
            yield mask & (scores >= where.threshold)
        elif estimate.metric in ("sensitivity", "specificity", "ppv", "npv") and not where.threshold:
            yield mask & (table.group == "g1").to_numpy()
        elif estimate.metric == "risk_difference":
            yield mask & (table.arm == "treated").to_numpy()


def iter_curve_and_level_masks(results, table):
    scores, ranks = table.x.to_numpy(), table.x.rank(ascending=False).to_numpy()
    for curve in results.curves:
        if curve.kind == "decision" and not curve.label:
            yield from (scores >= threshold for threshold in curve.x)
        if curve.kind == "calibration-groups":
            groups = assign_quantile_groups(scores, PATIENT_COUNT // 40)
            means = np.bincount(groups, scores) / np.bincount(groups)
            yield from (groups == np.abs(means - mean).argmin() for mean in curve.x)
        if curve.kind == "roc":
            yield from (ranks <= count for count in curve.counts)
        if curve.kind == "scores":
            bins = np.abs(scores[:, None] - curve.x).argmin(axis=1)
            yield from (bins == index for index, count in enumerate(curve.counts) if count is not None)
    for batches in results.probes.batches:
        for level in (level for variable in batches.variables for level in variable.levels if level.events is not None):
            yield ((table.cohort == batches.cohort) & (table.site == level.label)).to_numpy()


def count_recovered_sets(results, table, targets):
    """Return how many of the masks `targets` are small sets that can be recovered from `results`.

    A target counts if it has fewer than `MIN_CELL_SIZE` patients of `table`, and is a linear combination of the
    released sets.
    """
    basis = orth(
        np.array([*iter_estimate_masks(results, table), *iter_curve_and_level_masks(results, table)], dtype=float).T
    )
    small_targets = np.array([target for target in targets if 0 < target.sum() < MIN_CELL_SIZE])
    assert basis.shape[1] > 1
    return int(np.isclose(np.square(small_targets @ basis).sum(axis=1), small_targets.sum(axis=1)).sum())


def build_target_masks(table, edges):
    """Return masks of the patient sets in `table` that the test tries to recover.

    These are each score band between two of `edges` (overall, and within one or two levels of a variable), and each run
    of 1 to 4 consecutive score ranks.
    """
    subgroup_masks = [np.ones(len(table), dtype=bool)]
    for axis in {"site", "grade", "cohort", "arm"} & set(table):
        level_masks = [(table[axis].fillna("none") == value).to_numpy() for value in set(table[axis].fillna("none"))]
        subgroup_masks += [
            first_mask | second_mask
            for index, first_mask in enumerate(level_masks)
            for second_mask in level_masks[: index + 1]
        ]
    bands = [
        ((table.x >= lower_edge) & (table.x < upper_edge)).to_numpy()
        for lower_edge in edges
        for upper_edge in edges
        if lower_edge < upper_edge
    ]
    rank = table.x.rank().to_numpy()
    rank_ranges = [(rank >= start) & (rank <= start + width) for start in range(len(table)) for width in range(4)]
    return [level_mask & band for level_mask in subgroup_masks for band in bands] + rank_ranges


def draw_unbalanced_sizes(rng, labels):
    sizes = rng.choice([1, 3, 4, 5, 9, 14, 22, 30, 35], len(labels) - 1).tolist()
    return dict(zip(labels, [PATIENT_COUNT - sum(sizes), *sizes], strict=True))


def draw_study(seed):
    rng = np.random.default_rng(seed)
    columns = {"site": draw_unbalanced_sizes(rng, "PQRST"), "grade": draw_unbalanced_sizes(rng, ["1", "2", "3", None])}
    if seed % 2:
        columns["arm"] = draw_unbalanced_sizes(rng, ["control", "treated"])
    table = simulate_patient_frame(PATIENT_COUNT, seed, **columns)
    if seed % 3 == 0:
        table["cohort"] = np.where(table.site.isin(["P", "Q"]), "A", "B")
    edges = [0.02, 0.1, 0.3, 0.5, 0.51, 0.6, 0.9, 0.98]
    cuts, thresholds = (sorted(set(rng.choice(edges, rng.integers(1, 4)).tolist())) for _ in range(2))
    table["group"] = [f"g{index}" for index in np.searchsorted(cuts, table.x, side="right")]
    return table, cuts, thresholds


def measure_recovery(seed):
    """Return two counts of the small patient sets that can be recovered in the study simulated from `seed`.

    The first is after full disclosure control, and the second after primary suppression alone.
    """
    table, cuts, thresholds = draw_study(seed)
    inputs = make_unbalanced_inputs(table, cuts=cuts, thresholds=thresholds, subgroups="grade")
    results = assess(inputs)
    targets = build_target_masks(table, {0, *cuts, *thresholds, 1})
    released_results = apply_disclosure_control(results, build_patient_table(inputs), min_cell_size=MIN_CELL_SIZE)
    assert released_results.find_estimate("auc").is_consistent_with("estimate", results.find_estimate("auc").estimate)
    primary_suppressed = results.model_copy(
        update={"estimates": [estimate for estimate in results.estimates if estimate.n >= MIN_CELL_SIZE], "curves": []}
    )
    return count_recovered_sets(released_results, table, targets), count_recovered_sets(
        primary_suppressed, table, targets
    )


def test_no_small_set_can_be_recovered():
    released_counts, primary_suppression_counts = np.transpose([measure_recovery(seed) for seed in SEEDS])
    assert released_counts.tolist() == [0] * len(SEEDS)
    assert np.mean(primary_suppression_counts > 0) > 0.5
