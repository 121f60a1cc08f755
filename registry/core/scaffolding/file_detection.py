"""Detection of the sample table, matrix, feature map and weights among the files in a directory."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import DiskFile, File
from registry.core.cohorts.loader import read_classes
from registry.core.cohorts.loader.feature_mapping import GENE_HEADERS, PROBE_HEADERS, read_feature_map
from registry.core.readers import gct, geo
from registry.core.readers.header_detection import Grid
from registry.core.readers.name_matching import match_names, normalize_name
from registry.core.readers.streams import LineReader, open_bytes
from registry.core.readers.tables import ROW_NAMES_HEADER, read_table
from registry.core.readers.weights import Weights, is_feature_header, read_weights
from registry.core.scaffolding.assay_exports import AssayExport, recognize_long_export, recognize_wide_export
from registry.core.scaffolding.column_inference import (
    ID_PATTERN,
    OUTCOME_PATTERN,
    STATUS_PATTERN,
    ColumnProfile,
    describe_columns,
    split_words,
)
from registry.core.scaffolding.feature_detection import (
    MATRIX_NUMERIC_FRACTION,
    FeatureFile,
    compute_numeric_fraction,
    find_feature_file,
    read_preview_grid,
)
from registry.core.scaffolding.sample_exports import (
    RowFilter,
    infer_patient_column,
    infer_row_filter,
    is_gdc_clinical_table,
    list_record_id_columns,
)

DATA_FILE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xls", ".parquet", ".gct", ".cls", ".annot", ".soft"),
    *(".rds", ".rdata", ".rda", ".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", ".h5ad"),
)
XENA_FILE_PATTERN = re.compile(r"clinicalmatrix|samplemap|hiseqv2|xena|probemap")
"""Matches the lower-case names of Xena's downloads, which have no extension."""
MAX_PROFILED_COLUMNS = 300
MAX_ID_CANDIDATES = 10
EFFECT_PATTERN = re.compile(r"\b(coef\w*|beta|β|weights?|hr|hazard|odds)\b")


@dataclass
class DetectedFiles:
    """The detected files, by name, with summaries of their contents. A field is empty if nothing was detected."""

    samples: str = ""
    row_count: int = 0
    columns: Sequence[ColumnProfile] = ()
    id: str = ""
    patient: str = ""
    row_filter: RowFilter | None = None
    series: str = ""
    """The GEO accession."""
    feature_file: FeatureFile = field(default_factory=FeatureFile)
    exports: dict[str, AssayExport] = field(default_factory=dict)
    """The layout of each file that is a known assay export."""
    has_gene_names: bool = False
    """Whether the matrix has a column of gene names next to its ids, so that it can be its own feature map."""
    feature_map: str = ""
    name_map: dict[str, str] = field(default_factory=dict)
    """The mapping from matrix feature names to signature names, read from `feature_map`."""
    weights: dict[str, Weights] = field(default_factory=dict)
    unused_files: list[str] = field(default_factory=list)
    problems: ProblemCollector = field(default_factory=ProblemCollector)

    @property
    def matrix(self) -> str:
        return self.feature_file.name

    @property
    def features(self) -> Sequence[str]:
        return self.feature_file.features

    @property
    def named_features(self) -> list[str]:
        return [self.name_map.get(feature, feature) for feature in self.features]


def detect_files(directory: Path, ignored_paths: Collection[Path] = ()) -> DetectedFiles:
    """Detect the tables in `directory`, other than `ignored_paths`. Raise InputError if there are none."""
    detected_files = DetectedFiles()
    file_names = sorted(path.name for path in directory.iterdir() if _is_table(path) and path not in ignored_paths)
    files = {name: DiskFile(directory / name) for name in file_names}
    grids: dict[str, Grid] = {}
    map_files = []
    weights_problems: dict[str, ProblemCollector] = defaultdict(ProblemCollector)
    for name in file_names:
        with detected_files.problems.collect_errors():
            if (grid := _read_unless_export(name, files[name], detected_files)) is None:
                continue
            if weights := _try_read_weights(files[name], grid, weights_problems[name]):
                detected_files.weights[name] = weights
            elif weights_problems[name].problems and EFFECT_PATTERN.search(split_words(" ".join(grid.header.cells))):
                detected_files.problems.add(*weights_problems[name].problems)
            elif _is_feature_map(grid):
                map_files.append(name)
            else:
                grids[name] = grid
    with detected_files.problems.collect_errors():
        _find_cohort(files, grids, detected_files)
    _choose_feature_map(files, map_files, detected_files)
    if not (detected_files.samples or detected_files.matrix or detected_files.weights):
        hint = f"Put a sample table, a matrix or a table of weights in the directory ({', '.join(DATA_FILE_SUFFIXES)})."
        raise InputError(
            *detected_files.problems.problems
            or [Problem("no-tables", "The directory contains no tables.", hint, str(directory))]
        )
    used_files = {detected_files.samples, detected_files.matrix, detected_files.feature_map, *detected_files.weights}
    detected_files.unused_files = [name for name in file_names if name not in used_files]
    for name in sorted(grids.keys() & detected_files.unused_files):
        detected_files.problems.add(*weights_problems[name].problems)
    unmatched_names = [
        name
        for name in detected_files.unused_files
        if name in grids
        and not weights_problems[name].problems
        and compute_numeric_fraction(grids[name]) > MATRIX_NUMERIC_FRACTION
    ]
    if detected_files.samples and not detected_files.feature_file.id_column:
        detected_files.problems.add(
            *(
                _explain_unmatched_file(files[name], detected_files)
                for name in [*detected_files.exports, *unmatched_names]
            )
        )
    return detected_files


def detect_cohort_files(files: Mapping[str, File], *, samples: str = "", sheet: str | None = None) -> DetectedFiles:
    """Detect the tables among `files`, which hold one cohort and no signature.

    `samples` and `sheet` override the detection of the sample table. Raise InputError if it cannot be read.
    """
    detected_files, grids, map_files = DetectedFiles(), {}, []
    for name, file in files.items():
        with detected_files.problems.collect_errors():
            grid = (
                read_preview_grid(file, "table")
                if name == samples and not gct.is_cls(name)
                else _read_unless_export(name, file, detected_files)
            )
            if grid is None:
                continue
            if _is_feature_map(grid) and name != samples:
                map_files.append(name)
            else:
                grids[name] = grid
    if grids and (not samples or samples in grids or gct.is_cls(samples)):
        with detected_files.problems.collect_errors():
            _find_cohort(files, grids, detected_files, samples=samples if samples in grids else "", sheet=sheet)
    if not detected_files.columns:
        detected_files.problems.raise_if_any()
        raise InputError(Problem("no-tables", "The upload has no sample table.", "Upload one row per specimen."))
    _choose_feature_map(files, map_files, detected_files)
    return detected_files


def _is_table(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    has_table_name = name.endswith(DATA_FILE_SUFFIXES) or (
        XENA_FILE_PATTERN.search(name) and not name.endswith(".json")
    )
    is_metadata = name.startswith((".", "~$", "readme", "license", "gdc_sample_sheet", "gdc_manifest", "manifest.txt"))
    return path.is_file() and bool(has_table_name) and not is_metadata


def _read_unless_export(name: str, file: File, detected_files: DetectedFiles) -> Grid | None:
    """Return the preview of `file`, or None if it is a CLS file or an assay export.

    An export's layout is stored in `detected_files`, under `name`.
    """
    if gct.is_cls(name):
        return None
    if not (export := recognize_long_export(file)):
        grid = read_preview_grid(file, "table")
        if not (export := recognize_wide_export(grid.header.cells)):
            return grid
    detected_files.exports[name] = export
    return None


def _try_read_weights(file: File, grid: Grid, weights_problems: ProblemCollector) -> Weights | None:
    """Return the weights in `file`, whose header is in `grid`, or None if it is not a weights table.

    A sample table may also have a `weight` column, but it has more than two columns and no feature column. Errors from
    reading a probable weights table are added to `weights_problems`.
    """
    header = [normalize_name(name) for name in grid.header.cells]
    if grid.source.label_column_count or len(header) > 12:
        return None
    if "feature" in header and "weight" in header:
        return read_weights(file)
    # Report errors only for a probable weights table: one with a feature column that is not a numeric matrix.
    has_features = any(map(is_feature_header, header))
    is_probable_weights = has_features and (len(header) <= 3 or compute_numeric_fraction(grid) < 1)
    with (weights_problems if is_probable_weights else ProblemCollector()).collect_errors():
        weights = read_weights(file)
        if len(header) == 2 or has_features or weights.intercept is not None or "coef" in header:
            return weights
    return None


def _has_ids_and_gene_names(grid: Grid) -> bool:
    header = set(map(normalize_name, grid.header.cells))
    # A sample table can have the columns `id` and `gene`, so they count only with the coordinates of a Xena probe map.
    header -= set() if "chromstart" in header else {"gene"}
    return not any(header.isdisjoint(map(normalize_name, names)) for names in (PROBE_HEADERS, GENE_HEADERS))


def _is_feature_map(grid: Grid) -> bool:
    header = set(map(normalize_name, grid.header.cells))
    is_text = (
        "chromstart" in header or compute_numeric_fraction(grid, skips_annotations=True) <= MATRIX_NUMERIC_FRACTION
    )
    return {"feature", "name"} <= header or (is_text and _has_ids_and_gene_names(grid))


def _choose_feature_map(files: Mapping[str, File], map_files: Sequence[str], detected_files: DetectedFiles) -> None:
    """Select, as the feature map, the first of `map_files` that matches the matrix.

    None is selected if the weights match the unmapped feature names better. The matrix's own gene names are selected
    only if the weights match them better.

    `files` holds the files by name. The selection is stored in `detected_files`.
    """
    inputs = [name for table in detected_files.weights.values() for name in table.weights]
    if not detected_files.features:
        return
    matrix, absent_count = detected_files.matrix, len(match_names(inputs, detected_files.features).absent_names)
    is_wide = not detected_files.feature_file.export.long_layout
    detected_files.has_gene_names = is_wide and _has_ids_and_gene_names(read_preview_grid(files[matrix], "matrix"))
    for name in [*map_files, *([matrix] if detected_files.has_gene_names and absent_count else [])]:
        with detected_files.problems.collect_errors():
            name_map = read_feature_map(files[name], detected_files.features)
            if len(match_names(inputs, list(name_map.values())).absent_names) <= absent_count - (name == matrix):
                detected_files.feature_map, detected_files.name_map = name, name_map
                return


def _explain_unmatched_file(file: File, detected_files: DetectedFiles) -> Problem:
    message = f"The table has measurements, but none of its specimens matches an id column of {detected_files.samples}."
    return Problem("no-shared-ids", message, "If it is the matrix, use the same ids in both files.", file.name)


def _find_cohort(
    files: Mapping[str, File],
    grids: dict[str, Grid],
    detected_files: DetectedFiles,
    *,
    samples: str = "",
    sheet: str | None = None,
) -> None:
    """Select the sample table among `grids`, and the feature file among those and the exports in `detected_files`.

    `files` holds the files by name. `samples` and `sheet` override the detection of the sample table. The selection is
    stored in `detected_files`.
    """

    def score_sample_table(name: str) -> tuple[bool, bool, bool, float, int]:
        grid = grids[name]
        header = split_words(" ".join(grid.header.cells))
        has_outcome = grid.header.width <= 2000 and bool(
            STATUS_PATTERN.search(header) or OUTCOME_PATTERN.search(header)
        )
        return (
            is_gdc_clinical_table(grid.header.cells),
            has_outcome,
            not grid.source.label_column_count,
            -round(compute_numeric_fraction(grid), 1),
            -grid.header.width,
        )

    exports = detected_files.exports
    if not grids:
        detected_files.feature_file = FeatureFile(*next(iter(exports.items()), ("", AssayExport())))
        return
    name = samples or max(grids, key=score_sample_table)
    cls_files = [file_name for file_name in files if gct.is_cls(file_name) and not samples]
    if cls_files and grids[name].source.label_column_count:
        table, name = read_classes(files[cls_files[0]], files[name]), cls_files[0]
    else:
        table = read_table(files[name], sheet=sheet)
    record_id_columns = list_record_id_columns(table)
    detected_files.samples, detected_files.row_count = name, len(table)
    detected_files.columns = list(describe_columns(table, MAX_PROFILED_COLUMNS, next(iter(record_id_columns), "")))
    id_columns = list(dict.fromkeys([*record_id_columns, *_list_id_columns(detected_files.columns)]))
    matrix_names = [
        *exports,
        *(other for other, grid in grids.items() if other != name or grid.source.label_column_count),
    ]
    detected_files.feature_file = find_feature_file(
        {matrix_name: files[matrix_name] for matrix_name in matrix_names},
        exports,
        {column: list(filter(None, table.factorize_column(column)[1])) for column in id_columns},
        detected_files.problems,
    )
    if id_column := detected_files.feature_file.id_column or next(iter(id_columns), ""):
        detected_files.id = id_column
        detected_files.patient = infer_patient_column(table, id_column, detected_files.columns)
        detected_files.row_filter = infer_row_filter(table, id_column, detected_files.columns)
    for file_name in (name, detected_files.matrix):
        if file_name in grids and grids[file_name].source.label_column_count:
            detected_files.series = detected_files.series or _read_accession(files[file_name])


def _list_id_columns(columns: Sequence[ColumnProfile]) -> list[str]:
    """Return the names of those of `columns` that have unique values, the most likely specimen id first."""
    unique_columns = sorted(
        (column for column in columns if column.is_unique),
        key=lambda column: (
            column.name == ROW_NAMES_HEADER and bool(column.value_range),
            not column.name_matches(ID_PATTERN),
        ),
    )
    return [column.name for column in unique_columns[:MAX_ID_CANDIDATES]]


def _read_accession(file: File) -> str:
    with open_bytes(file) as stream, closing(LineReader(file.name, stream)) as lines:
        fields = geo.iter_metadata_fields(lines) if geo.is_series_matrix(lines.read_first_line()) else ()
        return next((cells[0] for _, name, cells in fields if name == "!Series_geo_accession" and cells), "")
