"""Application of the allowlist, pseudonyms and authors' decisions to the values that an anonymous link shows."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q

from audits.core.anonymization import allowlist, pseudonyms
from audits.core.anonymization.detection import Detection, Detector
from audits.core.anonymization.generic_words import is_generic
from audits.core.anonymization.redaction import compute_passage_id, redact_spans
from audits.core.anonymization.text_review import (
    PENDING_APPROVAL_TEXT,
    Decisions,
    Label,
    Passage,
    Suggestion,
    TextReview,
)
from audits.core.results import Results
from audits.models import AnonymousText, Comment
from audits.queries import published_results
from registry import permissions
from registry.core.specs.signature import Signature
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.models import Cohort, Plan, Provenance, Study, User
from registry.models.study import Author
from registry.queries import related_studies

T = TypeVar("T")
_REGISTRY_ID_PREFIXES = ("Signature", "Deposit", "Study")


class Anonymizer:
    """The anonymiser of a locked study's values. `draft` holds unsaved decisions, for a preview."""

    def __init__(self, study: Study, draft: Decisions | None = None) -> None:
        if study.state == StudyState.DRAFT:
            raise ConflictError(f"A draft cannot be reviewed. Lock the plan of {study.pk} first.")
        self._study = study
        row = AnonymousText.objects.filter(study=study).first()
        stored_decisions = Decisions(passages=row.passages, labels=row.labels) if row else Decisions()
        self.decisions = stored_decisions.merge(draft or Decisions())

    def anonymize(self, value: T) -> T:
        """Return a copy of `value` with only allowed fields, approved passages and pseudonyms, and with no dates."""
        return self._mapper.copy_value(value)

    def anonymize_passage(self, text: str) -> str:
        return self._get_shown_passage(text) or (text and PENDING_APPROVAL_TEXT)

    def anonymize_answer(self, text: str) -> str:
        return self._get_shown_answer(text) or (text and PENDING_APPROVAL_TEXT)

    def redact_detections(self, text: str) -> str:
        return redact_spans(text, ((start, end) for start, end, _ in self._detector.find_identifiers(text)))

    def build_text_review(self) -> TextReview:
        passages: dict[str, Passage] = {}
        for passage in self._iter_passages():
            passages.setdefault(passage.id, passage)
        labels = [
            Label(
                label=label,
                pseudonym=pseudonym,
                suggested=bool(self._detector.find_identifiers(label)),
                hidden=self.decisions.labels.get(label),
            )
            for label, pseudonym in self._label_pseudonyms.items()
        ]
        return TextReview(passages=list(passages.values()), labels=labels, pseudonyms=self._provenance_pseudonyms)

    @cached_property
    def stored_results(self) -> Results | None:
        return published_results.load_results(self._study) if self._study.state == StudyState.REPORTED else None

    def _get_shown_passage(self, text: str) -> str | None:
        return self.decisions.passages.get(compute_passage_id(text))

    def _get_shown_answer(self, text: str) -> str | None:
        """Return the authors' answer `text` as the reviewer sees it, or None if it is withheld until approval."""
        return self.decisions.passages.get(compute_passage_id(text)) or (
            None if self._detector.find_identifiers(text) else text
        )

    def _iter_passages(self) -> Iterator[Passage]:
        public_texts = self._list_searchable_texts()
        for caption, text in self._iter_captioned_texts():
            detections = self._detector.find_identifiers(text)
            if text in public_texts:
                detections = [Detection(0, len(text), "found by a search of the public registry")]
            yield _build_passage(caption, text, detections, self._get_shown_passage(text))
        comments = Comment.objects.filter(review__study=self._study, review__anonymous=True, review__sign_off=None)
        for label, text in comments.exclude(answer="").values_list("review__label", "answer"):
            yield _build_passage(
                f"Answer to {label}", text, self._detector.find_identifiers(text), self._get_shown_answer(text)
            )

    def _iter_captioned_texts(self) -> Iterator[tuple[str, str]]:
        for plan in reversed(self._plans):
            suffix = "" if plan is self._plans[-1] else f" in version {plan.version}"
            for record in (plan.spec, plan.spec.disclosures):
                yield from ((caption + suffix, text) for caption, text in allowlist.iter_passages(record))
            if plan.reason:
                yield f"Reason for version {plan.version}", plan.reason
        for role, signature in self._signatures.items():
            yield from ((f"{role}: {caption.lower()}", text) for caption, text in allowlist.iter_passages(signature))

    def _list_searchable_texts(self) -> list[str]:
        study = self._study
        public_signatures = permissions.get_readable_signatures(AnonymousUser()).filter(name=study.signature.name)
        titles = [] if study.is_embargoed else [plan.spec.title for plan in self._plans]
        return [*titles, *public_signatures.values_list("name", flat=True)[:1]]

    @cached_property
    def _mapper(self) -> allowlist.FieldMapper:
        hidden_labels = {
            label: name for label, name in self._label_pseudonyms.items() if self.decisions.labels.get(label, True)
        }
        # A finding quotes the comparator's name.
        comparator = self._signatures.get("Comparator")
        comparator_names = {comparator.name: self.anonymize_passage(comparator.name)} if comparator else {}
        substitute_labels = pseudonyms.Substituter(
            comparator_names | hidden_labels | self._identifier_pseudonyms
        ).substitute_labels
        return allowlist.FieldMapper(
            map_passage=self.anonymize_passage, map_text=substitute_labels, map_formula=substitute_labels
        )

    @cached_property
    def _identifier_pseudonyms(self) -> dict[str, str]:
        return pseudonyms.assign_pseudonyms(self._iter_identifiers())

    @cached_property
    def _provenance_pseudonyms(self) -> dict[str, str]:
        pairs = self._identifier_pseudonyms.items()
        return {label: pseudonym for label, pseudonym in pairs if not pseudonym.startswith(_REGISTRY_ID_PREFIXES)}

    def _iter_identifiers(self) -> Iterator[pseudonyms.Identifier]:
        yield from (
            ("Study", pk) for pk in related_studies.get_related_studies(self._study).values_list("pk", flat=True)
        )
        for plan in self._plans:
            yield from pseudonyms.iter_plan_identifiers(plan.spec)
        if self.stored_results:
            yield from pseudonyms.iter_result_identifiers(self.stored_results)
        for cohort in self._cohorts:
            yield from pseudonyms.iter_cohort_identifiers(cohort.spec)
        for signature in self._signatures.values():
            yield from pseudonyms.iter_signature_identifiers(signature)
        levels = Provenance.objects.filter(cohort__in=self._cohorts).values_list("role", "label")
        yield from ((pseudonyms.get_provenance_prefix(role), label) for role, label in levels)

    @cached_property
    def _label_pseudonyms(self) -> dict[str, str]:
        sources: list[object] = [*(plan.spec for plan in self._plans), *self._signatures.values()]
        sources += [(cohort.spec, cohort.categories) for cohort in self._cohorts]
        if results := self.stored_results:
            sources += [results.characteristics, list({estimate.where: None for estimate in results.estimates})]
        labels = (
            label
            for label in allowlist.list_labels(sources)
            # `young_score` is generic, unless a member is named Young.
            if label not in self._identifier_pseudonyms
            and (not is_generic(label) or self._detector.find_identifiers(label))
        )
        return pseudonyms.assign_pseudonyms(("Label", label) for label in labels)

    @cached_property
    def _detector(self) -> Detector:
        team = self._study.team
        custodians = User.objects.filter(Q(cohorts__in=self._cohorts) | Q(deposits__in=self._cohorts))
        users = [*permissions.get_current_and_former_members(team), *custodians.distinct()]
        named_persons: list[User | Author] = [*users, *self._study.list_authors()]
        names = [name for person in named_persons for name in (person.name, person.institution)]
        return Detector([team.name, *names, *self._provenance_pseudonyms])

    @cached_property
    def _plans(self) -> list[Plan]:
        return list(self._study.plans.filter(version__isnull=False).order_by("version"))

    @cached_property
    def _signatures(self) -> dict[str, Signature]:
        plan = self._plans[-1]
        rows = {"Signature": plan.signature, "Comparator": plan.comparator}
        return {role: row.spec for role, row in rows.items() if row}

    @cached_property
    def _cohorts(self) -> list[Cohort]:
        return list(Cohort.objects.filter(uses__plan__in=self._plans).distinct().order_by("deposited_at"))


def _build_passage(caption: str, text: str, detections: list[Detection], shown_text: str | None) -> Passage:
    return Passage(
        id=compute_passage_id(text),
        caption=caption,
        original=text,
        suggestions=[Suggestion(text=text[start:end], reason=reason) for start, end, reason in detections],
        suggested=redact_spans(text, ((start, end) for start, end, _ in detections)),
        shown=shown_text,
    )
