"""Writing of the generated YAML files and their JSON Schemas. Existing YAML files are never overwritten."""

import json
from dataclasses import dataclass
from pathlib import Path

from registry.core.base.errors import InputError
from registry.core.base.files import open_output_directory
from registry.core.scaffolding.file_detection import DetectedFiles, detect_files
from registry.core.scaffolding.specimen_files import MergedMatrix, merge_specimen_files
from registry.core.scaffolding.templates import SCHEMA_DIRECTORY_NAME, render_templates
from registry.core.scaffolding.yaml_lines import PLACEHOLDER_TEXT
from registry.core.specs.schemas import SPECS, build_editor_schema


@dataclass(frozen=True)
class ScaffoldResult:
    detected_files: DetectedFiles
    placeholders: dict[str, int]
    """The number of placeholders in each file that was written."""
    existing_files: list[str]
    merged_matrices: list[MergedMatrix]


def scaffold_study(directory: Path) -> ScaffoldResult:
    merged_matrices = merge_specimen_files(directory)
    try:
        detected_files = detect_files(directory, {path for matrix in merged_matrices for path in matrix.paths})
    except InputError as error:
        merge_problems = [problem for matrix in merged_matrices for problem in matrix.problems.problems]
        raise InputError(*merge_problems or error.problems) from None
    contents = render_templates(detected_files, directory.resolve().name)
    existing_names = [name for name in contents if (directory / name).exists()]
    with open_output_directory(directory / SCHEMA_DIRECTORY_NAME):
        for kind in SPECS:
            (directory / SCHEMA_DIRECTORY_NAME / f"{kind}.json").write_text(
                json.dumps(build_editor_schema(kind), indent=1), encoding="utf-8"
            )
    with open_output_directory(directory):
        for name in contents.keys() - existing_names:
            (directory / name).write_text(contents[name], encoding="utf-8")
    return ScaffoldResult(
        detected_files,
        {name: text.count(f"# {PLACEHOLDER_TEXT}") for name, text in contents.items() if name not in existing_names},
        existing_names,
        merged_matrices,
    )
