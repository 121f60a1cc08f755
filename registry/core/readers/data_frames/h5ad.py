"""Reader for AnnData (.h5ad) files: `obs` is the sample table, and `X` or a layer is the matrix."""

from typing import Any, BinaryIO

import h5py
import numpy as np
import pyarrow as pa
from scipy import sparse

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.arrow_text import pack_columns
from registry.core.readers.data_frames.frame import (
    Column,
    Frame,
    FrameRequest,
    build_matrix_frame,
    build_table_frame,
    check_shape,
    convert_numbers,
    decode_categories,
)
from registry.core.readers.streams import get_stream_size
from registry.core.readers.table_selection import resolve_table_name

_SPARSE_CLASSES = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}


def read_h5ad_frame(stream: BinaryIO, request: FrameRequest) -> Frame:
    max_bytes = limits.compute_uncompressed_limit(get_stream_size(stream))
    with h5py.File(stream, "r") as root:
        reader = _AnnDataReader(root, request, max_bytes)
        return reader.read_matrix() if request.is_matrix else reader.read_sample_table()


class _AnnDataReader:
    def __init__(self, root: h5py.File, request: FrameRequest, max_bytes: int) -> None:
        self._root, self._request, self._max_bytes, self._byte_count = root, request, max_bytes, 0
        if not all(name in list(root) and "_index" in self._get_node(root, name).attrs for name in ("obs", "var")):
            message = "The HDF5 file is not in the format of AnnData 0.7 or later."
            hint = "Save it with `write_h5ad` from a current version of anndata."
            raise InputError(Problem("not-a-table", message, hint, request.file_name))

    def read_sample_table(self) -> Frame:
        columns = self._read_observations()
        check_shape(self._request.file_name, len(columns[0].values), len(columns))
        return build_table_frame(columns, self._request, None if _is_default_index(columns[0].values) else 1)

    def read_matrix(self) -> Frame:
        layers = self._get_node(self._root, "layers") if "layers" in list(self._root) else {}
        paths = {name: f"layers/{name}" for name in layers}
        paths |= {name: path for name, path in (("X", "X"), ("raw", "raw/X")) if name in list(self._root)}
        path = paths[
            resolve_table_name(self._request.file_name, self._request.object_name or "X", list(paths), "layer")
        ]
        features = self._read_index(self._get_node(self._root, "raw/var" if path == "raw/X" else "var")).values
        specimens = self._read_specimen_ids()
        shape = len(specimens), len(features)
        check_shape(self._request.file_name, *shape)
        node = self._get_node(self._root, path)
        if isinstance(node, h5py.Dataset):
            values = self._read_dataset(node)
            if values.shape != shape or values.dtype.kind not in "biuf":
                raise ValueError(f"The matrix must be numeric, with the shape {shape}.")
            return build_matrix_frame(specimens, features, lambda row: _widen_numbers(values[row]))
        arrays = tuple(self._read_dataset(self._get_node(node, name)) for name in ("data", "indices", "indptr"))
        matrix = _SPARSE_CLASSES[_get_text(node.attrs["encoding-type"])](arrays, shape=shape)
        matrix.check_format(full_check=True)
        matrix = matrix.tocsr()
        return build_matrix_frame(specimens, features, lambda row: _widen_numbers(matrix[row : row + 1].toarray()[0]))

    def _read_specimen_ids(self) -> pa.Array:
        """Return the index or column of `obs` with the most expected ids. A default index loses a tie."""
        index, *columns = (column.values for column in self._read_observations())
        scores = [self._request.expected.count_matches(pack_columns([values])) for values in (index, *columns)]
        best_score = max(scores[1:], default=0)
        if best_score > scores[0] or (best_score == scores[0] > 0 and _is_default_index(index)):
            return columns[scores[1:].index(best_score)]
        return index

    def _read_observations(self) -> list[Column]:
        group = self._get_node(self._root, "obs")
        index = self._read_index(group)
        names = [name for name in map(_get_text, group.attrs["column-order"]) if name != index.name]
        return [index, *(Column(name, self._read_column(group, name)) for name in names)]

    def _read_index(self, group: h5py.Group) -> Column:
        name = _get_text(group.attrs["_index"])
        return Column("" if name == "_index" else name, self._read_column(group, name))

    def _read_column(self, group: h5py.Group, name: str) -> pa.Array:
        node = self._get_node(group, name)
        if isinstance(node, h5py.Dataset):
            if "categories" not in node.attrs:
                return self._read_vector(node)
            # AnnData 0.7 stores the categories of all columns in one group.
            return self._read_categorical(node, self._read_column(group, f"__categories/{name}"))
        if "codes" in list(node):
            return self._read_categorical(self._get_node(node, "codes"), self._read_column(node, "categories"))
        values, is_missing = self._read_column(node, "values"), self._read_dataset(self._get_node(node, "mask"))
        return values.take(pa.array(np.arange(len(values)), mask=is_missing.astype(bool)))

    def _read_categorical(self, dataset: h5py.Dataset, categories: pa.Array) -> pa.Array:
        codes = self._read_dataset(dataset)
        return decode_categories(self._request.file_name, pa.array(codes, mask=codes < 0), categories)

    def _read_vector(self, dataset: h5py.Dataset) -> pa.Array:
        check_shape(self._request.file_name, dataset.size, 1)
        values = self._read_dataset(dataset)
        if h5py.check_string_dtype(dataset.dtype):
            return pa.array(list(map(_get_text, values)), pa.string())
        return convert_numbers(values)

    def _get_node(self, group: h5py.Group, path: str) -> Any:
        """Return the object at `path` below `group`. Raise InputError if it could be stored in another file."""
        node = group
        for name in path.split("/"):
            if isinstance(node.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink):
                raise self._make_reference_error()
            node = node[name]
        if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external):
            raise self._make_reference_error()
        return node

    def _read_dataset(self, dataset: h5py.Dataset) -> Any:
        self._byte_count += dataset.size * dataset.dtype.itemsize
        if self._byte_count > self._max_bytes:
            raise limits.make_size_error(self._request.file_name, self._max_bytes, "uncompressed bytes")
        values = dataset[()]
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def _make_reference_error(self) -> InputError:
        message = "The AnnData file refers to data through an HDF5 link or in another file."
        hint = "Save it as one file with `write_h5ad`."
        return InputError(Problem("not-a-table", message, hint, self._request.file_name))


def _get_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _is_default_index(index: pa.Array) -> bool:
    return pack_columns([index]) == list(map(str, range(len(index))))


def _widen_numbers(values: Any) -> Any:
    """Return booleans as 0 and 1, and half-precision floats in single precision, which Arrow can format."""
    return values.astype(np.float32) if values.dtype in (np.bool_, np.float16) else values
