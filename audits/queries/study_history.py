"""The snapshot of related studies that is passed to a run and stored with its results."""

from django.db.models import Q
from django.utils import timezone

from audits.core.history import History, RelatedAnalysis
from audits.queries.deposit_order import list_deposit_orders
from registry.models import Plan
from registry.queries import related_studies


def build_history(plan: Plan) -> History:
    """Return the history of `plan`. An unlocked plan is treated as if it were locked now."""
    locked_at, prior_studies = plan.locked_at or timezone.now(), related_studies.find_related_analyses(plan)
    investigators = plan.study.investigators.values("user")
    deposits = related_studies.include_duplicate_deposits(related_studies.get_validation_cohorts(plan))
    return History(
        locked_at=locked_at,
        unblinded_at=plan.study.unblinded_at,
        # Embargoed studies sort last: in lock order, their neighbours' times would reveal their dates.
        looks=sorted(map(_build_public_record, prior_studies), key=lambda analysis: analysis.study is None),
        post_hoc=related_studies.is_post_hoc(prior_studies, locked_at),
        deposited_by_investigator=deposits.filter(
            Q(depositor__in=investigators) | Q(custodians__in=investigators)
        ).exists(),
        deposit_orders=list_deposit_orders(plan, locked_at),
    )


def _build_public_record(related_study: related_studies.RelatedStudy) -> RelatedAnalysis:
    """Convert `related_study` to its public record.

    An embargoed study's id, state and times are omitted, since these results would reveal which cohort it used.
    """
    other_study = related_study.study
    identifying_fields = {
        "study": other_study.pk,
        "state": other_study.state,
        "locked_at": other_study.locked_at,
        "unblinded_at": related_study.unblinded_at,
    }
    return RelatedAnalysis(
        **({} if other_study.is_embargoed else identifying_fields),
        unblinded=related_study.unblinded_at is not None,
        same_team=related_study.same_team,
        related_signature=related_study.related_signature,
        redeposited=related_study.redeposited,
    )
