"""Prespec: a registry and audit service for omics and biomarker signatures.

`rehearse` runs a study directory, and `export` converts a fitted model to a signature.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaluations.core.confirmation.schemas import ConfirmationError
    from prespec.model_export import export
    from prespec.rehearsal import Rehearsal, rehearse
    from registry.core.base.errors import InputError

__all__ = ["ConfirmationError", "InputError", "Rehearsal", "export", "rehearse"]

_MODULE_BY_EXPORT = {
    "export": "prespec.model_export",
    "rehearse": "prespec.rehearsal",
    "Rehearsal": "prespec.rehearsal",
    "ConfirmationError": "evaluations.core.confirmation.schemas",
    "InputError": "registry.core.base.errors",
}


def __getattr__(name: str) -> Any:
    """Import `name` lazily, so that the CLI and the web process start without loading the evaluation engine."""
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'prespec' has no attribute '{name}'")
    return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
