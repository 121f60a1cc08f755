"""Terminal summaries of cohort totals, preflights and results."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import get_args

import click

from audits.core import formatting
from audits.core.findings import Finding, Severity
from audits.core.formatting import format_field, format_interval
from audits.core.report.context import ReportContext
from audits.core.report.sections.hypotheses import format_decisive_interval, get_decisive_p
from audits.core.results import Preflight, Results
from evaluations.core.confirmation.schemas import Confirmation
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Flow, Power, Verdict
from registry.core.base.power_format import format_power
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.totals import EndpointTotals, Totals
from registry.core.specs.estimate_key import EstimateKey

LABEL_COLOURS = {"met": "green", "not-met": "red", "critical": "red", "major": "yellow", "not-estimable": "yellow"}
MAIN_METRICS = (
    "auc",
    "harrell_c",
    "uno_c",
    "pearson_r",
    "r_squared",
    "mae",
    "kappa",
    "balanced_accuracy",
    "calibration_slope",
    "oe_ratio",
    "hazard_ratio_per_sd",
    "odds_ratio_per_sd",
)


def format_results(results: Results) -> str:
    context = ReportContext(results, None)
    censoring_time = context.get_censoring_time()
    lines = [click.style(results.plan.title, bold=True)]
    lines += [click.style("The data are simulated, and say nothing of real patients.", fg="yellow")] * context.simulated
    lines += [_format_patient_flow(results.flow, censoring_time), "", "Hypotheses"]
    for verdict in results.hypotheses:
        estimate_key = EstimateKey(verdict.metric, verdict.where)
        estimate_text = _format_estimate(results.find_estimate(*estimate_key), results.plan.alpha, verdict)
        text = f"{verdict.id} ({verdict.role}): {estimate_key} {estimate_text}. {verdict.explanation}"
        text += f" Method: {verdict.decision_method}." if verdict.decision_method else ""
        lines.append(_format_labelled_line(verdict.verdict, text))
    if results.confirmations:
        lines += ["", "Double programming", *map(_format_confirmation, results.confirmations)]
    lines += ["", "Main estimates"]
    lines += [
        f"  {METRICS[name].title:<22}{_format_estimate(estimate, results.plan.alpha)}"
        for name in MAIN_METRICS
        if (estimate := results.find_estimate(name))
    ]
    return "\n".join([*lines, "", *_format_findings(results.findings), *results.notes])


def _format_confirmation(confirmation: Confirmation) -> str:
    functions = "; ".join(map(str, confirmation.functions))
    text = f"{confirmation.id}: {confirmation.status.replace('-', ' ')}{f' with {functions}' if functions else ''}."
    return textwrap.fill(f"{text} {confirmation.reason or ''}", 100, initial_indent="  ", subsequent_indent="    ")


def format_preflight(preflight: Preflight) -> str:
    lines = [click.style("The plan can run.", bold=True) + f" It will produce {preflight.estimates:,} estimates."]
    lines += [_format_patient_flow(preflight.flow), "", "Power", *map(_format_power_line, preflight.power)]
    return "\n".join([*lines, "", *_format_findings(preflight.findings), *preflight.notes])


def list_cohort_notes(cohort: Cohort) -> list[str]:
    """Return the warnings from reading the files of `cohort`.

    If some specimens are absent from the feature matrix, a note on that comes first.
    """
    assayed_count = cohort.count_assayed()
    if assayed_count is None or assayed_count == len(cohort):
        return list(cohort.notes)
    join_note = (
        f"The matrix matches only {assayed_count:,} of {len(cohort):,} specimens. The others count as failed assays."
    )
    return [join_note, *cohort.notes]


def format_cohort(totals: Totals, notes: Sequence[str]) -> str:
    sizes = {"patient": totals.patients, "specimen": totals.specimens, "feature": totals.features}
    size_text = ", ".join(formatting.format_count(count, noun) for noun, count in sizes.items())
    lines = [click.style("The cohort can be read.", bold=True) + f" {size_text}."]
    return "\n".join(
        [
            *lines,
            *(_format_endpoint_totals(name, endpoint_totals) for name, endpoint_totals in totals.endpoints.items()),
            *notes,
        ]
    )


def _format_endpoint_totals(name: str, totals: EndpointTotals) -> str:
    if distribution := totals.describe_distribution():
        patients_text = formatting.format_count(totals.patients, "patient")
        return f"  {name}: {distribution}, in {patients_text} whose outcome is known."
    competing_clause = f", and {totals.competing:,} competing" if totals.competing else ""
    follow_up = "" if totals.median_follow_up is None else f"; median follow-up {totals.median_follow_up:g} years"
    events, patients = (
        formatting.format_count(totals.events or 0, "event"),
        formatting.format_count(totals.patients, "patient"),
    )
    return f"  {name}: {events}{competing_clause} in {patients} whose outcome is known{follow_up}."


def _format_patient_flow(patient_flow: Flow, censoring_time: str | None = None) -> str:
    horizon_text = f" within {censoring_time}" if censoring_time else ""
    final_stage = (
        "usable"
        if patient_flow.events is None
        else f"analysed, with {formatting.format_count(patient_flow.events, 'event')}{horizon_text}"
    )
    return (
        f"{patient_flow.deposited:,} patients deposited, {patient_flow.eligible:,} eligible, "
        f"{patient_flow.analysed:,} {final_stage}."
    )


def _format_estimate(estimate: Estimate | None, alpha: float, verdict: Verdict | None = None) -> str:
    """Format `estimate` with its confidence interval and p-value, or with the reason why it has no value.

    If `verdict` is given, use the interval and p-value that decided it. `alpha` is the significance level.
    """
    if estimate is None or estimate.estimate is None:
        return f"({(estimate.reason or '').rstrip('.')})" if estimate else ""
    # A calibration slope's p is against 0, and would be read as against its ideal of 1.
    p_value = estimate.p if METRICS[estimate.metric].ideal is None else None
    if verdict and verdict.significant and p_value is not None:
        p_value = get_decisive_p(verdict, estimate)
    interval = format_decisive_interval(verdict, estimate) if verdict else format_interval(estimate)
    statements = [interval, "" if p_value is None else formatting.format_p_statement(p_value, alpha)]
    details = "; ".join(filter(None, statements))
    return format_field(estimate, "estimate") + f" ({details})" * bool(details)


def _format_power_line(power: Power) -> str:
    if power.power is None:
        return f"  {power.id}: not computed. {power.reason or ''}"
    sample_size_text = f"; about {power.patients_needed:,} would give 80%" if power.patients_needed else ""
    return f"  {power.id}: {format_power(power.power)} with {power.patients:,} patients{sample_size_text}."


def _format_findings(findings: Sequence[Finding]) -> Iterator[str]:
    statuses = [finding.status for finding in findings]
    counts = (f"{statuses.count(status)} {status.replace('-', ' ')}" for status in ("flagged", "passed", "not-checked"))
    yield f"Audit: {', '.join(counts)}"
    for severity in get_args(Severity):
        yield from (
            _format_labelled_line(severity, f"{finding.rule}: {finding.summary}")
            for finding in findings
            if finding.severity == severity
        )


def _format_labelled_line(label: str, text: str) -> str:
    wrapped_text = textwrap.fill(text, 100, initial_indent=" " * 16, subsequent_indent=" " * 16, break_on_hyphens=False)
    return "  " + click.style(label.replace("-", " ").ljust(14), fg=LABEL_COLOURS.get(label)) + wrapped_text[16:]
