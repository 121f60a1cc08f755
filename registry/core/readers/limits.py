"""Size limits for input files."""

from registry.core.base.errors import InputError, Problem

MAX_FILE_BYTES = 2 * 2**30
MAX_UNCOMPRESSED_BYTES = 4 * 2**30
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 100 * 2**20
MAX_LINE_CHARACTERS = 50_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000_000
MAX_VALUES = 500_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 30


def compute_uncompressed_limit(compressed_size: int) -> int:
    """Return the maximum uncompressed size, in bytes, for a file of `compressed_size` bytes.

    Measurements compress about 10:1, and a decompression bomb about 1000:1.
    """
    return min(MAX_UNCOMPRESSED_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_size))


def make_size_error(
    file_name: str, limit: int, unit: str, hint: str = "Remove data that the study does not use."
) -> InputError:
    return InputError(Problem("too-large", f"The file exceeds the limit of {limit:,} {unit}.", hint, file_name))
