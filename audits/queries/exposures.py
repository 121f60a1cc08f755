"""Queries for stored releases that may have disclosed a patient's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from django.db.models import QuerySet

from audits.core.runner.requests import ExposureRequest
from audits.queries.earlier_releases import collect_earlier_releases
from audits.sandbox_runner import SandboxRunner
from evaluations.models import Evaluation
from registry.core.base.errors import InputError
from registry.core.cohorts.totals import Totals
from registry.core.specs.stored import load_stored
from registry.core.studies.lifecycle import StudyState
from registry.jobs import JobError, JobLease, UnavailableError
from registry.models import Cohort, CohortUse, Job, Study
from registry.queries import related_studies
from registry.queries.embedded_rows import list_exposing_signatures


@dataclass(frozen=True)
class Exposure:
    kind: str
    subject: str
    """The id of a study, cohort or signature."""
    detail: str


def iter_exposures() -> Iterator[Exposure]:
    """Yield each possible disclosure of patient data by a stored release.

    A sequestered cohort with several releases is decrypted to compare them, and the ledger records the decryption.
    """
    cohorts = [
        cohort for cohort in Cohort.objects.filter(accepted_at__isnull=False).order_by("pk") if not cohort.is_public
    ]
    yield from _iter_study_exposures(cohorts)
    yield from dict.fromkeys(exposure for cohort in cohorts for exposure in _iter_overlaps(cohort))
    for cohort in cohorts:
        yield from _iter_small_totals(cohort)
    for signature, reasons in list_exposing_signatures():
        yield Exposure("embedded-training-rows", signature.pk, " ".join(" ".join(reasons).split()))


def _iter_study_exposures(cohorts: list[Cohort]) -> Iterator[Exposure]:
    sequestered_ids = {cohort.pk for cohort in cohorts}
    for evaluation in Evaluation.objects.select_related("study").defer("canonical").order_by("pk").iterator(20):
        cohort_uses = CohortUse.objects.filter(plan=evaluation.study.plan_id, role=CohortUse.Role.VALIDATION)
        if cohort_ids := ", ".join(
            cohort_use.cohort_id for cohort_use in cohort_uses if cohort_use.cohort_id in sequestered_ids
        ):
            estimates = [estimate for estimate in evaluation.document["estimates"] if estimate["estimate"] is not None]
            if estimates and not any(estimate.get("decimals") for estimate in estimates):
                yield Exposure("unrounded-results", evaluation.pk, f"Full-precision results on {cohort_ids}.")
            if evaluation.document["flow"]["analysed"] < evaluation.minimum:
                detail = f"Verdicts on fewer than {evaluation.minimum} patients of {cohort_ids}."
                yield Exposure("study-below-minimum", evaluation.pk, detail)


def _iter_small_totals(cohort: Cohort) -> Iterator[Exposure]:
    stored_totals = load_stored(Totals, cohort.totals_document)
    for name, totals in stored_totals.endpoints.items():
        if totals.events is not None and 0 < totals.patients < cohort.minimum:
            detail = f"Totals of '{name}' on {totals.patients} patient(s), with a minimum of {cohort.minimum}."
            yield Exposure("cohort-below-minimum", cohort.pk, detail)


def _iter_overlaps(cohort: Cohort) -> Iterator[Exposure]:
    cohorts = Cohort.objects.filter(pk=cohort.pk)
    studies = related_studies.get_studies_on_cohorts(cohorts).filter(state=StudyState.REPORTED)
    latest_study = studies.filter(plan__uses__cohort=cohort).last()
    if latest_study is None or studies.count() < 2:
        return
    if hasattr(cohort, "site"):  # Its runner has compared every release with the earlier ones.
        return
    if cohort.state == Cohort.State.DESTROYED:
        yield from _iter_unchecked(cohort, studies, "its data are destroyed")
        return
    study_ids, releases = collect_earlier_releases(cohorts, studies)
    # The command has no job. This unsaved one gives the child process the timeout of a run.
    lease = JobLease(Job(kind=Job.Kind.RUN, subject=cohort.pk))
    # Without a study, the ledger would show publicly that the cohort has releases, embargoed or not.
    runner = SandboxRunner(lease, study=latest_study)
    try:
        response = runner.execute(
            ExposureRequest(cohort_id=cohort.pk, min_cell_size=cohort.minimum, earlier_releases=releases)
        )
    except (UnavailableError, JobError, InputError) as error:
        yield from _iter_unchecked(cohort, studies, str(error).rstrip("."))
        return
    for release_index, partners in response.overlaps.items():
        study_id = study_ids[release_index]
        sources = [study_ids[partner] for partner in partners] or ["a sum or difference of earlier releases"]
        for source in sources:
            detail = f"A released set differs by fewer than {cohort.minimum} patients from one in {source}."
            yield Exposure("overlapping-releases", study_id, detail)


def _iter_unchecked(cohort: Cohort, studies: QuerySet[Study], reason: str) -> Iterator[Exposure]:
    """Yield exposures inferred from the published patient counts of `studies`, without reading `cohort`.

    The first exposure reports `reason`, which says why their patient sets could not be compared.
    """
    sizes = {
        study.pk: study.evaluation.document["flow"]["analysed"]
        for study in studies.order_by("ended_at").select_related("evaluation").iterator(20)
    }
    yield Exposure("not-compared", cohort.pk, f"The sets of {', '.join(sizes)} could not be compared: {reason}.")
    for (earlier_id, earlier_size), (study_id, size) in combinations(sizes.items(), 2):
        if 0 < abs(size - earlier_size) < cohort.minimum:
            yield Exposure(
                "overlapping-releases", study_id, f"It analysed {size} patients, and {earlier_id} {earlier_size}."
            )
