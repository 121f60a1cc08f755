"""The results and the preflight of a study, merged from those that were released for each cohort separately."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from audits.core.disclosure_control.rounding import round_estimates, round_evidence, round_verdicts
from audits.core.federation.findings import merge_findings
from audits.core.federation.local_plans import is_poolable
from audits.core.federation.pooling import build_pooled_estimates, decide_federated_verdicts, sum_counts
from audits.core.history import History
from audits.core.outline import PlannedEstimate, PlanOutline
from audits.core.results import CohortRun, CohortSummary, Preflight, Results
from audits.core.rules import RuleContext
from evaluations.core.confirmation.schemas import Confirmation
from evaluations.core.data.subsets import ALL_PATIENTS
from evaluations.core.diagnostics.schemas import Diagnostics, Duplicates
from evaluations.core.inference.hypotheses import is_study_successful
from evaluations.core.results import Estimate, Evaluation, Flow, Power, Verdict
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

POOLED_POWER_REASON = "Power is not calculated across sites. `prespec sample-size` gives it for the total size."
ADJUSTED_POWER_REASON = "Power after the multiplicity adjustment is not calculated across sites."
POOLING_NOTE = (
    "Each cohort is analysed separately, and the released estimates are pooled. A pooled hypothesis is not estimable "
    "if a cohort has too few patients or events to release its estimate."
)


@dataclass(frozen=True)
class FederatedStudy:
    """What the registry knows of a study whose cohorts are analysed separately."""

    plan: Plan
    signature: Signature
    comparator: Signature | None
    cohorts: Sequence[CohortSummary]
    development: CohortSpec | None
    history: History | None

    def build_rule_context(
        self, flow: Flow, power: Sequence[Power], evaluation: Evaluation | None, diagnostics: Diagnostics
    ) -> RuleContext:
        return RuleContext(
            plan=self.plan,
            signature=self.signature,
            comparator=self.comparator,
            cohorts=[cohort.spec for cohort in self.cohorts],
            totals=[cohort.totals for cohort in self.cohorts],
            development_cohort=self.development,
            flow=flow,
            evaluation=evaluation,
            power=power,
            probes=diagnostics,
            history=self.history,
        )


def merge_preflights(study: FederatedStudy, preflights: Mapping[str, Preflight]) -> Preflight:
    """Return the preflight of `study` from `preflights`, which has one for each of its cohorts, by name."""
    if len(study.cohorts) == 1:
        return next(iter(preflights.values()))
    flow = _sum_flows([preflight.flow for preflight in preflights.values()])
    power = _merge_power(study.plan, [preflight.power for preflight in preflights.values()])
    context = study.build_rule_context(flow, power, None, Diagnostics())
    return Preflight(
        flow=flow,
        estimates=sum(preflight.estimates for preflight in preflights.values()),
        findings=merge_findings(context, {name: preflight.findings for name, preflight in preflights.items()}),
        power=power,
        notes=[POOLING_NOTE, *_label_notes({name: preflight.notes for name, preflight in preflights.items()})],
    )


def merge_outlines(outlines: Mapping[str, PlanOutline]) -> PlanOutline:
    """Return the outline of a study from `outlines`, which has one for each of its cohorts, by name."""
    if len(outlines) == 1:
        return next(iter(outlines.values()))
    keys = [
        (name, planned.metric, planned.where) for name, outline in outlines.items() for planned in outline.estimates
    ]
    cohort_keys = [(metric, where.replace_fields(cohort=name)) for name, metric, where in keys]
    pooled_keys = [
        (metric, where.replace_fields(pooled="cohort")) for _, metric, where in keys if is_poolable(metric, where)
    ]
    return PlanOutline(
        estimates=[
            PlannedEstimate(metric=metric, where=where) for metric, where in dict.fromkeys([*pooled_keys, *cohort_keys])
        ]
    )


def merge_results(study: FederatedStudy, releases: Mapping[str, Results], site_keys: Mapping[str, str]) -> Results:
    """Return the results of `study` from `releases`, the released results of the cohorts that answered, by name.

    `site_keys` has the signing key of each site-held cohort, by name. It is empty for a site that did not answer.
    """
    runs = [_describe_run(cohort.spec.name, releases, site_keys) for cohort in study.cohorts]
    if len(study.cohorts) == 1:
        return next(iter(releases.values())).model_copy(update={"cohort_runs": runs, "history": study.history})
    plan, parts = study.plan, list(releases.values())
    pooled_estimates, pooled_results = build_pooled_estimates(plan, parts)
    verdicts = decide_federated_verdicts(plan, releases, pooled_results)
    cohort_estimates = [
        _label_estimate(estimate, name) for name, release in releases.items() for estimate in release.estimates
    ]
    results = Results(
        flow=_sum_flows([release.flow for release in parts]),
        estimates=[*cohort_estimates, *pooled_estimates],
        hypotheses=verdicts,
        success=is_study_successful(plan, verdicts),
        complete_cases=[
            _label_estimate(estimate, name) for name, release in releases.items() for estimate in release.complete_cases
        ],
        curves=[
            curve.model_copy(update={"where": curve.where.replace_fields(cohort=name)})
            for name, release in releases.items()
            for curve in release.curves
        ],
        registered=True,
        findings=[],
        power=_merge_power(plan, [release.power for release in parts]),
        probes=_merge_diagnostics([release.probes for release in parts]),
        plan=plan,
        signature=study.signature,
        comparator=study.comparator,
        cohorts=list(study.cohorts),
        cohort_runs=runs,
        notes=list(_label_notes({name: release.notes for name, release in releases.items()})),
        history=study.history,
        software=_merge_software([release.software for release in parts]),
        confirmations=[_merge_confirmations(verdict, parts) for verdict in verdicts],
    )
    answering_study = replace(study, cohorts=[cohort for cohort in study.cohorts if cohort.spec.name in releases])
    findings = merge_findings(
        answering_study.build_rule_context(results.flow, results.power, results, results.probes),
        {name: release.findings for name, release in releases.items()},
        [run.cohort for run in runs if run.flow is None],
    )
    # The pooled values disclose nothing new. They are rounded because their inputs were.
    estimates = [*cohort_estimates, *round_estimates(pooled_estimates, results)]
    rounded_verdicts = [
        rounded_verdict if verdict.where.pooled == "cohort" else _round_adjusted_p(verdict, rounded_verdict)
        for verdict, rounded_verdict in zip(verdicts, round_verdicts(verdicts, results), strict=True)
    ]
    update = {
        "estimates": estimates,
        "hypotheses": rounded_verdicts,
        "findings": round_evidence(findings, results, estimates),
    }
    return Results(**{name: getattr(results, name) for name in Results.model_fields} | update)


def _round_adjusted_p(verdict: Verdict, rounded_verdict: Verdict) -> Verdict:
    """Return a site's `verdict`, whose other numbers the site has rounded, with the adjusted p of `rounded_verdict`."""
    decimals = {name: value for name, value in rounded_verdict.decimals.items() if name == "adjusted_p"}
    return verdict.model_copy(
        update={"adjusted_p": rounded_verdict.adjusted_p, "decimals": verdict.decimals | decimals}
    )


def _describe_run(name: str, releases: Mapping[str, Results], site_keys: Mapping[str, str]) -> CohortRun:
    release = releases.get(name)
    return CohortRun(
        cohort=name,
        at_site=name in site_keys,
        key=site_keys.get(name, ""),
        flow=release.flow if release else None,
        characteristics=release.characteristics if release else [],
    )


def _label_estimate(estimate: Estimate, name: str) -> Estimate:
    subset = (estimate.subset or ALL_PATIENTS).replace_fields(cohort=name)
    return estimate.model_copy(update={"where": estimate.where.replace_fields(cohort=name), "subset": subset})


def _label_notes(notes_by_cohort: Mapping[str, Sequence[str]]) -> Iterator[str]:
    counts = Counter(note for notes in notes_by_cohort.values() for note in set(notes))
    yield from (note for note, count in counts.items() if count == len(notes_by_cohort))
    for name, notes in notes_by_cohort.items():
        yield from (f"{name}: {note}" for note in notes if counts[note] < len(notes_by_cohort))


def _sum_flows(flows: Sequence[Flow]) -> Flow:
    # The counts of missing values by variable are reported for each cohort.
    fields: dict[str, Any] = {}
    for name in (name for name in Flow.model_fields if name != "missing_values"):
        values = [getattr(flow, name) for flow in flows]
        fields[name] = _sum_mappings(values) if isinstance(values[0], dict) else sum_counts(values)
    return Flow(**fields)


def _sum_mappings(mappings: Sequence[Mapping[str, int | None]]) -> dict[str, int | None]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return {key: sum_counts([mapping.get(key, 0) for mapping in mappings]) for key in keys}


def _merge_power(plan: Plan, power_by_cohort: Sequence[Sequence[Power]]) -> list[Power]:
    merged_power = []
    for hypothesis in plan.hypotheses:
        parts = [power for powers in power_by_cohort for power in powers if power.id == hypothesis.id]
        family_size = sum(other.role == hypothesis.role for other in plan.hypotheses)
        if parts and hypothesis.where.cohort and (family_size == 1 or plan.multiplicity == "co-primary"):
            merged_power.append(parts[0])
            continue
        events = [power.events for power in parts]
        merged_power.append(
            Power(
                id=hypothesis.id,
                patients=sum(power.patients for power in parts),
                events=None if None in events else round(sum(count or 0 for count in events), 1),
                reason=next(
                    (power.reason for power in parts if not power.estimable),
                    ADJUSTED_POWER_REASON if hypothesis.where.cohort else POOLED_POWER_REASON,
                ),
                estimable=all(power.estimable for power in parts),
            )
        )
    return merged_power


def _merge_diagnostics(parts: Sequence[Diagnostics]) -> Diagnostics:
    def concatenate_field(name: str) -> list[Any]:
        records = [record for part in parts for record in getattr(part, name)]
        return [record for index, record in enumerate(records) if record not in records[:index]]

    # `proxies` and `follow_up` do not name their cohort. The findings that use them do.
    names = ("overlaps", "batches", "shifts", "attrition", "arms", "failed")
    return Diagnostics(
        **{name: concatenate_field(name) for name in names},
        duplicates=Duplicates(comparisons=[record for part in parts for record in part.duplicates.comparisons]),
        replay=next((part.replay for part in parts if part.replay), None),
    )


def _merge_software(versions: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {
        library: ", ".join(sorted({version[library] for version in versions if library in version}))
        for library in versions[0]
    }


def _merge_confirmations(verdict: Verdict, releases: Sequence[Results]) -> Confirmation:
    parts = [part for release in releases for part in release.confirmations if part.id == verdict.id]
    fields: dict[str, Any] = {"id": verdict.id, "metric": verdict.metric, "where": verdict.where}
    if parts and verdict.where.cohort:
        return parts[0].model_copy(update=fields)
    if parts and verdict.verdict != "not-estimable" and all(part.status == "confirmed" for part in parts):
        reason = "Each cohort's estimate was recomputed. The pooling was not."
        return Confirmation(**fields, status="partly-confirmed", functions=parts[0].functions, reason=reason)
    return Confirmation(**fields, status="not-confirmed", reason="The estimate was not recomputed in every cohort.")
