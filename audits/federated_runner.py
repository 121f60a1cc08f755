"""The `Runner` for a study with a site-held cohort. It runs a request on each cohort, and merges the responses."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from audits.core.federation.local_plans import build_local_plan, get_family_size, iter_federation_problems
from audits.core.history import History
from audits.core.results import CohortSummary, Results
from audits.core.runner import requests
from audits.core.runner.requests import Request, ResponseT, StudyRequest, StudySpecs
from audits.sandbox_runner import SandboxRunner
from audits.site_runner import NoAnswerError, SiteRunner, suspend_until_answered
from registry.core.base.errors import InputError
from registry.core.specs.stored import load_stored
from registry.jobs import JobError, JobLease
from registry.models import Cohort, Site, Study

if TYPE_CHECKING:
    from audits.core.federation.merging import FederatedStudy


@dataclass(frozen=True)
class FederatedRunner:
    """The methods that merge import the second stage on use, so that other workers do not load NumPy."""

    lease: JobLease
    study: Study
    specs: StudySpecs

    @cached_property
    def cohorts(self) -> list[Cohort]:
        return [Cohort.objects.get(pk=cohort_id) for cohort_id in self.specs.validation_ids]

    @cached_property
    def site_runners(self) -> dict[str, SiteRunner]:
        sites = Site.objects.filter(pk__in=self.specs.validation_ids)
        return {site.pk: SiteRunner(self.lease, self.study, site) for site in sites}

    def execute(self, request: Request[ResponseT]) -> ResponseT:
        """Return the merged response to `request`. Raise JobSuspendedError while a site's answer is due."""
        if not self.site_runners:  # Only the development cohort is at a site.
            local_specs = self.specs.model_copy(update={"development_id": None})
            return SandboxRunner(self.lease, self.study).execute(request.model_copy(update={"study": local_specs}))
        response: Any
        match request:
            case requests.OutlineRequest():
                self._require_separable_plan()
                response = SandboxRunner(self.lease).execute(request)
            case requests.PreflightRequest():
                response = self._run_preflight(request)
            case requests.OverlapCheckRequest():
                responses = self._collect_responses(request, self.cohorts)
                problems = [problem for part in responses.values() for problem in part.problems]
                response = requests.OverlapCheckResponse(problems=problems)
            case requests.SimilarityRequest():
                # The evaluation follows, and has the whole deadline.
                responses = self._collect_responses(request, self.cohorts, allow_missing=True, deadline_fraction=0.1)
                response = requests.SimilarityResponse(similar_signature_ids=_list_similar_ids(responses))
            case requests.EvaluationRequest():
                response = self._run_evaluation(request)
            case requests.ReproductionRequest():
                response = self._run_reproduction(request)
            case _:
                raise TypeError(f"A {type(request).__name__} is not about a study.")
        return cast(ResponseT, response)

    def _require_separable_plan(self) -> None:
        from evaluations.core.data.plan_validation import find_plan_problems

        plan, specs = self.specs.plan, [cohort.spec for cohort in self.cohorts]
        if len(specs) > 1 and (problems := [*find_plan_problems(plan, specs), *iter_federation_problems(plan, specs)]):
            raise InputError(*problems)

    def _run_preflight(self, request: requests.PreflightRequest) -> requests.PreflightResponse:
        from audits.core.federation.merging import merge_outlines, merge_preflights

        self._require_separable_plan()
        responses = self._collect_responses(request, self.cohorts)
        preflights = {cohort.name: response.preflight for cohort, response in responses.items()}
        return requests.PreflightResponse(
            preflight=merge_preflights(self._describe_study(request.history), preflights),
            outline=merge_outlines({cohort.name: response.outline for cohort, response in responses.items()}),
            similar_signature_ids=_list_similar_ids(responses),
        )

    def _run_evaluation(self, request: requests.EvaluationRequest) -> requests.EvaluationResponse:
        from audits.core.federation.merging import merge_results

        responses = self._collect_responses(request, self.cohorts, allow_missing=True)
        if failures := [part for part in responses.values() if isinstance(part, requests.ConfirmationFailure)]:
            self._reopen_failed_tasks()
            return failures[0]
        if not any(cohort.pk in self.site_runners for cohort in responses):
            raise JobError("no-site-answered", is_final=True)
        tasks = {pk: runner.get_task(request) for pk, runner in self.site_runners.items()}
        site_keys = {
            cohort.name: str(tasks[cohort.pk].key) if cohort in responses else ""
            for cohort in self.cohorts
            if cohort.pk in tasks
        }
        releases = {cohort.name: response.results for cohort, response in responses.items()}
        return requests.MergedResults(
            results=merge_results(self._describe_study(request.history), releases, site_keys),
            confidential_evidence={
                pk: evidence
                for cohort, response in responses.items()
                if cohort.pk not in tasks
                for pk, evidence in response.confidential_evidence.items()
            },
            results_by_cohort={cohort.pk: response.results for cohort, response in responses.items()},
            signed_answers={cohort.pk: tasks[cohort.pk].answer or {} for cohort in responses if cohort.pk in tasks},
        )

    def _reopen_failed_tasks(self) -> None:
        """Discard the answers that report a failure, so that their sites are asked again if the job is resumed."""
        for task in self.lease.job.site_tasks.exclude(key=None):
            response = task.answer["document"]["response"]
            if response is None or (task.kind == "evaluation" and "results" not in response):
                task.delete()

    def _run_reproduction(self, request: requests.ReproductionRequest) -> requests.ReproductionResponse:
        from audits.core.federation.merging import merge_results
        from audits.core.reproduction import find_differing_sections

        stored_results = load_stored(Results, request.stored_results)
        documents = dict(self.study.cohort_releases.values_list("cohort", "document"))
        responses = self._collect_responses(request, [cohort for cohort in self.cohorts if cohort.pk in documents])
        merged_results = merge_results(
            replace(self._describe_study(stored_results.history), cohorts=stored_results.cohorts),
            {cohort.name: load_stored(Results, documents[cohort.pk]) for cohort in responses},
            {run.cohort: run.key for run in stored_results.cohort_runs if run.at_site},
        )
        sections = [section for response in responses.values() for section in response.differing_sections]
        return requests.ReproductionResponse(
            differing_sections=list(
                dict.fromkeys([*sections, *find_differing_sections(request.stored_results, merged_results)])
            ),
            software=next(iter(responses.values())).software,
        )

    def _describe_study(self, history: History | None) -> "FederatedStudy":
        from audits.core.federation.merging import FederatedStudy

        cohorts = [CohortSummary(spec=cohort.spec, totals=cohort.totals) for cohort in self.cohorts]
        specs, development = self.specs, Cohort.objects.filter(pk=self.specs.development_id).first()
        development_spec = development.spec if development else None
        return FederatedStudy(specs.plan, specs.signature, specs.comparator, cohorts, development_spec, history)

    def _collect_responses(
        self, request: StudyRequest, cohorts: list[Cohort], *, allow_missing: bool = False, deadline_fraction: float = 1
    ) -> dict[Cohort, Any]:
        """Return the response of each of `cohorts` to `request`, in their order.

        The sites have `deadline_fraction` of the plan's deadline. One that has not answered by then raises
        NoAnswerError or, if `allow_missing` is true, is omitted. Deposits are decrypted only after the wait.
        """
        if len(self.cohorts) > 1 and (history := getattr(request, "history", None)):
            # These refer to cohorts by their index in the whole plan.
            request = request.model_copy(update={"history": history.model_copy(update={"deposit_orders": []})})
        runners = [self.site_runners[cohort.pk] for cohort in cohorts if cohort.pk in self.site_runners]
        timeout = timedelta(days=365.25 * self.specs.plan.deadline.years * deadline_fraction)
        suspend_until_answered(runners, request, timeout)
        responses = {}
        # The sites that answered come first, so that their problems are reported and not another's silence.
        for runner in sorted(runners, key=lambda runner: runner.get_task(request).key_id is None):
            with suppress(*([NoAnswerError] if allow_missing else [])):
                responses[runner.site.pk] = self._execute_part(runner, runner.site.cohort, request)
        for cohort in cohorts:
            if cohort.pk not in self.site_runners:
                sandbox_runner = SandboxRunner(self.lease, self.study)
                responses[cohort.pk] = self._execute_part(
                    sandbox_runner, cohort, self._restrict_request(request, cohort)
                )
        return {cohort: responses[cohort.pk] for cohort in cohorts if cohort.pk in responses}

    def _execute_part(self, runner: SiteRunner | SandboxRunner, cohort: Cohort, request: Any) -> Any:
        try:
            return runner.execute(request)
        except NoAnswerError:
            raise
        except InputError as error:
            self._reopen_failed_tasks()
            problems = (replace(problem, message=f"{cohort.name}: {problem.message}") for problem in error.problems)
            raise InputError(*problems) from None

    def _restrict_request(self, request: StudyRequest, cohort: Cohort) -> StudyRequest:
        """Return `request` for the deposited `cohort` alone."""
        has_development = not Site.objects.filter(pk=self.specs.development_id).exists()
        local_specs = self.specs.model_copy(
            update={
                "plan": build_local_plan(self.specs.plan, cohort.pk, cohort.name),
                "validation_ids": [cohort.pk],
                "development_id": self.specs.development_id if has_development else None,
            }
        )
        return request.model_copy(update={"study": local_specs, **dict(self._iter_local_fields(request, cohort))})

    def _iter_local_fields(self, request: StudyRequest, cohort: Cohort) -> Iterator[tuple[str, Any]]:
        if isinstance(request, requests.PreflightRequest | requests.EvaluationRequest):
            yield "totals", [cohort.totals]
        if isinstance(request, requests.EvaluationRequest):
            yield "family_size", get_family_size(self.specs.plan)
        if isinstance(request, requests.ReproductionRequest):
            yield "stored_results", self.study.cohort_releases.get(cohort=cohort).document


def _list_similar_ids(responses: Mapping[Cohort, Any]) -> list[str]:
    return sorted({pk for response in responses.values() for pk in response.similar_signature_ids})
