"""Queries for the earlier releases with which a runner must compare a plan."""

from collections import defaultdict

from django.db.models import QuerySet

from audits.core.overlap.summaries import ReleaseSummary, summarize_release
from audits.core.runner.requests import EarlierReleases
from audits.models import CohortRelease
from evaluations.models import Evaluation
from registry.models import Cohort, CohortUse, Study
from registry.queries import related_studies


def collect_earlier_releases(cohorts: QuerySet[Cohort], studies: QuerySet[Study]) -> tuple[list[str], EarlierReleases]:
    """Return the study id and summary of each release by `studies` on the patients of `cohorts`, oldest first."""
    plan_ids = dict(studies.order_by("ended_at", "pk").values_list("pk", "plan"))
    validation_ids, development_ids = defaultdict(list), {}
    for cohort_use in CohortUse.objects.filter(plan__in=plan_ids.values()):
        if cohort_use.role == CohortUse.Role.VALIDATION:
            validation_ids[cohort_use.plan_id].append(cohort_use.cohort_id)
        else:
            development_ids[cohort_use.plan_id] = cohort_use.cohort_id
    study_ids, summaries = [], []
    evaluations = Evaluation.objects.filter(pk__in=plan_ids).defer("canonical").order_by("study__ended_at", "pk")
    for evaluation in evaluations.iterator(chunk_size=20):
        plan_id = plan_ids[evaluation.pk]
        releases = [(validation_ids[plan_id], evaluation.document)]
        if evaluation.document.get("cohort_runs"):
            releases = [([row.cohort_id], row.document) for row in CohortRelease.objects.filter(study=evaluation.pk)]
        for cohort_ids, document in releases:
            summary = summarize_release(document, cohort_ids, development_ids.get(plan_id), evaluation.minimum)
            study_ids.append(evaluation.pk)
            summaries.append(ReleaseSummary.model_validate(summary))

    used_deposits = related_studies.include_duplicate_deposits(cohorts).filter(
        uses__plan__in=plan_ids.values(), state=Cohort.State.ACCEPTED
    )
    duplicates = list(used_deposits.exclude(pk__in=cohorts).distinct().order_by("pk"))
    return study_ids, EarlierReleases(
        study_count=len(plan_ids),
        summaries=summaries,
        duplicate_ids=[cohort.pk for cohort in duplicates],
        duplicates_by_cohort={
            cohort.pk: list(cohort.twins.values_list("pk", flat=True)) for cohort in (*cohorts, *duplicates)
        },
    )
