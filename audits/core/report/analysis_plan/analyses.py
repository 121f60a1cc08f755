"""The statistical sections of the analysis plan: hypotheses, sample size, missing data and every analysis."""

from collections.abc import Iterator, Sequence

from audits.core.formatting import (
    MISSING_VALUE_TEXT,
    capitalize_first,
    format_exact,
    format_integer,
    format_list,
    format_sentence,
)
from audits.core.outline import EACH_SITE, PlannedEstimate
from audits.core.report.analysis_plan.context import AnalysisPlanContext
from audits.core.report.analysis_plan.shell_tables import build_shell_table
from audits.core.report.document_model import Block, Cell, Column, Fact, Facts, Heading, Paragraph, Row, Table
from audits.core.report.estimates import format_estimate_name, group_by_key
from audits.core.report.sample_size import build_sample_size_blocks
from audits.core.report.sections.hypotheses import MULTIPLICITY_DESCRIPTIONS, format_claim
from audits.core.report.sections.methods import describe_models
from audits.core.report.selection import describe_imputation_method
from evaluations.core.metrics import METRICS
from registry.core.base.power_format import format_power

_SUCCESS_CONDITIONS = {"co-primary": "every primary hypothesis", "fixed-sequence": "the first primary hypothesis"}


def build_hypothesis_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    plan = context.plan
    rows = [
        (
            hypothesis.id,
            hypothesis.role.capitalize(),
            format_claim(context, hypothesis),
            MISSING_VALUE_TEXT if hypothesis.assume is None else format_exact(hypothesis.assume),
        )
        for hypothesis in plan.hypotheses
    ]
    yield Table(
        columns=[
            Column(title="Label", width=0.7),
            Column(title="Role"),
            Column(title="Criterion", width=4),
            Column(title="Assumed value", numeric=True),
        ],
        rows=[Row(cells=[Cell(text=text) for text in row]) for row in rows],
    )
    yield Paragraph(
        text=f"The significance level is {format_exact(plan.alpha)}, and confidence intervals are two-sided at "
        f"{context.confidence}. A hypothesis with a bound is met if its whole decision interval is on the claimed "
        "side. A significance test is met only if the effect has the declared direction. Decision intervals use "
        "small-sample methods, so that a false claim is met in at most half that proportion of studies."
    )
    yield Paragraph(
        text=f"Multiplicity is controlled {MULTIPLICITY_DESCRIPTIONS[plan.multiplicity]}, separately for the primary "
        "and the secondary hypotheses. The study succeeds if "
        f"{_SUCCESS_CONDITIONS.get(plan.multiplicity, 'at least one primary hypothesis')} is met. All other estimates "
        "are descriptive, and are not adjusted."
    )


def build_sample_size_section_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    sample_size = context.outline.sample_size if context.outline else None
    if sample_size and sample_size.criteria:
        yield from build_sample_size_blocks(sample_size)
    elif not context.power:
        yield Paragraph(
            text="No sample size has been calculated. The calculation needs a single planned cohort, and a precision "
            "target or a hypothesis with an assumed value. The preflight gives the power on deposited data."
        )
    if context.power:
        yield Table(
            title="Power on the deposited data",
            columns=[
                Column(title="Hypothesis", width=2.5),
                *(Column(title=title, numeric=True) for title in ("Usable patients", "Power", "Patients for 80%")),
            ],
            rows=[
                Row(
                    cells=[
                        Cell(text=power.id, note=power.reason or ""),
                        Cell(text=format_integer(power.patients)),
                        Cell(text=MISSING_VALUE_TEXT if power.power is None else format_power(power.power)),
                        Cell(text=format_integer(power.patients_needed)),
                    ]
                )
                for power in context.power
            ],
            note="All usable patients are analysed. Power is computed from their scores and each cohort's totals.",
        )


def build_missing_data_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    facts = {"Outcomes": "They are never imputed. A patient without one is excluded for that endpoint."}
    for role, model in (("Signature", context.signature), ("Comparator", context.specs.comparator)):
        if model:
            method = describe_imputation_method(model)
            facts[f"{role}'s inputs"] = (
                f"Up to the limit that each step sets, missing inputs are {method}. Beyond it, there is no score."
                if method
                else "A specimen with a missing input has no score."
            )
    facts["Covariates"] = (
        "A patient with a missing covariate or stratum is left out of the models that use it. Models that are "
        "compared are fitted to the same patients."
    )
    if imputation := context.plan.imputation:
        del facts["Covariates"]
        variables = format_list(["Missing covariates", *imputation.inputs])
        facts["Multiple imputation"] = (
            f"{variables} are imputed {imputation.datasets} times by chained equations, assuming that they are missing "
            "at random. The imputation model includes the outcome. Estimates are pooled by Rubin's rules, and the "
            "complete-case result is reported beside each."
        )
    facts["Reporting"] = "The flow table counts each exclusion. The audit compares analysed with excluded patients."
    yield Facts(facts=[Fact(label=label, text=text) for label, text in facts.items()])


def build_analysis_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    yield Paragraph(text=" ".join(_describe_general_methods(context)))
    if context.outline is None:
        yield Paragraph(text="The preflight has not listed this plan's estimates, so only its hypotheses are shown.")
    estimates = (
        context.outline.estimates
        if context.outline
        else [
            PlannedEstimate(metric=hypothesis.metric, where=hypothesis.where) for hypothesis in context.plan.hypotheses
        ]
    )
    metric_order = {name: index for index, name in enumerate(METRICS)}
    estimates = sorted(
        (estimate for estimate in estimates if estimate.metric in METRICS),
        key=lambda estimate: metric_order[estimate.metric],
    )
    estimates_by_subset = group_by_key(estimates, _describe_subset)
    whole_estimates = estimates_by_subset.pop("", [])
    for family, members in group_by_key(estimates, lambda estimate: METRICS[estimate.metric].family).items():
        title = capitalize_first(family.replace("_", " ").replace("-", " "))
        yield Heading(text=title)
        yield _build_method_table(list(dict.fromkeys(estimate.metric for estimate in members)))
        if family_estimates := [estimate for estimate in whole_estimates if METRICS[estimate.metric].family == family]:
            yield _build_estimate_shell(context, f"{title}: shell table", family_estimates)
    if estimates_by_subset:
        yield Heading(text="Subgroups, sites and cohorts")
    for subset, members in estimates_by_subset.items():
        yield _build_estimate_shell(context, f"{subset}: shell table", members)
    yield Heading(text="Audit and release")
    yield Paragraph(
        text="The study is audited for leakage, missing controls and heterogeneity. In a registry, each hypothesis's "
        "estimate is recomputed by a second program where one exists. Released values are rounded, and results on "
        "small sets of patients are withheld. The report names the version of each program."
    )


def _describe_general_methods(context: AnalysisPlanContext) -> Iterator[str]:
    plan = context.plan
    yield describe_models(context)
    yield from _describe_sampling_methods(context)
    if plan.covariates:
        yield f"Added value is assessed over {format_list(plan.covariates)}."
        linear_text = f", except for {format_list(plan.linear)}" if plan.linear else ""
        yield f"Numeric factors with ten or more values enter as restricted cubic splines{linear_text}."
    if plan.thresholds:
        yield f"The decision thresholds are {format_list(map(format_exact, plan.thresholds))}."
    if plan.test_harm:
        yield f"A cost of testing of {format_exact(plan.test_harm)} true positives is subtracted from net benefit."
    if plan.recalibrate:
        yield "The signature is also recalibrated, and that model's performance is corrected for optimism."
    if plan.prevalence:
        yield f"Absolute risks are weighted to a prevalence of {format_exact(plan.prevalence)}."
    yield f"Intervals with no closed form use {plan.resamples:,} bootstrap resamples of patients (seed {plan.seed})."


def _describe_sampling_methods(context: AnalysisPlanContext) -> Iterator[str]:
    if any(cohort.sampling and cohort.sampling.has_weights for cohort in context.cohorts):
        yield (
            "Patients are weighted by the inverse of their probability of being sampled. Weighted regressions have "
            "jackknife intervals, and Wald tests replace likelihood-ratio and log-rank tests."
        )
    if any(cohort.sampling and not cohort.sampling.has_weights for cohort in context.cohorts):
        yield "In matched sets, ratios are estimated by conditional logistic regression."
    if any(cohort.endpoints[name].entry_column for cohort in context.cohorts for name in context.plan.endpoints):
        yield "Risk sets are left-truncated at each patient's entry time."
    yield "An estimate that the design or the data do not support is reported as null, with the reason."


def _describe_subset(estimate: PlannedEstimate) -> str:
    """Return the subgroup, site, cohort or pooling of `estimate`, or an empty string if it is on all patients."""
    where = estimate.where
    descriptions = [
        where.subgroup and f"by {where.subgroup}",
        where.site and ("at each site" if where.site == EACH_SITE else f"at the site {where.site}"),
        where.cohort and f"in {where.cohort}",
        where.pooled and f"pooled over {where.pooled}s by a random-effects model",
    ]
    return capitalize_first(", ".join(filter(None, descriptions)))


def _build_method_table(metric_names: Sequence[str]) -> Table:
    return Table(
        columns=[
            Column(title="Metric", width=1.2),
            Column(title="Definition", width=3),
            Column(title="Interval", width=1.8),
        ],
        rows=[
            Row(
                cells=[
                    Cell(text=metric.title),
                    Cell(text=format_sentence(metric.definition).replace("`", "")),
                    Cell(text=metric.interval.replace("`", "") or "None"),
                ]
            )
            for metric in map(METRICS.__getitem__, metric_names)
        ],
    )


def _build_estimate_shell(context: AnalysisPlanContext, title: str, estimates: Sequence[PlannedEstimate]) -> Table:
    names = (
        format_estimate_name(context, estimate.metric, estimate.where, omit=("subgroup", "site", "cohort", "pooled"))
        for estimate in estimates
    )
    return build_shell_table(title, "Estimate", ["Patients", "Value", f"{context.confidence} CI or p"], names)
