"""Resolution of the cohort and signature ids in a spec."""

from registry import permissions
from registry.core.base.errors import InputError, Problem
from registry.models import Cohort, Signature, User
from registry.queries.planned_cohorts import IS_USABLE


def find_cohort(reference: str, key: str, *, allow_planned: bool = False) -> Cohort:
    """Return the cohort with id `reference`, or raise InputError for `key`. It needs data unless `allow_planned`."""
    cohort = Cohort.objects.filter(IS_USABLE, pk=reference).first()
    if cohort is None or (cohort.awaits_data and not allow_planned):
        message = f"'{reference}' is not the id of an accepted cohort whose data are still stored."
        raise InputError(Problem("unknown-cohort", message, "Use the id of a deposited cohort.", key=key))
    return cohort


def find_signature(user: User, reference: str, key: str) -> Signature:
    signature = permissions.get_readable_signatures(user).filter(pk=reference).first()
    if signature is None:
        message = f"'{reference}' is not the id of a signature that you have permission to read."
        raise InputError(Problem("unknown-signature", message, "Register the signature and use its id.", key=key))
    return signature
