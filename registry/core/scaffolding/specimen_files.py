"""Merging of the files that STAR, Salmon, the GDC and NanoString write for each specimen into one matrix."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import DiskFile, open_output_directory
from registry.core.readers.number_parsing import parse_numbers
from registry.core.readers.streams import LineReader, open_bytes
from registry.core.readers.tables import read_table
from registry.core.readers.tool_layouts import extract_specimen_name, is_summary_feature

SEARCH_PATTERNS = ("*", "*/*", "*/*/*")
MIN_STRAND_FRACTION = 0.8
"""A library is stranded if one strand has at least this fraction of the two strands' counts."""
STAR_COLUMNS = ("unstranded", "stranded_first", "stranded_second")


class Quantification(NamedTuple):
    labels: tuple[tuple[str, ...], ...]
    """The cells of each label column."""
    values: FloatArray
    """Value columns by features."""


class SpecimenFormat(NamedTuple):
    tool: str
    file_pattern: re.Pattern[str]
    matrix_name: str
    label_headers: tuple[str, ...]
    value_headers: tuple[str, ...]
    """The column to merge, or `STAR_COLUMNS` if it depends on the library's strandedness."""
    read_rows: Callable[[Iterator[str]], Iterator[list[str]]]
    """Returns the cells of the header and of each feature, given the file's lines."""


@dataclass
class MergedMatrix:
    specimen_format: SpecimenFormat
    paths: list[Path]
    """All the files of this format, including any that were not merged."""
    description: str = ""
    """A sentence on what was written, or "" if nothing was."""
    problems: ProblemCollector = field(default_factory=ProblemCollector)


def _read_tab_rows(lines: Iterator[str]) -> Iterator[list[str]]:
    return (line.split("\t") for line in lines if line and not line.startswith("#"))


def _read_star_rows(lines: Iterator[str]) -> Iterator[list[str]]:
    yield ["gene_id", *STAR_COLUMNS]
    yield from _read_tab_rows(lines)


def _read_rcc_rows(lines: Iterator[str]) -> Iterator[list[str]]:
    section = "".join(f"{line}\n" for line in lines).partition("<Code_Summary>")[2]
    body, closing_tag, _ = section.partition("</Code_Summary>")
    return (line.split(",") for line in body.splitlines() if closing_tag and line.strip(", "))


def _compile_file_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{pattern}(\.gz)?", re.IGNORECASE)


SPECIMEN_FORMATS = (
    SpecimenFormat(
        "STAR",
        _compile_file_pattern(r".*ReadsPerGene\.out\.tab"),
        "star_counts.csv",
        ("gene_id",),
        STAR_COLUMNS,
        _read_star_rows,
    ),
    SpecimenFormat(
        "GDC",
        _compile_file_pattern(r".*augmented_star_gene_counts\.tsv"),
        "gdc_counts.csv",
        ("gene_id", "gene_name"),
        ("unstranded",),
        _read_tab_rows,
    ),
    SpecimenFormat(
        "Salmon",
        _compile_file_pattern(r"(.*[._-])?quant\.sf"),
        "salmon_transcript_tpm.csv",
        ("Name",),
        ("TPM",),
        _read_tab_rows,
    ),
    SpecimenFormat(
        "Salmon",
        _compile_file_pattern(r"(.*[._-])?quant\.genes\.sf"),
        "salmon_gene_tpm.csv",
        ("Name",),
        ("TPM",),
        _read_tab_rows,
    ),
    SpecimenFormat(
        "NanoString",
        _compile_file_pattern(r".*\.rcc"),
        "nanostring_counts.csv",
        ("CodeClass", "Name"),
        ("Count",),
        _read_rcc_rows,
    ),
)


def merge_specimen_files(directory: Path) -> list[MergedMatrix]:
    """Write a matrix to `directory` for each format of which it has per-specimen files, up to two levels down.

    An existing matrix is not overwritten, and none is written if a file cannot be read.
    """
    paths = sorted(
        path
        for pattern in SEARCH_PATTERNS
        for path in directory.glob(pattern)
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    matrices = []
    for specimen_format in SPECIMEN_FORMATS:
        if format_paths := [path for path in paths if specimen_format.file_pattern.fullmatch(path.name)]:
            matrices.append(matrix := MergedMatrix(specimen_format, format_paths))
            with matrix.problems.collect_errors():
                matrix.description = _merge_files(directory, matrix)
    return matrices


def _merge_files(directory: Path, matrix: MergedMatrix) -> str:
    """Write `matrix` to `directory`, and return a sentence that describes it."""
    specimen_format = matrix.specimen_format
    output_path = directory / specimen_format.matrix_name
    if output_path.exists():
        return f"Kept {output_path}, which already exists. Delete it to merge the {specimen_format.tool} files again."
    path_by_specimen = (
        _name_gdc_files(directory, matrix) if specimen_format.tool == "GDC" else _name_files(directory, matrix.paths)
    )
    # Sharing equal label tuples keeps one copy of the feature names in memory.
    shared_labels: dict[tuple[tuple[str, ...], ...], tuple[tuple[str, ...], ...]] = {}
    quantifications = {}
    for specimen, path in path_by_specimen.items():
        labels, values = _read_quantification(path, specimen_format)
        quantifications[specimen] = Quantification(shared_labels.setdefault(labels, labels), values)
    [(labels, _)] = Counter(quantification.labels for quantification in quantifications.values()).most_common(1)
    if other_specimens := [name for name, (other_labels, _) in quantifications.items() if other_labels is not labels]:
        quantifications = {name: entry for name, entry in quantifications.items() if entry.labels is labels}
        message = (
            f"The features differ from those of the other files, so {output_path.name} omits {len(other_specimens):,} "
            f"of {len(path_by_specimen):,} files, starting with this one."
        )
        hint = "Quantify every specimen with the same annotation or code set."
        matrix.problems.add(Problem("different-features", message, hint, str(path_by_specimen[other_specimens[0]])))
    column_index = _choose_value_column([quantification.values for quantification in quantifications.values()])
    table = pa.table(
        [*map(pa.array, labels), *(quantification.values[column_index] for quantification in quantifications.values())],
        names=[*specimen_format.label_headers, *quantifications],
    )
    temporary_path = directory / f".{output_path.name}"
    with open_output_directory(directory):
        csv.write_csv(table, temporary_path)
        temporary_path.rename(output_path)
    return (
        f"Wrote {output_path}, with the column '{specimen_format.value_headers[column_index]}' of "
        f"{len(quantifications):,} {specimen_format.tool} files."
    )


def _read_quantification(path: Path, specimen_format: SpecimenFormat) -> Quantification:
    """Read the features in `path`, without summary rows. Raise InputError unless it has `specimen_format`."""
    file = DiskFile(path)
    with open_bytes(file) as stream, closing(LineReader(file.name, stream)) as lines:
        header, *rows = list(specimen_format.read_rows(line for _, line in lines)) or [[]]
    rows = [cells for cells in rows if not is_summary_feature(cells[0])]
    headers = {*specimen_format.label_headers, *specimen_format.value_headers}
    if rows and headers <= set(header) and all(len(cells) == len(header) for cells in rows):
        columns = dict(zip(header, zip(*rows, strict=True), strict=True))
        values = parse_numbers("\n".join(cell for name in specimen_format.value_headers for cell in columns[name]))
        if values is not None:
            labels = tuple(columns[name] for name in specimen_format.label_headers)
            return Quantification(labels, values.reshape(-1, len(rows)))
    message = f"The file is not a complete {specimen_format.tool} output, so no matrix was written."
    raise InputError(Problem("not-a-table", message, "Replace the file, or move it elsewhere.", str(path)))


def _choose_value_column(value_arrays: Sequence[FloatArray]) -> int:
    """Return the index of the column to merge from `value_arrays`, which has one array per specimen.

    For STAR, it is a strand's column if every library has that strandedness, and otherwise the unstranded column.
    """
    totals = np.array([values.sum(axis=1) for values in value_arrays])
    is_dominant = totals[:, 1:] > MIN_STRAND_FRACTION * totals[:, 1:].sum(axis=1, keepdims=True)
    return next((int(index) + 1 for index in np.flatnonzero(is_dominant.all(axis=0))), 0)


def _name_files(directory: Path, paths: Sequence[Path]) -> dict[str, Path]:
    """Return `paths` by specimen name: the start of the file name, or else a subdirectory of `directory`."""
    names = []
    for path in paths:
        file_name = path.name.removesuffix(".gz")
        # Sample tables often list RCC file names, and the matrix reader also matches them without the extension.
        is_rcc = file_name.lower().endswith(".rcc")
        name = file_name if is_rcc else extract_specimen_name(file_name) or _strip_salmon_suffix(file_name)
        names.append(name or _choose_directory_name(path, paths, directory))
    [(name, file_count)] = Counter(names).most_common(1)
    if file_count > 1:
        message = f"{file_count} files belong to the specimen '{name}', so no matrix was written."
        hint = "Keep one file per specimen, with the specimen id in its name or in its directory's name."
        raise InputError(Problem("repeated-id", message, hint, str(paths[names.index(name)])))
    return dict(zip(names, paths, strict=True))


def _strip_salmon_suffix(file_name: str) -> str:
    match = re.fullmatch(r"(.+)[._-]quant(\.genes)?\.sf", file_name, re.IGNORECASE)
    return match[1] if match else ""


def _choose_directory_name(path: Path, paths: Sequence[Path], directory: Path) -> str:
    """Return the name of the directory of `path`, or of its parent if all `paths` are in directories of that name."""
    is_shared_name = len(paths) > 1 and all(other_path.parent.name == path.parent.name for other_path in paths)
    specimen_directory = path.parent.parent if is_shared_name and path.parent != directory else path.parent
    return re.sub(r"[._-](quant|salmon|star)$", "", specimen_directory.resolve().name)


def _name_gdc_files(directory: Path, matrix: MergedMatrix) -> dict[str, Path]:
    """Return the files of `matrix` by sample id, from the GDC sample sheet in `directory`.

    Of several files for one patient and sample type, only the one with the lowest sample id is used.
    """
    file_column, sample_column = "File Name", "Sample ID"
    specimen_by_file: dict[str, str] = {}
    for sheet_path in directory.glob("gdc_sample_sheet*"):
        sheet = read_table(DiskFile(sheet_path), (file_column, sample_column))
        specimen_by_file.update(zip(sheet.get_cells(file_column), sheet.get_cells(sample_column), strict=True))
    if unlisted_paths := [path for path in matrix.paths if path.name.removesuffix(".gz") not in specimen_by_file]:
        message = "No sample sheet gives the specimen of this GDC file, so no matrix was written."
        hint = "Download the cart's sample sheet, and put it in the directory as gdc_sample_sheet.tsv."
        raise InputError(Problem("missing-id", message, hint, str(unlisted_paths[0])))
    first_by_sample: dict[str, tuple[str, Path]] = {}
    for specimen, path in sorted((specimen_by_file[path.name.removesuffix(".gz")], path) for path in matrix.paths):
        first_by_sample.setdefault(re.sub(r"(?<=-\d\d)[A-Z]$", "", specimen), (specimen, path))
    if repeat_count := len(matrix.paths) - len(first_by_sample):
        message = f"GDC files left out because they repeat another's patient and sample type: {repeat_count:,}."
        matrix.problems.add(Problem("repeated-id", message, "To use them instead, remove the others and merge again."))
    return dict(first_by_sample.values())
