"""The base class of all documents that are stored or published as JSON."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable model that rejects NaN and infinity, which JSON cannot represent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True)

    upgrades: ClassVar[tuple[Callable[[Mapping[str, Any]], Mapping[str, Any]], ...]] = ()
    """Functions that convert a stored document to the next format version, from version 1. `load_stored` runs them."""
