"""The National Cancer Institute's criteria for omics predictors, paraphrased, with the source's numbering."""

from audits.core.report.checklists import answers
from audits.core.report.checklists.items import (
    Checklist,
    ChecklistItem,
    combine_checks,
    make_audit_check,
    require_review,
)

NCI_CHECKLIST = Checklist(
    "nci",
    "NCI criteria for omics predictors",
    "McShane and others, BMC Medicine 2013; 11: 220. They ask whether a test is ready to guide treatment in a trial. "
    "Items 10 to 30 have not been checked against the paper.",
    (
        ChecklistItem("1", "How specimens are collected, processed and stored", answers.describe_specimen),
        ChecklistItem("2", "Criteria for rejecting a specimen of inadequate quality"),
        ChecklistItem("3", "The minimum amount of specimen"),
        ChecklistItem("4", "Whether clinics can supply such specimens"),
        ChecklistItem(
            "5",
            "Whether the current assay matches the one used in development",
            require_review(make_audit_check("input-shift")),
        ),
        ChecklistItem("6", "A written procedure for the assay", answers.describe_assay),
        ChecklistItem("7", "Acceptance criteria for batches and results"),
        ChecklistItem("8", "The assay's accuracy, precision and limits"),
        ChecklistItem("9", "Agreement between operators and laboratories"),
        ChecklistItem("10", "Whether the turnaround time suits clinical use"),
        ChecklistItem(
            "11",
            "The data are checked for errors, missing values and outliers",
            require_review(make_audit_check("duplicate-samples", "input-shift", "specimen-attrition")),
        ),
        ChecklistItem("12", "The data are checked for technical artefacts", answers.check_artefacts),
        ChecklistItem(
            "13", "The model was built and assessed by valid methods", require_review(answers.check_internal_validation)
        ),
        ChecklistItem(
            "14",
            "The whole algorithm is locked",
            combine_checks(answers.check_plan_lock, answers.check_score_computation),
        ),
        ChecklistItem("15", "The variability of repeated predictions", answers.check_reproducibility),
        ChecklistItem("16", "The expected distribution of predictions in practice"),
        ChecklistItem("17", "Whether earlier evaluations are relevant to this use", answers.describe_other_validations),
        ChecklistItem("18", "The validation was rigorous and blinded", answers.check_blinding),
        ChecklistItem("19", "Whether concerns about the data or methods have been published"),
        ChecklistItem("20", "The population and the intended use", answers.describe_population),
        ChecklistItem("21", "Whether a finished trial's specimens can show utility"),
        ChecklistItem("22", "Whether the test is sufficiently validated to guide treatment in a new trial"),
        ChecklistItem(
            "23",
            "A protocol with its aims, analysis and sample size fixed",
            combine_checks(answers.check_plan_lock, answers.check_sample_size),
        ),
        ChecklistItem("24", "A secure database that links specimens, assays and outcomes"),
        ChecklistItem("25", "Who is responsible for each part of the study"),
        ChecklistItem("26", "Consultation on ethical, legal and regulatory issues"),
        ChecklistItem("27", "Consent that explains the test's risks and benefits"),
        ChecklistItem("28", "Intellectual property"),
        ChecklistItem("29", "A certified laboratory, if results affect care"),
        ChecklistItem("30", "Regulatory approval"),
    ),
)
