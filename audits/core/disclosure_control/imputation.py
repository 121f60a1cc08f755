"""Disclosure control for the counts of patients who were scored despite a missing input."""

from audits.core.results import Results

IMPUTATION_FIELDS = ("imputed", "comparator_imputed")


def suppress_small_imputation_counts(results: Results, min_cell_size: int) -> Results:
    """Return `results` with small counts of patients with imputed inputs suppressed.

    A count is small if it, or its complement, is between 1 and `min_cell_size` - 1.
    """
    patient_flow = results.flow

    def is_small(count: int | None) -> bool:
        return count is not None and (0 < count < min_cell_size or 0 < patient_flow.analysed - count < min_cell_size)

    missing_values = [
        count.model_copy(update={"patients": None}) if is_small(count.patients) else count
        for count in patient_flow.missing_values
    ]
    patient_flow = patient_flow.model_copy(update={"missing_values": missing_values})
    small_fields = [field for field in IMPUTATION_FIELDS if (count := getattr(patient_flow, field)) and is_small(count)]
    if not small_fields:
        return results.model_copy(update={"flow": patient_flow})
    summary = (
        "Many patients were scored despite a missing input. "
        f"A count that isolates fewer than {min_cell_size} is withheld."
    )
    findings = [
        finding.model_copy(update={"summary": summary, "evidence": {}})
        if (finding.rule, finding.status) == ("imputed-inputs", "flagged")
        else finding
        for finding in results.findings
    ]
    return results.model_copy(
        update={"flow": patient_flow.model_copy(update=dict.fromkeys(small_fields)), "findings": findings}
    )
