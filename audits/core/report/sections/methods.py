"""The Methods section: a paragraph to paste into a manuscript, and the software versions."""

from collections.abc import Iterator

from audits.core.formatting import format_count, format_date, format_integer, format_list
from audits.core.report.context import PlanContext, ReportContext
from audits.core.report.deposit_order import describe_deposit_orders
from audits.core.report.document_model import Fact, Facts, Heading, Paragraph, Section
from audits.core.report.missing_values import describe_imputation_model, describe_missing_values
from audits.core.report.sections.confirmation import describe_confirmations
from audits.core.report.sections.hypotheses import MULTIPLICITY_DESCRIPTIONS, format_claim
from audits.core.report.selection import describe_eligibility, list_imputations
from audits.core.report.study_design import describe_design_methods, format_design
from evaluations.core.results import QUASI_BINOMIAL_METHOD


def build_methods_section(context: ReportContext) -> Section:
    software = [Fact(label=name, text=version) for name, version in sorted(context.results.software.items())]
    return Section(
        key="methods",
        title="Methods",
        blocks=[
            Heading(text="Statistical methods, for the manuscript"),
            Paragraph(text=build_methods_paragraph(context)),
            Heading(text="Software"),
            Facts(facts=software),
        ],
    )


def build_methods_paragraph(context: ReportContext) -> str:
    sentence_generators = (
        _describe_registration,
        _describe_patients,
        _describe_analyses,
        _describe_inference,
        _describe_rounding,
    )
    return " ".join(sentence for generate_sentences in sentence_generators for sentence in generate_sentences(context))


def _describe_registration(context: ReportContext) -> Iterator[str]:
    if context.simulated:
        yield "The data are simulated."
    registration = context.registration
    if not registration:
        yield "This analysis is an unregistered rehearsal in Prespec; its plan was not locked."
        return
    yield (
        f"The signature and the analysis plan were registered in Prespec ({registration.study}) and locked on "
        f"{format_date(registration.locked_at)}."
    )
    if registration.amendments:
        yield (
            f"The plan had {format_count(len(registration.amendments), 'amendment')}, the last on "
            f"{format_date(registration.last_locked_at)}."
        )
    yield from describe_deposit_orders(context.results)
    unblinded_on = format_date(registration.unblinded_at)
    yield f"It was run once, on outcomes that were unblinded for this study on {unblinded_on}."
    if registration.resume_count:
        yield (
            f"The run failed {format_count(registration.resume_count, 'time')} without releasing any result, and the "
            "registry's operator resumed it under the same lock and approvals."
        )
    if context.post_hoc:
        yield (
            "The study is post hoc: before the lock, those outcomes had been unblinded to the team or for a related "
            "signature."
        )
    elif context.plan.disclosures.prior_outcome_access or any(cohort.public for cohort in context.cohorts):
        yield "The outcomes were public, or known to the investigators, before the lock."


def _describe_patients(context: ReportContext) -> Iterator[str]:
    patient_flow, plan = context.results.flow, context.plan
    cohorts = format_list(f"{cohort.name} ({format_design(cohort, plan)})" for cohort in context.cohorts)
    yield f"The signature “{context.signature.name}” was evaluated, without refitting, in {cohorts}."
    yield f"The eligible patients were {describe_eligibility(context)}."
    yield (
        f"Of {format_integer(patient_flow.eligible)} eligible patients, {format_integer(patient_flow.analysed)} had "
        "a score and an outcome and were "
        f"analysed; the main endpoint was {context.describe_outcome()}."
    )
    yield from (imputation.sentence for imputation in list_imputations(context))
    yield from describe_missing_values(context)
    yield from describe_imputation_model(context)
    if patient_flow.replicates:
        yield "Replicate specimens were averaged."
    if plan.prevalence and _has_outcome_dependent_sampling(context):
        yield f"Absolute risks were weighted to a prevalence of {plan.prevalence:g}."
    yield from describe_design_methods(context.cohorts, plan)
    if _has_weighted_regression(context):
        yield (
            "Cox models, and models of secondary endpoints, used the same weights, with jackknife intervals and with "
            "Wald tests in place of log-rank and likelihood-ratio tests."
        )


def _has_weighted_regression(context: ReportContext) -> bool:
    """Return whether any regression model in `context.results` was weighted to the prevalence.

    This reads the estimates' methods and not the design, because version 0.1 left these models unweighted.
    """
    estimates = context.results.estimates
    return any(
        estimate.metric != "calibration_slope" and "prevalence, jackknife" in estimate.method for estimate in estimates
    )


def _describe_analyses(context: ReportContext) -> Iterator[str]:
    plan = context.plan
    is_weighted = not context.get_endpoint_type().is_invariant_to_outcome_sampling and _has_weighted_regression(context)
    is_weighted |= any(cohort.sampling and cohort.sampling.has_weights for cohort in context.cohorts)
    test_name = "a Wald test" if is_weighted else "a likelihood-ratio test"

    def format_computed_metrics(metric_names: dict[str, str]) -> str:
        return format_list(text for metric, text in metric_names.items() if context.list_computed_estimates(metric))

    if measures := format_computed_metrics(
        {
            "auc": "the area under the ROC curve",
            "harrell_c": "Harrell's C",
            "uno_c": "Uno's C",
            "pdi": "the polytomous discrimination index",
        }
    ):
        yield f"Discrimination was measured by {measures}."
    if measures := format_computed_metrics(
        {
            "oe_ratio": "the ratio of observed to expected risk",
            "calibration_slope": "the calibration slope",
            "ici": "a spline calibration curve",
        }
    ):
        yield f"Calibration was assessed by {measures}."
    yield from _describe_net_benefit(context)
    if plan.recalibrate:
        yield "The signature was also recalibrated on these patients, with performance corrected for optimism."
    yield describe_models(context)
    yield from _describe_agreement(context)
    yield from _describe_added_value(context, test_name)
    if context.results.comparator:
        yield f"The signature was compared with “{context.results.comparator.name}” on the same patients."
    if any(estimate.method.endswith("Tango") for estimate in context.results.estimates):
        yield "Paired differences in sensitivity and specificity have Tango's score intervals."
    if context.list_computed_estimates("interaction", "interaction_per_sd"):
        yield f"Interaction with treatment was assessed by {test_name}."
    if pooling_units := sorted(
        {
            f"{estimate.where.pooled}s"
            for estimate in context.results.estimates
            if estimate.where.pooled and estimate.estimate is not None
        }
    ):
        yield f"Estimates were pooled over {format_list(pooling_units)} by REML, with Hartung–Knapp intervals."


def _describe_agreement(context: ReportContext) -> Iterator[str]:
    metric_names = {
        "r_squared": "R² without refitting",
        "rmse": "the root mean squared error",
        "mae": "the mean absolute error",
        "ccc": "Lin's concordance correlation",
        "mean_error": "the mean error with Bland–Altman limits of agreement",
    }
    if measures := [text for metric, text in metric_names.items() if context.list_computed_estimates(metric)]:
        yield f"Predicted and measured values were compared by {format_list(measures)}."


def _describe_added_value(context: ReportContext, test_name: str) -> Iterator[str]:
    endpoint_type = context.get_endpoint_type()
    if context.list_computed_estimates(endpoint_type.added_value_test):
        test_name = "an F test" if endpoint_type.added_value_test == "f_test" else test_name
        optimism_text = ", and the performance of fitted models was corrected for optimism by the bootstrap"
        yield (
            f"Added value over {format_list(context.plan.covariates)} was assessed by {test_name}"
            f"{optimism_text if endpoint_type.has_events else ''}."
        )


def _describe_net_benefit(context: ReportContext) -> Iterator[str]:
    if context.list_computed_estimates("net_benefit"):
        yield "Decision curve analysis was used to estimate net benefit."
        if test_harm := context.plan.test_harm:
            yield f"A test harm of {test_harm:g} true positives per patient was subtracted from the signature's."


def _describe_rounding(context: ReportContext) -> Iterator[str]:
    if any(estimate.decimals for estimate in context.results.estimates):
        yield (
            "Verdicts were decided on exact values. To protect patients, reported values were then rounded to the "
            "precision of their standard errors, and some results on small subsets were withheld."
        )
    if any(estimate.method.startswith(QUASI_BINOMIAL_METHOD) for estimate in context.results.estimates):
        yield "Proportions with small counts were pooled by a quasi-binomial model."


def describe_models(context: PlanContext) -> str:
    strata = [
        *context.plan.strata,
        *(["cohort"] if len(context.cohorts) > 1 else []),
        *(["arm"] if any(cohort.treatment for cohort in context.cohorts) else []),
    ]
    if all(cohort.sampling and not cohort.sampling.has_weights for cohort in context.cohorts):
        return "The main endpoint's ratios are from conditional logistic regression within the matched sets."
    return context.get_endpoint_type().describe_models(
        context.plan, format_list(strata) if strata else "", has_competing_events=context.has_competing_events()
    )


def _describe_inference(context: ReportContext) -> Iterator[str]:
    plan = context.plan
    primary_claims = [
        f"“{format_claim(context, hypothesis)}”" for hypothesis in plan.hypotheses if hypothesis.role == "primary"
    ]
    yield (
        f"The primary {'hypothesis was' if len(primary_claims) == 1 else 'hypotheses were'} "
        f"{format_list(primary_claims)}."
    )
    if len(plan.hypotheses) > len({hypothesis.role for hypothesis in plan.hypotheses}):
        yield f"Multiplicity was controlled {MULTIPLICITY_DESCRIPTIONS[plan.multiplicity]}."
    yield (
        f"Confidence intervals are two-sided at {context.confidence}; those with no closed form are based on "
        f"{plan.resamples:,} "
        f"bootstrap resamples of patients (seed {plan.seed})."
    )
    if small_sample_methods := [
        f"{hypothesis.id} ({hypothesis.decision_method})"
        for hypothesis in context.results.hypotheses
        if hypothesis.decision_method
    ]:
        yield f"Small-sample methods were used to test {format_list(small_sample_methods, max_items=6)}."
    yield from describe_confirmations(context.results.confirmations)
    yield "The study was audited for leakage, missing controls and heterogeneity."


def _has_outcome_dependent_sampling(context: ReportContext) -> bool:
    from evaluations.core.sampling import get_sampling_design  # Deferred: it imports pandas.

    return any(get_sampling_design(cohort).is_outcome_dependent for cohort in context.cohorts)
