"""Select, thin and round curves. A curve of a kind that has no function here is dropped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from audits.core.disclosure_control.endpoint_patients import EndpointPatients
from audits.core.disclosure_control.estimates import Decisions, is_nearly_separated
from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.disclosure_control.summary_sets import SummarySets
from audits.core.results import Results
from audits.core.supported_precision import get_decimals_for_error, get_proportion_decimals
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.precision import round_to_decimals
from evaluations.core.results import Curve
from registry.core.specs.estimate_key import EstimateFilter

PATIENTS_PER_SMOOTHED_POINT = 25
"""Limits the points of a smoothed calibration curve, since many points would give its coefficients almost exactly."""

_TIME_KINDS = ("survival", "incidence")
_ESTIMATED_FIELDS = ("y", "lower", "upper")


def release_curves(results: Results, decisions: Decisions) -> list[Curve]:
    """Return the curves in `results` that `decisions` allow, rounded, in their original order."""
    main_decisions, curves = decisions[None], []
    grouped_curves: list[Curve] = []
    for curve in results.curves:
        counts = decisions[curve.where.endpoint]
        if isinstance(counts, SummarySets) and curve.kind != "random-signatures":
            grouped_curves += filter(None, [counts.release_curve(curve)])
        elif _is_releasable(curve, results, counts):
            curves.append(curve)

    def select_by_kind(*kinds: str) -> list[Curve]:
        return [curve for curve in curves if curve.kind in kinds]

    # Cuts are admitted in this order, starting with the curves that have the fewest.
    released_curves = [
        *_truncate_time_curves(select_by_kind(*_TIME_KINDS), main_decisions.patients),
        *(_select_calibration_groups(curve, main_decisions) for curve in select_by_kind("calibration-groups")),
        *_merge_histogram_bins(select_by_kind("scores"), main_decisions),
        *(_thin_decision_curve(curve, main_decisions) for curve in select_by_kind("decision")),
        *(_reduce_roc_to_cuts(curve, results, main_decisions) for curve in select_by_kind("roc")),
        *map(_thin_smoothed_curve, select_by_kind("calibration")),
        *map(_round_bin_width, select_by_kind("random-signatures")),
    ]
    order = {(curve.kind, curve.where, curve.label): index for index, curve in enumerate(curves)}
    released_curves.sort(key=lambda curve: order[curve.kind, curve.where, curve.label])
    return [*grouped_curves, *(_round_curve(curve) for curve in released_curves if curve.x)]


def _is_releasable(curve: Curve, results: Results, counts: EventCounts) -> bool:
    where, patients = curve.where, counts.patients
    if patients.is_below_minimum(curve.n) or not counts.is_released(SubsetKey(group=where.group, arm=where.arm)):
        return False
    if curve.kind in _TIME_KINDS:
        return not where.replace_fields(group=None, arm=None, endpoint=None).get_set_fields()
    population = counts.cuts.get_population(where.model)
    if where.replace_fields(model=None).get_set_fields():
        return False
    if patients.has_too_few_outcomes(patients.count_outcomes(population), at_horizon=True):
        return False
    if curve.kind in ("calibration", "random-signatures") and is_nearly_separated(results, where):
        return False
    if curve.kind == "calibration" and "smoothed calibration" not in counts.allowance.extras:
        return False
    if curve.kind == "calibration" and where.model in counts.models_without_slopes:
        return False
    class_sizes = [other_curve.n for other_curve in results.curves if other_curve.kind == "scores"]
    if curve.kind == "scores" and any(map(patients.is_below_minimum, class_sizes)):
        return False
    # The vertices of a categorical score's ROC curve are its groups.
    is_categorical = bool(results.signature.steps[-1].labels)
    if is_categorical and counts.released_groups != set(results.signature.group_labels):
        return False
    return patients.admit_mask(population)


def _has_equal_class_weights(results: Results) -> bool:
    """Return whether the cohorts of `results` weight patients only by outcome, so that a ROC vertex has a known cut."""
    samplings = [cohort.spec.sampling for cohort in results.cohorts if cohort.spec.sampling]
    return all(sampling.subcohort and not sampling.strata for sampling in samplings)


def _blank_points(curve: Curve, is_hidden: Sequence[bool], fields: Sequence[str]) -> Curve:
    def blank_values(coordinates: list[float | None] | None) -> list[float | None] | None:
        return coordinates and [
            None if is_blanked else value for value, is_blanked in zip(coordinates, is_hidden, strict=True)
        ]

    return curve.model_copy(update={name: blank_values(getattr(curve, name)) for name in fields})


def _select_points(curve: Curve, indices: Sequence[int]) -> Curve:
    columns = {name: getattr(curve, name) for name in ("x", *_ESTIMATED_FIELDS, "counts")}
    return curve.model_copy(
        update={
            name: coordinates and [coordinates[index] for index in indices] for name, coordinates in columns.items()
        }
    )


def _truncate_time_curves(curves: list[Curve], patients: EndpointPatients) -> Iterator[Curve]:
    """Yield `curves` with points suppressed once the number at risk is below the minimum cell size of `patients`.

    From that time, the counts of each curve whose population contains that curve's population are suppressed too.
    """

    def find_tail(curve: Curve) -> list[bool]:
        is_small = np.array([patients.is_below_minimum(count) for count in curve.counts or ()], dtype=bool)
        # With delayed entry the risk set starts small. That hides only those points, unless it had an event.
        is_initial = np.logical_and.accumulate([(count or 0) < patients.min_cell_size for count in curve.counts or ()])
        if (start := int(is_initial.sum())) < len(is_small) and curve.y[start] == (
            1 if curve.kind == "survival" else 0
        ):
            return [*is_small[:start].tolist(), *np.logical_or.accumulate(is_small[start:]).tolist()]
        return [True] * len(is_small) if start else np.logical_or.accumulate(is_small).tolist()

    def get_keys(where: EstimateFilter) -> set[tuple[str, object]]:
        return set(where.replace_fields(endpoint=None).get_set_fields().items())

    for curve in curves:
        if curve.counts is None:
            continue
        subset_curves = [
            other_curve
            for other_curve in curves
            if other_curve.where.endpoint == curve.where.endpoint
            and get_keys(curve.where) < get_keys(other_curve.where)
        ]
        times = {
            time
            for other_curve in subset_curves
            for time, is_blanked in zip(other_curve.x, find_tail(other_curve), strict=False)
            if is_blanked
        }
        truncated_curve = _blank_points(curve, find_tail(curve), (*_ESTIMATED_FIELDS, "counts"))
        yield _blank_points(truncated_curve, [time in times for time in curve.x], ["counts"])


def _admit_bin_edges(bin_sizes: Sequence[int], decisions: EventCounts, min_band_size: int) -> list[bool]:
    """Return whether each edge of the bins with `bin_sizes` is released, in ascending order of score.

    The two outer edges are always released. `decisions` admits each inner edge as a cut point with bands of at least
    `min_band_size` patients.
    """
    counts_above = sum(bin_sizes) - np.cumsum(bin_sizes[:-1], dtype=int)
    return [True, *(decisions.cuts.admit_curve_cut(None, int(count), min_band_size) for count in counts_above), True]


def _select_calibration_groups(curve: Curve, decisions: EventCounts) -> Curve:
    sizes = [count or 0 for count in curve.counts or ()]
    if sum(sizes) != curve.n:
        return _select_points(curve, [])
    edges = _admit_bin_edges(sizes, decisions, decisions.allowance.calibration_band_size)
    indices = [index for index, pair in enumerate(pairwise(edges)) if all(pair)]
    # A calibration plot needs at least two points.
    return _select_points(curve, indices if len(indices) > 1 else [])


def _merge_histogram_bins(curves: list[Curve], decisions: EventCounts) -> Iterator[Curve]:
    """Yield the histograms in `curves`, which has one curve for each outcome class.

    Counts are averaged over adjacent bins whose common edge `decisions` does not admit.
    """
    histograms: dict[EstimateFilter, list[Curve]] = defaultdict(list)
    for curve in curves:
        histograms[curve.where].append(curve)
    for class_curves in histograms.values():
        if any(curve.counts is None or curve.x != class_curves[0].x for curve in class_curves):
            continue
        counts = np.array([curve.counts for curve in class_curves])
        edges = _admit_bin_edges(counts.sum(axis=0).tolist(), decisions, decisions.allowance.curve_band_size)
        band = np.cumsum(edges[:-1]) - 1
        widths = np.bincount(band)[band]
        if np.count_nonzero(np.bincount(band, counts.sum(axis=0))) < 2:
            continue
        for curve, class_counts in zip(class_curves, counts, strict=True):
            proportions = np.bincount(band, class_counts)[band] / widths / curve.n
            yield _blank_points(curve, (widths > 1).tolist(), ["counts"]).model_copy(update={"y": proportions.tolist()})


def _thin_decision_curve(curve: Curve, decisions: EventCounts) -> Curve:
    """Return `curve` with only the thresholds whose cut points `decisions` admits.

    For `treat all`, every threshold has all patients above it.
    """
    counts = enumerate(curve.counts or ())
    return _select_points(
        curve,
        [index for index, count in counts if count is not None and decisions.admit_curve_cut(curve.where.model, count)],
    )


def _reduce_roc_to_cuts(curve: Curve, results: Results, decisions: EventCounts) -> Curve:
    """Replace the points of the ROC `curve` with one vertex at each released cut point.

    The original points disclose single patients. `decisions` admits the cut points, and the AUC estimate in `results`
    supplies the event count.
    """
    model, auc = curve.where.model, results.find_estimate("auc", curve.where)
    case_count = (auc and auc.events) or 0
    if not (0 < case_count < curve.n and _has_equal_class_weights(results)):
        return _select_points(curve, [])
    cuts = decisions.cuts
    scores = np.sort(cuts.get_scores(model).score[cuts.get_population(model)])[::-1]
    # No threshold separates two tied scores.
    possible_counts = np.flatnonzero(np.diff(scores)) + 1
    for index in np.unique(np.searchsorted(possible_counts, np.linspace(0, curve.n, len(curve.x)))):
        if index < len(possible_counts):
            decisions.admit_curve_cut(model, int(possible_counts[index]))
    if not (released_counts := cuts.list_released_counts(model)):
        return _select_points(curve, [])
    counts, control_count = np.array([0, *released_counts, curve.n]), curve.n - case_count
    cases, controls = np.array([0, *curve.y], dtype=float) * case_count, np.array([0, *curve.x]) * control_count
    cases_above = np.interp(counts, cases + controls, cases).round()
    false_positive_rates, true_positive_rates = (
        np.clip((counts - cases_above) / control_count, 0, 1),
        cases_above / case_count,
    )
    return curve.model_copy(
        update={"x": false_positive_rates.tolist(), "y": true_positive_rates.tolist(), "counts": counts.tolist()}
    )


def _thin_smoothed_curve(curve: Curve) -> Curve:
    point_count = min(max(curve.n // PATIENTS_PER_SMOOTHED_POINT, 4), len(curve.x))
    return _select_points(curve, np.linspace(0, len(curve.x) - 1, point_count).round().astype(int).tolist())


def _round_bin_width(curve: Curve) -> Curve:
    """Round the bin width of `curve` to two significant digits.

    The exact width is a fixed fraction of the largest exact statistic.
    """
    width = 2 * curve.x[0]
    decimals = get_decimals_for_error(width) + 1
    width = round_to_decimals(width, decimals)
    bin_centres = [round_to_decimals((index + 0.5) * width, decimals + 1) for index in range(len(curve.x))]
    return curve.model_copy(update={"x": bin_centres})


def _round_curve(curve: Curve) -> Curve:
    """Round every point of `curve` to the precision of its least precise point, treated as a binomial proportion."""
    proportion = min(
        (y_value for y_value in curve.y if y_value is not None), key=lambda y_value: abs(y_value - 0.5), default=0.5
    )
    patient_count = min(filter(None, curve.counts or ()), default=1) if curve.kind == "calibration-groups" else curve.n
    # With one decimal place, a curve over the score would be drawn as a step function.
    precision = max(get_proportion_decimals(proportion, patient_count), 1 if curve.kind in _TIME_KINDS else 2)
    fields = [*_ESTIMATED_FIELDS, "x"] if curve.kind in ("roc", "calibration-groups") else _ESTIMATED_FIELDS
    columns = {name: coordinates for name in fields if (coordinates := getattr(curve, name)) is not None}
    rounded_columns = {
        name: [None if value is None else round_to_decimals(value, precision) for value in coordinates]
        for name, coordinates in columns.items()
    }
    return curve.model_copy(update=rounded_columns | {"decimals": dict.fromkeys(columns, precision)})
