"""Models for evaluations and reproductions."""

from evaluations.models.evaluation import Evaluation, Reproduction

__all__ = ["Evaluation", "Reproduction"]
