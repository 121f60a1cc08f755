"""Selection of the feature file that matches a sample table, and of the id column that joins the two."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from registry.core.base.errors import InputError, ProblemCollector
from registry.core.base.files import File
from registry.core.readers.header_detection import ContentKind, Grid, find_grid, open_source
from registry.core.readers.long_tables import pivot_long_table
from registry.core.readers.matrices import Measurements, read_matrix
from registry.core.readers.matrix_layout import remove_prefix
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.number_parsing import is_non_numeric_text, is_number
from registry.core.readers.specimen_join import match_specimens
from registry.core.readers.tables import Table, read_table
from registry.core.readers.tool_layouts import is_annotation_header, is_failed_measurement
from registry.core.scaffolding.assay_exports import AssayExport

MATRIX_NUMERIC_FRACTION = 0.6
"""A table is a matrix candidate if its fraction of numeric cells exceeds this."""
MAX_FAILURE_WORDS = 10


@dataclass(frozen=True)
class FeatureFile:
    name: str = ""
    export: AssayExport = field(default_factory=AssayExport)
    id_column: str = ""
    """The sample table's column that matches the file's specimens, or "" if none does."""
    features: Sequence[str] = ()
    assayed_count: int = 0
    failure_words: Sequence[str] = ()
    """The words, such as `Undetermined`, that the file has in place of numbers."""
    alternatives: Sequence[str] = ()
    """The other files that have measurements of the same specimens."""

    @property
    def description(self) -> str:
        """The tool and the dimensions, such as `Olink export, 92 features, 80 specimens`."""
        parts = [f"{self.export.tool} export"] if self.export.tool else []
        if self.features:
            # A long table has an entry in `features` for each replicate well.
            feature_count = len(set(self.features) if self.export.long_layout else self.features)
            parts += [f"{feature_count:,} features", f"{self.assayed_count:,} specimens"]
        return ", ".join(parts) or "not read"


def read_preview_grid(file: File, content_kind: ContentKind) -> Grid:
    with open_source(file, ExpectedNames(()), content_kind) as source:
        return find_grid(source, content_kind=content_kind)


def compute_numeric_fraction(grid: Grid, *, skips_annotations: bool = False) -> float:
    """Return the numeric fraction of the non-missing preview cells of `grid`, excluding its first column.

    If `skips_annotations`, columns that describe features are excluded, and failed measurements count as numbers.
    """
    header = grid.header.cells[:20] if skips_annotations else []
    skipped_indices = {0, *(index for index, name in enumerate(header) if is_annotation_header(name))}
    cells = [cell for row in grid.preview_rows for index, cell in enumerate(row.cells) if index not in skipped_indices]
    words = [cell for cell in filter(is_non_numeric_text, cells) if not (header and is_failed_measurement(cell))]
    numeric_count = sum(map(is_number, cells))
    return numeric_count / max(1, numeric_count + len(words))


def find_feature_file(
    files: Mapping[str, File],
    exports: Mapping[str, AssayExport],
    ids_by_column: Mapping[str, Sequence[str]],
    problems: ProblemCollector,
) -> FeatureFile:
    """Return the one of `files` whose specimens best match a column of the sample table.

    `exports` has the layout of each file that a known tool wrote, and `ids_by_column` the distinct values of each
    possible id column. If no file matches, return the first export. Read errors are added to `problems`.
    """
    match_fractions, long_tables = {}, {}
    for name, file in files.items():
        export = exports.get(name, AssayExport())
        with problems.collect_errors():
            if layout := export.long_layout:
                long_tables[name] = read_table(file, layout.columns, export.sheet)
                margins = [long_tables[name].factorize_column(layout.specimen)[1]]
            else:
                margins = _read_margins(file, export)
            for column, ids in ids_by_column.items() if margins else ():
                match_counts = [(len(match_specimens(ids, margin).indices), len(margin)) for margin in margins]
                fraction = max(match_count / max(1, size) for match_count, size in match_counts)
                # A known tool's export is a feature file, even if the sample table has few of its specimens.
                match_fractions[name, column] = max(round(fraction, 1), fraction if export.tool else 0)
    if not any(match_fractions.values()):
        name = next(iter(exports), "")
        return FeatureFile(name, exports.get(name, AssayExport()))
    name, id_column = max(match_fractions, key=match_fractions.__getitem__)
    export, ids = exports.get(name, AssayExport()), ids_by_column[id_column]
    alternatives = [other for other in files if other != name and match_fractions.get((other, id_column), 0) >= 0.5]

    def read_measurements(words: Sequence[str]) -> Measurements:
        substitutions = {**export.substitutions, **dict.fromkeys(words, "missing")}
        if export.long_layout:
            return pivot_long_table(long_tables[name], export.long_layout.columns, ids, substitutions)
        return read_matrix(files[name], ids=ids, id_column=id_column, prefix=export.prefix, substitutions=substitutions)

    with problems.collect_errors():
        measurements, words = _read_with_failure_words(
            read_measurements, lambda: _find_failure_words(files[name], export, long_tables.get(name))
        )
        assayed_count = int(measurements.assayed.sum())
        return FeatureFile(name, export, id_column, measurements.features, assayed_count, words, alternatives)
    return FeatureFile(name, export, id_column) if export.tool else FeatureFile(id_column=id_column)


def _read_margins(file: File, export: AssayExport) -> list[list[str]]:
    """Return the lists of labels that may be the specimen ids of the matrix `file`, whose layout is `export`."""
    grid = read_preview_grid(file, "matrix")
    if export.prefix:
        return [list(filter(None, remove_prefix(grid.header.cells, export.prefix)))]
    if export.tool:
        return [[name for name in grid.header.cells if not is_annotation_header(name)]]
    if compute_numeric_fraction(grid, skips_annotations=True) <= MATRIX_NUMERIC_FRACTION:
        return []
    label_columns = ([row.cells[index] for row in grid.preview_rows if row.width > index] for index in (0, 1))
    return [grid.header.cells, *label_columns]


def _read_with_failure_words(
    read_measurements: Callable[[Sequence[str]], Measurements], find_words: Callable[[], list[str]]
) -> tuple[Measurements, list[str]]:
    """Return `read_measurements(words)` and `words`, which are empty unless the file cannot be read without them.

    `find_words` is called only in that case, because it scans every cell.
    """
    try:
        return read_measurements([]), []
    except InputError as error:
        is_word_error = any(problem.code == "not-a-number" for problem in error.problems)
        if not is_word_error or not 0 < len(words := find_words()) <= MAX_FAILURE_WORDS:
            raise
    return read_measurements(words), words


def _find_failure_words(file: File, export: AssayExport, long_table: Table | None) -> list[str]:
    """Return the distinct failed measurements in `file`, whose layout is `export`, or in its `long_table`."""
    if long_table and export.long_layout:
        return sorted(filter(is_failed_measurement, long_table.factorize_column(export.long_layout.value)[1]))
    words: set[str] = set()
    with open_source(file, ExpectedNames(()), "matrix") as source:
        for row in find_grid(source, content_kind="matrix").iter_body_rows():
            words.update(filter(is_failed_measurement, row.cells[1:]))
    return sorted(words)
