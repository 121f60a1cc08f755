"""Writing of a signature in its editable form: signature.yaml, with its tables in the same directory."""

import io
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from registry.core.base.csv_writer import write_csv
from registry.core.base.errors import InputError
from registry.core.base.files import UploadedFile, open_output_directory
from registry.core.specs.loader import load_spec
from registry.core.specs.reference_scores import EXPECTED_SCORE_COLUMN
from registry.core.specs.signature import Signature
from registry.core.steps.onnx import Onnx
from registry.core.steps.tree_structure import NODE_COLUMNS
from registry.core.steps.trees import Trees

SIGNATURE_FILE_NAME = "signature.yaml"
BACKUP_DIRECTORY_PREFIX = "replaced-"
MAX_INLINE_FILL_VALUES = 20
Rows = Sequence[Mapping[str, Any]]


def write_signature(signature: Signature, output_directory: Path) -> Path:
    """Write `signature` to `output_directory`, and return the path of a signature.yaml that loads as equal to it."""
    files = _render_files(signature, use_tables=True)
    # Some signatures do not round-trip through tables: a feature named `const` is read back as the intercept.
    if not _is_round_trip_equal(signature, files):
        files = _render_files(signature, use_tables=False)
    with open_output_directory(output_directory):
        _back_up_replaced_files(output_directory, files)
        for name, content in files.items():
            (output_directory / name).write_bytes(content)
    return output_directory / SIGNATURE_FILE_NAME


def list_backup_directories(output_directory: Path) -> set[Path]:
    """Return the subdirectories of `output_directory` in which `write_signature` backed up replaced files."""
    return set(output_directory.glob(f"{BACKUP_DIRECTORY_PREFIX}*"))


def _back_up_replaced_files(output_directory: Path, files: Mapping[str, bytes]) -> None:
    """Copy the existing versions of `files` to a numbered subdirectory of `output_directory` if any would change.

    `files` maps file names to their new content. The backup preserves manual edits.
    """
    existing_paths = [output_directory / name for name in files if (output_directory / name).exists()]
    if any(path.read_bytes() != files[path.name] for path in existing_paths):
        backup_directory = next(
            path
            for number in count(1)
            if not (path := output_directory / f"{BACKUP_DIRECTORY_PREFIX}{number}").exists()
        )
        backup_directory.mkdir()
        for path in existing_paths:
            shutil.copy2(path, backup_directory)


def _is_round_trip_equal(signature: Signature, files: Mapping[str, bytes]) -> bool:
    upload = {name: partial(io.BytesIO, content) for name, content in files.items()}
    with suppress(InputError):
        return load_spec(Signature, UploadedFile(SIGNATURE_FILE_NAME, upload)) == signature
    return False


def _render_files(signature: Signature, *, use_tables: bool) -> dict[str, bytes]:
    document = signature.model_dump(mode="json", exclude_defaults=True)
    files: dict[str, bytes] = {}

    def move_to_file(parent: dict[str, Any], key: str, name: str, content: bytes) -> None:
        parent[key], files[name] = name, content

    for number, step in enumerate(signature.steps, 1):
        suffix = f"-{number}" if len(signature.steps) > 1 else ""
        step_document = {"name": step.name, "kind": getattr(step, "kind", None)} | document["steps"][number - 1]
        document["steps"][number - 1] = step_document
        if isinstance(step, Onnx):
            move_to_file(step_document, "model", f"model{suffix}.onnx", step.content)
        if use_tables and isinstance(step, Trees):
            nodes = [{"tree": index} | row for index, tree in enumerate(step.trees) for row in tree.iter_node_rows()]
            move_to_file(step_document, "trees", f"trees{suffix}.csv", _render_csv(nodes, NODE_COLUMNS))
        if use_tables and (rows := _build_fill_rows(step_document.get("missing"))):
            move_to_file(step_document, "missing", f"missing{suffix}.csv", _render_csv(rows))
        for key, rows in _extract_tables(step_document).items() if use_tables else ():
            move_to_file(step_document, key, f"{key}{suffix}.csv", _render_csv(rows))
    if use_tables and signature.test_vectors:
        rows = [vector.inputs | {EXPECTED_SCORE_COLUMN: vector.expected_score} for vector in signature.test_vectors]
        move_to_file(document, "test_vectors", "vectors.csv", _render_csv(rows))
    if use_tables and signature.reference:
        rows = [{"feature": name} | reference.to_document() for name, reference in signature.reference.items()]
        move_to_file(document, "reference", "reference.csv", _render_csv(rows))
    if use_tables:
        _extract_recipe_files(document.get("development", {}).get("recipe", {}), move_to_file)
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return files | {SIGNATURE_FILE_NAME: text.encode()}


def _extract_recipe_files(
    recipe: dict[str, Any], move_to_file: Callable[[dict[str, Any], str, str, bytes], None]
) -> None:
    """Call `move_to_file(parent, key, file name, content)` for each gene list, GMT file and network in `recipe`."""
    candidates = recipe.get("candidates", {})
    if "genes" in candidates:
        rows = [{"gene": gene} for gene in candidates["genes"]]
        move_to_file(candidates, "genes", "candidates.csv", _render_csv(rows))
    if "gmt" in candidates:
        lines = ("\t".join((name, "na", *genes)) + "\n" for name, genes in candidates["gmt"].items())
        move_to_file(candidates, "gmt", "pathways.gmt", "".join(lines).encode())
    for selection in recipe.get("select", ()):
        if "network" in selection:
            rows = [{"source": source, "target": target} for source, target in selection["network"]]
            move_to_file(selection, "network", "interactions.csv", _render_csv(rows))


def _build_fill_rows(missing: Any) -> Rows:
    """Return the table for a step's `missing`, or no rows unless it is a long mapping of inputs to numbers."""
    if not isinstance(missing, dict) or len(missing) <= MAX_INLINE_FILL_VALUES or str in map(type, missing.values()):
        return []
    return [{"feature": name, "value": value} for name, value in missing.items()]


def _extract_tables(step: dict[str, Any]) -> dict[str, Rows]:
    """Return the tables of the step document `step`, keyed by field name.

    A `center` or `scale` that covers every feature is moved from `step` into a column of its table.
    """
    if "weights" in step:
        return {"weights": _build_feature_rows({"weight": step["weights"]}, step, ["center", "scale"])}
    if "centroids" in step:
        return {"centroids": _build_feature_rows(dict(step["centroids"]), step, ["center"])}
    if "lengths" in step:
        return {"lengths": _build_feature_rows({"length": step["lengths"]}, step, [])}
    if "genes" in step:
        return {"genes": [{"gene": gene} for gene in step["genes"]]}
    return {key: step[key] for key in ("pairs", "templates") if key in step}


def _build_feature_rows(
    columns: dict[str, dict[str, float]], step: dict[str, Any], optional_keys: Iterable[str]
) -> Rows:
    features = next(iter(columns.values()))
    columns |= {key: step.pop(key) for key in optional_keys if len(step.get(key, ())) == len(features)}
    return [{"feature": name} | {key: column[name] for key, column in columns.items()} for name in features]


def _render_csv(rows: Rows, header: Sequence[str] = ()) -> bytes:
    header = header or list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    write_csv(text, [header, *([row.get(key) for key in header] for row in rows)])
    return text.getvalue().encode()
