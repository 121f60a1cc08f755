"""Extraction of every statement and declaration in a document."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from audits.core.manuscripts.document import CAPTION_PATTERN, Block, Document, Heading, Paragraph, Table
from audits.core.manuscripts.extraction.assertions import extract_counts, extract_hypothesis_statements
from audits.core.manuscripts.extraction.numbers import normalize_text
from audits.core.manuscripts.extraction.prose import extract_estimates, split_sentences
from audits.core.manuscripts.extraction.sections import SectionTracker
from audits.core.manuscripts.extraction.table_layout import analyse_layout
from audits.core.manuscripts.extraction.tables import TableExtractor
from audits.core.manuscripts.statements import Context, Extraction, Statement
from registry.core.base.errors import InputError, Problem
from registry.core.base.ids import list_ids

MAX_STATEMENTS = 5000

_MAX_SENTENCE_LENGTH = 2000
_MAX_DISTANT_LENGTH = 500
_ANAPHORA_PATTERN = re.compile(
    r"\b(?:its|their|them|corresponding|the (?:same|latter|former)|(?:this|that|these|those) (?:sub)?(?:group|arm"
    r"|model|patient"
    r"|women|men|site|centre|cohort)s?)\b",
    re.IGNORECASE,
)
_POST_HOC_PATTERN = re.compile(
    r"\b(?:this|the|our) (?:study|validation|evaluation) (?:is|was) (?:an? |registered as )?post[- ]hoc"
    r"|\bthis post[- ]hoc (?:study|validation|evaluation)",
    re.IGNORECASE,
)
_OWN_REGISTRATION_PATTERN = re.compile(r"regist|locked", re.IGNORECASE)
_OTHER_STUDY_PATTERN = re.compile(r"earlier|previous|other|prior|first", re.IGNORECASE)


def extract_statements(document: Document) -> Extraction:
    blocks = [_map_text(block, normalize_text) for block in document.blocks]
    text = "\n".join(text for block in blocks for text in _iter_text(block))
    if not text.strip():
        raise InputError(Problem("empty-document", "The file has no text.", "Send a document that is not only images."))
    if len(re.findall(r"(?<![\d.,])(?:0,\d|\d+,\d\d?(?![\d,]))", text)) > len(re.findall(r"\d[.·]\d", text)):
        blocks = [_map_text(block, lambda text: re.sub(r"(?<=\d),(?=\d)", ".", text)) for block in blocks]
    is_claims_table = sum(isinstance(block, Paragraph) for block in blocks) <= 2 and isinstance(blocks[0], Table)
    statements = list(_iter_statements(blocks, is_claims_table))
    if len(statements) > MAX_STATEMENTS:
        message = f"The file has {len(statements):,} numbers to check, and the limit is {MAX_STATEMENTS:,}."
        raise InputError(Problem("too-large", message, "Send the manuscript without its supplements."))
    sentences = [sentence for line in text.split("\n") for sentence in split_sentences(line)]
    study_ids = list(dict.fromkeys(list_ids(f"{text} {document.other_text}", "PS")))
    return Extraction(
        statements=statements,
        study=_find_own_id(study_ids, sentences),
        study_ids=study_ids,
        is_claims_table=is_claims_table,
        is_post_hoc=_POST_HOC_PATTERN.search(text) is not None,
        finding_names=[
            name
            for sentence in sentences
            if "audit" in sentence
            for name in re.findall(r"\(([a-z]{2,30}(?:-[a-z]{2,30}){0,4})[,)]", sentence)
        ],
    )


def _map_text(block: Block, convert: Callable[[str], str]) -> Block:
    if isinstance(block, Table):
        rows = [list(map(convert, row)) for row in block.rows]
        return replace(block, rows=rows, caption=convert(block.caption), notes=list(map(convert, block.notes)))
    return replace(block, text=convert(block.text))


def _iter_text(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        yield from (block.caption, *(" | ".join(row) for row in block.rows))
    else:
        yield block.text


def _find_own_id(study_ids: list[str], sentences: list[str]) -> str | None:
    """Return the only one of `study_ids`, or else the one that `sentences` most often give as a registration."""
    if len(study_ids) == 1:
        return study_ids[0]
    counts = Counter(
        study_id
        for sentence in sentences
        if _OWN_REGISTRATION_PATTERN.search(sentence) and not _OTHER_STUDY_PATTERN.search(sentence)
        for study_id in list_ids(sentence, "PS")
    ).most_common(2)
    return counts[0][0] if len(counts) == 1 or (counts and counts[0][1] > counts[1][1]) else None


def _iter_statements(blocks: list[Block], is_claims_table: bool) -> Iterator[Statement]:
    tracker, table_count = SectionTracker(), 0
    for block in blocks:
        if isinstance(block, Heading):
            tracker.enter_heading(block)
        elif isinstance(block, Paragraph):
            yield from _extract_paragraph(block, tracker)
        else:
            table_count += 1
            layout = analyse_layout(block)
            caption = CAPTION_PATTERN.match(" ".join([block.caption, *layout.titles]).strip())
            name = (
                caption["label"].capitalize()
                if caption
                else "Table"
                if is_claims_table
                else f"Untitled table {table_count}"
            )
            yield from _extract_paragraph(Paragraph(block.caption, block.page), SectionTracker(title=name))
            yield from TableExtractor(block, layout, name, is_claims_table).extract_statements()
            for text in layout.header_texts:
                yield from extract_counts(text, location=f"{name}, header", section="results", is_in_table=True)
            # Running text can be misread as a table, and a cell can hold sentences.
            for text in (" ".join(dict.fromkeys(row)) for row in block.rows if any(map(_is_sentence, row))):
                yield from _extract_paragraph(Paragraph(text, block.page), replace(tracker, title=name))


def _is_sentence(text: str) -> bool:
    return len(text.split()) > 8 and re.search(r"\b(?:was|were)\b", text) is not None


def _extract_paragraph(paragraph: Paragraph, tracker: SectionTracker) -> Iterator[Statement]:
    caption = CAPTION_PATTERN.match(paragraph.text)
    tracker.paragraph_count += not caption
    previous_sentence, previous_metric, earlier_text = "", None, ""
    has_previous_estimates = False
    for whole_sentence in split_sentences(paragraph.text):
        tracker.enter_sentence(whole_sentence)
        if tracker.kind == "references" and not caption and not re.search(r"\bCI\b|\b(?:was|were)\b", whole_sentence):
            continue
        location = f"{caption['label'].capitalize()}, caption" if caption else tracker.format_location()
        fields: dict[str, Any] = {
            "location": f"{location} (page {paragraph.page})" if paragraph.page else location,
            "section": "results" if caption else tracker.kind,
        }
        for start in range(0, len(whole_sentence), _MAX_SENTENCE_LENGTH):
            sentence = whole_sentence[start : start + _MAX_SENTENCE_LENGTH]
            is_continuation = not has_previous_estimates or _ANAPHORA_PATTERN.search(sentence)
            context = Context(
                preceding=previous_sentence if is_continuation else "",
                distant=f"{tracker.subheading}. {earlier_text[-_MAX_DISTANT_LENGTH:]}",
            )
            statements = extract_estimates(sentence, previous_metric, context, **fields)
            metrics = [
                statement.metric for statement in statements if statement.kind == "estimate" and statement.estimate
            ]
            statements += [
                *extract_counts(sentence, **fields),
                *extract_hypothesis_statements(sentence, previous_sentence, **fields),
            ]
            yield from statements
            previous_sentence, previous_metric = sentence, next(filter(None, reversed(metrics)), None)
            has_previous_estimates, earlier_text = bool(metrics), f"{earlier_text} {sentence}"
