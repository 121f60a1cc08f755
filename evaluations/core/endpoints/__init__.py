"""Endpoint types. Each has a subpackage, and no other code branches on the type. See docs/architecture.md."""

from typing import TYPE_CHECKING

from evaluations.core.endpoints.base import EndpointType
from evaluations.core.endpoints.binary import BinaryType
from evaluations.core.endpoints.continuous import ContinuousType
from evaluations.core.endpoints.multiclass import MulticlassType
from evaluations.core.endpoints.time_to_event import TimeToEventType
from registry.core.specs.endpoints import EndpointSpec

if TYPE_CHECKING:
    from registry.core.cohorts.cohort import Outcome

__all__ = ["ENDPOINT_TYPES", "EndpointType", "get_endpoint_type", "get_outcome_type"]

ENDPOINT_TYPES = {
    endpoint_type.name: endpoint_type
    for endpoint_type in (TimeToEventType(), BinaryType(), ContinuousType(), MulticlassType())
}
_TYPES_BY_SPEC_CLASS = {endpoint_type.spec_class: endpoint_type for endpoint_type in ENDPOINT_TYPES.values()}
_TYPES_BY_MEASUREMENTS = {endpoint_type.measurement_names: endpoint_type for endpoint_type in ENDPOINT_TYPES.values()}


def get_endpoint_type(spec: EndpointSpec) -> EndpointType:
    """Return the type of the endpoint that `spec` declares."""
    return _TYPES_BY_SPEC_CLASS[type(spec)]


def get_outcome_type(outcome: "Outcome") -> EndpointType:
    """Return the type of the endpoint from which `outcome` was read."""
    return _TYPES_BY_MEASUREMENTS[tuple(outcome.measurements)]
