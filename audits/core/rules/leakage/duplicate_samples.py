from audits.core.formatting import format_count
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import MISSING_DEVELOPMENT_COHORT_ADVICE
from audits.core.rules.phrases import format_list
from evaluations.core.diagnostics.schemas import Comparison


@declare_rule("Duplicate specimens", severity="critical", diagnostic="duplicates", value_sources=[])
def duplicate_samples(context: RuleContext) -> RuleResult:
    """One specimen occurs twice under different names, by its molecular fingerprint: between development and
    validation, between cohorts, or within one. The fingerprint is robust to renormalisation, a missing logarithm, a
    batch shift, a subset of the features and assay noise. Declared replicates and merely similar tumours do not count.
    With fewer than 70 shared features only close copies are found, and with fewer than 20 only exact ones. A single
    pair is major unless its clinical records agree too, and so are pairs that lie wholly within the development cohort.

    Why it matters: A specimen that helped to build the signature cannot test it, and one that is counted twice makes
    the intervals too narrow. Copies with different outcomes mean that some labels are wrong.

    What to do: Ask the custodian, who sees the pairs, to trace them. Declare true replicates (`patient` in
    cohort.yaml), remove development specimens from the validation, and run it again.

    Source: Waldron et al. (2016), J Natl Cancer Inst 108:djw146.
    """
    comparisons = context.probes.duplicates.comparisons
    if matches := [comparison for comparison in comparisons if comparison.found]:
        return _build_flagged_result(context, matches)
    completed_comparisons = [comparison for comparison in comparisons if comparison.method != "none"]
    if not completed_comparisons:
        return make_not_checked_result(
            "There are too few measurements to compute a molecular fingerprint.",
            "Supply the full feature matrix of each cohort, including the development cohort.",
        )
    summary = f"No specimen was found twice. {_describe_search_limits(completed_comparisons)}".strip()
    if context.development_cohort is None:
        return make_not_checked_result(
            f"{summary} The development specimens could not be searched.", MISSING_DEVELOPMENT_COHORT_ADVICE
        )
    if skipped_comparisons := [
        comparison for comparison in comparisons if comparison.method == "none" and _involves_validation(comparison)
    ]:
        return make_not_checked_result(
            f"{summary} But there are too few features to search "
            f"{format_list(map(_describe_scope, skipped_comparisons))}.",
            "Supply matrices with the same feature names, or map them to shared names (`feature_map` in cohort.yaml).",
        )
    return make_passed_result(
        summary, {"pairs": [], "features": min(comparison.features for comparison in completed_comparisons)}
    )


def _involves_validation(comparison: Comparison) -> bool:
    return bool(comparison.second) or not comparison.with_development


def _build_flagged_result(context: RuleContext, matches: list[Comparison]) -> RuleResult:
    validation_matches = list(filter(_involves_validation, matches))
    is_critical = sum(comparison.found for comparison in validation_matches) > 1 or any(
        comparison.records_agree for comparison in validation_matches
    )
    agreeing_count, conflicting_count = (
        sum(comparison.records_agree for comparison in matches),
        sum(comparison.outcomes_conflict for comparison in matches),
    )
    pairs = context.probes.duplicates.pairs
    scope_text = format_list(f"{comparison.found:,} {_describe_scope(comparison)}" for comparison in matches)
    sentences = [
        f"Found {format_count(len(pairs), 'pair')} of specimens with one molecular fingerprint: {scope_text}.",
        f"The clinical records agree in {agreeing_count}." if agreeing_count else "",
        f"The outcomes conflict in {conflicting_count}." if conflicting_count else "",
        _describe_search_limits(matches),
    ]
    return make_flagged_result(
        " ".join(filter(None, sentences)),
        {
            "count": len(pairs),
            "records_agree": agreeing_count,
            "outcomes_conflict": conflicting_count,
            "pairs": [list(pair.specimens) for pair in pairs],
            "cohorts": [list(pair.cohorts) for pair in pairs],
            "similarities": [pair.similarity for pair in pairs],
        },
        severity=None if is_critical else "major",
        confidential=["pairs", "cohorts", "similarities"],
    )


def _describe_scope(comparison: Comparison) -> str:
    return f"between {comparison.first} and {comparison.second}" if comparison.second else f"within {comparison.first}"


def _describe_search_limits(comparisons: list[Comparison]) -> str:
    sentences = []
    for method, copy_kind in (("close", "exact or nearly exact"), ("exact", "exact")):
        if limited_comparisons := [comparison for comparison in comparisons if comparison.method == method]:
            scope_text = (
                ""
                if limited_comparisons == comparisons
                else f" {format_list(map(_describe_scope, limited_comparisons))}"
            )
            feature_count_text = format_count(
                min(comparison.features for comparison in limited_comparisons), "usable feature"
            )
            sentences.append(f"With just {feature_count_text}, only {copy_kind} copies could be detected{scope_text}.")
    if any(comparison.method == "nearby" for comparison in comparisons):
        sentences.append(
            "With so many specimens, each was compared only with its nearest neighbours, so a noisy copy may be missed."
        )
    return " ".join(sentences)
