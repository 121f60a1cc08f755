"""The preflight's check that some patient was followed to each horizon.

It reads only each whole cohort's longest follow-up, rounded down. A check on the eligible patients would let an
investigator find one patient's time by varying `include` and the horizon.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.metrics import METRICS
from evaluations.core.stats.survival import TIE_TOLERANCE
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import MISSING, Cohort
from registry.core.specs.duration import Duration
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.inputs import StudyInputs

MIN_TIED_PATIENTS = 5
"""A time that this many patients share is an administrative cutoff, and needs no rounding."""
HORIZON_ADVICE = "Choose an earlier horizon. The cohort's totals give its median follow-up."


def compute_follow_up_limit(cohort: Cohort, endpoint: str) -> float:
    """Return the longest follow-up of `cohort` for `endpoint`, in years.

    It is rounded down to a whole month or to two significant digits.
    """
    outcome = cohort.outcomes[endpoint]
    years = outcome.get_years()[(outcome.status != MISSING) & ~pd.Index(cohort.patients).duplicated()]
    if not (max_years := years.max(initial=0) * (1 + TIE_TOLERANCE)):
        return 0.0
    steps = 1 / 12, 10.0 ** (math.floor(math.log10(max_years)) - 1)
    times, counts = np.unique(years, return_counts=True)
    limits = [math.floor(max_years / step) * step for step in steps]
    return float(max(*limits, times[counts >= MIN_TIED_PATIENTS].max(initial=0)))


def require_follow_up(inputs: StudyInputs, claims: Mapping[str, EstimateTask]) -> None:
    """Raise InputError if a horizon of the plan in `inputs` is beyond all follow-up in its cohorts.

    `claims` maps each hypothesis id to its estimate task.
    """
    if problems := [*_iter_problems(inputs, claims), *_iter_entry_problems(inputs)]:
        raise InputError(*problems)


def _iter_entry_problems(inputs: StudyInputs) -> Iterator[Problem]:
    """Yield a problem if the main horizon of `inputs` precedes every entry, as on an age scale. No outcome is read."""
    plan = inputs.plan
    entries = [cohort.outcomes[plan.endpoints[0]].entry for cohort in inputs.cohorts if cohort.outcomes]
    if entries and all(entry is not None and not np.any(entry < plan.horizons[0].years) for entry in entries):
        message = f"No patient entered before {plan.horizons[0]}, so nothing is estimable at that horizon."
        hint = "Count the horizon from the endpoint's time origin, and not from entry. On an age scale it is an age."
        yield Problem("horizon-before-entry", message, hint, PLAN_FILE_NAME, key="horizons")


def _iter_problems(inputs: StudyInputs, claims: Mapping[str, EstimateTask]) -> Iterator[Problem]:
    plan = inputs.plan
    limits = {
        name: np.array([compute_follow_up_limit(cohort, name) for cohort in inputs.cohorts])
        for name in plan.endpoints
        if name in inputs.cohorts[0].outcomes and inputs.cohorts[0].spec.endpoints[name].has_horizons
    }

    def get_followed_cohorts(endpoint: str, horizon: Duration) -> set[int]:
        return set(np.flatnonzero(limits[endpoint] * (1 + TIE_TOLERANCE) >= horizon.years).tolist())

    rejected_horizons = []
    for horizon in plan.horizons if limits else ():
        # Endpoints share the horizons, so a secondary horizon may apply to only one of them.
        is_main = horizon == plan.horizons[0] and plan.endpoints[0] in limits
        endpoints = plan.endpoints[:1] if is_main else limits
        if not any(get_followed_cohorts(name, horizon) for name in endpoints):
            rejected_horizons.append(horizon)
            names = " or ".join(f"'{name}'" for name in endpoints)
            message = f"No patient was followed for {horizon} for {names}, so nothing is estimable at that horizon."
            yield Problem("horizon-beyond-follow-up", message, HORIZON_ADVICE, PLAN_FILE_NAME, key="horizons")
    for hypothesis_id, claim in claims.items():
        analysis_set, (metric, where) = claim.analysis_set, claim.key
        endpoint = analysis_set.endpoint.name
        if (
            analysis_set.horizon
            and analysis_set.horizon not in rejected_horizons
            and limits
            and METRICS[metric].at_horizon
        ):
            cohorts = set(analysis_set.patient_table.cohort[analysis_set.members].tolist())
            required_count = min(2 if where.pooled == "cohort" else 1, len(cohorts))
            if len(cohorts & get_followed_cohorts(endpoint, analysis_set.horizon)) < required_count:
                message = f"A cohort's follow-up for '{endpoint}' is shorter than {analysis_set.horizon}."
                yield Problem(
                    "horizon-beyond-follow-up",
                    message,
                    HORIZON_ADVICE,
                    PLAN_FILE_NAME,
                    key=f"hypotheses, {hypothesis_id}",
                )
