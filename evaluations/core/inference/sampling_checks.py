"""The preflight's checks that the cohorts' designs permit the plan's main endpoint and each hypothesis."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.errors import NotEstimableError, SamplingDesignError
from evaluations.core.inference.estimate_tasks import DerivedEstimate, EstimateTask
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.loader.sampling_columns import count_discordant_sets
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.inputs import StudyInputs

MIN_MATCHED_FRACTION = 0.95
"""Missing outcomes can leave the matched endpoint with slightly fewer usable sets than a related endpoint."""


def require_supported_sampling(claims: Mapping[str, EstimateTask]) -> None:
    """Raise InputError if the sampling design or delayed entry makes an estimate in `claims` inestimable.

    `claims` maps each hypothesis id to its estimate task on synthetic outcomes.
    """
    if problems := [
        Problem("unsupported-sampling", str(error), error.advice, PLAN_FILE_NAME, key=f"hypotheses, {hypothesis_id}")
        for hypothesis_id, claim in claims.items()
        if (error := _find_design_error(claim))
    ]:
        raise InputError(*problems)


def require_matching_on_main_endpoint(inputs: StudyInputs) -> None:
    """Raise InputError if the matched sets of a cohort in `inputs` were formed for another endpoint than the main one.

    That endpoint has more sets with both a case and a control. Only whole columns are read, and no count is reported.
    """
    main_endpoint, problems = inputs.plan.endpoints[0], []
    for cohort in inputs.cohorts:
        set_counts = {
            name: count_discordant_sets(outcome, outcome.matched_set)
            for name, outcome in sorted(cohort.outcomes.items())
            if outcome.matched_set is not None
        }
        if main_endpoint in set_counts and set_counts[main_endpoint] < MIN_MATCHED_FRACTION * max(set_counts.values()):
            matched_endpoint = max(set_counts, key=set_counts.__getitem__)
            message = f"'{cohort.spec.name}' was matched on '{matched_endpoint}', and not on the main endpoint."
            hint = f"List '{matched_endpoint}' first in `endpoints`."
            problems.append(Problem("unmatched-endpoint", message, hint, PLAN_FILE_NAME, key="endpoints"))
    if problems:
        raise InputError(*problems)


@np.errstate(all="ignore")
def _find_design_error(estimate: EstimateTask) -> SamplingDesignError | None:
    """Return the SamplingDesignError that computing `estimate` raises, or None.

    For a derived estimate with fewer than two estimable sources, return the error of one of its sources.
    """
    if not (estimate.analysis_set.sampling.is_outcome_dependent or estimate.analysis_set.has_delayed_entry):
        return None
    with suppress(NotEstimableError, np.linalg.LinAlgError, ArithmeticError):
        try:
            task_output = estimate.compute()
        except SamplingDesignError as error:
            return error
        if isinstance(task_output, DerivedEstimate):
            planned_tasks = (
                source
                for analysis_set in iter_analysis_sets(estimate.analysis_set.patient_table)
                for source in declare_all_estimates(analysis_set)
            )
            errors = [_find_design_error(source) for source in planned_tasks if source.key in task_output.sources]
            return next(filter(None, errors), None) if errors.count(None) < 2 else None
    return None
