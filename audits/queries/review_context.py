"""The data that a review link can access. For an anonymous link, each value passes through an `Anonymizer`."""

from functools import cached_property
from typing import TypeVar

from django.conf import settings
from django.db.models import F
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.urls import reverse

from audits.core.anonymization import allowlist
from audits.core.anonymization.text_review import Decisions
from audits.core.bundle import file_format
from audits.core.report.build import build_report
from audits.core.report.document_model import Report
from audits.core.report.registration import Registration
from audits.core.results import Results
from audits.core.review.signed_review import (
    STUDY_TOPIC,
    CommentThread,
    RatedItem,
    ReviewRecord,
    SignOffEntry,
    build_referee_report,
    list_items_to_rate,
)
from audits.core.review.summary import Overview, Version
from audits.models import Review
from audits.queries import bundles, published_results, study_timeline
from audits.queries.anonymizer import Anonymizer
from registry.core.studies.lifecycle import StudyState
from registry.core.studies.plan_diff import format_plan_diff
from registry.models import User
from registry.queries import objects

T = TypeVar("T")


class EndedLinkError(Http404):
    """The review link has expired or was revoked. The message contains no data of the study, and no date."""


def find_review(link: str) -> Review | None:
    """Return the open review for `link`, a token or a URL, or None if there is none."""
    try:
        return get_review_or_404(link.partition("#")[0].partition("?")[0].rstrip("/").rpartition("/")[2])
    except Http404:
        return None


def build_review_url(token: str) -> str:
    return settings.SITE_URL + reverse("review", args=[token])


def get_review_or_404(token: str) -> Review:
    """Return the open review for `token`. Raise EndedLinkError if it has ended, and Http404 if there is none."""
    reviews = Review.objects.filter(token_digest=Review.hash_token(token))
    review = reviews.filter(study__team__members=F("created_by")).select_related("study", "sign_off").first()
    if review and review.is_open:
        return review
    if review and review.revoked_at is None:
        raise EndedLinkError("This review link has expired.")
    if reviews.exists():
        raise EndedLinkError("This review link was revoked.")
    raise Http404


def get_team_review(user: User, study: str, pk: str) -> Review:
    """Return review `pk` of `study`, or raise unless `user` is a member of the study's team."""
    return get_object_or_404(Review, study=objects.get_team_study(user, study), pk=pk.upper())


class ReviewContext:
    """The data of one review. `draft` holds the authors' unsaved anonymisation decisions, for a preview."""

    def __init__(self, review: Review, draft: Decisions | None = None) -> None:
        self.review = review
        self.study = review.study
        self.is_reported = self.study.state == StudyState.REPORTED
        self._anonymizer = Anonymizer(self.study, draft) if review.anonymous else None

    def build_overview(self) -> Overview:
        study, review = self.study, self.review
        expires_at = review.expires_at
        if review.anonymous:
            # The time of day is that of the link's creation, which can be close to a public ledger entry's.
            expires_at = expires_at.replace(hour=0, minute=0, second=0, microsecond=0)
        return Overview(
            study=review.reference,
            title=self.title,
            state=study.state,
            post_hoc=study.post_hoc,
            anonymous=review.anonymous,
            authors=[] if review.anonymous else [author.name for author in study.list_authors()],
            embargo_until=study.embargo_until if study.is_embargoed and not review.anonymous else None,
            expires_at=expires_at,
            timeline=self.redact_for_link(study_timeline.build_timeline(study)),
            versions=self._versions,
            attempts=self.redact_for_link(study_timeline.list_related_attempts(study)),
            topics=self.topics,
            review=self.build_record(),
            signed=self._build_sign_off_entry(),
        )

    @cached_property
    def title(self) -> str:
        return self._redact_passage(self.study.title)

    @cached_property
    def results(self) -> Results:
        self.require_reported()
        stored_results = self._anonymizer.stored_results if self._anonymizer else None
        return self.redact_for_link(stored_results or published_results.load_results(self.study))

    @cached_property
    def report(self) -> Report:
        return build_report(self.results, self._build_registration())

    @cached_property
    def topics(self) -> dict[str, str]:
        return {STUDY_TOPIC: "The study as a whole"} | self.report.list_anchors() if self.is_reported else {}

    @cached_property
    def items(self) -> dict[str, str]:
        return list_items_to_rate(self.report) if self.is_reported else {}

    def load_report(self) -> None:
        """Build and cache the report, so that the caller need not do so while it holds the ledger lock."""
        _ = self.items

    def dump_results_json(self) -> bytes:
        if not self.review.anonymous:
            return self.results.model_dump_json().encode()
        # pydantic would warn of each withheld time, which is None in a required field.
        return self.results.model_dump_json(include=set(allowlist.PUBLISHED_RESULT_FIELDS), warnings=False).encode()

    def render_report_pdf(self) -> bytes:
        self.require_reported()
        return _render_pdf(self.report) if self.review.anonymous else published_results.get_report_pdf(self.study)

    def render_referee_pdf(self) -> bytes:
        record, entry = self.build_record(), self._build_sign_off_entry()
        return _render_pdf(build_referee_report(record, entry, self.describe_reproduction_update()))

    def describe_reproduction_update(self) -> str:
        """Return the current results of the reproductions if the signed review has other results, and otherwise ""."""
        if not self.review.is_signed:
            return ""
        reproductions = list(self.study.reproductions.all())
        answers = [reproduction.answer for reproduction in reproductions]
        if answers == self.review.sign_off.record.reproductions:
            return ""
        summary = f"The reproductions have changed since the sign-off. Their results are now: {', '.join(answers)}."
        return " ".join(filter(None, [summary, *(reproduction.explanation for reproduction in reproductions)]))

    def build_bundle(self, since: int | None = None) -> bytes:
        if not self.review.anonymous:
            return bundles.build_bundle(self.study, since=since)
        attachments = {}
        if self.is_reported:
            attachments = {
                file_format.REPORT_FILE_NAME: self.render_report_pdf(),
                file_format.ANONYMOUS_RESULTS_FILE_NAME: self.dump_results_json(),
            }
        return bundles.build_anonymous_bundle(self.review, attachments)

    def build_record(self) -> ReviewRecord:
        if self.review.is_signed:
            record = self.review.sign_off.record
            if self._anonymizer and record.signer is None:
                return self._anonymize_legacy_record(record, self._anonymizer)
            return record
        rating_by_item = {
            item: rating_and_note
            for item, *rating_and_note in self.review.judgements.values_list("item", "rating", "note")
        }
        reproductions = list(self.study.reproductions.all())
        return ReviewRecord(
            review=self.review.pk,
            study=self.review.reference,
            title=self.title,
            anonymous=self.review.anonymous,
            comments=self._build_threads(),
            items=[
                RatedItem(item=item, title=title, rating=rating, note=note)
                for item, title in self.items.items()
                for rating, note in [rating_by_item.get(item, ("", ""))]
            ],
            reproductions=[reproduction.answer for reproduction in reproductions],
            reproduction_explanations=[
                reproduction.explanation for reproduction in reproductions if reproduction.explanation
            ],
        )

    def get_shown_answers(self) -> dict[int, str]:
        """Return the authors' answers as the reviewer sees them, by comment id."""
        threads = self.build_record().comments if self.review.is_signed else self._build_threads()
        return {thread.id: thread.answer for thread in threads}

    def _anonymize_legacy_record(self, record: ReviewRecord, anonymizer: Anonymizer) -> ReviewRecord:
        """Return a copy of the legacy `record`, with its answers redacted by `anonymizer` and its titles replaced.

        A legacy record was signed when anonymous links showed the study's id, dates and unapproved text.
        """
        comments = [
            thread.model_copy(
                update={
                    "title": self.topics.get(thread.topic, thread.title),
                    "finding": self.finding_summaries.get(thread.topic, ""),
                    "answer": anonymizer.redact_detections(thread.answer),
                }
            )
            for thread in record.comments
        ]
        items = [item.model_copy(update={"title": self.items.get(item.item, item.item)}) for item in record.items]
        changes = {"study": self.review.reference, "title": self.title, "comments": comments, "items": items}
        return record.model_copy(update=changes)

    @cached_property
    def finding_summaries(self) -> dict[str, str]:
        findings = self.results.findings if self.is_reported else []
        return {
            f"finding.{finding.rule}": f"{finding.severity or finding.status}: {finding.summary}"
            for finding in findings
        }

    def _build_threads(self) -> list[CommentThread]:
        # The reviewer's text is not redacted, since a redaction would confirm a guessed name.
        verbatim_fields = ("id", "topic", "title", "text", "written_at", "disposition", "reason")
        return [
            CommentThread(
                **{name: getattr(comment, name) for name in verbatim_fields},
                finding=self.finding_summaries.get(comment.topic, ""),
                answer=self._anonymizer.anonymize_answer(comment.answer) if self._anonymizer else comment.answer,
            )
            for comment in self.review.comments.all()
        ]

    def _build_sign_off_entry(self) -> SignOffEntry | None:
        if not self.review.is_signed:
            return None
        signed_record = self.review.sign_off.signed
        return (
            SignOffEntry(identity_verified=signed_record.identity_verified) if self.review.anonymous else signed_record
        )

    def _build_registration(self) -> Registration:
        registration = self.redact_for_link(published_results.build_registration(self.study))
        url = "" if self.review.anonymous else registration.url
        diffs = {version.version: version.diff for version in self._versions}
        amendments = [
            amendment.model_copy(update={"diff": diffs[amendment.version]}) for amendment in registration.amendments
        ]
        return registration.model_copy(update={"amendments": amendments, "url": url})

    @cached_property
    def _versions(self) -> list[Version]:
        versions: list[Version] = []
        for plan in self.study.plans.filter(version__isnull=False).order_by("version"):
            assert plan.version
            document = self.redact_for_link(plan.spec).to_document()
            versions.append(
                Version(
                    version=plan.version,
                    locked_at=self.redact_for_link(plan.locked_at),
                    plan=document,
                    reason=self._redact_passage(plan.reason),
                    diff=format_plan_diff(versions[-1].plan, document) if versions else "",
                )
            )
        return versions

    def require_reported(self) -> None:
        if not self.is_reported:
            raise Http404

    def redact_for_link(self, value: T) -> T:
        """Return `value` anonymised if the link is anonymous, and otherwise unchanged."""
        return self._anonymizer.anonymize(value) if self._anonymizer else value

    def _redact_passage(self, text: str) -> str:
        return self._anonymizer.anonymize_passage(text) if self._anonymizer else text


def _render_pdf(report: Report) -> bytes:
    from audits.core.report.pdf import render_pdf  # reportlab is slow to import, and few requests need it.

    return render_pdf(report)
