"""Factories for planned cohorts and for the deposits that fulfil them."""

from registry.actions.planned_cohorts import register_planned_cohort
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec
from tests.support import factories

PLANNED_COHORT = {key: value for key, value in factories.COHORT.items() if key not in ("samples", "id")} | {
    "planned": {"patients": 100, "event_rate": {"relapse": 0.5}}
}


def make_planned_cohort(actor=None, **spec):
    """Register a planned cohort as `actor`. `spec` overrides fields of cohort.yaml."""
    return register_planned_cohort(
        actor=actor or factories.make_custodian(), spec=parse_spec(CohortSpec, PLANNED_COHORT | spec)
    )


def upload_planned_data(cohort, samples=None, **spec):
    """Upload `samples` for the planned `cohort`, and leave its validation job queued. `spec` overrides cohort.yaml."""
    factories.deposit_files(cohort.depositor, factories.make_cohort_files(samples, **spec), fulfils=cohort)


def fulfil_cohort(cohort, samples=None, **spec):
    upload_planned_data(cohort, samples, **spec)
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    return cohort
