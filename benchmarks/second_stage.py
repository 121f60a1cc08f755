"""The rate of false claims on estimates that are pooled from the rounded releases of sites. All data are simulated.

python -m benchmarks.second_stage [STUDY_COUNT]
"""

import sys
from types import SimpleNamespace

import numpy as np
from scipy import special

from audits.core.disclosure_control.rounding import round_estimates
from audits.core.federation.pooling import pool_releases
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.evaluate import build_result_fields
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.inference.hypotheses import compute_p
from evaluations.core.results import Estimate
from evaluations.core.stats.intervals import IDENTITY_SCALE, WaldInterval, Wilson
from registry.core.specs.endpoints import Binary
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Hypothesis

ALPHA = 0.05
PLAN = SimpleNamespace(alpha=ALPHA, endpoints=["event"])
COHORT = SimpleNamespace(spec=SimpleNamespace(endpoints={"event": Binary(column="y", positive=["1"], negative=["0"])}))
CELLS = [
    *(("calibration_slope", 1.0, sites, patients) for sites, patients in [(3, 300), (10, 100), (30, 100)]),
    *(("risk", risk, sites, patients) for risk, sites, patients in [(0.1, 3, 300), (0.1, 10, 100), (0.02, 40, 15)]),
]


def simulate_slopes(rng: np.random.Generator, site_count: int, patient_count: int) -> list[tuple[EstimateResult, int]]:
    """Return each site's logistic calibration slope, whose true value is 1, and its event count."""
    design = np.stack([np.ones((site_count, patient_count)), rng.normal(-1, 1, (site_count, patient_count))], axis=2)
    outcomes = rng.random((site_count, patient_count)) < special.expit(design[..., 1])
    coefficients = np.tile([0.0, 1.0], (site_count, 1))
    for _ in range(6):
        risks = special.expit(np.einsum("spk,sk->sp", design, coefficients))
        covariances = np.linalg.inv(np.einsum("spj,sp,spk->sjk", design, risks * (1 - risks), design))
        coefficients += np.einsum("sjk,spk,sp->sj", covariances, design, outcomes - risks)
    return [
        (EstimateResult(slope, "", WaldInterval(IDENTITY_SCALE, slope, variance**0.5)), int(event_count))
        for slope, variance, event_count in zip(coefficients[:, 1], covariances[:, 1, 1], outcomes.sum(1), strict=True)
    ]


def build_release(metric: str, result: EstimateResult, patient_count: int, event_count: int) -> SimpleNamespace:
    estimate = Estimate(
        metric=metric, n=patient_count, events=event_count, **build_result_fields(metric, result, ALPHA)
    )
    [released] = round_estimates([estimate], SimpleNamespace(hypotheses=[], plan=PLAN, find_estimate=lambda *_: None))
    return SimpleNamespace(plan=PLAN, cohorts=[COHORT], find_estimate=lambda *_: released)


def measure_cell(metric: str, true_value: float, site_count: int, patient_count: int, study_count: int) -> list[float]:
    """Return the percentages of studies that find the pooled `metric` above, and below, its `true_value`."""
    rng, met_counts = np.random.default_rng(site_count), np.zeros(2)
    hypotheses = [
        Hypothesis(id="H", role="primary", metric=metric, **{side: true_value}) for side in ("above", "below")
    ]
    for _ in range(study_count):
        if metric == "risk":
            proportions = rng.binomial(patient_count, true_value, site_count) / patient_count
            sites = [(EstimateResult(p, "", Wilson(p, patient_count)), round(p * patient_count)) for p in proportions]
        else:
            sites = simulate_slopes(rng, site_count, patient_count)
        releases = [build_release(metric, result, patient_count, event_count) for result, event_count in sites]
        try:
            pooled_result = pool_releases(releases, EstimateKey(metric), ALPHA)
        except NotEstimableError:
            continue
        met_counts += [compute_p(hypothesis, pooled_result) < ALPHA for hypothesis in hypotheses]
    return list(100 * met_counts / study_count)


if __name__ == "__main__":
    print(
        "| metric | true value | sites | patients each | above, % | below, % |\n| --- | --: | --: | --: | --: | --: |"
    )
    for cell in CELLS:
        rates = measure_cell(*cell, int(sys.argv[1]) if sys.argv[1:] else 2000)
        print("| `{}` | {:g} | {} | {} | {:.1f} | {:.1f} |".format(*cell, *rates), flush=True)
