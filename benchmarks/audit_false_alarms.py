"""Print the audit's false-alarm rates on sound simulated studies with multiple imputation or a non-inferiority claim.

usage: python -m benchmarks.audit_false_alarms [--studies N]
"""

import argparse
from collections import Counter
from dataclasses import replace

from audits.core.findings import Finding
from benchmarks.audit import get_flagged_findings, simulate_inputs

PATIENT_COUNT = 400
FIRST_SEED = 1_300_000_000
DESIGNS = {"multiple imputation": {"missing": 0.35}, "non-inferiority": {"paired": True}}
ENDPOINTS = ({}, {"endpoint": "binary", "effect": 1.5})
DATASET_COUNT = 3
"""Fewer than a plan's default, to limit the run time."""


def audit_study(design: dict[str, float], number: int) -> list[Finding]:
    study = simulate_inputs(FIRST_SEED + number, PATIENT_COUNT, design | ENDPOINTS[number % 2])
    imputation = study.plan.imputation and study.plan.imputation.model_copy(update={"datasets": DATASET_COUNT})
    return get_flagged_findings(replace(study, plan=study.plan.model_copy(update={"imputation": imputation})))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100, help="the number of studies of each design")
    study_count = parser.parse_args().studies
    print("| design | studies | with a critical or major finding | with any finding | findings |")
    print("| --- | --: | --: | --: | --- |")
    for name, design in DESIGNS.items():
        audits = [audit_study(design, number) for number in range(study_count)]
        serious_count = sum(any(finding.severity != "minor" for finding in findings) for findings in audits)
        rule_counts = Counter(finding.rule for findings in audits for finding in findings)
        rules = ", ".join(f"{rule} {count}" for rule, count in rule_counts.most_common())
        print(f"| {name} | {study_count} | {serious_count} | {sum(map(bool, audits))} | {rules} |", flush=True)
