"""Every request that a `Runner` executes, each after its response type.

Both are serialized as JSON. A request names cohorts by id and holds no patient row. Workers import this module, so it
must not import the analyses.
"""

from abc import abstractmethod
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, Discriminator, TypeAdapter

from audits.core.history import History
from audits.core.outline import PlanOutline
from audits.core.overlap.summaries import ReleaseSummary
from audits.core.results import Preflight, Results
from registry.core.base.errors import Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.cohorts.summary import DepositSummary
from registry.core.cohorts.totals import Totals
from registry.core.cohorts.upload_profile import UploadProfile
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import Stored

ResponseT = TypeVar("ResponseT", bound=FrozenModel)


class Message(FrozenModel):
    """Base class of the JSON documents that a runner sends or receives."""

    # Validation errors are logged, and a message may hold specimen ids that only a custodian may see.
    # No schema is published, and searching for the docstrings of a generic class scans every loaded module.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, use_attribute_docstrings=False)


class Request(Message, Generic[ResponseT]):
    @abstractmethod
    def list_cohort_ids(self) -> list[str]:
        """Return the id of every cohort that the handler reads, in order. An id may be repeated."""

    @abstractmethod
    def parse_response(self, document: object) -> ResponseT:
        """Return the JSON value `document` as this request's response. Raise ValidationError if it is not one."""


class StudySpecs(Message):
    """A plan, with the signatures and cohorts that it refers to."""

    plan: Stored[Plan]
    signature: Stored[Signature]
    comparator: Stored[Signature] | None
    validation_ids: list[str]
    """The ids of the validation cohorts, in the plan's order."""
    development_id: str | None

    def list_cohort_ids(self) -> list[str]:
        return [*self.validation_ids, self.development_id] if self.development_id else self.validation_ids


class EarlierReleases(Message):
    """The results that were already released on the patients of a request's cohorts."""

    summaries: list[ReleaseSummary]
    """The summary of each release, in order of release."""
    duplicate_ids: list[str]
    """The other deposits of the same patients that those releases used, which the handler must also read."""
    duplicates_by_cohort: dict[str, list[str]]
    """The ids of all deposits of the same patients, by cohort id."""
    study_count: int = 0
    """The number of studies in `summaries`. One whose cohorts were analysed separately has a summary for each."""


class DepositRequest(Request[DepositSummary]):
    """Validate the files of a new deposit, and return its blind summary."""

    kind: Literal["deposit"] = "deposit"
    cohort_id: str
    min_cell_size: int
    spec_document: dict[str, Any] | None = None
    """The cohort spec, if the upload has no cohort.yaml."""

    def list_cohort_ids(self) -> list[str]:
        return [self.cohort_id]

    def parse_response(self, document: object) -> DepositSummary:
        return DepositSummary.model_validate(document)


class ProfileRequest(Request[UploadProfile]):
    """List the columns of an upload that has no cohort.yaml. The response quotes cells, as a rejection does."""

    kind: Literal["profile"] = "profile"
    cohort_id: str
    samples: str = ""
    """The path of the sample table. It is detected if this is empty."""
    sheet: str = ""

    def list_cohort_ids(self) -> list[str]:
        return [self.cohort_id]

    def parse_response(self, document: object) -> UploadProfile:
        return UploadProfile.model_validate(document)


class OutlineResponse(Message):
    outline: PlanOutline


class OutlineRequest(Request[OutlineResponse]):
    """Check a plan against the specs of its cohorts, of which at least one has no data yet. No cohort is read."""

    kind: Literal["outline"] = "outline"
    study: StudySpecs
    cohorts: list[Stored[CohortSpec]]
    """The specs of the validation cohorts, in the plan's order."""

    def list_cohort_ids(self) -> list[str]:
        return []

    def parse_response(self, document: object) -> OutlineResponse:
        return OutlineResponse.model_validate(document)


class PreflightResponse(Message):
    preflight: Preflight
    outline: PlanOutline
    similar_signature_ids: list[str]


class PreflightRequest(Request[PreflightResponse]):
    """Check that a plan can be evaluated and released, without unblinding it."""

    kind: Literal["preflight"] = "preflight"
    study: StudySpecs
    totals: list[Totals]
    """The public totals of each validation cohort."""
    history: History
    min_cell_size: int
    earlier_releases: EarlierReleases
    other_signatures: dict[str, Stored[Signature]]
    """The candidates for the similarity check, by signature id."""

    def list_cohort_ids(self) -> list[str]:
        return [*self.study.list_cohort_ids(), *self.earlier_releases.duplicate_ids]

    def parse_response(self, document: object) -> PreflightResponse:
        return PreflightResponse.model_validate(document)


class OverlapCheckResponse(Message):
    problems: list[Problem]
    """The problems that would now fail the preflight, without row details."""


class OverlapCheckRequest(Request[OverlapCheckResponse]):
    """Repeat the preflight's disclosure checks, after a new release or a change of `min_cell_size`."""

    kind: Literal["overlap-check"] = "overlap-check"
    study: StudySpecs
    min_cell_size: int
    earlier_releases: EarlierReleases

    def list_cohort_ids(self) -> list[str]:
        return [*self.study.list_cohort_ids(), *self.earlier_releases.duplicate_ids]

    def parse_response(self, document: object) -> OverlapCheckResponse:
        return OverlapCheckResponse.model_validate(document)


class SimilarityResponse(Message):
    similar_signature_ids: list[str]


class SimilarityRequest(Request[SimilarityResponse]):
    """Find the signatures whose scores are rank-correlated with those of the study's signature."""

    kind: Literal["similarity"] = "similarity"
    study: StudySpecs
    other_signatures: dict[str, Stored[Signature]]
    """The candidates, by signature id."""

    def list_cohort_ids(self) -> list[str]:
        return self.study.list_cohort_ids()

    def parse_response(self, document: object) -> SimilarityResponse:
        return SimilarityResponse.model_validate(document)


class ReleasedResults(Message):
    results: Results
    """The results after disclosure control."""
    confidential_evidence: dict[str, dict[str, dict[str, Any]]]
    """The part of each finding's evidence that only a cohort's custodians may see, by cohort id and then by rule."""


class MergedResults(ReleasedResults):
    """The results of a study with a site-held cohort, and the releases from which they were merged."""

    results_by_cohort: dict[str, Results]
    signed_answers: dict[str, dict[str, Any]]
    """The message of each site that answered, by cohort id."""


class ConfirmationFailure(Message):
    """Double programming contradicted an estimate. The values are omitted: neither has passed disclosure control."""

    metric_by_hypothesis_id: dict[str, str]


EvaluationResponse = ReleasedResults | ConfirmationFailure


class EvaluationRequest(Request[EvaluationResponse]):
    """Evaluate and audit a locked plan."""

    kind: Literal["evaluation"] = "evaluation"
    study: StudySpecs
    totals: list[Totals]
    """The public totals of each validation cohort."""
    history: History
    min_cell_size: int
    earlier_releases: EarlierReleases
    family_size: int | None = None
    """If the plan is one cohort's part of a study, the largest factor by which that study can adjust a p-value."""

    def list_cohort_ids(self) -> list[str]:
        return [*self.study.list_cohort_ids(), *self.earlier_releases.duplicate_ids]

    def parse_response(self, document: object) -> EvaluationResponse:
        config = ConfigDict(hide_input_in_errors=True)
        return TypeAdapter[EvaluationResponse](EvaluationResponse, config=config).validate_python(document)


class ReproductionResponse(Message):
    differing_sections: list[str]
    """The keys of `stored_results` whose values were not reproduced."""
    software: dict[str, str]
    """The versions that ran the reproduction."""


class ReproductionRequest(Request[ReproductionResponse]):
    """Evaluate a reported study again, and compare the results with the stored ones."""

    kind: Literal["reproduction"] = "reproduction"
    study: StudySpecs
    stored_results: dict[str, Any]
    """The study's results.json, unparsed: parsing would add defaults for newer fields, which must not be compared."""

    def list_cohort_ids(self) -> list[str]:
        return self.study.list_cohort_ids()

    def parse_response(self, document: object) -> ReproductionResponse:
        return ReproductionResponse.model_validate(document)


class ExposureResponse(Message):
    overlaps: dict[int, list[int]]
    """The result of `find_overlapping_releases`, whose indices refer to `EarlierReleases.summaries`."""


class ExposureRequest(Request[ExposureResponse]):
    """Find the stored releases on a cohort whose differences describe fewer than `min_cell_size` patients."""

    kind: Literal["exposure"] = "exposure"
    cohort_id: str
    min_cell_size: int
    earlier_releases: EarlierReleases

    def list_cohort_ids(self) -> list[str]:
        return [self.cohort_id, *self.earlier_releases.duplicate_ids]

    def parse_response(self, document: object) -> ExposureResponse:
        return ExposureResponse.model_validate(document)


StudyRequest = PreflightRequest | OverlapCheckRequest | SimilarityRequest | EvaluationRequest | ReproductionRequest
"""The requests that a site's runner can answer."""

AnyRequest = Annotated[
    DepositRequest
    | ProfileRequest
    | OutlineRequest
    | PreflightRequest
    | OverlapCheckRequest
    | SimilarityRequest
    | EvaluationRequest
    | ReproductionRequest
    | ExposureRequest,
    Discriminator("kind"),
]
"""The closed set of request types. A runner rejects any other `kind`."""
