"""Whether a statement is presented as this study's result, or may be another paper's figure or an assumption."""

import re
from enum import Enum, auto

from audits.core.manuscripts.statements import Statement


class Attribution(Enum):
    THIS_STUDY = auto()
    UNCLEAR = auto()
    ELSEWHERE = auto()


_OTHER_SOURCE_PATTERN = re.compile(
    r"\bet al\b|\b(?:and|&) (?:colleagues|co-?workers)|\bprevious(?:ly)?\b|\b(?:earlier|prior|other|another"
    r"|recent|original)"
    r" (?:\w+ ){0,2}?(?:stud(?:y|ies)|reports?|work|papers?|publications?|series|validations?|cohorts?|authors"
    r"|investigators"
    r"|descriptions?|signatures|trials?)\b|\boriginally\b|\bpublished\b(?! (?:model|coefficient|formula|cut"
    r"|threshold|score))"
    r"|\breported (?:by|in|for|elsewhere)\b(?! (?:Table|Fig))|\bliterature\b|\belsewhere\b|\bdevelopers\b"
    r"|\bsystematic review"
    r"|\b(?:development|derivation|training|discovery) (?:cohort|data|set|sample|study|series|population)|\b(?:at"
    r"|in|during) development"
    r"|\brefs?\.? \d|\binternal(?:ly)? validat|\bcross-validat|\b(?:typically|usually|generally|commonly"
    r"|conventionally|rarely"
    r"|seldom)\b"
    r"|\bassum(?:e[ds]?|ing)\b|\banticipated\b|\bwould\b",
    re.IGNORECASE,
)
_CITATION_PATTERN = re.compile(
    r"\[\d{1,3}(?:[,–-] ?\d{1,3})*\]|(?<![Rχτ⁻I])[¹²³⁴-⁹]|\(\d{1,2}(?:[,–-] ?\d{1,2})*\)\.?$|, (?:19"
    r"|20)\d\d[a-z]?[);]|\((?:19|20)\d\d\)|[a-z)][.,]\d{1,2}(?:[,–-]\d{1,2})*(?: |$)"
)
_THIS_STUDY_PATTERN = re.compile(
    r"\b(?:we|our|ours|here)\b|\b(?:this|the present|the current) (?:external |independent )?(?:study|cohort"
    r"|validation|analysis|trial|series)",
    re.IGNORECASE,
)
_SIGNATURE_PATTERN = re.compile(
    r"\b(?:[Tt]he (?:signature|model|score|classifier|marker|[\w-]+ (?:risk )?group)|[Ii]ts)\b"
)
_PROPER_NOUN_PATTERN = re.compile(
    r"(?<=[a-z,] )(?!(?:C|CI|AUC|AUROC|ROC|HR|OR|Harrell|Uno|Brier|[A-Z]{1,3}S)\b)[A-Z]\w"
)
_MAX_SOURCE_DISTANCE = 250
_EXPLORATORY_PATTERN = re.compile(
    r"\bexploratory\b|\bpost[- ]hoc\b|\bunplanned\b|\bunregistered\b|\bnot (?:been )?(?:pre-?specified|registered"
    r"|planned)"
    r"|\bsensitivity analys",
    re.IGNORECASE,
)


def attribute_statement(statement: Statement) -> Attribution:
    context = statement.context
    label = " ".join(context.labels)
    if statement.is_in_table:
        if _OTHER_SOURCE_PATTERN.search(label) or (
            _CITATION_PATTERN.search(label) and _OTHER_SOURCE_PATTERN.search(context.shared)
        ):
            return Attribution.ELSEWHERE
        return Attribution.UNCLEAR if _OTHER_SOURCE_PATTERN.search(context.shared) else Attribution.THIS_STUDY
    # In `our AUC of 0.7 is close to earlier studies`, the other source follows the comparison.
    subject = re.split(
        r"#.*?\b(?:than|similar|close|compar\w+|consistent|in line|agree\w*|match\w*|below|above)\b", label
    )[0]
    is_own = _THIS_STUDY_PATTERN.search(subject if subject != label else label)
    if statement.section in ("introduction", "methods", "declarations") and not (
        is_own and re.search(r"\b(?:found|observed|obtained)\b", label)
    ):
        return Attribution.ELSEWHERE
    if _OTHER_SOURCE_PATTERN.search(subject if is_own else label):
        return Attribution.UNCLEAR if is_own and statement.section == "results" else Attribution.ELSEWHERE
    if is_own:
        return Attribution.THIS_STUDY
    if statement.section == "results":
        has_other_source = _OTHER_SOURCE_PATTERN.search(context.shared) or _CITATION_PATTERN.search(label)
        return Attribution.UNCLEAR if has_other_source else Attribution.THIS_STUDY
    if _CITATION_PATTERN.search(statement.quote) or _OTHER_SOURCE_PATTERN.search(
        f"{statement.quote} {context.preceding}"
    ):
        return Attribution.ELSEWHERE
    is_about_signature = _SIGNATURE_PATTERN.search(statement.quote) and not _PROPER_NOUN_PATTERN.search(statement.quote)
    if is_about_signature and not _OTHER_SOURCE_PATTERN.search(context.distant[-_MAX_SOURCE_DISTANCE:]):
        return Attribution.THIS_STUDY
    # An abstract's conclusion cites nothing, so its numbers are the study's.
    return Attribution.THIS_STUDY if statement.location.startswith("Abstract") else Attribution.UNCLEAR


def is_called_exploratory(statement: Statement) -> bool:
    context = statement.context
    heading = context.distant.partition(".")[0]
    text = context.shared if statement.is_in_table else f"{statement.quote} {context.preceding} {heading}"
    return statement.role == "exploratory" or (statement.role is None and _EXPLORATORY_PATTERN.search(text) is not None)
