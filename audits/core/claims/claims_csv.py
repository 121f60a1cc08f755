"""Export of a study's results as a table of claims, which has one row per `Claim`."""

import io
from collections.abc import Iterator
from itertools import chain

from audits.core.claims.manuscript import MAX_CLAIMS, NUMERIC_FIELDS
from audits.core.claims.registered_results import RegisteredResults
from audits.core.claims.rounded_numbers import NO_VALUE
from evaluations.core.results import Estimate
from registry.core.base.csv_writer import write_csv

COLUMNS = ("study", "metric", "where", *NUMERIC_FIELDS, "n", "events", "role", "verdict")

_MIN_DISPLAYED_P = 0.001


def format_claims_csv(study: str, results: RegisteredResults) -> str:
    """Return the estimates in `results` as a claims table in CSV, with the study id `study`.

    The estimates of hypotheses come first, then every estimate not specific to a site, cohort or subgroup.
    """
    file = io.StringIO()
    write_csv(file, [COLUMNS, *list(_iter_claim_rows(study, results))[:MAX_CLAIMS]])
    return file.getvalue()


def _iter_claim_rows(study: str, results: RegisteredResults) -> Iterator[list[str | float | None]]:
    for role in ("primary", "secondary"):
        for estimate_key, hypotheses in results.hypotheses_by_key.items():
            estimate = results.find_estimate(estimate_key)
            verdicts = dict.fromkeys(hypothesis.verdict for hypothesis in hypotheses if hypothesis.role == role)
            yield from ([study, *_build_cells(estimate), role, verdict] for verdict in verdicts if estimate)
    for estimate in chain.from_iterable(map(results.list_by_metric, results.metrics)):
        where = estimate.where
        is_overall = not (where.site or where.cohort or where.subgroup)
        if is_overall and estimate.estimate is not None and estimate.key not in results.hypotheses_by_key:
            yield [study, *_build_cells(estimate), "exploratory", None]


def _build_cells(estimate: Estimate) -> list[str | float | None]:
    interval = [_round_field(estimate, name) for name in ("estimate", "lower", "upper")]
    p_value = None
    if estimate.p is not None:
        p_value = (
            f"<{_MIN_DISPLAYED_P}"
            if estimate.p < _MIN_DISPLAYED_P
            else f"{estimate.p:.{estimate.decimals.get('p', 3)}f}"
        )
    estimate_cell = NO_VALUE if interval[0] is None else interval[0]
    return [estimate.metric, str(estimate.where), estimate_cell, *interval[1:], p_value, estimate.n, estimate.events]


def _round_field(estimate: Estimate, field: str) -> float | None:
    """Return `field` of `estimate` rounded for display, as a number.

    A spreadsheet would treat text with a leading minus sign as a formula.
    """
    value: float | None = getattr(estimate, field)
    decimals = estimate.decimals.get(field, 3)
    return None if value is None else round(value) if decimals <= 0 else round(value, decimals)
