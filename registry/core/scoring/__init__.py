"""Computation of each patient's score, risk and group from a signature and a cohort."""

from registry.core.scoring.prediction import Prediction, average_replicates, compute_prediction
from registry.core.scoring.reference_ranges import get_input_references
from registry.core.scoring.reference_score_validation import check_test_vectors
from registry.core.scoring.step_execution import StepValues, evaluate_include_formula, get_input_values, run_steps

__all__ = [
    "Prediction",
    "StepValues",
    "average_replicates",
    "check_test_vectors",
    "compute_prediction",
    "evaluate_include_formula",
    "get_input_references",
    "get_input_values",
    "run_steps",
]
