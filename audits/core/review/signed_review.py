"""The schema of a signed review, and the referee report built from it."""

from datetime import UTC, datetime

from pydantic import SerializerFunctionWrapHandler, model_serializer

from audits.core.report import document_model
from registry.core.base.frozen_model import FrozenModel

MAX_TEXT_LENGTH = 10_000
STUDY_TOPIC = "study"
"""The topic of a comment on the study as a whole."""
_TONES: dict[str, document_model.Tone] = {
    "confirmed": "bad",
    "dismissed": "good",
    "adequate": "good",
    "inadequate": "bad",
    "unclear": "warn",
    "sound": "good",
    "qualified": "warn",
    "unsound": "bad",
}


class CommentThread(FrozenModel):
    id: int
    topic: str
    title: str
    finding: str
    """The audit's finding, if the topic is one. A review never modifies it."""
    text: str
    written_at: datetime
    answer: str
    disposition: str
    """`confirmed`, `dismissed`, or empty while it is open."""
    reason: str


class RatedItem(FrozenModel):
    """A checklist item that the reviewer rates."""

    item: str
    title: str
    rating: str
    """Empty until it is rated."""
    note: str


class Conclusion(FrozenModel):
    recommendation: str
    summary: str
    reviewer: str
    """The name that the reviewer gave, if any. Prespec does not verify it."""


class Signer(FrozenModel):
    """The account that signed. Its email address was verified, and it had never been on the study's team."""

    email: str
    """Empty unless the reviewer chose to disclose it."""


class ReviewRecord(FrozenModel):
    review: str
    study: str
    """The study's id or, in an anonymous review, the review's."""
    title: str
    anonymous: bool
    comments: list[CommentThread]
    items: list[RatedItem]
    reproductions: list[str]
    """The result of each reproduction of the study, whoever requested it."""
    reproduction_explanations: list[str] = []
    """For each reproduction whose result is `different`, its explanation. Absent if there is none."""
    conclusion: Conclusion | None = None
    signer: Signer | None = None
    """Absent until the sign-off, and in a review that was signed when that needed no account."""

    @model_serializer(mode="wrap")
    def _omit_unset_additions(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def] # noqa: ANN202
        # Writing these defaults would change the digest of a review that was signed before the fields existed.
        added_fields = ("signer", "reproduction_explanations")
        return {key: value for key, value in serialize(self).items() if value or key not in added_fields}

    def describe_identity(self) -> str:
        if self.signer is None:
            return "Not verified. It was signed before sign-off needed an account, so an author could have signed it."
        account = self.signer.email or "an account with a confirmed email address"
        return f"Verified: signed by {account}, which had never been on the study's team."


class SignOffEntry(FrozenModel):
    """The ledger entry of a sign-off. `digest` is of the review's RFC 8785 form, and the entry stores it salted."""

    identity_verified: bool
    """False for a review that was signed when that needed no account."""
    index: int | None = None
    """Null through an anonymous link, like `time`, `digest` and `salt`."""
    time: datetime | None = None
    digest: str | None = None
    salt: str | None = None


def get_tone(label: str) -> document_model.Tone:
    return _TONES.get(label, "muted")


def list_items_to_rate(report: document_model.Report) -> dict[str, str]:
    """Return the checklist items of `report` that need a reviewer's rating, as descriptions by key."""
    tables = (
        block for section in report.sections for block in section.blocks if isinstance(block, document_model.Table)
    )
    return {
        row.key: f"{table.title} {row.cells[0].text}: {row.cells[1].text}. {row.cells[-1].note}".strip()
        for table in tables
        for row in table.rows
        if row.key.startswith("checklist.")
        and any(cell.badge and cell.badge.text.lower() == "for the reviewer" for cell in row.cells)
    }


def list_steps_before_sign_off(record: ReviewRecord) -> list[str]:
    """Return what the reviewer must do before `record` can be signed, as imperative phrases."""
    steps = []
    if undecided_count := sum(not thread.disposition for thread in record.comments):
        steps.append(f"confirm or dismiss every comment ({undecided_count} left)")
    if unrated_count := sum(not item.rating for item in record.items):
        steps.append(f"rate every item ({unrated_count} left)")
    if "pending" in record.reproductions:
        steps.append("wait for the result of the running reproduction")
    return steps


def build_referee_report(
    record: ReviewRecord, sign_off_entry: SignOffEntry | None, reproduction_update: str = ""
) -> document_model.Report:
    """Build the report of `record`. `reproduction_update` describes reproductions that finished after the sign-off.

    `sign_off_entry` is the review's ledger entry, or None if it is unsigned.
    """
    conclusion_blocks = _build_conclusion_blocks(record, sign_off_entry)
    if reproduction_update:
        conclusion_blocks.append(document_model.Paragraph(text=reproduction_update))
    comments: list[document_model.Block] = [_build_thread_entry(thread) for thread in record.comments]
    columns = [
        document_model.Column(title="Item", width=3),
        document_model.Column(title="Rating"),
        document_model.Column(title="Note", width=2),
    ]
    ratings_table = document_model.Table(columns=columns, rows=[_build_item_row(item) for item in record.items])
    return document_model.Report(
        kind="Referee report",
        title=record.title,
        reference=f"Review {record.review}" if record.anonymous else f"{record.study}, review {record.review}",
        warnings=[] if sign_off_entry else ["A draft: the review has not been signed."],
        sections=[
            document_model.Section(key="conclusion", title="Conclusion", blocks=conclusion_blocks),
            document_model.Section(
                key="comments", title="Comments", blocks=comments or [document_model.Paragraph(text="None.")]
            ),
            document_model.Section(key="judgements", title="Items rated by the reviewer", blocks=[ratings_table]),
        ],
    )


def _build_conclusion_blocks(record: ReviewRecord, sign_off_entry: SignOffEntry | None) -> list[document_model.Block]:
    facts = {
        "Authors": "Hidden from the reviewer" if record.anonymous else "Known to the reviewer",
        "Reproductions": ", ".join(record.reproductions) or "None requested",
        "What differed": " ".join(record.reproduction_explanations),
    }
    if not (record.conclusion and sign_off_entry):
        return [document_model.Facts(facts=_build_facts(facts))]
    facts |= {
        "Reviewer": f"{record.conclusion.reviewer} (as typed)" if record.conclusion.reviewer else "Not named",
        "Identity": record.describe_identity(),
        "Signed": f"{sign_off_entry.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC, ledger entry {sign_off_entry.index}"
        if sign_off_entry.time
        else "In the ledger. The entry is withheld from this anonymous view.",
        "Digest": sign_off_entry.digest or "",
        "Salt": sign_off_entry.salt or "",
    }
    caveat = "The ledger shows that this review was signed through its link. It does not show by whom."
    return [
        document_model.Entry(
            title="Recommendation", badge=_build_badge(record.conclusion.recommendation), text=record.conclusion.summary
        ),
        document_model.Facts(facts=_build_facts(facts)),
        document_model.Paragraph(text=caveat, small=True),
    ]


def _build_thread_entry(thread: CommentThread) -> document_model.Entry:
    facts = {
        "Audit finding": thread.finding,
        "The reviewer": thread.text,
        "The authors": thread.answer or "No answer.",
        "Reason": thread.reason,
    }
    return document_model.Entry(
        title=thread.title, badge=_build_badge(thread.disposition or "open"), facts=_build_facts(facts)
    )


def _build_item_row(item: RatedItem) -> document_model.Row:
    rating = document_model.Cell(badge=_build_badge(item.rating or "not rated"))
    return document_model.Row(cells=[document_model.Cell(text=item.title), rating, document_model.Cell(text=item.note)])


def _build_badge(label: str) -> document_model.Badge:
    return document_model.Badge(text=label, tone=get_tone(label))


def _build_facts(facts: dict[str, str]) -> list[document_model.Fact]:
    return [document_model.Fact(label=label, text=text) for label, text in facts.items() if text]
