"""Stored signatures that contain their training rows. Releases before this check accepted them."""

from registry.core.base.errors import InputError
from registry.core.signatures.embedded_rows import is_development_public, list_embedded_rows
from registry.models import Signature


def list_exposing_signatures() -> list[tuple[Signature, list[str]]]:
    """Return each stored signature that embeds non-public training rows or cannot be inspected, with the reasons."""
    exposures = []
    for signature in Signature.objects.select_related("development_cohort").order_by("locked_at").iterator(20):
        cohort = signature.development_cohort
        if is_development_public(signature.spec.development, cohort.spec if cohort else None):
            continue
        try:
            reasons = list_embedded_rows(signature.spec)
        except InputError as error:
            reasons = [str(error)]
        if reasons:
            exposures.append((signature, reasons))
    return exposures
