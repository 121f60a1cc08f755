"""The step types of signature.yaml, with one module per `kind`."""

from typing import TYPE_CHECKING, Annotated, get_args

from pydantic import Discriminator

from registry.core.steps.base import Step
from registry.core.steps.centroid import Centroid
from registry.core.steps.counts import Counts
from registry.core.steps.dirac import Dirac
from registry.core.steps.formula import Formula
from registry.core.steps.gene_set import GeneSet
from registry.core.steps.laboratory_call import Call
from registry.core.steps.linear import Linear
from registry.core.steps.nearest_centroid import NearestCentroid
from registry.core.steps.onnx import Onnx
from registry.core.steps.pairs import Pairs
from registry.core.steps.reference_genes import ReferenceGenes
from registry.core.steps.trees import Trees

_StepUnion = (
    Centroid
    | Counts
    | Dirac
    | Formula
    | GeneSet
    | Call
    | Linear
    | NearestCentroid
    | Onnx
    | Pairs
    | ReferenceGenes
    | Trees
)
STEP_CLASSES: tuple[type[Step], ...] = get_args(_StepUnion)

if TYPE_CHECKING:
    AnyStep = Step
else:
    AnyStep = Annotated[_StepUnion, Discriminator("kind")]
