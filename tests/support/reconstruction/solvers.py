"""Find the outcomes that constraints determine.

A *witness* is another vector of outcomes that satisfies every constraint. A patient whose outcome differs in some
witness is not determined. The true outcomes only speed up the search for witnesses.
"""

from itertools import product
from typing import NamedTuple

import numba
import numpy as np
from scipy import optimize

SITE_METRICS = ("events", "calibration_slope", "auc")
MAX_ENUMERATED_SITE_SIZE = 36
NODE_LIMIT = 1_000
ANNEALING_STEP_COUNTS = (300_000, 2_000_000, 2_000_000, 10_000_000)
MAX_ANNEALING_FAILURES = 8
TOLERANCE = 1e-6


class Reconstruction(NamedTuple):
    determined: np.ndarray
    """Proved to have one possible outcome."""
    undecided: np.ndarray
    """HiGHS reached `NODE_LIMIT` without finding a witness or proving that none exists."""


def stack_constraints(constraints):
    matrix = np.array([constraint.weights for constraint in constraints])
    limits = np.array([(constraint.lower - TOLERANCE, constraint.upper + TOLERANCE) for constraint in constraints])
    unique_constraints = np.unique(np.hstack([matrix, limits]), axis=0)
    return unique_constraints[:, :-2], unique_constraints[:, -2], unique_constraints[:, -1]


def find_swappable(outcomes, matrix, lower, upper):
    """Return the patients who can swap `outcomes` with one other patient within `lower` and `upper`."""
    totals, is_swappable = matrix @ outcomes, np.zeros(len(outcomes), dtype=bool)
    controls = np.flatnonzero(outcomes == 0)
    for case in np.flatnonzero(outcomes):
        swapped_totals = (totals - matrix[:, case]) + matrix[:, controls].T
        partners = controls[((swapped_totals >= lower) & (swapped_totals <= upper)).all(axis=1)]
        is_swappable[partners] = True
        is_swappable[case] = len(partners) > 0
    return is_swappable


def reconstruct_by_site(system):
    """Enumerate each site's outcomes that match its event count and its cases' score and rank sums in `system`."""
    is_determined = np.zeros(len(system.outcomes), dtype=bool)
    subsets = {constraint.subset for constraint in system.constraints}
    for subset in (subset for subset in subsets if subset.site and not subset.group):
        mask = system.get_mask(subset)
        site_constraints = [
            constraint
            for constraint in system.constraints
            if constraint.subset == subset
            and constraint.metric in SITE_METRICS
            and (constraint.metric != "events" or np.array_equal(constraint.weights, mask))
        ]
        if site_constraints and mask.sum() <= MAX_ENUMERATED_SITE_SIZE:
            matrix, lower, upper = stack_constraints(site_constraints)
            is_determined[mask] = ~enumerate_witnesses(system.outcomes[mask], matrix[:, mask], lower, upper)
    return is_determined


def enumerate_witnesses(outcomes, matrix, lower, upper):
    """Return the patients who differ from `outcomes` in any solution, by a meet-in-the-middle search."""
    has_witness = find_swappable(outcomes, matrix, lower, upper)
    if has_witness.all():
        return has_witness
    half = len(outcomes) // 2
    left, right = (np.array(list(product((0, 1), repeat=size)), np.int8) for size in (half, len(outcomes) - half))
    left_sums, right_sums = left @ matrix[:, :half].T, right @ matrix[:, half:].T
    # One sort key combines the event count with the constraint that has the most distinct sums.
    key_row = np.argmax([len(np.unique(column)) for column in right_sums.T])
    offset, events = 4 * np.abs(matrix[key_row]).sum() + 1, outcomes.sum()
    keys = right.sum(axis=1) * offset + right_sums[:, key_row]
    order = np.argsort(keys)
    targets = (events - left.sum(axis=1)) * offset - left_sums[:, key_row]
    starts, stops = (np.searchsorted(keys[order], targets + limit[key_row]) for limit in (lower, upper))
    for index in np.flatnonzero(stops > starts):
        candidates = order[starts[index] : stops[index]]
        sums = left_sums[index] + right_sums[candidates]
        matches = candidates[((sums >= lower) & (sums <= upper)).all(axis=1)]
        if len(matches):
            has_witness |= np.append(left[index] != outcomes[:half], (right[matches] != outcomes[half:]).any(axis=0))
        if has_witness.all():
            break
    return has_witness


@numba.njit(fastmath=True, cache=True)
def anneal_witness(outcomes, columns, lower, upper, patient, step_count, rng):
    """Flip `patient`, then exchange others' outcomes until a solution is found. Returns `outcomes` on failure.

    Patients must be sorted by score, because most proposals are between neighbours.
    """
    state, size = outcomes.copy(), len(outcomes)
    candidates = np.flatnonzero(state != state[patient])
    partner = candidates[np.abs(candidates - patient).argmin()]
    state[patient], state[partner] = state[partner], state[patient]
    totals, violation = (columns * state.reshape(-1, 1)).sum(axis=0), np.inf
    for step in range(step_count):
        case = int(rng.random() * size)
        control = int(case + size * (0.05 if step % 4 else 0.5) * (2 * rng.random() - 1) + 0.5)
        if not 0 <= control < size or state[case] <= state[control] or patient in (case, control):
            continue
        proposed = 0.0
        for row in range(len(totals)):
            total = totals[row] - columns[case, row] + columns[control, row]
            proposed += max(lower[row] - total, 0.0) + max(total - upper[row], 0.0)
        if proposed < violation + (0.08 - 0.06 * step / step_count) * rng.exponential():
            for row in range(len(totals)):
                totals[row] += columns[control, row] - columns[case, row]
            state[case], state[control], violation = 0, 1, proposed
            if violation == 0:
                return state
    return outcomes


def find_remaining_by_annealing(outcomes, matrix, lower, upper):
    """Return the patients for whom annealing finds no alternative to `outcomes`. It is far faster than HiGHS."""
    # Counts are weighted down, or no exchange between two sites would ever be accepted.
    scale = np.maximum(np.ptp(matrix, axis=1), 1) * np.where(upper - lower < 1e-3, 3, 1)
    scaled_constraints = np.ascontiguousarray(matrix.T / scale), lower / scale, upper / scale
    is_remaining, rng = ~find_swappable(outcomes, matrix, lower, upper), np.random.default_rng(0)
    for step_count in ANNEALING_STEP_COUNTS:
        failure_count = 0
        for patient in rng.permutation(len(outcomes)):
            if is_remaining[patient] and failure_count < MAX_ANNEALING_FAILURES:
                witness = anneal_witness(outcomes, *scaled_constraints, patient, step_count, rng)
                assert is_solution(witness, matrix, lower, upper)
                failure_count += witness[patient] == outcomes[patient]
                is_remaining &= (witness == outcomes) & ~find_swappable(witness, matrix, lower, upper)
    return is_remaining


def is_solution(outcomes, matrix, lower, upper):
    totals = matrix @ outcomes
    return bool(np.all((totals >= lower - 1e-9) & (totals <= upper + 1e-9)))


def reconstruct_by_integer_programming(system):
    """Solve `system` with HiGHS, each time for a solution that changes the outcome of a remaining patient."""
    order = np.argsort(system.score)
    matrix, lower, upper = stack_constraints(system.constraints)
    result = solve_for_determined(system.outcomes[order], np.ascontiguousarray(matrix[:, order]), lower, upper)
    return Reconstruction(*(mask[np.argsort(order)] for mask in result))


def solve_for_determined(outcomes, matrix, lower, upper):
    assert is_solution(outcomes, matrix, lower, upper), "The true outcomes must satisfy every constraint."
    is_remaining = find_remaining_by_annealing(outcomes, matrix, lower, upper)
    empty_mask = np.zeros_like(is_remaining)
    while is_remaining.any():
        change = (1 - 2 * outcomes) * is_remaining
        solution = optimize.milp(
            np.zeros(len(outcomes)),
            integrality=1,
            bounds=optimize.Bounds(0, 1),
            constraints=[(matrix, lower, upper), (change[None], change @ outcomes + 1, np.inf)],
            options={"node_limit": NODE_LIMIT},
        )
        if solution.x is None:
            is_infeasible = solution.status == 2
            return (
                Reconstruction(is_remaining, empty_mask) if is_infeasible else Reconstruction(empty_mask, is_remaining)
            )
        witness = solution.x.round()
        is_remaining &= (witness == outcomes) & ~find_swappable(witness, matrix, lower, upper)
    return Reconstruction(empty_mask, empty_mask)
