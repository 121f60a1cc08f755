"""Assembly of the validation report from a study's results."""

from collections.abc import Iterator

from audits.core.formatting import format_list
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Report
from audits.core.report.registration import Registration
from audits.core.report.sections.checklists import build_checklists_section
from audits.core.report.sections.cohort_runs import build_federated_sections
from audits.core.report.sections.findings import build_findings_section
from audits.core.report.sections.hypotheses import build_hypotheses_section
from audits.core.report.sections.methods import build_methods_section
from audits.core.report.sections.patients import build_patients_section
from audits.core.report.sections.plan import build_disclosures_section, build_plan_section
from audits.core.report.sections.provenance import build_provenance_section
from audits.core.report.sections.results import build_results_sections
from audits.core.report.sections.scope import build_scope_section
from audits.core.report.sections.summary import build_summary_blocks
from audits.core.results import Results


def build_report(results: Results, registration: Registration | None = None) -> Report:
    """Return the report of a study, or of a rehearsal if `registration` is None.

    No disclosure control is applied here: the report shows every value in `results`.
    """
    context = ReportContext(results, registration)
    return Report(
        kind="Validation report",
        title=results.plan.title,
        byline=format_list(registration.authors, max_items=12) if registration else "",
        reference=registration.study if registration else "Rehearsal",
        warnings=list(_iter_warnings(context)),
        summary=build_summary_blocks(context),
        sections=[
            build_patients_section(context),
            build_provenance_section(context),
            build_hypotheses_section(context),
            *(build_federated_sections if results.cohort_runs else build_results_sections)(context),
            build_findings_section(context),
            build_scope_section(context),
            build_checklists_section(context),
            build_plan_section(context),
            build_disclosures_section(context),
            build_methods_section(context),
        ],
    )


def _iter_warnings(context: ReportContext) -> Iterator[str]:
    if not context.registration:
        yield "Unregistered rehearsal: the plan was not locked, and the outcomes were not sequestered."
    if context.post_hoc:
        yield "Post hoc study: the plan was locked after these outcomes had been unblinded."
    if context.simulated:
        yield "Simulated data: the patients are synthetic, and nothing here is evidence about any test."
