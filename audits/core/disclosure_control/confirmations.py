"""Disclosure control for the records of double programming."""

from collections.abc import Sequence

from evaluations.core.confirmation.schemas import NO_ESTIMATE_REASON, Confirmation
from evaluations.core.results import Estimate


def release_confirmations(
    confirmations: Sequence[Confirmation], released_estimates: Sequence[Estimate]
) -> list[Confirmation]:
    """Return `confirmations`, with one fixed record for each estimate that has no value in `released_estimates`.

    The status and reason would otherwise disclose whether a suppressed set has an event, or separates its outcomes.
    """
    released_keys = {
        (estimate.metric, estimate.where) for estimate in released_estimates if estimate.estimate is not None
    }
    return [
        confirmation
        if (confirmation.metric, confirmation.where) in released_keys
        else Confirmation(
            id=confirmation.id,
            metric=confirmation.metric,
            where=confirmation.where,
            status="not-confirmed",
            reason=NO_ESTIMATE_REASON,
        )
        for confirmation in confirmations
    ]
