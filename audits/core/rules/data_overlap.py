"""Overlap between the development and validation data, in sources and in patients."""

import re
from collections.abc import Iterable

from audits.core.rules.context import RuleContext
from evaluations.core.diagnostics.schemas import Comparison, Overlap, Reuse

MISSING_DEVELOPMENT_COHORT_ADVICE = (
    "Have the signature name its development cohort (`development.cohort` in signature.yaml)."
)
ACCESSION_PATTERN = re.compile(
    r"\b(?:GSE ?\d+|NCT ?\d{8}|ISRCTN ?\d{8}|E-[A-Z]{4}-\d+|PXD\d+|phs\d+|EGA[SD]\d+)", re.IGNORECASE
)


def index_by_normalized_name(names: Iterable[str]) -> dict[str, str]:
    """Return `names` keyed by their case-folded alphanumeric characters, so that `GBSG-2` and `gbsg 2` share a key."""
    return {re.sub(r"[\W_]", "", name).casefold(): name for name in names}


def _index_sources(names: Iterable[str]) -> dict[str, str]:
    """Index `names` by normalised name. One that contains accessions, as `Wang 2005 (GEO GSE2034)` does, is replaced by
    them.
    """
    return index_by_normalized_name(source for name in names for source in ACCESSION_PATTERN.findall(name) or [name])


def get_development_sources(context: RuleContext) -> dict[str, str]:
    cohort_sources = context.development_cohort.sources if context.development_cohort else ()
    return _index_sources([*context.development.sources, *cohort_sources])


def find_shared_sources(context: RuleContext, *, trials_only: bool = False) -> list[str]:
    cohorts = [cohort for cohort in context.cohorts if cohort.treatment or not trials_only]
    validation_sources = _index_sources(source for cohort in cohorts for source in cohort.sources)
    return [validation_sources[key] for key in get_development_sources(context) if key in validation_sources]


def find_reused_patients(context: RuleContext) -> list[Reuse]:
    """Return the development patients in each validation cohort of `context`, by identifier or else by fingerprint."""
    searches: list[Overlap | Comparison] = [*context.probes.overlaps, *context.probes.duplicates.comparisons]
    return [search.reuse for search in searches if search.reuse]
