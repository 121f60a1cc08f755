from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list
from evaluations.core.diagnostics.schemas import Proxy

IMPLAUSIBLE_CONCORDANCE = {"graded": 0.93, "two-valued": 0.88, "one-sided": 0.5}
IMPLAUSIBLE_DIAGNOSTIC_CONCORDANCE = 0.97
"""The limit is higher for a diagnosis: a present disease can be measured more accurately than a future event."""
MIN_LOWER_LIMIT = 0.7


@declare_rule(
    "An input is a proxy for the outcome", severity="critical", diagnostic="proxies", value_sources=["proxies"]
)
def outcome_proxy(context: RuleContext) -> RuleResult:
    """One of the signature's inputs is an endpoint's own column, or on its own determines the outcome or the length
    of follow-up, in enough patients to rule out chance. That is a concordance of at least 0.93, or 0.88 if it has two
    values, or a value that occurs in most patients with the event and hardly any others. For a diagnosis it is 0.97,
    with no other measurement nearly as high: diseases that really are that distinct differ in more than one feature.
    It also flags a copy of an outcome that the comparator, `include`, a covariate, a stratum, a subgroup or the arm
    reads, which a preflight rejects.

    Why it matters: Hardly any measurement predicts an outcome that well. Such an input has usually been recorded
    after the outcome, or because of it, and will be unavailable when the test is used.

    What to do: Establish when and how the input was recorded. If it was not known when the specimen was taken,
    rebuild the signature without it.

    Source: Kapoor and Narayanan (2023), Patterns 4:100804.
    """
    columns = _get_outcome_columns(context)
    if outcome_inputs := [name for name in context.signature.inputs if name.casefold() in columns]:
        return make_flagged_result(
            f"The signature reads {format_list(outcome_inputs)}, from which an endpoint is read too.",
            {"inputs": outcome_inputs},
        )
    context.require_evaluation()
    input_result = _check_inputs(context)
    outcome_copies = [
        outcome_copy
        for outcome_copy in context.outcome_copies
        if outcome_copy.key != "signature" or input_result.status != "flagged"
    ]
    if not outcome_copies:
        return input_result
    columns_text = format_list(f"'{outcome_copy.column}' (in `{outcome_copy.key}`)" for outcome_copy in outcome_copies)
    return make_flagged_result(
        f"The plan reads {columns_text}, from which the endpoint '{outcome_copies[0].endpoint}' can be derived "
        "almost exactly.",
        {"copies": [outcome_copy._asdict() for outcome_copy in outcome_copies]},
    )


def _check_inputs(context: RuleContext) -> RuleResult:
    if not context.probes.proxies:
        return make_not_checked_result(
            "No input could be compared with the outcome.", "Supply patients with and without the event."
        )
    is_diagnosis = context.signature.purpose == "diagnostic"
    suspected_proxies = list(
        filter(_is_implausible_diagnostic if is_diagnosis else _is_implausible_predictor, context.probes.proxies)
    )
    proxy = max(suspected_proxies or context.probes.proxies, key=lambda proxy: (proxy.form == "one-sided", proxy.lower))
    details = f"'{proxy.input}' alone has a concordance of {proxy.concordance:.2f} with the {proxy.against}"
    if not suspected_proxies:
        comparison_note = (
            f" Other measurements do about as well ({proxy.rival:.2f})." if _has_comparable_feature(proxy) else ""
        )
        return make_passed_result(
            f"No input appears to be an outcome proxy. The strongest: {details}.{comparison_note}", proxy.model_dump()
        )
    if proxy.form == "one-sided":
        one_sided_note = "One value occurs in most of the patients who had the event, and in hardly any who did not."
        return make_flagged_result(f"The input {details}. {one_sided_note}", proxy.model_dump())
    if proxy.lower < MIN_LOWER_LIMIT:
        return make_not_checked_result(
            f"The input {details}, but among so few patients that may be chance.", "Supply more patients."
        )
    return make_flagged_result(f"The input {details}.", proxy.model_dump())


def _is_implausible_predictor(proxy: Proxy) -> bool:
    return proxy.concordance >= IMPLAUSIBLE_CONCORDANCE[proxy.form]


def _is_implausible_diagnostic(proxy: Proxy) -> bool:
    return proxy.concordance >= IMPLAUSIBLE_DIAGNOSTIC_CONCORDANCE and not _has_comparable_feature(proxy)


def _has_comparable_feature(proxy: Proxy) -> bool:
    """Return whether another measurement has at most about three times as many discordant pairs as `proxy`."""
    return proxy.rival is not None and proxy.form == "graded" and 1 - proxy.rival <= 3 * (1 - proxy.concordance) + 0.01


def _get_outcome_columns(context: RuleContext) -> set[str]:
    endpoints = [cohort.endpoints[name] for cohort in context.cohorts for name in context.plan.endpoints]
    return {column.casefold() for endpoint in endpoints for column in endpoint.columns}
