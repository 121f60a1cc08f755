"""A decrypted deposit, which exists only in the memory of a worker's sandbox process."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import UploadedFile
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.loader import load_cohort, read_cohort
from registry.core.ledger.digests import create_keyed_hash
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.stored import load_stored


@dataclass(frozen=True)
class DecryptedDeposit:
    id: str
    spec_path: str
    spec: Mapping[str, Any] | None
    """The cohort spec, or None if it must be read from the file at `spec_path`."""
    files: Mapping[str, bytes] = field(repr=False)
    secret: bytes = field(repr=False)
    """The HMAC key for file digests, which prevents confirming guessed rows against a digest."""

    def compute_digests(self) -> dict[str, str]:
        return {path: create_keyed_hash(self.secret, self.id, data).hexdigest() for path, data in self.files.items()}

    def get_file(self, path: str) -> UploadedFile:
        return UploadedFile(path, _StreamFactories(self.files))

    def find_referenced_paths(self, spec: CohortSpec) -> set[str]:
        """Return the paths in `files` of the spec's own file and of the tables that `spec` names."""
        spec_file = self.get_file(self.spec_path)
        paths = [self.spec_path, *(spec_file.resolve_sibling(reference).name for reference in spec.data_paths)]
        return {path if path in self.files else posixpath.basename(path) for path in paths} & self.files.keys()

    def load_cohort(self, *, is_accepted: bool = True) -> Cohort:
        """Return the deposit's cohort. `is_accepted` is false while a new deposit is validated."""
        file = self.get_file(self.spec_path)
        if self.spec is None:
            return load_cohort(file)
        return read_cohort(load_stored(CohortSpec, self.spec), file, is_accepted=is_accepted)


class _StreamFactories(dict[str, Callable[[], BinaryIO]]):
    """Stream factories by path, with a fallback to the base name because browsers upload without directories."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        super().__init__({path: partial(BytesIO, data) for path, data in files.items()})

    def __contains__(self, path: object) -> bool:
        return super().__contains__(path) or super().__contains__(posixpath.basename(str(path)))

    def __missing__(self, path: str) -> Callable[[], BinaryIO]:
        return self[posixpath.basename(path)]


def require_hidden_outcomes(cohort: Cohort, spec_path: str) -> None:
    """Raise InputError if an outcome of `cohort` is also a covariate, feature, provenance or treatment column.

    `spec_path` is the file that the error names.
    """
    spec = cohort.spec
    outcome_columns = {column.casefold() for column in spec.outcome_columns}
    visible_columns = {
        "covariates": list(spec.covariates),
        "provenance": list(spec.provenance.to_document().values()),
        "treatment": [spec.treatment.column] if spec.treatment else [],
        "features": list(cohort.matrix.features) if cohort.matrix else [],
    }
    problems = [
        Problem(
            "visible-outcome",
            f"'{name}' is also an outcome, so a plan could read it before unblinding.",
            "Use the column only in an endpoint definition or in `sampling`.",
            spec_path,
            key=key,
        )
        for key, names in visible_columns.items()
        for name in names
        if name.casefold() in outcome_columns
    ]
    if problems:
        raise InputError(*problems)
