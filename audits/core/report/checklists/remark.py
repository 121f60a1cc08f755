"""REMARK, for prognostic markers, paraphrased, with the source's numbering."""

from audits.core.report.checklists import answers
from audits.core.report.checklists.items import (
    Checklist,
    ChecklistItem,
    combine_checks,
    make_audit_check,
    make_constant_check,
    make_estimate_check,
    require_review,
)

_check_unadjusted_effect = make_estimate_check(
    "hazard_ratio",
    "odds_ratio",
    "hazard_ratio_per_sd",
    "odds_ratio_per_sd",
    "pearson_r",
    "kappa",
    text="See Results.",
    fallback_text="No hazard or odds ratio could be estimated.",
)

REMARK_CHECKLIST = Checklist(
    "remark",
    "REMARK",
    "Altman, McShane, Sauerbrei and Taube, BMC Medicine 2012; 10: 51.",
    (
        ChecklistItem("1", "Marker, aims and hypotheses fixed in advance", answers.check_plan_lock),
        ChecklistItem("2", "Patient characteristics and eligibility criteria", answers.check_eligibility),
        ChecklistItem("3", "Treatments received, and how they were assigned", answers.describe_treatment),
        ChecklistItem("4", "The specimens, and how they were stored", answers.describe_specimen),
        ChecklistItem("5", "The assay, its quality control and its blinding", answers.describe_assay),
        ChecklistItem("6", "Case selection, study period and follow-up", answers.describe_design),
        ChecklistItem("7", "Definition of each endpoint", answers.describe_endpoints),
        ChecklistItem("8", "All candidate variables", answers.describe_variables),
        ChecklistItem("9", "Rationale for the sample size", answers.check_sample_size),
        ChecklistItem(
            "10",
            "Statistical methods, including for missing data",
            combine_checks(answers.describe_missing_data, answers.check_methods),
        ),
        ChecklistItem("11", "How marker values and cut points were used", answers.check_score_computation),
        ChecklistItem("12", "Patients and events at each stage", answers.check_patient_flow),
        ChecklistItem(
            "13",
            "Age, sex, established prognostic factors and the marker, summarised",
            require_review(answers.check_characteristics),
        ),
        ChecklistItem("14", "How the marker relates to the established factors"),
        ChecklistItem("15", "The marker's unadjusted effect", _check_unadjusted_effect),
        ChecklistItem(
            "16",
            "Each variable's effect in the main multivariable model",
            make_constant_check("for the reviewer", "Only the marker's effect is estimated here."),
        ),
        ChecklistItem(
            "17",
            "The marker's effect adjusted for the established factors, significant or not",
            answers.check_adjusted_effect,
        ),
        ChecklistItem(
            "18",
            "Checks of assumptions and other further analyses",
            make_audit_check("non-proportional-hazards", "miscalibration"),
        ),
        ChecklistItem("19", "Interpretation and limitations"),
        ChecklistItem("20", "Implications for research and practice"),
    ),
)
