"""The audit's false-positive rate and minimum detectable flaw sizes, on simulated studies.

    python -m benchmarks.audit [sound | flaws | smallest | designs] [--seed N] [--studies N] [--endpoint TYPE]

Every study runs through the whole engine. To limit the run time it has 100 resamples, on which no rule depends in
these designs. An unflawed study has 200 features and a development cohort; a flawed one has them only if its flaw
requires them. Rules with a size grid skip the fitted models and the power calculation, which none of them reads.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import cycle, islice
from typing import Any

from audits.core.engine import assess
from audits.core.findings import Finding
from audits.core.history import History, RelatedAnalysis
from evaluations.core.endpoints import ENDPOINT_TYPES
from evaluations.core.simulation import FLAWS, Scenario, simulate
from registry.core.base.errors import InputError
from registry.core.studies.inputs import StudyInputs

PATIENT_COUNTS = (100, 300, 1000, 3000, 10_000)
DESIGNS: Mapping[str, Mapping[str, Any]] = {
    "time to event": {},
    "binary": {"endpoint": "binary", "effect": 1.5},
    "12 sites": {"sites": 12},
    "two cohorts": {"cohorts": 2, "sites": 2},
    "trial": {"trial": True},
}
SAMPLED_DESIGNS: Mapping[str, Mapping[str, Any]] = {
    "known weights": {"sampling": "weighted", "endpoint": "binary"},
    "case-cohort": {"sampling": "case-cohort"},
    "matched sets": {"sampling": "matched"},
    "delayed entry": {"delayed_entry": True},
}
OUTCOME_FLAWS = (
    *("outcome-proxy", "no-added-value", "batch-confounding", "batch-effect", "specimen-attrition", "miscalibration"),
    *("non-proportional-hazards", "reversed-direction", "site-heterogeneity", "absolute-risk-shift"),
    *("subgroup-heterogeneity", "subgroup-proxy", "undeclared-sampling"),
)
"""The flaws whose detection a sampling design or delayed entry can change."""
MIN_TRIAL_PATIENTS = 300
"""A smaller trial is underpowered, which is itself a flaw."""

LOCKED_AT = datetime(2026, 1, 1, tzinfo=UTC)
EMPTY_HISTORY = History(locked_at=LOCKED_AT)
PRIOR_ANALYSIS = RelatedAnalysis(
    study="PS-EARLIER", state="reported", locked_at=LOCKED_AT, same_team=True, related_signature=False
)
HISTORIES = {
    "repeated-looks": History(locked_at=LOCKED_AT, looks=[PRIOR_ANALYSIS]),
    "not-prespecified": History(locked_at=LOCKED_AT, post_hoc=True),
}
DEFAULT_SIZE_GRID = (0.3, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 2.5, 3)
SIZE_GRIDS = {
    "shared-identifiers": (1, 2, 5),
    "duplicate-samples": (1, 2, 5),
    "outcome-proxy": (2, 2.5, 3, 4, 6),
    "batch-confounding": (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8),
    "batch-effect": (0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5),
    "assay-reproducibility": (0.6, 0.8, 1, 1.25, 1.5, 2),
    "input-shift": (1, 1.25, 1.5, 2, 2.5, 3),
    "specimen-attrition": (0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3),
    "short-follow-up": (0.7, 0.8, 0.9, 0.95),
    "miscalibration": (0.3, 0.4, 0.6, 0.8, 1, 1.25, 1.5),
    "non-proportional-hazards": DEFAULT_SIZE_GRID,
    "site-heterogeneity": DEFAULT_SIZE_GRID,
    "absolute-risk-shift": DEFAULT_SIZE_GRID,
    "subgroup-heterogeneity": DEFAULT_SIZE_GRID,
}


def simulate_inputs(seed: int, patient_count: int, design: Mapping[str, Any]) -> StudyInputs:
    defaults = {
        "patients": patient_count // design.get("cohorts", 1),
        "features": 200,
        "development": 100,
        "resamples": 100,
    }
    return simulate(Scenario(seed=seed, **(defaults | dict(design))))


def get_flagged_findings(study: StudyInputs, history: History = EMPTY_HISTORY) -> list[Finding]:
    return [finding for finding in assess(study, history).findings if finding.status == "flagged"]


def tabulate_false_positives(seed: int, study_count: int) -> Iterator[str]:
    yield "| patients | studies | critical | critical or major | any finding | false alarms, critical or major |"
    yield "| ---: | ---: | ---: | ---: | ---: | --- |"
    for patient_count in PATIENT_COUNTS:
        designs = [
            design for design in DESIGNS.values() if patient_count >= MIN_TRIAL_PATIENTS or not design.get("trial")
        ]
        run_count = max(min(study_count, study_count * 300 // patient_count), study_count // 15, 1)
        audits = [
            get_flagged_findings(simulate_inputs(seed + patient_count * 1000 + number, patient_count, design))
            for number, design in enumerate(islice(cycle(designs), run_count))
        ]
        rates = [
            f"{sum(any(finding.severity in severities for finding in audit) for audit in audits) / run_count:.1%}"
            for severities in (["critical"], ["critical", "major"], ["critical", "major", "minor"])
        ]
        false_positives = Counter(finding.rule for audit in audits for finding in audit if finding.severity != "minor")
        rule_counts = ", ".join(f"{rule} {frequency}" for rule, frequency in false_positives.most_common())
        yield f"| {patient_count:,} | {run_count} | {' | '.join(rates)} | {rule_counts} |"


def is_detected(rule: str, size: float | None, patient_count: int, seed: int, **settings: Any) -> bool:
    requirement = FLAWS[rule].required_field if rule in FLAWS else ""
    design = {
        "flaws": {rule: size} if rule in FLAWS else {},
        "trial": requirement == "trial",
        "development": 100 if requirement == "development" else 0,
        "features": 200 if rule in ("duplicate-samples", "random-signatures") else 20,
    }
    study = simulate_inputs(seed, patient_count, design | settings)
    if rule in SIZE_GRIDS:
        hypotheses = [hypothesis.model_copy(update={"assume": None}) for hypothesis in study.plan.hypotheses]
        plan_overrides = {"covariates": (), "thresholds": (), "hypotheses": hypotheses}
        study = replace(study, plan=study.plan.model_copy(update=plan_overrides))
    return any(finding.rule == rule for finding in get_flagged_findings(study, HISTORIES.get(rule, EMPTY_HISTORY)))


def tabulate_detection_rates(seed: int, study_count: int) -> Iterator[str]:
    """Yield the table of detections in `study_count` studies per flaw, at the default size and patient count.

    The studies' seeds are offsets from `seed`.
    """
    yield "| rule | size | caught |"
    yield "| --- | ---: | ---: |"
    for index, rule in enumerate([*FLAWS, *HISTORIES]):
        # Detection of a flaw that is only declared is deterministic, so 5 studies suffice.
        run_count = study_count if rule in FLAWS and (FLAWS[rule].unit or rule == "reversed-direction") else 5
        detected_count = sum(
            is_detected(rule, None, Scenario.patients, seed + index * 1000 + offset) for offset in range(run_count)
        )
        size = FLAWS[rule].default_size if rule in FLAWS and FLAWS[rule].unit else ""
        yield f"| `{rule}` | {size} | {detected_count} of {run_count} |"


def tabulate_designs(seed: int, study_count: int) -> Iterator[str]:
    """Yield the table of false positives in `study_count` studies of each design, and of detections in a tenth as many.

    The studies' seeds are offsets from `seed`.
    """
    yield f"| | {' | '.join(SAMPLED_DESIGNS)} |"
    yield "| --- |" + " ---: |" * len(SAMPLED_DESIGNS)
    audits_by_design = [
        [
            get_flagged_findings(
                simulate_inputs(seed + offset, Scenario.patients, {"features": 20, "development": 0, **design})
            )
            for offset in range(study_count)
        ]
        for design in SAMPLED_DESIGNS.values()
    ]
    for severities in (["critical"], ["critical", "major"], ["critical", "major", "minor"]):
        cells = []
        for audits in audits_by_design:
            rules = [{finding.rule for finding in audit if finding.severity in severities} for audit in audits]
            cells.append(f"{sum(map(bool, rules))} of {study_count} {' '.join(sorted(set().union(*rules)))}")
        yield f"| no flaw: {' or '.join(severities)} | {' | '.join(cells)} |"
    run_count = max(study_count // 10, 1)
    for index, rule in enumerate(OUTCOME_FLAWS, 1):
        seeds = range(seed + index * 1000, seed + index * 1000 + run_count)
        cells = []
        for design in SAMPLED_DESIGNS.values():
            is_applicable = "endpoint" not in design or FLAWS[rule].required_field != "has_censoring"
            detections = (is_detected(rule, None, Scenario.patients, study_seed, **design) for study_seed in seeds)
            cells.append(f"{sum(detections)} of {run_count}" if is_applicable else "")
        yield f"| `{rule}` | {' | '.join(cells)} |"


def tabulate_endpoint_rates(endpoint: str, seed: int, study_count: int) -> Iterator[str]:
    """Yield the false positives in `study_count` unflawed studies of the type `endpoint`, and the detections.

    Each flaw that applies to the type has a twentieth as many studies. Their seeds are offsets from `seed`.
    """
    designs = cycle({"endpoint": endpoint} | design for design in ({}, DESIGNS["12 sites"], DESIGNS["two cohorts"]))
    audits = [
        get_flagged_findings(simulate_inputs(seed + number, PATIENT_COUNTS[number % 2], next(designs)))
        for number in range(study_count)
    ]
    for severities in (["critical"], ["critical", "major"], ["critical", "major", "minor"]):
        flagged_count = sum(any(finding.severity in severities for finding in audit) for audit in audits)
        yield f"Unflawed studies with a {' or '.join(severities)} finding: {flagged_count} of {study_count}"
    yield f"By rule: {dict(Counter(finding.rule for audit in audits for finding in audit))}"
    run_count = max(study_count // 20, 1)
    for index, rule in enumerate(FLAWS, 1):
        seeds = range(seed + index * 1000, seed + index * 1000 + run_count)
        try:
            detected_count = sum(is_detected(rule, None, Scenario.patients, seed, endpoint=endpoint) for seed in seeds)
        except InputError as error:
            yield f"`{rule}`: {error.problems[0].message}"
        else:
            yield f"`{rule}`: {detected_count} of {run_count}"


def tabulate_minimum_sizes(seed: int, study_count: int) -> Iterator[str]:
    """Yield the table of the smallest size in each rule's grid that is detected in 95% of `study_count` studies.

    The studies' seeds are offsets from `seed`.
    """
    patient_counts = PATIENT_COUNTS[::2]
    yield f"| rule | the flaw's size is | {' | '.join(f'{count:,} patients' for count in patient_counts)} |"
    yield "| --- | --- |" + " ---: |" * len(patient_counts)
    for rule, size_grid in SIZE_GRIDS.items():
        min_sizes = [
            next(
                (size for size in size_grid if _is_reliably_detected(rule, size, patient_count, seed, study_count)),
                "none",
            )
            for patient_count in patient_counts
        ]
        yield f"| `{rule}` | {FLAWS[rule].unit} | {' | '.join(map(str, min_sizes))} |"


def _is_reliably_detected(rule: str, size: float, patient_count: int, seed: int, study_count: int) -> bool:
    run_count = study_count if patient_count <= 1000 else max(study_count // 5, 1)
    undetected_runs = (
        number for number in range(run_count) if not is_detected(rule, size, patient_count, seed + number)
    )
    return next(islice(undetected_runs, run_count // 20, None), None) is None


TABLE_BUILDERS: Mapping[str, tuple[Callable[[int, int], Iterator[str]], int]] = {
    "sound": (tabulate_false_positives, 300),
    "flaws": (tabulate_detection_rates, 100),
    "smallest": (tabulate_minimum_sizes, 40),
    "designs": (tabulate_designs, 100),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", nargs="?", choices=TABLE_BUILDERS, help="the table to print (default: all)")
    parser.add_argument(
        "--seed", type=int, default=1_200_000_000, help="the first seed (the rules were tuned on smaller seeds)"
    )
    parser.add_argument("--studies", type=int, help="studies per cell (reduced for the largest patient counts)")
    parser.add_argument("--endpoint", choices=ENDPOINT_TYPES, help="print a shorter summary for one endpoint type")
    arguments = parser.parse_args()
    if arguments.endpoint:
        for line in tabulate_endpoint_rates(arguments.endpoint, arguments.seed, arguments.studies or 100):
            print(line, flush=True)
        return
    for tabulate, study_count in [TABLE_BUILDERS[arguments.table]] if arguments.table else TABLE_BUILDERS.values():
        for line in tabulate(arguments.seed, arguments.studies or study_count):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
