"""The statistical analysis plan (SAP) as a document, generated from the executable plan.

The sections follow Gamble et al., JAMA 2017; 318: 2337.
"""

from collections.abc import Iterator

from audits.core.formatting import format_list
from audits.core.report.analysis_plan import analyses, design
from audits.core.report.analysis_plan.context import AnalysisPlanContext, AnalysisPlanRegistration
from audits.core.report.document_model import Report, Section
from audits.core.report.sections.plan import build_disclosures_section, build_signature_blocks, build_yaml_listing

__all__ = ["AnalysisPlanContext", "AnalysisPlanRegistration", "build_analysis_plan"]


def build_analysis_plan(context: AnalysisPlanContext) -> Report:
    registration = context.registration
    blocks_by_title = {
        "Administrative information": design.build_administration_blocks(context),
        "Objectives": design.build_objective_blocks(context),
        "Design": design.build_design_blocks(context),
        "Population": design.build_population_blocks(context),
        "Signature": design.build_signature_summary(context),
        "Endpoints": design.build_endpoint_blocks(context),
        "Hypotheses and multiplicity": analyses.build_hypothesis_blocks(context),
        "Sample size": analyses.build_sample_size_section_blocks(context),
        "Missing data": analyses.build_missing_data_blocks(context),
        "Analyses and shell tables": analyses.build_analysis_blocks(context),
        "Amendment history": design.build_amendment_history(context),
        "Disclosures": build_disclosures_section(context).blocks,
        "The executable plan": [
            build_yaml_listing(context.plan.to_document(), "plan.yaml"),
            *build_signature_blocks("Signature", context.signature, "signature.yaml"),
            *(
                build_signature_blocks("Comparator", context.specs.comparator, "its signature.yaml")
                if context.specs.comparator
                else ()
            ),
        ],
    }
    return Report(
        kind="Statistical analysis plan",
        title=context.plan.title,
        byline=format_list(registration.authors, max_items=12) if registration else "",
        reference=registration.study if registration else "Unregistered",
        warnings=list(_iter_warnings(context)),
        sections=[
            Section(key=f"section-{number}", title=title, blocks=list(blocks))
            for number, (title, blocks) in enumerate(blocks_by_title.items(), start=1)
        ],
    )


def _iter_warnings(context: AnalysisPlanContext) -> Iterator[str]:
    if not (context.registration and context.registration.locked_at):
        yield "Draft: this plan is not locked in a registry, and can still change without a record."
    elif context.registration.post_hoc:
        yield "Post hoc study: the plan was locked after these outcomes had been unblinded."
    if context.simulated:
        yield "Simulated data: the patients are synthetic."
