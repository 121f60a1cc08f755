"""Disclosure control for preflights. Their patient counts are rounded, because repeated runs allow differencing."""

from collections.abc import Iterator

from audits.core.disclosure_control.allowlist import METRICS_WITHOUT_COUNTS, filter_allowed_fields
from audits.core.disclosure_control.findings import release_findings
from audits.core.disclosure_control.imputation import IMPUTATION_FIELDS
from audits.core.results import Preflight
from audits.core.rules.phrases import format_list
from evaluations.core.data.missing_data import find_missing_data
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.results import Flow, Power

_INELIGIBILITY_CAUSES = ("other_arm", "not_included")
_IMPUTATION_NOTE = (
    "Power is that of the complete cases. Their results are withheld if few patients have missing values: about 50 "
    "are needed, or more if events are rare."
)
_FIGURES_NOTE = " The figures show the complete cases, and are withheld with them."


def release_preflight(
    preflight: Preflight, patient_table: PatientTable, *, min_cell_size: int, custodian: bool = False
) -> Preflight:
    """Return `preflight` with each count of excluded patients rounded up to a multiple of `min_cell_size`.

    Warnings about missing data in `patient_table` are added to its notes. If `custodian` is true, the findings keep
    their confidential evidence.
    """
    preflight = filter_allowed_fields(preflight)
    exact_flow = preflight.flow
    patient_flow = _round_flow(exact_flow, min_cell_size)
    findings = release_findings(
        preflight.findings,
        suppressed_keys=(),
        changed_diagnostics=("attrition", "power")
        if any(exact_flow.excluded.values()) or patient_table.has_imputed_scores
        else (),
        is_below_minimum=0 < exact_flow.analysed < min_cell_size,
        replacement_summary="This finding uses exact counts, which a preflight does not show. See its flow and power.",
        keep_confidential=custodian,
    )
    notes = [*preflight.notes, *_iter_missing_data_warnings(patient_table, min_cell_size)]
    if patient_table.incomplete:
        notes.append(_IMPUTATION_NOTE + _FIGURES_NOTE * patient_table.has_imputed_scores)
    if patient_flow == exact_flow and not (any(exact_flow.excluded.values()) or patient_table.has_imputed_scores):
        return preflight.model_copy(update={"findings": findings, "notes": notes})
    notes.append(f"To protect small sets, counts of excluded patients are rounded up to a multiple of {min_cell_size}.")
    # Power is calculated on the complete cases.
    power_flow = patient_table.complete_cases.build_flow() if patient_table.has_imputed_scores else exact_flow
    powers = [_scale_power(power, power_flow, _round_flow(power_flow, min_cell_size)) for power in preflight.power]
    return preflight.model_copy(update={"flow": patient_flow, "findings": findings, "power": powers, "notes": notes})


def _iter_missing_data_warnings(patient_table: PatientTable, min_cell_size: int) -> Iterator[str]:
    """Yield a warning for each variable of `patient_table` that 1 to `min_cell_size` patients lack.

    Only variables whose missing values can suppress estimates are included. Exactly `min_cell_size` missing values
    suppress nothing, but give a warning so that it discloses no more than a count that is rounded up.
    """
    for missing_data in find_missing_data(patient_table) if min_cell_size > 1 else ():
        if missing_data.patients <= min_cell_size and missing_data.suppresses_counts:
            affected_ids = [
                hypothesis.id
                for hypothesis in patient_table.inputs.plan.hypotheses
                if hypothesis.metric not in METRICS_WITHOUT_COUNTS and missing_data.affects(hypothesis.where)
            ]
            yield (
                f"Up to {min_cell_size} patients lack {missing_data.missing_item}. To protect them, "
                f"{missing_data.analyses} may lose "
                "the estimates that count events, such as risks, sensitivity, net benefit, O/E and the NRI."
                + (f" Of {format_list(affected_ids)}, only the verdict may be left." if affected_ids else "")
            )


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _round_flow(patient_flow: Flow, min_cell_size: int) -> Flow:
    excluded_counts = {cause: _round_up(count, min_cell_size) for cause, count in patient_flow.excluded.items()}
    eligible_count = patient_flow.deposited - sum(excluded_counts.get(cause, 0) for cause in _INELIGIBILITY_CAUSES)
    analysed_count = patient_flow.deposited - sum(excluded_counts.values())
    return patient_flow.model_copy(
        update={
            "eligible": eligible_count if eligible_count >= min_cell_size else 0,
            "analysed": analysed_count if analysed_count >= min_cell_size else 0,
            "events": None,
            "excluded": {cause: min(count, patient_flow.deposited) for cause, count in excluded_counts.items()},
            "missing_covariates": _round_up(patient_flow.missing_covariates, min_cell_size),
            "replicates": _round_up(patient_flow.replicates, min_cell_size),
            "missing_values": [
                count.model_copy(
                    update={"patients": min(_round_up(count.patients or 0, min_cell_size), analysed_count)}
                )
                for count in patient_flow.missing_values
                if analysed_count >= min_cell_size
            ],
            **{
                field: min(_round_up(count, min_cell_size), analysed_count) if analysed_count >= min_cell_size else None
                for field in IMPUTATION_FIELDS
                if (count := getattr(patient_flow, field))
            },
        }
    )


def _scale_power(power: Power, exact_flow: Flow, rounded_flow: Flow) -> Power:
    fraction = rounded_flow.analysed / exact_flow.analysed if exact_flow.analysed else 0
    return power.model_copy(
        update={
            "patients": round(power.patients * fraction),
            "events": None if power.events is None else round(power.events * fraction),
            "power": None if power.power is None or not fraction else round(power.power, 2),
        }
    )
