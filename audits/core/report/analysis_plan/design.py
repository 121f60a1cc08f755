"""The sections of the analysis plan that describe the study: its record, objectives, cohorts and endpoints."""

from collections.abc import Iterator, Mapping

from audits.core.formatting import capitalize_first, format_datetime, format_exact, format_integer, format_list
from audits.core.report.analysis_plan.context import AnalysisPlanContext
from audits.core.report.analysis_plan.shell_tables import build_shell_table
from audits.core.report.document_model import Block, Fact, Facts, Heading, Paragraph
from audits.core.report.sections.hypotheses import format_claim
from audits.core.report.sections.plan import build_amendment_entries
from audits.core.report.sections.summary import PURPOSE_TEMPLATES
from registry.core.ledger.digests import compute_digest
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import EstimateFilter
from registry.core.specs.signature import Signature


def _build_facts(text_by_label: Mapping[str, str | None]) -> Facts:
    return Facts(facts=[Fact(label=label, text=text) for label, text in text_by_label.items() if text])


def build_administration_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    registration = context.registration
    yield Paragraph(
        text="This document is generated from the executable plan, which is in its last section. Prespec runs that "
        "plan once, so the analyses that are described here are the analyses that are performed."
    )
    if registration is None:
        yield _build_facts(
            {
                "Registration": "None",
                "Plan's SHA-256": compute_digest(context.plan.to_document()),
                "Signature's SHA-256": compute_digest(context.signature.to_document()),
            }
        )
        text = "A registry replaces the paths in these files with its ids, which changes their digests."
        yield Paragraph(text=text, small=True)
        return
    locked_at = registration.amendments[-1].locked_at if registration.amendments else registration.locked_at
    version = f"{len(registration.amendments) + 1}, locked {format_datetime(locked_at)}" if locked_at else "Draft"
    yield _build_facts(
        {
            "Registration": f"{registration.study}, at {registration.url}",
            "DOI": registration.doi,
            "Version": version,
            "Plan's SHA-256": registration.plan_digest,
            "Signature's SHA-256": registration.signature_digest,
        }
    )


def build_objective_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    signature = context.signature
    purpose = PURPOSE_TEMPLATES[signature.purpose].format(outcome=context.describe_outcome())
    yield Paragraph(text=f"To test, without refitting it, whether the signature “{signature.name}” {purpose}.")
    claims_by_role = {
        f"{role.capitalize()} objectives": "\n".join(
            f"{hypothesis.id}. {format_claim(context, hypothesis)}"
            for hypothesis in context.plan.hypotheses
            if hypothesis.role == role
        )
        for role in ("primary", "secondary")
    }
    yield _build_facts({"Rationale": signature.rationale, **claims_by_role})


def build_design_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    for index, cohort in enumerate(context.cohorts):
        yield Heading(text=cohort.name)
        data_state = context.registration.cohort_states[index] if context.registration else ""
        yield _build_cohort_facts(cohort, data_state or ("Planned." if cohort.is_planned else "They exist."))
    yield Heading(text="Blinding and timing")
    yield Paragraph(
        text="In a registry, the outcomes are sequestered from the investigators. Before unblinding, a preflight "
        "checks the plan against the deposited data, and releases no association with an outcome. The final analysis "
        "runs once, after a custodian of each cohort has approved it. There is no interim analysis or stopping rule."
    )


def _build_cohort_facts(cohort: CohortSpec, data_state: str) -> Facts:
    treatment, planned = cohort.treatment, cohort.planned
    arms = treatment and (
        f"{format_list(treatment.treated)} against {format_list(treatment.control)}, "
        f"{'randomised' if treatment.randomised else 'not randomised'}"
    )
    design = capitalize_first(cohort.design.replace("-", " "))
    return _build_facts(
        {
            "Design": design + ", designed to test the signature" * cohort.designed_for_marker,
            "Sampling": capitalize_first(cohort.sampling.label) if cohort.sampling else "",
            "Treatment arms": arms or "",
            "Planned patients": format_integer(planned.patients) if planned and planned.patients else "",
            "Enrolled": format_integer(cohort.enrolled) if cohort.enrolled else "",
            "Sources": format_list(cohort.sources),
            "Sites": format_list(cohort.sites, max_items=30),
            "Data": data_state + " The outcomes are already public." * cohort.public,
        }
    )


def build_population_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    plan = context.plan
    arm_text = " in either treatment arm" * any(cohort.treatment for cohort in context.cohorts)
    yield _build_facts(
        {
            "Intended population": context.signature.population,
            "Eligible": f"All deposited patients{arm_text}" + (f" with {plan.include}" if plan.include else ""),
            "Analysed": "Every eligible patient who has a score and a known outcome",
            "Unit of analysis": "The patient. The scores of replicate specimens are averaged.",
            "Subgroups": format_list(plan.subgroups) or "None",
        }
    )
    yield build_shell_table("Patient flow", "Stage", ["Patients"], ["Deposited", "Eligible", "Analysed"])
    variables = dict.fromkeys([*plan.covariates, *plan.subgroups, *plan.strata])
    yield build_shell_table(
        "Baseline characteristics",
        "Variable",
        ["Median (quartiles) or count", "Missing"],
        [*variables, "Score", *(["Group"] if context.signature.group_labels else [])],
    )


def build_signature_summary(context: AnalysisPlanContext) -> Iterator[Block]:
    yield _build_signature_facts(context.signature)
    if comparator := context.specs.comparator:
        yield Heading(text="Comparator")
        yield _build_signature_facts(comparator)


def _build_signature_facts(signature: Signature) -> Facts:
    groups, cut_text = signature.groups, ""
    if groups and groups.boundaries:
        cut_text = (
            f", cut at {'the quantiles ' * bool(groups.quantiles)}{format_list(map(format_exact, groups.boundaries))}"
        )
    step_labels = ("{name} ({kind})".format_map(dict(step)) for step in signature.steps)
    return _build_facts(
        {
            "Name": signature.name,
            "Purpose": signature.purpose.capitalize(),
            "Benefit expected in": signature.benefit and f"Patients with {signature.benefit} scores",
            "Assay": signature.assay,
            "Specimen": signature.specimen,
            "Inputs": format_list(signature.inputs, max_items=40),
            "Calculation": format_list(step_labels, max_items=20),
            "Risk model": signature.risk.kind.capitalize() if signature.risk else "",
            "Groups": format_list(signature.group_labels) + cut_text,
        }
    )


def build_endpoint_blocks(context: AnalysisPlanContext) -> Iterator[Block]:
    for index, name in enumerate(context.plan.endpoints):
        where = EstimateFilter(endpoint=name)
        definitions = dict.fromkeys(cohort.endpoints[name].describe_event() for cohort in context.cohorts)
        has_horizons, censoring_time = context.get_horizon(where) is not None, context.get_censoring_time(where)
        yield Heading(text=f"{name} ({'further' if index else 'main'} endpoint)")
        yield _build_facts(
            {
                "Definition": "\n".join(definitions),
                "Direction": "The outcome is favourable." * context.get_endpoint(where).desirable,
                "Horizons": format_list(context.plan.horizons) * has_horizons,
                "Censoring": (
                    f"Concordance and regression models censor follow-up at {censoring_time}."
                    if censoring_time
                    else "Concordance and regression models use all follow-up." * has_horizons
                ),
            }
        )


def build_amendment_history(context: AnalysisPlanContext) -> Iterator[Block]:
    registration = context.registration
    if not (registration and registration.locked_at):
        yield Paragraph(text="None. After the lock, each amendment is published with its reason and its changes.")
        return
    text = f"Version 1 was locked {format_datetime(registration.locked_at)}."
    yield Paragraph(text=text if registration.amendments else f"{text} It has not been amended.")
    yield from build_amendment_entries(registration.amendments)
