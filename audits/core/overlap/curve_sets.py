"""The sets of patients whose event counts can be read from released curves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from audits.core.overlap.estimate_sets import build_analysed_mask
from evaluations.core.analyses.classification import is_at_or_above
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.results import Curve
from evaluations.core.stats.goodness_of_fit import assign_quantile_groups
from registry.core.base.array_types import BoolArray, FloatArray


def iter_curve_sets(
    patient_table: PatientTable, curves: Sequence[Curve], *, has_all_cohorts: bool
) -> Iterator[BoolArray]:
    """Yield masks over `patient_table` for `curves`, which describe the main endpoint and horizon.

    A cut point at a quantile of the score can be located only if `has_all_cohorts`. That flag means that
    `patient_table` includes every cohort of the release.
    """
    analysis_set = next(iter_analysis_sets(patient_table))
    analysed_mask = build_analysed_mask(patient_table, analysis_set.endpoint.name)
    if has_all_cohorts and any(curve.kind == "mean-groups" for curve in curves):
        yield from analysis_set.endpoint.type.summaries.list_curve_sets(patient_table, analysed_mask)
    for model, scores in ((None, patient_table.signature), ("comparator", patient_table.comparator)):
        if scores is None:
            continue
        curves_by_kind = defaultdict(list)
        for curve in curves:
            if curve.where.model == model and curve.label != "treat all":
                curves_by_kind[curve.kind].append(curve)
        members, risk = analysed_mask & ~np.isnan(scores.score), scores.risks.get(analysis_set.horizon)
        score = np.where(members, scores.score, np.nan)
        # A ROC curve with `counts` lists every released cut of its model's score.
        if has_all_cohorts and (counts := [count for curve in curves_by_kind["roc"] for count in curve.counts or ()]):
            yield from _iter_top_sets(score, counts)
            continue
        yield from _iter_histogram_sets(curves_by_kind["scores"], score)
        if risk is not None:
            yield from (
                members & is_at_or_above(risk, threshold)
                for curve in curves_by_kind["decision"]
                for threshold in curve.x
            )
        if has_all_cohorts and risk is not None:
            for curve in curves_by_kind["calibration-groups"]:
                yield from _iter_calibration_sets(curve, np.where(members, risk, np.nan))


def iter_version_1_roc_candidates(patient_table: PatientTable, curves: Sequence[Curve]) -> Iterator[BoolArray]:
    """Yield a mask over `patient_table` for each cut point that a format version 1 ROC curve in `curves` may have used.

    The candidates are evenly spaced, because that format did not record which cut points were admitted.
    """
    analysed_mask = build_analysed_mask(patient_table, patient_table.inputs.plan.endpoints[0])
    for curve in curves:
        scores = patient_table.comparator if curve.where.model else patient_table.signature
        if curve.kind == "roc" and curve.counts is None and scores is not None:
            members = analysed_mask & ~np.isnan(scores.score)
            counts = np.linspace(0, members.sum(), len(curve.x)).astype(int).tolist()
            yield from _iter_top_sets(np.where(members, scores.score, np.nan), counts)


def _iter_top_sets(score: FloatArray, counts: Iterable[int | None]) -> Iterator[BoolArray]:
    """Yield, for each non-zero n in `counts`, the mask of the n patients with the highest `score`."""
    rank = np.argsort(-score, kind="stable").argsort()
    yield from (~np.isnan(score) & (rank < count) for count in counts if count)


def _iter_histogram_sets(curves: Sequence[Curve], score: FloatArray) -> Iterator[BoolArray]:
    """Yield a mask of `score` above each released bin edge in `curves`.

    Merged bins have null counts and equal heights.
    """
    if not curves or len(curves[0].x) < 2:
        return
    centres = curves[0].x
    width = float(f"{centres[1] - centres[0]:.6g}")
    bins = np.round(score / width)
    for index in range(1, len(centres)):
        has_count = any(count is not None for curve in curves for count in (curve.counts or ())[index - 1 : index + 1])
        if has_count or any(curve.y[index - 1] != curve.y[index] for curve in curves):
            yield bins >= round(centres[index] / width)


def _iter_calibration_sets(curve: Curve, risk: FloatArray) -> Iterator[BoolArray]:
    """Yield a mask for each quantile group of `risk` that has a point in the calibration `curve`."""
    order = np.argsort(risk, kind="stable")[: np.count_nonzero(~np.isnan(risk))]
    groups = np.full(len(risk), -1)
    counts = [count or 0 for count in curve.counts or ()]
    if sum(counts) == len(order):
        groups[order] = np.repeat(np.arange(len(counts)), counts)
        yield from (groups == group for group in range(len(counts)))
        return
    groups[order] = assign_quantile_groups(risk[order], min(max(len(order) // 40, 2), 10))
    means = {group: risk[groups == group].mean() for group in np.unique(groups[order])}
    for mean_risk in curve.x:
        yield groups == min(means, key=lambda group: abs(means[group] - mean_risk))
