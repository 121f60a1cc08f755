"""A study's timeline and related attempts, for the reviewer's page."""

from datetime import date

from django.db.models import Exists, OuterRef

from audits.core.review.summary import Attempt, TimelineEvent
from audits.queries.deposit_order import list_run_dates
from registry import permissions
from registry.models import Event, LedgerEntry, Site, Study
from registry.queries import related_studies

_EVENT_DESCRIPTIONS: dict[str, str] = {
    Event.COHORT_PLANNED: "A cohort was registered before its data existed",
    Event.COHORT_ACCEPTED: "A cohort was deposited and sequestered",
    Event.SITE_REGISTERED: "A cohort was registered, and stayed at its site",
    Event.COHORT_DESTROYED: "A cohort's data were destroyed",
    Event.PLAN_LOCKED: "The plan was locked",
    Event.PLAN_AMENDED: "The plan was amended",
    Event.STUDY_WITHDRAWN: "The study was withdrawn",
    Event.UNBLINDING_REQUESTED: "The authors requested unblinding",
    Event.UNBLINDING_APPROVED: "A custodian approved",
    Event.UNBLINDING_DECLINED: "A custodian declined",
    Event.APPROVAL_WITHDRAWN: "A custodian withdrew an approval",
    Event.STUDY_UNBLINDED: "The outcomes were unblinded",
    Event.EVALUATION_REPORTED: "The results were recorded",
    Event.EVALUATION_FAILED: "The evaluation failed",
    Event.EVALUATION_RESUMED: "The operator resumed the evaluation",
    Event.REPRODUCTION_FINISHED: "A reproduction finished",
    Event.REVIEW_SIGNED: "A review was signed",
}


def build_timeline(study: Study) -> list[TimelineEvent]:
    cohort_ids = list(related_studies.get_validation_cohorts(study.current_plan).values_list("pk", flat=True))
    anonymous_reviews = study.reviews.filter(anonymous=True).values_list("pk", flat=True)
    entries = LedgerEntry.objects.filter(
        subject__in=[study.pk, *cohort_ids, *anonymous_reviews], event__in=_EVENT_DESCRIPTIONS
    )
    site_ids = Site.objects.filter(pk__in=cohort_ids).values("pk")
    entries = entries.exclude(event=Event.COHORT_ACCEPTED, subject__in=site_ids)
    ledger_events = [
        TimelineEvent(day=time.date(), time=time, text=_EVENT_DESCRIPTIONS[event], entry=index)
        for index, time, event in entries.values_list("index", "time", "event")
    ]
    return sorted(
        [*_list_assay_events(cohort_ids), *ledger_events], key=lambda timeline_event: timeline_event.day or date.min
    )


def _list_assay_events(cohort_ids: list[str]) -> list[TimelineEvent]:
    run_dates = list_run_dates(cohort_ids)
    date_by_description = (
        {"The first recorded assays": min(run_dates), "The last recorded assays": max(run_dates)} if run_dates else {}
    )
    return [TimelineEvent(day=day, time=None, text=text, entry=None) for text, day in date_by_description.items()]


def list_related_attempts(study: Study) -> list[Attempt]:
    """Return the studies related to `study` by signature or cohort.

    The team's own embargoed studies are included in full, so that an embargo hides no failure from a reviewer. Another
    team's are redacted unless every author is now a member of that team, because the authors create the link and can
    read whatever it shows.
    """
    outer_pk = OuterRef("pk")
    related_study_rows = related_studies.get_related_studies(study).annotate(
        same_signature=Exists(related_studies.get_studies_of_signature(study.signature_id).filter(pk=outer_pk)),
        same_cohort=Exists(
            related_studies.get_studies_on_cohorts(related_studies.get_validation_cohorts(study.current_plan)).filter(
                pk=outer_pk
            )
        ),
        same_team=related_studies.build_shared_investigator_filter(study),
    )
    readable_ids = set(permissions.filter_readable_by_team(related_study_rows, study.team).values_list("pk", flat=True))
    related_attempts = []
    for other_study in related_study_rows:
        assert other_study.locked_at
        is_readable = other_study.pk in readable_ids
        related_attempts.append(
            Attempt(
                study=other_study.pk,
                title=other_study.title if is_readable else "",
                state=other_study.state,
                locked_on=other_study.locked_at.date(),
                same_signature=other_study.same_signature,
                same_cohort=other_study.same_cohort,
                same_team=other_study.same_team,
                embargoed=other_study.is_embargoed,
                post_hoc=other_study.post_hoc if is_readable else None,
                success=other_study.success if is_readable else None,
                conclusion=other_study.conclusion if is_readable else "",
            )
        )
    return related_attempts
