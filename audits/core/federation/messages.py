"""The JSON messages between a registry and a site's runner, and the signatures on those that a site sends."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, StringConstraints, model_validator

from audits.core.bundle.file_format import HexProof, ProvenEntry
from audits.core.history import History
from registry.core.base.errors import Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.cohorts.cell_size import MAX_MIN_CELL_SIZE
from registry.core.ledger.checkpoints import NoteError, Signer, VerifierKey, verify_note
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Hex
from registry.core.studies.site_refusals import Refusal

NOTE_HEADER = "prespec site v1"
MAX_BODY_BYTES = 16 * 2**20
UNBLINDING_EVENT = "study-unblinded"

Operation = Literal["poll", "answer"]
TaskKind = Literal["preflight", "overlap-check", "similarity", "evaluation", "reproduction"]
RegistryId = Annotated[str, StringConstraints(pattern=r"^[A-Z]{2}-[0-9A-Z]{5}-[0-9A-Z]{5}$")]
Document = dict[str, Any]


class SiteMessage(FrozenModel):
    """Base class of the messages. Unknown keys are ignored, since the two sides can run different releases."""

    model_config = ConfigDict(hide_input_in_errors=True)


class StudyRecord(SiteMessage):
    """A plan and its signatures in canonical form, with the ledger entries that lock and unblind them."""

    study: RegistryId
    plan: Document
    signature: Document
    comparator: Document | None = None
    entries: Annotated[list[ProvenEntry], Field(max_length=1000)] = []

    def compute_digests(self) -> dict[str, str]:
        """Return the digest of each document, by its role in a lock's ledger entry."""
        documents = {"plan": self.plan, "signature": self.signature, "comparator": self.comparator}
        return {role: compute_digest(document) for role, document in documents.items() if document is not None}


class Task(StudyRecord):
    """A request to run one stage of a study on the site's cohort."""

    id: int
    kind: TaskKind
    min_cell_size: Annotated[int, Field(le=MAX_MIN_CELL_SIZE)] = 1
    """An evaluation applies the larger of this and the site's own minimum."""
    history: History | None = None
    other_signatures: dict[RegistryId, Document] = {}
    refusal: Refusal | None = None
    """The reason that the site last gave for not running the task."""


class Poll(SiteMessage):
    time: AwareDatetime
    version: Annotated[str, StringConstraints(pattern=r"^[!-~]{1,40}$")]
    """The release of Prespec that the site runs."""
    ledger_size: Annotated[int, Field(ge=0, lt=2**53)]
    """The size of the last checkpoint that the site verified."""
    study: RegistryId | None = None
    """A study whose record the custodian wants to review."""


class PollResponse(SiteMessage):
    checkpoint: str
    consistency: HexProof
    """The proof that `checkpoint` extends the ledger of size `Poll.ledger_size`."""
    tasks: list[Task]
    record: StudyRecord | None = None
    """The record of `Poll.study`, if it has requested unblinding of the site's cohort."""


class Answer(SiteMessage):
    """The outcome of a task: a response, the problems that prevent one, or a refusal that leaves the task open."""

    task: Annotated[int, Field(ge=0, lt=2**53)]
    study: RegistryId
    plan: Hex
    """The digest of the plan."""
    checkpoint: str
    """The registry's checkpoint that the site verified before it ran the task."""
    response: Document | None = None
    problems: Annotated[list[Problem], Field(max_length=1000)] = []
    refusal: Refusal | None = None

    @model_validator(mode="after")
    def _require_one_outcome(self) -> Self:
        if (self.response is not None) + bool(self.problems) + (self.refusal is not None) != 1:
            raise ValueError("Exactly one of `response`, `problems` and `refusal` must be set.")
        return self


class SignedMessage(SiteMessage):
    """A `Poll` or an `Answer`, with a signed note that names its cohort, operation and digest."""

    note: Annotated[str, StringConstraints(max_length=2000)]
    document: Document

    @classmethod
    def from_message(cls, message: Poll | Answer, signer: Signer, cohort_id: str) -> Self:
        document = message.model_dump(mode="json")
        header = _format_header(cohort_id, "poll" if isinstance(message, Poll) else "answer")
        return cls(note=signer.sign(f"{header}{compute_digest(document)}\n"), document=document)

    def verify_signature(self, key: VerifierKey, cohort_id: str, operation: Operation) -> None:
        """Raise NoteError unless `key` signed `document` for `operation` on the cohort `cohort_id`."""
        # The signature is checked first, because the digest of a large document is slow to compute.
        text = verify_note(self.note, [key])
        try:
            expected_text = f"{_format_header(cohort_id, operation)}{compute_digest(self.document)}\n"
        except ValueError:
            raise NoteError("The document has no canonical JSON form.") from None
        if text != expected_text:
            raise NoteError("The note is for another cohort, operation or document.")


def _format_header(cohort_id: str, operation: Operation) -> str:
    return f"{NOTE_HEADER}\n{cohort_id}\n{operation}\n"
