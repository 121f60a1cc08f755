"""Reconstruction of classes and measurements from the results of a study without events."""

import numpy as np
from scipy import optimize, special, stats

from evaluations.core.precision import get_rounding_interval

TOLERANCE = 1e-7


def _get_limits(record, value, field):
    lower, upper = get_rounding_interval(value, (record.decimals or {}).get(field))
    return lower - TOLERANCE, upper + TOLERANCE


def _iter_estimates(results, frame):
    """Yield the signature's unpooled estimates in `results`, each with the mask of its patients in `frame`."""
    for estimate in results.estimates:
        where = estimate.where
        if estimate.estimate is not None and not (where.model or where.against or where.pooled):
            yield estimate, (frame["site"] == where.site).to_numpy() if where.site else np.ones(len(frame), dtype=bool)


def _iter_class_constraints(results, frame, probabilities, indicators):
    """Yield weights that are indexed (patient, class), with the limits that `results` put on their weighted sum.

    The reader also knows each class's size, and the exact count behind each proportion.
    """
    identity = np.eye(probabilities.shape[1])
    predicted = identity[probabilities.argmax(axis=1)]

    def fix_sum(weights):
        return weights, *[np.sum(weights * indicators)] * 2

    for unit in identity:
        yield fix_sum(np.ones((len(frame), 1)) * unit)
    for estimate, mask in _iter_estimates(results, frame):
        limits, rows = np.array(_get_limits(estimate, estimate.estimate, "estimate")), mask[:, None]
        sizes, index = indicators[mask].sum(axis=0), int((estimate.where.class_ or "c0")[1:])
        match estimate.metric:
            case "accuracy" | "kappa":
                yield fix_sum(rows * predicted)
            case "sensitivity" | "specificity" | "ppv" | "npv":
                yield fix_sum(rows * predicted * identity[index])
            case "balanced_accuracy":
                yield rows * predicted / sizes / len(sizes), *limits
            case "brier":
                yield (1 - 2 * probabilities + np.sum(probabilities**2, axis=1, keepdims=True)) / len(frame), *limits
            case "auc":
                size = sizes[index]
                rank_sums = limits * size * (len(frame) - size) + size * (size + 1) / 2
                yield np.outer(stats.rankdata(probabilities[:, index]), identity[index]), *rank_sums
            case "calibration_slope":
                logits = special.logit(probabilities[:, index])
                yield np.outer(logits, identity[index]), *(_sum_case_logits(logits, sizes[index], x) for x in limits)
        yield from (
            fix_sum(np.outer(predicted[:, int(name[1:])], identity[int(observed[1:])]))
            for observed, row in estimate.get_confusion().items()
            for name, count in row.items()
            if count is not None
        )


def _sum_case_logits(logits, case_count, slope):
    """Return the sum of `logits` over `case_count` cases at which the logistic regression has `slope`."""
    intercept = optimize.brentq(lambda shift: special.expit(shift + slope * logits).sum() - case_count, -200, 200)
    return special.expit(intercept + slope * logits) @ logits


def find_determined_classes(results, frame):
    """Return the mask of the patients of `frame` who have one possible class, given `results`.

    The PDI is not linear in the classes, and is not used. The linear relaxation is solved: a patient's class is
    determined if the indicator of that class cannot reach 0.
    """
    probabilities = frame.filter(regex=r"^p\d+$").to_numpy()
    patient_count, class_count = probabilities.shape
    indicators = np.eye(class_count)[frame["observed"]]
    weights, lower, upper = zip(*_iter_class_constraints(results, frame, probabilities, indicators), strict=True)
    matrix = np.reshape(weights, (len(weights), -1))
    totals = matrix @ indicators.ravel()
    assert np.all((totals >= np.array(lower) - 1e-5) & (totals <= np.array(upper) + 1e-5)), "The truth is infeasible."
    constraints = [
        optimize.LinearConstraint(matrix, lower, upper),
        optimize.LinearConstraint(np.kron(np.eye(patient_count), np.ones(class_count)), 1, 1),
    ]
    is_undecided, is_determined = np.ones(patient_count, dtype=bool), np.zeros(patient_count, dtype=bool)
    while is_undecided.any():
        patient = is_undecided.argmax()
        costs = indicators * is_undecided[:, None]
        costs[patient] *= 100 * patient_count
        solution = optimize.milp(costs.ravel(), bounds=optimize.Bounds(0, 1), constraints=constraints)
        has_alternative = np.sum(solution.x.reshape(indicators.shape) * indicators, axis=1) < 1e-6
        is_determined[patient] = not has_alternative[patient]
        is_undecided &= ~has_alternative
        is_undecided[patient] = False
    return is_determined


def find_determined_measurements(results, frame, distance=0.5):
    """Return the mask of the patients of `frame` whose measurement `results` may fix to within `distance` SDs.

    The reader knows exact moments of each set with an estimate or a plotted point: the sums of its measurements, of
    their squares and of their products with the scores. Ranks and absolute errors are not used. A patient is not
    determined if Newton's method finds other measurements with those moments, and that patient's is `distance` away.
    """
    score, value = (stats.zscore(frame[name].to_numpy()) for name in ("score", "value"))
    masks = [mask for _, mask in _iter_estimates(results, frame)]
    for curve in (curve for curve in results.curves if curve.kind in ("mean-groups", "error-groups")):
        groups = np.searchsorted(np.cumsum(curve.counts), stats.rankdata(score))
        masks.extend(groups == group for group in range(len(curve.counts)))
    if not masks:
        return np.zeros(len(frame), dtype=bool)
    sets = np.unique(masks, axis=0).astype(float)

    def has_alternative(patient, shift):
        candidate, is_free = value.copy(), np.arange(len(value)) != patient
        candidate[patient] += shift
        for _ in range(30):
            changes = candidate - value
            errors = np.concatenate([sets @ changes, sets @ (score * changes), sets @ (candidate**2 - value**2)])
            if np.abs(errors).max() < 1e-6:
                return True
            jacobian = np.vstack([sets, sets * score, 2 * sets * candidate]) * is_free
            candidate -= jacobian.T @ np.linalg.lstsq(jacobian @ jacobian.T, errors)[0]
        return False

    return np.array([not any(has_alternative(row, sign * distance) for sign in (-1, 1)) for row in range(len(frame))])
