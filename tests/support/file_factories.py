"""Factories for in-memory files in each supported file format."""

import gzip
import io
from functools import partial

import pandas as pd
import pytest
from openpyxl import Workbook

from registry.core.base.errors import InputError
from registry.core.base.files import UploadedFile
from registry.core.cohorts.loader import read_cohort
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec

COHORT_KEYS = {"name": "Simulated", "design": "convenience", "samples": "samples.csv", "id": "id"}


def make_upload(files):
    """Return the first of `files` (a map from name to content) as an UploadedFile, with the others as its siblings."""
    contents = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    return UploadedFile(next(iter(files)), {name: partial(io.BytesIO, data) for name, data in contents.items()})


def make_file(data, name="table.csv"):
    return make_upload({name: data})


def load_files(files, **keys):
    """Return the cohort in `files`, whose cohort.yaml has `COHORT_KEYS` and `keys`."""
    return read_cohort(parse_spec(CohortSpec, COHORT_KEYS | keys), make_upload(files))


def collect_problems(read, *arguments, **options):
    with pytest.raises(InputError) as exc_info:
        read(*arguments, **options)
    return exc_info.value.problems


def get_only_problem(read, *arguments, **options):
    (problem,) = collect_problems(read, *arguments, **options)
    return problem


def write_delimited(rows, separator=",", *, decimal=".", quote="", missing="", end="\n"):
    def format_cell(cell):
        if cell is None:
            return missing
        return f"{quote}{cell}{quote}" if isinstance(cell, str) else str(cell).replace(".", decimal)

    return "".join(separator.join(map(format_cell, row)) + end for row in rows)


def write_workbook(**sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def write_parquet(rows, *, indexed=False):
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    return (frame.set_index(rows[0][0]) if indexed else frame).to_parquet()


def _add_row_numbers(rows, header_prefix):
    return [[*header_prefix, *rows[0]], *([str(number), *row] for number, row in enumerate(rows[1:], 1))]


def _add_title_rows(rows):
    return [["Table S2. Patients, by site; final", *[None] * (len(rows[0]) - 1)], [None] * len(rows[0]), *rows]


FILE_FORMATS = {
    "csv": write_delimited,
    "tsv": partial(write_delimited, separator="\t"),
    "gzip": lambda rows: gzip.compress(write_delimited(rows, "\t").encode()),
    "semicolons": partial(write_delimited, separator=";"),
    "decimal commas": partial(write_delimited, separator=";", decimal=","),
    "tabs and decimal commas": partial(write_delimited, separator="\t", decimal=","),
    "quoted decimal commas": lambda rows: write_delimited(
        [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows], quote='"'
    ),
    "bom and crlf": lambda rows: "\ufeff" + write_delimited(rows, end="\r\n"),
    "cr": partial(write_delimited, end="\r"),
    "empty rows": lambda rows: "\n" + write_delimited(rows, end="\n\n,,\n"),
    "empty columns": partial(write_delimited, end=",,\n"),
    "title": lambda rows: "Exported on Monday, by hand\n\n" + write_delimited(rows),
    "padded title": lambda rows: write_delimited(_add_title_rows(rows), quote='"'),
    "title and decimal commas": lambda rows: "One, two\nThree, four\n" + write_delimited(rows, ";", decimal=","),
    "comments": lambda rows: write_delimited([[f"#{cell}" for cell in rows[0]], *rows], "\t"),
    "padded cells": partial(write_delimited, separator=" ,\u00a0 "),
    "spaces around quotes": partial(write_delimited, separator=" , ", quote='"'),
    "header in capitals": lambda rows: write_delimited([[rows[0][0].upper(), *rows[0][1:]], *rows[1:]]),
    "write.csv": lambda rows: write_delimited(_add_row_numbers(rows, [""]), quote='"', missing="NA"),
    "write.csv2": lambda rows: write_delimited(_add_row_numbers(rows, [""]), ";", decimal=",", quote='"', missing="NA"),
    "write.table": lambda rows: write_delimited(_add_row_numbers(rows, []), " ", quote='"', missing="NA"),
    "write.table with tabs": lambda rows: write_delimited(_add_row_numbers(rows, []), "\t", missing="NA"),
    "columns reversed": lambda rows: write_delimited([row[::-1] for row in rows]),
    "excel": lambda rows: write_workbook(Data=rows),
    "excel with notes": lambda rows: write_workbook(
        Notes=[["Read me"], ["Not for release"]], Data=_add_title_rows(rows)
    ),
    "parquet": write_parquet,
    "parquet with an index": partial(write_parquet, indexed=True),
}
parametrize_formats = pytest.mark.parametrize("serialize", FILE_FORMATS.values(), ids=FILE_FORMATS)
