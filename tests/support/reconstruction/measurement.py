"""Counts of reconstructed outcomes and suppressed estimates, shared by the reconstruction test and benchmark."""

from tests.support.reconstruction.constraints import ConstraintSystem
from tests.support.reconstruction.solvers import reconstruct_by_integer_programming, reconstruct_by_site


def count_reconstructed(results, patient_table):
    """Count the outcomes in `patient_table` that `results` determine, excluding homogeneous reported sets.

    A set is homogeneous if all its patients have the same outcome. `determined` counts the outcomes that either
    reconstruction determines, and `by_site` those that `reconstruct_by_site` determines.
    """
    constraint_system = ConstraintSystem(results, patient_table)
    is_homogeneous = constraint_system.find_homogeneous_patients()
    by_site, by_programming = (
        reconstruct_by_site(constraint_system),
        reconstruct_by_integer_programming(constraint_system),
    )
    masks = {
        "by_site": by_site,
        "determined": by_site | by_programming.determined,
        "undecided": by_programming.undecided & ~by_site,
    }
    counts = {name: int((mask & ~is_homogeneous).sum()) for name, mask in masks.items()}
    return {"patients": len(is_homogeneous), "homogeneous": int(is_homogeneous.sum()), **counts}


def is_slope_suppressed(exact_results, released_results):
    """Return whether the overall calibration slope is in `exact_results` but not in `released_results`."""
    exact_slope, released_slope = (
        results.find_estimate("calibration_slope").estimate for results in (exact_results, released_results)
    )
    return exact_slope is not None and released_slope is None


def list_suppressed_primaries(exact_results, released_results):
    """Return the ids of the primary hypotheses estimated in `exact_results` but not in `released_results`."""
    primary_verdicts = [verdict for verdict in exact_results.hypotheses if verdict.role == "primary"]
    assert primary_verdicts, "The study must have a primary hypothesis."
    return [
        verdict.id
        for verdict in primary_verdicts
        if exact_results.find_estimate(verdict.metric, verdict.where).estimate is not None
        and released_results.find_estimate(verdict.metric, verdict.where).estimate is None
    ]
