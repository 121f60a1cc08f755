"""PROBAST+AI, for the risk of bias in a model's evaluation, paraphrased, with the source's numbering."""

from audits.core.report.checklists import answers
from audits.core.report.checklists.items import (
    Checklist,
    ChecklistItem,
    make_audit_check,
    make_disclosure_check,
    require_review,
)

PROBAST_CHECKLIST = Checklist(
    "probast",
    "PROBAST+AI",
    "Moons and others, BMJ 2025; 388: e082505, the questions on evaluation. The risk of bias is the reviewer's to "
    "rate.",
    (
        ChecklistItem("1.1", "The data's sources suit the question", require_review(answers.describe_design)),
        ChecklistItem(
            "1.2",
            "The study design suits the question",
            require_review(make_audit_check("sampled-prevalence", "no-control-arm")),
        ),
        ChecklistItem(
            "1.3",
            "The included patients represent the population",
            require_review(make_audit_check("specimen-attrition", "excluded-patients")),
        ),
        ChecklistItem(
            "2.1", "Predictors were measured consistently for all patients", require_review(answers.check_artefacts)
        ),
        ChecklistItem(
            "2.2", "Predictors were preprocessed consistently for all patients", make_disclosure_check("preprocessing")
        ),
        ChecklistItem("2.3", "Predictors were measured blind to the outcome"),
        ChecklistItem("2.4", "Predictors are available when a prediction is needed"),
        ChecklistItem(
            "3.1", "The outcome is appropriately defined and measured", require_review(answers.describe_endpoints)
        ),
        ChecklistItem("3.2", "The outcome was measured consistently for all patients"),
        ChecklistItem("3.3", "The outcome was assessed blind to, and without using, the predictors"),
        ChecklistItem(
            "3.4",
            "The time from predictors to outcome is suitable",
            require_review(make_audit_check("short-follow-up")),
        ),
        ChecklistItem("4.1", "The evaluation is not limited to apparent performance", answers.check_independence),
        ChecklistItem("4.2", "There are enough patients", answers.check_sample_size),
        ChecklistItem(
            "4.3", "Missing and censored data are handled appropriately", require_review(answers.describe_missing_data)
        ),
        ChecklistItem(
            "4.4", "The classes were not rebalanced for the evaluation", make_audit_check("sampled-prevalence")
        ),
        ChecklistItem(
            "4.5",
            "Nothing leaked from training to testing",
            make_audit_check("shared-identifiers", "duplicate-samples", "outcome-proxy", "cohort-dependent-score"),
        ),
        ChecklistItem(
            "4.6", "Any resampling repeated every step of development", make_audit_check("selection-outside-cv")
        ),
        ChecklistItem("4.7", "Discrimination, calibration and net benefit are all assessed", answers.check_performance),
    ),
)
