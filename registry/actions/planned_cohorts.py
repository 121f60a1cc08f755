"""Actions on a cohort whose data do not exist yet: its registration, the start of its deposit, and reminders."""

from datetime import date, timedelta

from django.db.models import Q
from django.utils import timezone

from registry import ledger, notifications, permissions
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, validate_min_cell_size
from registry.core.cohorts.contract import require_contract_met
from registry.core.cohorts.summary import DepositSummary
from registry.core.ledger.digests import compute_digest
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.stored import load_stored
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, Event, Job, User
from registry.queries.planned_cohorts import AWAITS_DATA, get_waiting_studies

DEFAULT_DEPOSIT_DELAY = timedelta(days=1096)
MAX_DEPOSIT_DELAY = timedelta(days=7305)
FIRST_REMINDER_LEAD = timedelta(days=30)
REMINDER_INTERVAL = timedelta(days=90)


@ledger.write_transaction()
def register_planned_cohort(*, actor: User, spec: CohortSpec, minimum: int = DEFAULT_MIN_CELL_SIZE) -> Cohort:
    """Publish the planned cohort `spec`, with the minimum cell size `minimum`. `actor` must be a vetted custodian."""
    permissions.require_vetted(actor)
    cohort = Cohort(
        state=Cohort.State.PLANNED,
        depositor=actor,
        name=spec.name,
        minimum=validate_min_cell_size(minimum),
        planned_document=spec.to_document(),
        expected_on=_validate_planned_spec(spec),
    )
    cohort.planned_digest = compute_digest(cohort.planned_record)
    entry = ledger.append_entry(Event.COHORT_PLANNED, cohort.pk, {"planned": cohort.planned_digest})
    cohort.planned_at = cohort.deposited_at = entry.time
    cohort.save(force_insert=True)
    cohort.custodians.add(actor)
    return cohort


def _validate_planned_spec(spec: CohortSpec) -> date:
    """Return the date by which the data of `spec` are expected. Raise InputError if it cannot be registered."""
    if spec.planned is None or not spec.is_planned:
        hint = "Replace `samples` with `planned`. If the data exist, deposit them instead."
        raise InputError(Problem("not-planned", "A planned cohort cannot have a sample table.", hint, key="samples"))
    if spec.public:
        message = "Outcomes that are already public cannot be those of a planned cohort."
        raise InputError(Problem("not-planned", message, "Deposit the data instead.", key="public"))
    if spec.planned.patients is None:
        message, hint = "The planned number of patients is missing.", "Add it. `prespec sample-size` calculates it."
        raise InputError(Problem("missing-key", message, hint, key="planned.patients"))
    if not spec.endpoints:
        raise InputError(Problem("missing-key", "The cohort has no endpoint.", "Define at least one.", key="endpoints"))
    today, expected_by = timezone.localdate(), spec.planned.expected_by
    expected_on = date.fromisoformat(expected_by) if expected_by else today + DEFAULT_DEPOSIT_DELAY
    if not today <= expected_on <= today + MAX_DEPOSIT_DELAY:
        message, hint = f"The date {expected_on} is out of range.", "Choose one between today and 20 years from now."
        raise InputError(Problem("bad-value", message, hint, key="planned.expected_by"))
    return expected_on


def require_awaiting_upload(cohort: Cohort) -> None:
    if cohort.state == Cohort.State.PLANNED:
        return
    if cohort.awaits_data:
        raise ConflictError(f"An upload for {cohort.pk} is in progress. Confirm or delete it first.")
    raise ConflictError(f"Cohort {cohort.pk} is {cohort.state}. Only a planned cohort can receive a deposit.")


def start_fulfilment(cohort: Cohort, spec_path: str) -> None:
    """Record an upload for the planned `cohort`, whose spec is at `spec_path`. The caller holds the write lock."""
    require_awaiting_upload(cohort)
    # The jobs of an earlier upload have finished, and would collide with this upload's, which have the same subjects.
    Job.objects.filter(kind__in=(Job.Kind.ACCEPT, Job.Kind.INSPECT), subject__startswith=cohort.pk).delete()
    cohort.state, cohort.spec_path, cohort.rejection = Cohort.State.UPLOADED, spec_path, None
    cohort.deposited_at = ledger.append_entry(Event.COHORT_DEPOSITED, cohort.pk).time
    cohort.first_upload_at = cohort.first_upload_at or cohort.deposited_at
    cohort.save()


def require_fulfilment(cohort: Cohort, summary: DepositSummary) -> None:
    """Raise InputError if `cohort` was planned, and the deposit with `summary` breaks its contract."""
    if cohort.planned_document:
        require_contract_met(cohort.planned_spec, load_stored(CohortSpec, summary.spec_document), cohort.spec_path)


@ledger.write_transaction()
def send_deposit_reminders() -> None:
    """Email the custodians and teams of each planned cohort whose data a locked study waits for.

    The first reminder precedes the expected date, the second follows it, and the others are `REMINDER_INTERVAL` apart.
    """
    today = timezone.localdate()
    cohorts = Cohort.objects.filter(AWAITS_DATA, Q(expected_on__lte=today + FIRST_REMINDER_LEAD))
    for cohort in cohorts:
        if not _is_reminder_due(cohort, today) or not (studies := list(get_waiting_studies(cohort))):
            continue
        subject = "the data are overdue" if cohort.is_overdue else "the data are due soon"
        due_text = f"The data of {cohort.pk} {'were' if cohort.is_overdue else 'are'} due by {cohort.expected_on}."
        notifications.notify_custodians(cohort, subject, f"{due_text} A locked study waits for their deposit.")
        for study in studies:
            text = f"{due_text} Ask its custodians, or withdraw the study with a reason if they will not arrive."
            notifications.notify_users(study.team.members.all(), study, subject, text)
        Cohort.objects.filter(pk=cohort.pk).update(reminded_on=today)


def _is_reminder_due(cohort: Cohort, today: date) -> bool:
    assert cohort.expected_on
    if cohort.reminded_on is None:
        return True
    is_newly_overdue = cohort.reminded_on <= cohort.expected_on < today
    return is_newly_overdue or today >= cohort.reminded_on + REMINDER_INTERVAL
