"""The scope section: analytical validity, clinical validity, clinical utility and the level of evidence."""

from audits.core.formatting import format_list
from audits.core.report import estimates
from audits.core.report.context import ReportContext
from audits.core.report.deposit_order import describe_deposit_orders
from audits.core.report.document_model import Badge, Block, Entry, Fact, Facts, Heading, Paragraph, Section
from audits.core.report.evidence_level import CATEGORY_DESCRIPTIONS
from audits.core.report.sections.treatment import PATTERN_DESCRIPTIONS
from registry.core.studies.conclusions import Conclusion

_ADDRESSED_BADGE, _PARTLY_ADDRESSED_BADGE, _NOT_ADDRESSED_BADGE = (
    Badge(text="addressed", tone="info"),
    Badge(text="in part", tone="info"),
    Badge(text="not addressed", tone="muted"),
)
_CONCLUSION_DESCRIPTIONS = {
    Conclusion.MET: "The plan's success criterion was met",
    Conclusion.NOT_MET: "The plan's success criterion was not met",
    Conclusion.NOT_ESTIMABLE: "A primary hypothesis was not estimable, so the study neither succeeded nor failed",
    Conclusion.INCONCLUSIVE: "The study is inconclusive: no primary hypothesis was met, and some were not estimable",
}


def build_scope_section(context: ReportContext) -> Section:
    blocks: list[Block] = [
        _build_analytical_validity_entry(context),
        _build_clinical_validity_entry(context),
        _build_clinical_utility_entry(context),
        Heading(text="Level of evidence"),
        _build_evidence_level_facts(context),
        Paragraph(
            text=(
                "After Simon, Paik and Hayes, J Natl Cancer Inst 2009; 101: 1446. The level rates the design, "
                "regardless of the result. A further study counts if it is registered, prespecified, at least as well "
                "designed, free of critical findings, and on cohorts that do not overlap."
            ),
            small=True,
        ),
    ]
    return Section(key="scope", title="What this study can show", blocks=blocks)


def _build_analytical_validity_entry(context: ReportContext) -> Entry:
    title = "Analytical validity: does the assay measure reliably?"
    replicate_estimates = context.list_computed_estimates("replicate_icc", "replicate_agreement")
    if not replicate_estimates:
        return Entry(
            title=title,
            badge=_NOT_ADDRESSED_BADGE,
            text="There is no estimate from replicate specimens, so this study does not assess it.",
        )
    replicate_summary = "; ".join(
        f"{estimates.format_estimate_name(context, estimate.metric, estimate.where)}: "
        f"{estimates.format_estimate_inline(estimate, context.plan.alpha)}"
        for estimate in replicate_estimates
    )
    return Entry(
        title=title,
        badge=_PARTLY_ADDRESSED_BADGE,
        text=f"{replicate_summary}. Replicates show repeatability, but not accuracy or limits of detection.",
    )


def _build_clinical_validity_entry(context: ReportContext) -> Entry:
    text = "The hypotheses and results address this question. "
    text += _CONCLUSION_DESCRIPTIONS[context.results.conclusion]
    text += (
        ", and a critical finding means that the result cannot be taken at face value."
        if context.list_flagged_findings("critical")
        else "."
    )
    return Entry(
        title="Clinical validity: is the score associated with the outcome?", badge=_ADDRESSED_BADGE, text=text
    )


def _build_clinical_utility_entry(context: ReportContext) -> Entry:
    title = "Clinical utility: does using the test improve outcomes?"
    if context.results.pattern and all(cohort.treatment and cohort.treatment.randomised for cohort in context.cohorts):
        text = (
            "Treatment was randomised, so its effect can be compared between the groups. "
            f"{PATTERN_DESCRIPTIONS[context.results.pattern]} Care with the test was not compared with care without it."
        )
        return Entry(title=title, badge=_PARTLY_ADDRESSED_BADGE, text=text)
    text = (
        "This requires a randomised comparison of treatments within the groups, or of care with and without the test."
    )
    if context.list_computed_estimates("net_benefit"):
        text += " Net benefit suggests potential utility, but does not establish it."
    return Entry(title=title, badge=_NOT_ADDRESSED_BADGE, text=text)


def _build_evidence_level_facts(context: ReportContext) -> Facts:
    level, order_text = context.level, " ".join(describe_deposit_orders(context.results))
    category = f"{level.category}. {CATEGORY_DESCRIPTIONS[level.category]}."
    if context.post_hoc:
        category += " The study is post hoc."
    elif level.category == "C" and all(cohort.design == "randomised-trial" for cohort in context.cohorts):
        evidence = "that the plan that ran was locked" if order_text else "a disclosure that the plan was written"
        category += f" Category B requires {evidence} before the assays."
    facts = {"Category": category, "Level": level.level} | ({"Lock and deposit": order_text} if order_text else {})
    if context.simulated or not context.registration:
        reason = "the data are simulated" if context.simulated else "a rehearsal is not a registered validation"
        facts["Level"] = f"None, because {reason}. This design would otherwise give level {level.level}."
    if level.required_study_count:
        facts["For a higher level"] = (
            "One consistent further study." if level.required_study_count == 1 else "Two consistent further studies."
        )
    if context.registration:
        facts["Consistent studies"] = format_list(level.agreeing) or "None"
        facts["Inconsistent studies"] = format_list(level.disagreeing) or "None"
    return Facts(facts=[Fact(label=label, text=text) for label, text in facts.items()])
