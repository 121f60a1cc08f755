"""The preflight's dry run: the pipeline from estimates to the PDF, on synthetic outcomes.

A plan that crashes one of these stages is thereby rejected before its lock, and not after its unblinding.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import rfc8785

from audits.core.engine import assess
from audits.core.history import History
from audits.core.publication import build_first_study_guard, build_released_results
from audits.core.report.registration import Registration
from audits.core.results import Results
from evaluations.core.data.cohort_totals import compute_public_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.data.synthetic_outcomes import attach_synthetic_outcomes
from registry.core.base.errors import InputError, Problem
from registry.core.sandbox.crash_reports import INFRASTRUCTURE_ERRORS, log_crash
from registry.core.specs.stored import load_stored
from registry.core.studies.inputs import StudyInputs

_PLACEHOLDER_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_PLACEHOLDER_DIGEST = "0" * 64


def perform_dry_run(inputs: StudyInputs, *, min_cell_size: int, history: History | None = None) -> None:
    """Run the pipeline on `inputs` with synthetic outcomes, and raise InputError if a stage crashes.

    No real outcome is read, and the results are discarded. `min_cell_size` is passed to disclosure control,
    and `history` is the study's registry history, if any.
    """
    plan = inputs.plan
    # This is the minimum that plan validation accepts at the plan's alpha.
    resample_count = min(plan.resamples, math.ceil(2 / plan.alpha))
    imputation = plan.imputation and plan.imputation.model_copy(update={"datasets": 2})
    synthetic_inputs = attach_synthetic_outcomes(
        replace(inputs, plan=plan.model_copy(update={"resamples": resample_count, "imputation": imputation}))
    )
    with _report_crash("evaluation"):
        patient_table = build_patient_table(synthetic_inputs)
        totals = [compute_public_totals(cohort, min_cell_size) for cohort in synthetic_inputs.cohorts]
        results = assess(
            synthetic_inputs,
            history or History(locked_at=_PLACEHOLDER_TIME),
            totals=totals,
            patient_table=patient_table,
        )
    with _report_crash("disclosure control"):
        results, guard = (
            results.model_copy(update={"plan": plan}),
            build_first_study_guard(synthetic_inputs, min_cell_size),
        )
        document = build_released_results(results, patient_table, min_cell_size=min_cell_size, guard=guard).model_dump(
            mode="json"
        )
        build_released_results(results, patient_table, min_cell_size=min_cell_size, guard=guard, custodian=True)
    with _report_crash("serialization"):
        rfc8785.dumps(document)
        released_results = load_stored(Results, document)
    with _report_crash("report"):
        _render_outputs(released_results)


def _render_outputs(results: Results) -> None:
    # Imported here because every child process imports this module, and only a preflight needs reportlab.
    from audits.core.report.build import build_report
    from audits.core.report.estimates_csv import format_estimates_csv
    from audits.core.report.pdf import render_pdf

    registration = Registration(
        study="PS-00000-00000",
        locked_at=_PLACEHOLDER_TIME,
        unblinded_at=_PLACEHOLDER_TIME,
        plan_digest=_PLACEHOLDER_DIGEST,
        signature_digest=_PLACEHOLDER_DIGEST,
        cohort_digests=[_PLACEHOLDER_DIGEST for _ in results.cohorts],
    )
    render_pdf(build_report(results, registration))
    format_estimates_csv(results)


@contextmanager
def _report_crash(stage: str) -> Iterator[None]:
    """Log a crash in `stage`, and raise an InputError that does not quote the exception's message."""
    try:
        yield
    except (InputError, *INFRASTRUCTURE_ERRORS):
        raise
    except Exception as error:  # noqa: BLE001 (any crash would recur after unblinding)
        log_crash(f"dry run's {stage} stage", error)
        message = f"A dry run of this plan on synthetic outcomes crashed in the {stage} stage. No outcome was used."
        hint = "This is a bug in Prespec. Report it to the operator, or change the plan."
        raise InputError(Problem("dry-run-failed", message, hint)) from None
