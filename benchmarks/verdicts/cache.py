"""The JSON files from which an interrupted benchmark run resumes."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

VerdictCounts = dict[str, Counter[str]]
"""Maps a cell key, `metric|where|criterion`, to its number of `studies` and to how many met each type of claim."""


def get_metric(cell_key: str) -> str:
    return cell_key.split("|", maxsplit=1)[0]


def _write_json(path: Path, document: Any) -> None:
    """Write `document` to `path` as JSON, atomically, so that an interrupted run leaves no truncated file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".tmp")
    temporary_path.write_text(json.dumps(document))
    temporary_path.replace(path)


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        _write_json(path, compute())
    return json.loads(path.read_text())


def read_counts(run_directory: Path, name: str) -> VerdictCounts:
    """Return the counts cached in `run_directory` for `name`, which is `SCENARIO.FAMILY`.

    The result is empty if there are none.
    """
    path = run_directory / f"{name}.json"
    return {key: Counter(counts) for key, counts in json.loads(path.read_text()).items()} if path.exists() else {}


def write_counts(run_directory: Path, name: str, counts: VerdictCounts) -> None:
    _write_json(run_directory / f"{name}.json", counts)
