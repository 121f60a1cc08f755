"""Counts of patients at risk and censored at each horizon."""

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.diagnostics.schemas import FollowUp
from evaluations.core.endpoints import get_outcome_type


def summarize_follow_up(patient_table: PatientTable) -> list[FollowUp]:
    plan = patient_table.inputs.plan
    outcome = patient_table.outcomes.get(plan.endpoints[0])
    if outcome is None:
        return []
    return get_outcome_type(outcome).outcomes.count_follow_up(outcome.select_rows(patient_table.analysed), plan)
