"""The report's one-page summary, intended for journal editors."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from audits.core.formatting import (
    format_count,
    format_datetime,
    format_integer,
    format_list,
    truncate_middle,
    truncate_sentences,
)
from audits.core.report import figures
from audits.core.report.context import ReportContext
from audits.core.report.deposit_order import summarize_deposit_order
from audits.core.report.document_model import Block, Entry, Fact, Facts, Figure, Heading, Paragraph, Tile, Tiles
from audits.core.report.missing_values import label_complete_cases
from audits.core.report.sections.classes import build_class_charts
from audits.core.report.sections.findings import build_finding_badge
from audits.core.report.sections.hypotheses import build_verdict_table
from audits.core.report.sections.measurements import build_measurement_charts
from audits.core.report.sections.treatment import PATTERN_DESCRIPTIONS
from audits.core.report.selection import describe_eligibility
from audits.core.report.study_design import format_design
from registry.core.studies.conclusions import Conclusion
from registry.core.studies.plan_labels import translate_keys

_MAX_LISTED_HYPOTHESES = 10
_MAX_DETAILED_FINDINGS = 5
PURPOSE_TEMPLATES = {
    "diagnostic": "diagnoses {outcome}",
    "prognostic": "is prognostic for {outcome}",
    "predictive": "predicts who benefits from treatment, as measured by {outcome}",
}


def build_summary_blocks(context: ReportContext) -> list[Block]:
    return [
        _build_claim_facts(context),
        Tiles(
            tiles=[
                _build_result_tile(context),
                _build_audit_tile(context),
                _build_evidence_level_tile(context),
                _build_patient_tile(context),
            ]
        ),
        *_build_verdict_blocks(context),
        *_build_serious_finding_blocks(context),
        *_build_main_figure(context),
        Heading(text="Lock and unblinding"),
        _build_timeline_facts(context),
    ]


def _build_claim_facts(context: ReportContext) -> Facts:
    signature = context.signature
    template = PURPOSE_TEMPLATES[signature.purpose] if context.get_endpoint_type().has_events else "predicts {outcome}"
    purpose_text = template.format(outcome=truncate_middle(context.describe_outcome(), 80))
    missing_names = [run.cohort for run in context.results.cohort_runs if run.flow is None]
    cohorts = (
        f"{truncate_middle(cohort.name, 60)} "
        f"({'no results' if cohort.name in missing_names else format_design(cohort, context.plan)})"
        for cohort in context.cohorts
    )
    eligibility = describe_eligibility(context, 70)
    facts = {
        "Claim": f"“{truncate_middle(signature.name, 120)}” {purpose_text}",
        "Intended population": truncate_middle(signature.population, 200),
        "Validation data": format_list(cohorts, max_items=3),
        "Eligible": eligibility[0].upper() + eligibility[1:],
    }
    if signature.is_declared:
        facts["Score"] = "A laboratory's result: declared, and not recomputed"
    if context.results.pattern:
        facts["Effect pattern"] = PATTERN_DESCRIPTIONS[context.results.pattern].name
    return Facts(facts=[Fact(label=label, text=text) for label, text in facts.items()])


def _build_result_tile(context: ReportContext) -> Tile:
    verdicts = [verdict.verdict for verdict in context.results.hypotheses if verdict.role == "primary"]
    label = "Primary hypothesis" if len(verdicts) == 1 else "Primary hypotheses"
    value = "Met" if context.results.success else "Not met"
    if context.results.conclusion == Conclusion.NOT_ESTIMABLE:
        return Tile(label=label, value="Not estimable", note="Insufficient data.", tone="warn")
    if len(verdicts) > 1:
        value = f"{verdicts.count('met')} of {len(verdicts)} met"
    if context.results.conclusion == Conclusion.INCONCLUSIVE:
        return Tile(label=label, value=value, note="Inconclusive: some were not estimable.", tone="warn")
    if not context.results.success:
        note = "The plan's success criterion was not met."
        return Tile(label=label, value=value, note=note, tone="bad")
    if context.list_flagged_findings("critical"):
        return Tile(label=label, value=value, note="Not to be taken at face value: see the audit.", tone="warn")
    note = (
        "Interpret with caution: see the major findings."
        if context.list_flagged_findings("major")
        else "The plan's success criterion was met."
    )
    return Tile(label=label, value=value, note=note, tone="good")


def _build_audit_tile(context: ReportContext) -> Tile:
    status_counts = Counter(build_finding_badge(finding).text for finding in context.results.findings)
    count_labels = [
        f"{status_counts[name]} {name}"
        for name in ("critical", "major", "minor", "passed", "not checked")
        if status_counts[name]
    ]
    if not (status_counts["critical"] or status_counts["major"]):
        return Tile(label="Audit", value="None serious", note=f"{', '.join(count_labels)}.", tone="good")
    return Tile(
        label="Audit",
        value=count_labels[0],
        note=f"{', '.join(count_labels[1:])}.",
        tone="bad" if status_counts["critical"] else "warn",
    )


def _build_evidence_level_tile(context: ReportContext) -> Tile:
    level = context.level
    if context.simulated:
        return Tile(
            label="Level of evidence",
            value="None",
            note=f"Simulated. With real data it would be level {level.level}.",
        )
    if not context.registration:
        return Tile(
            label="Level of evidence",
            value="None",
            note=f"Unregistered. If registered, it would be level {level.level}.",
        )
    return Tile(
        label="Level of evidence", value=level.level, note=f"Category {level.category}, on a scale from I (best) to V."
    )


def _build_patient_tile(context: ReportContext) -> Tile:
    patient_flow = context.results.flow
    window_text = f" within {censoring_time}" if (censoring_time := context.get_censoring_time()) else ""
    event_text = (
        f" Events{window_text}: {format_integer(patient_flow.events)}."
        if context.get_endpoint_type().has_events
        else ""
    )
    return Tile(
        label="Patients analysed",
        value=format_integer(patient_flow.analysed),
        note=f"Of {format_integer(patient_flow.enrolled)} enrolled." + event_text,
    )


def _build_verdict_blocks(context: ReportContext) -> Iterator[Block]:
    verdicts = sorted(context.results.hypotheses, key=lambda verdict: verdict.role)
    yield Heading(text="Verdicts")
    table = build_verdict_table(context, verdicts[:_MAX_LISTED_HYPOTHESES], is_detailed=False)
    if omitted_verdicts := verdicts[_MAX_LISTED_HYPOTHESES:]:
        verdict_counts = Counter(verdict.verdict.replace("-", " ") for verdict in omitted_verdicts)
        counts_text = format_list(f"{verdict_count} {verdict}" for verdict, verdict_count in verdict_counts.items())
        note = f"There are {len(omitted_verdicts)} more under Hypotheses: {counts_text}."
        table = table.model_copy(update={"note": note})
    yield table


def _build_serious_finding_blocks(context: ReportContext) -> Iterator[Block]:
    yield Heading(text="Critical and major findings")
    findings = context.list_flagged_findings("critical", "major")
    if not findings:
        yield Paragraph(text="None. Every rule is listed under Findings, with those that could not be checked.")
    for finding in findings[:_MAX_DETAILED_FINDINGS]:
        yield Entry(
            title=finding.title,
            badge=build_finding_badge(finding),
            text=truncate_sentences(translate_keys(finding.summary), 480),
        )
    for severity in ("critical", "major"):
        if remaining_findings := [
            finding for finding in findings[_MAX_DETAILED_FINDINGS:] if finding.severity == severity
        ]:
            yield Entry(
                title=f"{len(remaining_findings)} more",
                badge=build_finding_badge(remaining_findings[0]),
                text="; ".join(finding.title for finding in remaining_findings) + ".",
            )


def _build_main_figure(context: ReportContext) -> Iterator[Block]:
    if context.results.is_merged:  # Each curve describes only one cohort.
        return
    curves = [curve for curve in context.results.curves if not (curve.where.endpoint or curve.where.horizon)]
    by_arm = [curve for curve in curves if curve.where.arm and curve.where.group]
    overall_curves = [curve for curve in curves if not curve.where.arm]
    time_to_event_charts = list(
        figures.build_time_charts(
            context, by_arm if context.signature.purpose == "predictive" and by_arm else overall_curves
        )
    )
    candidates = (
        *(
            time_to_event_charts
            if len(time_to_event_charts) <= 2
            else figures.build_time_charts(context, overall_curves)
        ),
        *figures.build_roc_charts(context, overall_curves),
        *figures.build_calibration_charts(context, overall_curves),
        *figures.build_score_charts(context, overall_curves),
        *build_measurement_charts(context, overall_curves),
        *build_class_charts(
            context, [estimate for estimate in context.results.estimates if not estimate.where.endpoint], overall_curves
        ),
    )
    if charts := list(islice(candidates, 2)):
        yield Figure(title="", charts=label_complete_cases(context, charts))


def _build_timeline_facts(context: ReportContext) -> Facts:
    registration = context.registration
    if not registration:
        lock_text = "Never. This ran on local files, so there is no evidence that the plan was prespecified."
        return Facts(
            facts=[
                Fact(label="Locked", text=lock_text),
                Fact(label="To verify", text="There is nothing to verify until the plan is registered."),
            ]
        )
    lock_text = format_datetime(registration.locked_at)
    if registration.amendments:
        lock_text += (
            f"; {format_count(len(registration.amendments), 'amendment')}, the last at "
            f"{format_datetime(registration.last_locked_at)}"
        )
    source = f" from {registration.url}" if registration.url else ""
    return Facts(
        facts=[
            Fact(
                label="Locked",
                text=lock_text + summarize_deposit_order(context.results) + ("; post hoc" if context.post_hoc else ""),
            ),
            Fact(label="Unblinded", text=format_datetime(registration.unblinded_at)),
            Fact(label="Plan's SHA-256", text=registration.plan_digest),
            Fact(
                label="To verify",
                text=(
                    f"Download the study's bundle{source}, and with the registry's key run:\nprespec verify "
                    "bundle.zip --key KEY"
                ),
            ),
        ]
    )
