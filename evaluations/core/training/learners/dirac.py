"""Differential rank conservation (Eddy et al. 2010): a rank template of each pathway's genes per outcome class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaluations.core.training.learners.linear import fit_with_covariates
from evaluations.core.training.learners.pairs import compute_order_frequencies
from evaluations.core.training.model import DECIMALS, StepDraft, TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import Dirac
from registry.core.steps.pairs import average_over_pairs


@dataclass(frozen=True)
class Templates:
    columns: IntArray
    pairs: IntArray
    """One row per gene pair, holding two indices into `columns`."""
    majority_order: IntArray
    """One row per gene pair: whether first > second in the majority of events, and of non-events."""

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        pair_weights = (self.majority_order[:, 0] - self.majority_order[:, 1]).astype(float)
        return average_over_pairs(feature_values, self.pairs, pair_weights, -pair_weights)

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        rows = np.hstack([self.pairs, self.majority_order]).tolist()
        templates = [
            [names[first_gene], names[second_gene], *majority_order]
            for first_gene, second_gene, *majority_order in rows
        ]
        return [StepDraft("conservation", {"kind": "dirac", "templates": templates})]


def fit_dirac(learner: Dirac, training_set: TrainingSet) -> list[TrainedModel]:
    """Return a model for each count in `learner.pathways`, using the pathways with the best accuracy on `training_set`.

    If the recipe has no pathways, the selected features are treated as a single pathway.
    """
    pathways = [
        np.flatnonzero(np.isin(training_set.columns, genes))
        for genes in training_set.pathways or [training_set.columns]
    ]
    templates = [
        _build_templates(training_set, genes) for genes in pathways if len(genes) > 1 and training_set.has_both_classes
    ]
    ranked_templates = sorted(
        (template for template in templates if np.any(template.majority_order[:, 0] != template.majority_order[:, 1])),
        key=lambda template: _compute_sort_key(training_set, template),
        reverse=True,
    )
    return [
        fit_with_covariates(training_set, TrainedModel(_merge_templates(ranked_templates[:pathway_count])))
        for pathway_count in learner.pathways
    ]


def _build_templates(training_set: TrainingSet, genes: IntArray) -> Templates:
    first_index, second_index = np.triu_indices(len(genes), 1)
    majority_order = [
        compute_order_frequencies(training_set.values[np.ix_(class_mask, genes)])[first_index, second_index] > 0.5
        for class_mask in training_set.class_masks
    ]
    return Templates(
        training_set.columns[genes],
        np.column_stack([first_index, second_index]),
        np.column_stack(majority_order).astype(np.int64),
    )


def _compute_sort_key(training_set: TrainingSet, templates: Templates) -> tuple[float, float]:
    """Return the sort key of `templates` on `training_set`: (balanced accuracy, difference in class mean scores)."""
    scores = np.nan_to_num(training_set.compute_scores(templates))
    event_scores, non_event_scores = (scores[class_mask] for class_mask in training_set.class_masks)
    return round(float(np.mean(event_scores >= 0) + np.mean(non_event_scores < 0)) / 2, DECIMALS), float(
        event_scores.mean() - non_event_scores.mean()
    )


def _merge_templates(selected_templates: Sequence[Templates]) -> Templates | None:
    """Merge `selected_templates`, deduplicating gene pairs that occur in several pathways. Return None if empty."""
    if not selected_templates:
        return None
    pairs, first_indices = np.unique(
        np.concatenate([template.columns[template.pairs] for template in selected_templates]), axis=0, return_index=True
    )
    columns, pair_indices = np.unique(pairs, return_inverse=True)
    return Templates(
        columns,
        pair_indices,
        np.concatenate([template.majority_order for template in selected_templates])[first_indices],
    )
