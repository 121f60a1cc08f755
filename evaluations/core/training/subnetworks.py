"""Interaction networks, and the subnetworks whose activities replace individual features as a learner's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray


@dataclass(frozen=True)
class Network:
    """An undirected graph of the candidates, in compressed sparse row form."""

    offsets: IntArray
    """The neighbors of candidate i are `neighbors[offsets[i] : offsets[i + 1]]`."""
    neighbors: IntArray

    @classmethod
    def from_edges(cls, edges: IntArray) -> "Network":
        """Build a network from `edges`, which has one row of two distinct candidate indices per edge."""
        sources, targets = np.unique(np.concatenate([edges, edges[:, ::-1]]), axis=0).T
        return cls(np.searchsorted(sources, np.arange(sources[-1] + 2)), np.ascontiguousarray(targets))


@dataclass(frozen=True)
class Subnetwork:
    columns: IntArray
    """The candidate indices of the genes, in the order in which they were added. The first is the seed."""
    center: FloatArray
    scale: FloatArray
    """`center` and `scale` are the genes' means and SDs in the training set."""

    @property
    def weight(self) -> float:
        """The weight of each gene, which gives the activity of independent genes an SD of 1 at any size."""
        return float(len(self.columns) ** -0.5)

    def build_step(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the signature step that computes the activity. `names` are the names of `columns`."""
        return {
            "kind": "linear",
            "weights": dict.fromkeys(names, self.weight),
            "center": dict(zip(names, self.center.tolist(), strict=True)),
            "scale": dict(zip(names, self.scale.tolist(), strict=True)),
        }


def compute_activities(subnetworks: Sequence[Subnetwork], candidate_values: FloatArray, rows: IntArray) -> FloatArray:
    """Return the activities (`rows` by `subnetworks`) in `candidate_values`. A missing value contributes 0."""
    activities = np.empty((len(rows), len(subnetworks)))
    for activity, subnetwork in zip(activities.T, subnetworks, strict=True):
        gene_values = candidate_values[rows[:, None], subnetwork.columns]
        activity[:] = rowwise.sum_rows((gene_values - subnetwork.center) / subnetwork.scale * subnetwork.weight)
    return activities
