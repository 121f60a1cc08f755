"""Extraction of a manuscript's statements in a child process, with limits on size, time and memory.

The parsers are native libraries and the file is untrusted, so a crash or a runaway parse must not reach the caller.
The child reads the file on standard input and writes JSON on standard output, so the text is never written to disk.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from dataclasses import asdict, replace
from typing import NoReturn

from audits.core.manuscripts.statements import Extraction
from registry.core.base.errors import InputError, Problem

MAX_FILE_BYTES = 30 * 2**20
MEMORY_LIMIT_BYTES = 2**30
CPU_LIMIT_SECONDS = 20
TIMEOUT_SECONDS = 60
REJECTED_EXIT_CODE = 3

_PROCESS_SLOTS = threading.BoundedSemaphore(2)
"""Limits the memory that concurrent requests to one web process can use."""
_DAMAGED_FILE_PROBLEM = Problem(
    "damaged-document", "The file is damaged, and cannot be read.", "Save it again, or paste its text."
)
_RESOURCE_LIMIT_PROBLEM = Problem(
    "document-too-complex",
    "Reading the file exceeded the time or memory limit.",
    "Send the manuscript without its supplements, or paste its text.",
)


def extract_in_child_process(content: bytes, file_name: str) -> Extraction:
    """Return the statements in `content`. Raise InputError, which names `file_name`, if it cannot be read."""

    def reject(*problems: Problem) -> NoReturn:
        raise InputError(*(replace(problem, file=file_name) for problem in problems))

    if len(content) > MAX_FILE_BYTES:
        message = f"The file is larger than {MAX_FILE_BYTES // 2**20} MiB."
        reject(Problem("too-large", message, "Remove its images, or paste its text."))
    # The child inherits no secret from the environment. -P keeps the working directory off its import path.
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        with _PROCESS_SLOTS:
            process = subprocess.run(  # noqa: S603
                [sys.executable, "-P", "-m", __name__],
                input=content,
                capture_output=True,
                env=environment,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
    except subprocess.TimeoutExpired:
        reject(_RESOURCE_LIMIT_PROBLEM)
    if process.returncode == REJECTED_EXIT_CODE:
        reject(*(Problem(**fields) for fields in json.loads(process.stdout)))
    if process.returncode < 0:
        is_limit = -process.returncode in (signal.SIGXCPU, signal.SIGKILL)
        reject(_RESOURCE_LIMIT_PROBLEM if is_limit else _DAMAGED_FILE_PROBLEM)
    if process.returncode:
        # The last line of the traceback is omitted, because an exception's message may quote the manuscript.
        frames = [line for line in process.stderr.decode(errors="replace").splitlines() if line.startswith("  File ")]
        raise RuntimeError("\n".join(["The manuscript reader crashed at:", *frames]))
    return Extraction.model_validate_json(process.stdout)


def _extract_statements(content: bytes) -> Extraction:
    from audits.core.manuscripts.extraction.document_scan import extract_statements
    from audits.core.manuscripts.readers import read_document

    try:
        document = read_document(content)
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # The parsers' exceptions have no narrower base class.
        raise InputError(_DAMAGED_FILE_PROBLEM) from error
    return extract_statements(document)


def main() -> int:
    limits = {resource.RLIMIT_AS: MEMORY_LIMIT_BYTES, resource.RLIMIT_CPU: CPU_LIMIT_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        hard_limit = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit),) * 2)
    try:
        sys.stdout.buffer.write(_extract_statements(sys.stdin.buffer.read()).model_dump_json().encode())
    except (InputError, MemoryError) as error:
        problems = error.problems if isinstance(error, InputError) else [_RESOURCE_LIMIT_PROBLEM]
        json.dump([asdict(problem) for problem in problems], sys.stdout)
        return REJECTED_EXIT_CODE
    return 0


if __name__ == "__main__":
    sys.exit(main())
