"""The Plan and Disclosures sections: the executed plan, its signature, its amendments and its disclosures."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from audits.core.formatting import format_datetime
from audits.core.report.context import PlanContext, ReportContext
from audits.core.report.document_model import Block, Entry, Fact, Facts, Heading, Listing, Paragraph, Section
from audits.core.report.registration import Amendment, Registration
from registry.core.specs.signature import Signature

_RESULTS_FILE_NAME = "results.json"
_MAX_LISTED_ITEMS = 100
_OMITTED_DEFAULTS = (("significant", False), ("max_missing", 0))
"""(key, value) defaults that are omitted, because they would look like deliberate settings."""
_DISCLOSURE_LABELS = {
    "funding": "Funding",
    "conflicts": "Competing interests",
    "prior_outcome_access": "Prior access to outcomes",
    "assayed_before_plan": "Assayed before the plan",
    "models_tried": "Models tried",
    "preprocessing": "Preprocessing",
    "code": "Code",
    "data": "Data",
}


def build_plan_section(context: ReportContext) -> Section:
    document = context.plan.to_document()
    del document["disclosures"]
    blocks: list[Block] = [
        *(_build_lock_blocks(context, context.registration) if context.registration else ()),
        build_yaml_listing(document),
    ]
    blocks += build_signature_blocks("Signature", context.signature)
    if context.results.comparator:
        blocks += build_signature_blocks("Comparator", context.results.comparator)
    if context.registration:
        blocks += _build_amendment_blocks(context.registration)
    return Section(key="plan", title="The plan", blocks=blocks)


def build_disclosures_section(context: PlanContext) -> Section:
    disclosed_values = dict(context.plan.disclosures)
    value_labels: dict[str | bool | None, str] = {True: "Yes", False: "No", None: "Not stated"}
    facts = [
        Fact(label=label, text=value_labels.get(disclosed_values[key], disclosed_values[key]))
        for key, label in _DISCLOSURE_LABELS.items()
    ]
    introduction = Paragraph(text="These are declared by the investigators. Prespec cannot verify them.")
    return Section(key="disclosures", title="Disclosures", blocks=[introduction, Facts(facts=facts)])


def _build_lock_blocks(context: ReportContext, registration: Registration) -> Iterator[Block]:
    facts = [
        Fact(label="Final version locked", text=format_datetime(registration.last_locked_at)),
        Fact(label="Plan's SHA-256", text=registration.plan_digest),
        Fact(label="Signature's SHA-256", text=registration.signature_digest),
    ]
    digests = zip(context.cohorts, registration.cohort_digests, strict=False)
    yield Facts(facts=[*facts, *(Fact(label=f"SHA-256 of {cohort.name}", text=digest) for cohort, digest in digests)])


def build_signature_blocks(heading: str, signature: Signature, file_name: str = _RESULTS_FILE_NAME) -> Iterator[Block]:
    """Yield `heading` and the listing of `signature`. For a large table, it refers the reader to `file_name`."""
    yield Heading(text=heading)
    if signature.is_declared:
        yield Paragraph(
            text="The score is a laboratory's reported result. It is declared, and Prespec did not recompute it."
        )
    document = {
        key: value for key, value in signature.to_document().items() if key not in ("test_vectors", "reference")
    }
    yield build_yaml_listing(
        document | ({"test_vectors": f"{len(signature.test_vectors)} reproduced"} if signature.test_vectors else {}),
        file_name,
    )


def _build_amendment_blocks(registration: Registration) -> Iterator[Block]:
    yield Heading(text="Amendments")
    if not registration.amendments:
        yield Paragraph(text="None. The plan ran as it was first locked.")
    yield from build_amendment_entries(registration.amendments)


def build_amendment_entries(amendments: Sequence[Amendment]) -> Iterator[Block]:
    for amendment in amendments:
        facts = [
            Fact(label="Locked", text=format_datetime(amendment.locked_at)),
            Fact(label="SHA-256", text=amendment.digest),
        ]
        yield Entry(title=f"Version {amendment.version}", text=amendment.reason, facts=facts)
        if amendment.diff:
            yield Listing(text=amendment.diff)


def build_yaml_listing(document: dict[str, Any], file_name: str = _RESULTS_FILE_NAME) -> Listing:
    text = yaml.dump(
        _abridge_document(document, file_name),
        Dumper=yaml.CSafeDumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=2**30,
    )
    return Listing(text=text.rstrip())


def _abridge_document(value: Any, file_name: str) -> Any:
    """Return `value` without empty fields. A large table or a model is replaced by its size and `file_name`."""
    if isinstance(value, list | dict) and len(value) > _MAX_LISTED_ITEMS:
        return f"({len(value):,} entries, in {file_name})"
    if isinstance(value, dict):
        return {
            key: _abridge_document(child, file_name)
            for key, child in value.items()
            if child not in ([], {}) and (key, child) not in _OMITTED_DEFAULTS
        }
    if isinstance(value, list):
        return [_abridge_document(child, file_name) for child in value]
    if isinstance(value, str) and len(value) > 2000:
        return f"({len(value):,} characters, in {file_name})"
    return value
