"""The development-data mean and SD of a signature's inputs, either declared or inferred."""

from typing import Literal, NamedTuple

import pandas as pd

from registry.core.specs.signature import Signature
from registry.core.steps.dependencies import find_numeric_inputs
from registry.core.steps.linear import Linear

MIN_TEST_VECTORS = 3


class InputReference(NamedTuple):
    mean: float
    sd: float
    source: Literal["reference", "scaling", "test-vectors"]
    """Test vectors are few and may be synthetic, so they can detect only large distribution shifts."""


def get_input_references(signature: Signature) -> dict[str, InputReference]:
    """Return the reference mean and SD of each input of `signature` that has them.

    The sources, in order of precedence, are `reference`, a linear step's `center` and `scale`, and the test vectors.
    They describe the features after any normalisation steps, so test vectors are not used for such a signature.
    """
    inputs = find_numeric_inputs(signature.steps)
    references = {}
    vectors = pd.DataFrame([vector.inputs for vector in signature.test_vectors if not signature.normalization_steps])
    vectors = vectors.loc[:, vectors.columns.isin(inputs) & (vectors.count() >= MIN_TEST_VECTORS)]
    for name, mean, sd in zip(vectors.columns, vectors.mean(), vectors.std(), strict=True):
        references[name] = InputReference(mean, sd, "test-vectors")
    for step in signature.steps:
        # After `standardize`, a step's center and scale describe standardised values.
        if isinstance(step, Linear) and not signature.standardize:
            for name in sorted(inputs & step.center.keys() & step.scale.keys()):
                references[name] = InputReference(step.center[name], step.scale[name], "scaling")
    return references | {
        name: InputReference(reference.mean, reference.sd, "reference")
        for name, reference in signature.reference.items()
    }
