"""Custodian actions on a cohort that stays at its site: its registration, and changes to its runner's key."""

from registry import jobs, ledger, notifications, permissions
from registry.actions.custody import refresh_and_require_custodian
from registry.actions.deposits import accept_deposit
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cell_size import validate_min_cell_size
from registry.core.cohorts.summary import DepositSummary
from registry.core.ledger.checkpoints import VerifierKey
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, Event, Site, SiteKey, User


@ledger.write_transaction()
def register_site_cohort(*, actor: User, summary: DepositSummary, key: VerifierKey, minimum: int) -> Cohort:
    """Publish the cohort of `summary`, whose runner signs with `key`. `actor` must be a vetted custodian."""
    permissions.require_vetted(actor)
    cohort = Cohort(depositor=actor, minimum=validate_min_cell_size(minimum))
    cohort.deposited_at = ledger.append_entry(Event.SITE_REGISTERED, cohort.pk).time
    cohort.save(force_insert=True)
    cohort.custodians.add(actor)
    _add_key(Site.objects.create(cohort=cohort, file_digests=summary.file_digests), key)
    accept_deposit(cohort=cohort, summary=summary)
    return cohort


@ledger.write_transaction()
def rotate_site_key(*, actor: User, cohort: Cohort, key: VerifierKey) -> None:
    """Make `key` the only key of the runner of `cohort`. `actor` must be one of its custodians."""
    site = _load_site(actor, cohort)
    if not site.keys.filter(text=str(key), revoked_at=None).exists():
        _revoke_active_key(site)
        _add_key(site, key)
        text = f"A custodian set the key of the cohort's runner to {key}."
        notifications.notify_custodians(cohort, "the runner's key changed", text, exclude=[actor])


@ledger.write_transaction()
def revoke_site_key(*, actor: User, cohort: Cohort) -> None:
    """Reject every message from the runner of `cohort` until its key is rotated. `actor` must be a custodian."""
    if _revoke_active_key(_load_site(actor, cohort)):
        text = "A custodian revoked the key of the cohort's runner. To reconnect it, run: prespec runner rotate-key"
        notifications.notify_custodians(cohort, "the runner's key was revoked", text, exclude=[actor])


def _load_site(actor: User, cohort: Cohort) -> Site:
    refresh_and_require_custodian(actor, cohort)
    return get_site(cohort)


def get_site(cohort: Cohort) -> Site:
    if not (site := Site.objects.filter(cohort=cohort).first()):
        raise ConflictError(f"Cohort {cohort.pk} is not held at a site, so it has no runner key.")
    return site


def _add_key(site: Site, key: VerifierKey) -> None:
    if SiteKey.objects.filter(text=str(key)).exists():
        raise InputError(Problem("reused-key", "The key was registered before.", "Generate a new one.", key="key"))
    entry = ledger.append_entry(Event.SITE_KEY_ADDED, site.pk, {"key": compute_digest(str(key))})
    site.keys.create(text=str(key), added_at=entry.time)


def _revoke_active_key(site: Site) -> bool:
    """Revoke the key of `site` and discard its unpublished answers, which the site sends again under a new key.

    Return False if it has no active key.
    """
    if (key := site.active_key) is None:
        return False
    key.revoked_at = ledger.append_entry(Event.SITE_KEY_REVOKED, site.pk, {"key": compute_digest(key.text)}).time
    key.save()
    key.answers.exclude(job__state=jobs.State.DONE).update(answer=None, key=None)
    return True
