"""The order of a plan's lock and the deposits of its planned cohorts."""

from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime

from audits.core.bundle.deposit_order import COHORT_EVENTS, list_planned_digests
from audits.core.bundle.ledger_order import LedgerHistory
from audits.core.history import DepositOrder, Order
from registry.models import Cohort, CohortUse, LedgerEntry, Plan, Provenance


def list_deposit_orders(plan: Plan, locked_at: datetime) -> list[DepositOrder]:
    """Return the order for each validation cohort of `plan` that was planned. `plan` was locked at `locked_at`."""
    cohort_uses = plan.uses.filter(role=CohortUse.Role.VALIDATION).select_related("cohort")
    return [
        DepositOrder(
            cohort_index=index,
            order=_get_order(plan, cohort, locked_at),
            planned_patients=cohort.planned_document["planned"]["patients"],
            has_earlier_assays=any(run_date < locked_at.date() for run_date in list_run_dates([cohort.pk])),
        )
        for index, cohort in enumerate(cohort_use.cohort for cohort_use in cohort_uses)
        if cohort.first_upload_at
    ]


def _get_order(plan: Plan, cohort: Cohort, locked_at: datetime) -> Order:
    assert cohort.first_upload_at
    # A rejected upload also shows that the data existed, so the first upload counts, and not the accepted one.
    duplicate_times = [twin.first_upload_at or twin.deposited_at for twin in cohort.twins.all()]
    if locked_at < min([cohort.first_upload_at, *duplicate_times]):
        return "locked-first"
    if locked_at < cohort.first_upload_at:
        return "redeposited"
    earlier_versions = plan.study.plans.filter(
        uses__cohort=cohort, locked_at__lt=min([cohort.first_upload_at, *duplicate_times])
    )
    return "amended-later" if earlier_versions.exists() else "deposited-first"


def list_run_dates(cohort_ids: list[str]) -> list[date]:
    """Return the assay dates that are public in the cohorts `cohort_ids`."""
    run_dates = []
    for label in Provenance.objects.filter(cohort__in=cohort_ids, role="run_date").values_list("label", flat=True):
        with suppress(ValueError):
            run_dates.append(date.fromisoformat(label))
    return run_dates


def get_planned_cohort_entries(study: LedgerHistory) -> dict[Cohort, list[LedgerEntry]]:
    """Return the registration, uploads and acceptance of each planned cohort that a lock of `study` names."""
    digests = {digest for lock in study.locks for digest in list_planned_digests(study, lock).values() if digest}
    if not digests:
        return {}
    cohorts = {cohort.pk: cohort for cohort in Cohort.objects.filter(planned_digest__in=digests)}
    entries_by_cohort = defaultdict(list)
    for entry in LedgerEntry.objects.filter(subject__in=cohorts, event__in=COHORT_EVENTS):
        entries_by_cohort[cohorts[entry.subject]].append(entry)
    return entries_by_cohort
