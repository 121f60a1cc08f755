"""The base class of steps that normalise each specimen's features for the later steps."""

from abc import abstractmethod

import numpy as np

from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.formula.namespace import Namespace
from registry.core.specs.base import ListOf, Name
from registry.core.steps.base import Step


class NormalizationStep(Step):
    """A step whose value is the specimen's normalisation factor. Later steps read the normalised features."""

    exclude: ListOf[Name] = ()
    """The numeric inputs that are not normalised, such as `age`."""

    def select_columns(self, namespace: Namespace) -> IntArray:
        """Return the columns of the matrix of `namespace` that the step normalises: one data type, less `exclude`."""
        data_types = namespace.list_data_types(namespace.features.keys() - set(self.exclude))
        if len(data_types) > 1:
            message = f"The step '{self.name}' would normalise several data types: {', '.join(data_types)}."
            raise InputError(Problem("mixed-data-types", message, "List the other types' inputs in its `exclude`."))
        is_selected = np.array([data_type in data_types for data_type in namespace.feature_types])
        is_selected[[namespace.features[name] for name in self.exclude if name in namespace.features]] = False
        return np.flatnonzero(is_selected)

    @abstractmethod
    def normalize_columns(self, namespace: Namespace, columns: IntArray, factors: FloatArray) -> FloatArray:
        """Return the normalised `columns` of the matrix of `namespace`. `factors` is the step's value, as a column."""
