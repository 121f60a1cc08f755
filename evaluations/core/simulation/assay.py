"""A simulated expression platform, on the log2 scale.

Features are correlated through latent expression programs and differ between three subtypes. The signature's features
share an additional program, whose mean is the patient's marker.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evaluations.core.simulation.scenario import SIGNATURE_FEATURE_COUNT
from registry.core.base.array_types import FloatArray, IntArray

PROGRAM_COUNT = 12
SUBTYPE_COUNT = 3
MARKER_LOADING = 0.65
ASSAY_NOISE_SD = 0.15
BATCH_EFFECT_SDS = {"run_date": 0.2, "reagent_lot": 0.15, "instrument": 0.1, "site": 0.1}
"""The SD of the benign per-feature batch effect of each provenance variable, in feature SDs."""


@dataclass(frozen=True)
class Platform:
    """Platform parameters. Profiles are standardized (patients by features) until `measure_profiles` scales them."""

    names: tuple[str, ...]
    means: FloatArray
    sds: FloatArray
    loadings: FloatArray
    """Factor loadings (programs and then subtypes, by features)."""
    signature_columns: IntArray
    """Column indices of the signature's features."""
    signs: FloatArray

    @classmethod
    def draw_platform(cls, feature_count: int, rng: np.random.Generator) -> Self:
        program_loadings = np.zeros((PROGRAM_COUNT, feature_count))
        for loading in (0.55, 0.3):
            program_loadings[rng.integers(PROGRAM_COUNT, size=feature_count), np.arange(feature_count)] = rng.normal(
                0, loading, feature_count
            )
        subtype_loadings = rng.normal(0, 1.2, (SUBTYPE_COUNT, feature_count)) * (rng.random(feature_count) < 0.3)
        return cls(
            names=tuple(f"GENE{number:05d}" for number in range(1, feature_count + 1)),
            means=rng.normal(8, 1.5, feature_count),
            sds=rng.lognormal(-0.3, 0.3, feature_count),
            loadings=np.vstack([program_loadings, subtype_loadings - subtype_loadings.mean(axis=0)]),
            signature_columns=np.sort(rng.choice(feature_count, SIGNATURE_FEATURE_COUNT, replace=False)),
            signs=rng.choice([-1.0, 1.0], SIGNATURE_FEATURE_COUNT),
        )

    def compute_weights(self) -> tuple[dict[str, float], float]:
        """Return the weights and intercept that recover the marker from the measured features."""
        weights = self.signs / (SIGNATURE_FEATURE_COUNT * MARKER_LOADING * self.sds[self.signature_columns])
        names = [self.names[index] for index in self.signature_columns]
        return dict(zip(names, weights.tolist(), strict=True)), -float(weights @ self.means[self.signature_columns])

    def draw_profiles(
        self, marker: FloatArray, subtype: IntArray, global_correlation: float, rng: np.random.Generator
    ) -> FloatArray:
        """Draw each patient's true standardized profile from their `marker` and `subtype` index.

        `global_correlation` is the correlation of every other feature with `marker`. If it is non-zero, the signature's
        features are also only a noisy measurement of `marker`.
        """
        patient_count = len(marker)
        factors = np.hstack([rng.standard_normal((patient_count, PROGRAM_COUNT)), np.eye(SUBTYPE_COUNT)[subtype]])
        variance = (self.loadings[:PROGRAM_COUNT] ** 2).sum(axis=0) + (self.loadings[PROGRAM_COUNT:] ** 2).mean(axis=0)
        profiles = rng.standard_normal((patient_count, len(self.names)))
        profiles += factors @ self.loadings
        profiles *= np.sqrt((1 - global_correlation**2) / (1 + variance))
        profiles += global_correlation * marker[:, None]
        if global_correlation:
            marker = 0.85 * marker + 0.53 * rng.standard_normal(patient_count)
        signature_noise = rng.standard_normal((patient_count, SIGNATURE_FEATURE_COUNT)) * np.sqrt(1 - MARKER_LOADING**2)
        signature_noise -= signature_noise.mean(axis=1, keepdims=True)
        profiles[:, self.signature_columns] = self.signs * (MARKER_LOADING * marker[:, None] + signature_noise)
        return profiles

    def measure_profiles(
        self, profiles: FloatArray, provenance: pd.DataFrame, drift: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return one assay of each of `profiles`. `drift` is the technical error added to each specimen's marker.

        Each level in `provenance` adds a random batch effect.
        """
        feature_values = profiles + rng.normal(0, ASSAY_NOISE_SD, profiles.shape)
        for role, sd in BATCH_EFFECT_SDS.items():
            levels = provenance[role].cat
            feature_values += rng.normal(0, sd, (len(levels.categories), len(self.names)))[levels.codes.to_numpy()]
        feature_values[:, self.signature_columns] += self.signs * MARKER_LOADING * drift[:, None]
        feature_values *= self.sds
        feature_values += self.means
        return feature_values.round(4, out=feature_values)
