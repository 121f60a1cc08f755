"""The authors' approval of the text that their study's anonymous review links show."""

from django.utils import timezone

from audits.core.anonymization.text_review import Decisions
from audits.models import AnonymousText
from audits.queries.anonymizer import Anonymizer
from registry import ledger, permissions
from registry.models import Study, User


def approve_anonymous_text(*, actor: User, study: Study, decisions: Decisions) -> None:
    """Merge `decisions` into the stored anonymisation decisions of `study`. `actor` must be a member of its team.

    Earlier decisions on other passages and labels are retained.
    """
    permissions.require_member(actor, study.team)
    # Loading the results is slow, so it is done before the ledger's lock is taken.
    Anonymizer(study).build_text_review().validate_decisions(decisions)
    with ledger.write_transaction():
        permissions.require_member(actor, study.team)
        merged_decisions = Anonymizer(study, draft=decisions).decisions
        if merged_decisions == Anonymizer(study).decisions:
            return
        columns = merged_decisions.model_dump() | {"approved_by": actor, "approved_at": timezone.now()}
        AnonymousText.objects.update_or_create(study=study, defaults=columns)
