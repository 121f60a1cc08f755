"""Reading a site's files into memory, where the request handlers expect them."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from registry.core.base.files import DiskFile
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec
from registry.core.specs.stored import load_stored

_DIGEST_CONTEXT = "site"
"""Takes the place of the cohort's id in its keyed digests, which are computed before the registry assigns one."""


def read_deposit(spec_path: Path, secret: bytes, spec_document: Mapping[str, Any] | None = None) -> DecryptedDeposit:
    """Return the cohort.yaml at `spec_path` and its tables. Raise InputError if one cannot be read.

    If `spec_document` is given, it is used in place of the file's content. `secret` keys the digests.
    """
    spec_file = DiskFile(spec_path)
    spec = load_spec(CohortSpec, spec_file) if spec_document is None else load_stored(CohortSpec, spec_document)
    files = {}
    for path in (spec_path.name, *spec.data_paths):
        with spec_file.resolve_sibling(path).open() as stream:
            files[posixpath.normpath(path)] = stream.read()
    return DecryptedDeposit(_DIGEST_CONTEXT, spec_path.name, spec.to_document(), files, secret)
