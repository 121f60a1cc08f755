"""Queries for other studies on the same cohorts or signature. They use the ledger, not the authors' declarations."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from django.db.models import Exists, Model, OuterRef, Q, QuerySet, Subquery

from registry.core.signatures.similarity import have_similar_inputs
from registry.models import Cohort, CohortUse, Event, Investigator, LedgerEntry, Plan, Relation, Signature, Study

M = TypeVar("M", bound=Model)
MAX_SAME_INPUT_SIGNATURES = 50
"""The number of recent signatures with identical inputs that are scored. Thousands may use only `age`."""


@dataclass(frozen=True)
class RelatedStudy:
    study: Study
    unblinded_at: datetime | None
    reported_at: datetime | None
    """When its results were released. None while it is running and after a failed run."""
    same_team: bool
    shared_investigator_since: datetime | None
    """The earliest time at which one person had joined both studies. None unless `same_team` is true."""
    related_signature: bool
    redeposited: bool


def get_validation_cohorts(plan: Plan) -> QuerySet[Cohort]:
    return Cohort.objects.filter(uses__plan=plan, uses__role=CohortUse.Role.VALIDATION)


def include_duplicate_deposits(cohorts: QuerySet[Cohort]) -> QuerySet[Cohort]:
    return _union_querysets(cohorts, Cohort.objects.filter(twins__in=cohorts))


def get_studies_on_cohorts(cohorts: QuerySet[Cohort]) -> QuerySet[Study]:
    """Return the locked studies that use `cohorts`, or duplicate deposits of them, in any role, in lock order."""
    plans = CohortUse.objects.filter(cohort__in=include_duplicate_deposits(cohorts)).values("plan")
    return Study.objects.filter(plan__in=plans, locked_at__isnull=False).order_by("locked_at")


def get_studies_of_signature(signature: str) -> QuerySet[Study]:
    """Return the locked studies of the signature with id `signature`, or of one with the same function or correlated
    scores.
    """
    return Study.objects.filter(
        signature__in=_get_equivalent_signature_ids(signature), locked_at__isnull=False
    ).order_by("locked_at")


def get_related_studies(study: Study) -> QuerySet[Study]:
    """Return the other locked studies, embargoed or not, of the signature or validation cohorts of `study`."""
    related_studies = _union_querysets(
        get_studies_on_cohorts(get_validation_cohorts(study.current_plan)), get_studies_of_signature(study.signature_id)
    )
    return related_studies.exclude(pk=study.pk).order_by("locked_at")


def has_other_evaluations() -> Exists:
    """Return a filter for the studies whose signature, or an equivalent one, is in another unblinded study."""
    signature_ids = _select_equivalent_signature_ids(
        OuterRef(OuterRef("signature")), OuterRef(OuterRef("signature__function_digest"))
    )
    return Exists(Study.objects.filter(~Q(pk=OuterRef("pk")), signature__in=signature_ids, unblinded_at__isnull=False))


def build_shared_investigator_filter(study: Study) -> Exists:
    """Return a filter for the studies that share an investigator with `study`, in any team."""
    return Exists(Investigator.objects.filter(study=OuterRef("pk"), user__in=study.investigators.values("user")))


def find_related_analyses(plan: Plan) -> list[RelatedStudy]:
    """Return the other studies on the validation cohorts of `plan` that share an investigator or have a related
    signature.
    """
    study, cohorts = plan.study, get_validation_cohorts(plan)
    other_studies = get_studies_on_cohorts(cohorts).exclude(pk=study.pk)
    shared_since = _find_shared_investigator_times(study, other_studies)
    equivalent_ids = set(_get_equivalent_signature_ids(plan.signature_id))
    direct_plan_ids = set(CohortUse.objects.filter(cohort__in=cohorts).values_list("plan", flat=True))
    entries = LedgerEntry.objects.filter(
        event__in=(Event.STUDY_UNBLINDED, Event.EVALUATION_REPORTED), subject__in=other_studies.values("pk")
    )
    event_times = {(subject, event): time for subject, event, time in entries.values_list("subject", "event", "time")}
    analyses = [
        RelatedStudy(
            study=other_study,
            unblinded_at=event_times.get((other_study.pk, Event.STUDY_UNBLINDED)),
            reported_at=event_times.get((other_study.pk, Event.EVALUATION_REPORTED)),
            same_team=other_study.pk in shared_since,
            shared_investigator_since=shared_since.get(other_study.pk),
            # A comparator's results are also reported, so it counts as analysed.
            related_signature=bool(equivalent_ids & {other_study.signature_id, other_study.current_plan.comparator_id})
            or have_similar_inputs(plan.signature.inputs, other_study.signature.inputs),
            redeposited=other_study.plan_id not in direct_plan_ids,
        )
        for other_study in other_studies.select_related("plan", "signature").defer(
            "plan__document", "signature__document"
        )
    ]
    return [analysis for analysis in analyses if analysis.same_team or analysis.related_signature]


def get_signatures_to_compare(plan: Plan) -> QuerySet[Signature]:
    """Return the signatures that were used on the cohorts of `plan` or have the same inputs, except
    known equivalents.
    """
    other_studies = get_studies_on_cohorts(get_validation_cohorts(plan)).exclude(pk=plan.study_id)
    same_inputs = Signature.objects.filter(inputs_digest=plan.signature.inputs_digest, studies__locked_at__isnull=False)
    return Signature.objects.filter(
        Q(pk__in=other_studies.values("signature"))
        | Q(pk__in=other_studies.values("plan__comparator"))
        | Q(pk__in=same_inputs.distinct()[:MAX_SAME_INPUT_SIGNATURES])
    ).exclude(pk__in=_get_equivalent_signature_ids(plan.signature_id))


def is_post_hoc(analyses: list[RelatedStudy], locked_at: datetime) -> bool:
    """Return whether any of `analyses` released results before `locked_at`.

    Outcomes reach a team only through results, so a run that failed or has not finished cannot have informed a plan.
    Nor can an investigator who joined either study after `locked_at`.
    """
    return any(
        analysis.related_signature
        or (analysis.shared_investigator_since is not None and analysis.shared_investigator_since < locked_at)
        for analysis in analyses
        if analysis.reported_at and analysis.reported_at < locked_at
    )


def _find_shared_investigator_times(study: Study, other_studies: QuerySet[Study]) -> dict[str, datetime]:
    """Return the earliest time at which one person had joined both `study` and each of `other_studies`.

    The result is keyed by study id, and omits the studies that share no investigator with `study`.
    """
    join_times = dict(study.investigators.values_list("user", "joined_at"))
    rows = Investigator.objects.filter(study__in=other_studies.values("pk"), user__in=list(join_times))
    times: dict[str, datetime] = {}
    for study_id, user_id, joined_at in rows.values_list("study", "user", "joined_at"):
        shared_at = max(joined_at, join_times[user_id])
        times[study_id] = min(shared_at, times.get(study_id, shared_at))
    return times


def _union_querysets(first_queryset: QuerySet[M], second_queryset: QuerySet[M]) -> QuerySet[M]:
    """Return the rows of `first_queryset` or `second_queryset`. It uses UNION, because PostgreSQL runs the equivalent
    OR as a full scan.
    """
    ids = first_queryset.order_by().values("pk").union(second_queryset.order_by().values("pk"), all=True)
    return first_queryset.model._default_manager.filter(pk__in=ids)


def _get_equivalent_signature_ids(signature: str) -> QuerySet[Signature, str]:
    """Return the ids of the signatures that are equivalent to the one with id `signature`.

    They have the same function digest, or rank-correlated scores.
    """
    function_digest = Subquery(Signature.objects.filter(pk=signature).order_by().values("function_digest"))
    return _select_equivalent_signature_ids(signature, function_digest)


def _select_equivalent_signature_ids(
    signature: str | OuterRef, function_digest: Subquery | OuterRef
) -> QuerySet[Signature, str]:
    by_function = Signature.objects.filter(function_digest=function_digest).order_by()
    by_scores = Relation.objects.filter(signature__pk=signature).values("other")
    return by_function.values_list("pk", flat=True).union(by_scores, all=True)
