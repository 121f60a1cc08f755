"""The level of evidence, after Simon, Paik and Hayes (J Natl Cancer Inst 2009; 101: 1446)."""

from collections.abc import Sequence
from dataclasses import dataclass

from audits.core.report.registration import Category, Registration, Validation
from audits.core.results import Results
from registry.core.studies.conclusions import Conclusion

CATEGORY_DESCRIPTIONS: dict[Category, str] = {
    "A": "A trial designed for the signature",
    "B": "A trial's archived specimens, with the plan written before the assays",
    "C": "Patients followed prospectively, without meeting the conditions for A or B",
    "D": "A retrospective study, with no prospective element",
}
_LEVELS_BY_CATEGORY: dict[Category, tuple[str, int, str]] = {
    "A": ("I", 0, "I"),
    "B": ("II", 1, "I"),
    "C": ("III", 2, "II"),
    "D": ("IV–V", 0, "IV–V"),
}
"""By category: the level of a single study, the number of further studies that raise it, and the raised level."""


@dataclass(frozen=True)
class EvidenceLevel:
    category: Category
    level: str
    required_study_count: int
    """The number of consistent further studies that raise this category's level."""
    agreeing: list[str]
    disagreeing: list[str]


def get_design_category(results: Results, *, post_hoc: bool = False) -> Category:
    """Return the Simon-Paik-Hayes design category (A to D) of the weakest cohort in `results`.

    Return D if `post_hoc` is true, which means that the plan was locked after unblinding.
    """
    return "D" if post_hoc else max(_get_cohort_category(index, results) for index in range(len(results.cohorts)))


def _is_planned_before_assay(cohort_index: int, results: Results) -> bool:
    """Return whether the plan in `results` preceded the assays of the cohort at `cohort_index`.

    The ledger decides for a cohort that was registered as planned, and the team's disclosure for any other.
    """
    is_assayed_before_plan = results.plan.disclosures.assayed_before_plan
    for deposit_order in results.history.deposit_orders if results.history else ():
        if deposit_order.cohort_index == cohort_index:
            is_contradicted = deposit_order.has_earlier_assays or is_assayed_before_plan
            return deposit_order.order == "locked-first" and not is_contradicted
    return is_assayed_before_plan is False


def _get_cohort_category(cohort_index: int, results: Results) -> Category:
    cohort = results.cohorts[cohort_index].spec
    if cohort.design not in ("randomised-trial", "prospective-cohort"):
        return "D"
    if results.signature.purpose == "predictive" and not (cohort.treatment and cohort.treatment.randomised):
        return "C"
    if cohort.designed_for_marker:
        return "A"
    is_planned_before_assay = _is_planned_before_assay(cohort_index, results)
    return "B" if cohort.design == "randomised-trial" and is_planned_before_assay else "C"


def has_critical_finding(results: Results) -> bool:
    return any(finding.severity == "critical" for finding in results.findings)


def is_post_hoc(results: Results, registration: Registration | None) -> bool:
    return bool((registration and registration.post_hoc) or (results.history and results.history.post_hoc))


def compute_evidence_level(results: Results, registration: Registration | None) -> EvidenceLevel:
    """Return the level of evidence of the study with `results`.

    Other validations in `registration` raise it only if their category is at least as good, none of them is
    inconsistent with this study, and this study has no critical finding.
    """
    study_category = get_design_category(results, post_hoc=is_post_hoc(results, registration))
    is_decided = results.success or results.conclusion != Conclusion.NOT_ESTIMABLE
    eligible_validations = _filter_eligible_validations(
        registration.validations if registration and is_decided else [], study_category
    )
    consistent_studies = [
        validation.study for validation in eligible_validations if validation.success == results.success
    ]
    inconsistent_studies = [
        validation.study for validation in eligible_validations if validation.success != results.success
    ]
    base_level, required_count, raised_level = _LEVELS_BY_CATEGORY[study_category]
    is_confirmed = (
        len(consistent_studies) >= required_count and not inconsistent_studies and not has_critical_finding(results)
    )
    return EvidenceLevel(
        study_category,
        raised_level if is_confirmed else base_level,
        required_count,
        consistent_studies,
        inconsistent_studies,
    )


def _filter_eligible_validations(validations: Sequence[Validation], study_category: Category) -> list[Validation]:
    return [
        validation
        for validation in validations
        if validation.category <= study_category
        and validation.estimable
        and not (validation.overlaps or validation.post_hoc or validation.critical)
    ]
