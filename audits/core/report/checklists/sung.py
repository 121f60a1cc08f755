"""The steps to a reproducible signature of Sung and others, paraphrased."""

from audits.core.report.checklists import answers
from audits.core.report.checklists.items import Checklist, ChecklistItem

SUNG_CHECKLIST = Checklist(
    "sung",
    "Six steps to a reproducible signature",
    "Sung, Wang, Chandrasekaran, Witten and Price, Biotechnology Journal 2012; 7: 946.",
    (
        ChecklistItem("1", "Define the scientific and clinical question", answers.describe_population),
        ChecklistItem("2", "Collect data in which batch and outcome are not confounded", answers.check_artefacts),
        ChecklistItem(
            "3", "Choose features and build the model without overfitting", answers.check_internal_validation
        ),
        ChecklistItem("4", "Test it on independent data", answers.check_independence),
        ChecklistItem("5", "Disclose protocols, data and code", answers.check_disclosures),
        ChecklistItem("6", "Report every result, positive or negative", answers.check_complete_reporting),
    ),
)
