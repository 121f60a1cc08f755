"""The methods text of the authors' download, with the disclosures that a journal check requires."""

from audits.core.formatting import format_list
from audits.core.report.context import ReportContext
from audits.core.report.sections.methods import build_methods_paragraph


def build_methods_text(context: ReportContext) -> list[str]:
    """Return the report's methods paragraph, then one on the audit's findings and on other evaluations, if any."""
    sentences = []
    if findings := context.list_flagged_findings("critical", "major"):
        descriptions = (f"“{finding.title}” ({finding.rule}, {finding.severity})" for finding in findings)
        sentences.append(f"The audit flagged {format_list(descriptions)}.")
    for validation in context.registration.validations if context.registration else ():
        outcome = "met its criteria" if validation.success else "did not meet its criteria"
        sentences.append(
            f"Another study of this signature, {validation.study}, "
            f"{outcome if validation.estimable else 'was not estimable'}."
        )
    return list(filter(None, [build_methods_paragraph(context), " ".join(sentences)]))
