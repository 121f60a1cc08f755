"""The `Runner` for cohorts in the vault. It records each decryption, which a child process of the worker performs."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, cast

from django.conf import settings
from django.core.files.storage import storages

from audits.core.runner import requests
from audits.core.runner.requests import Request, ResponseT
from audits.core.runner.sandbox_protocol import (
    CorruptFile,
    Crash,
    EncryptedDeposit,
    EncryptedFile,
    InvalidInput,
    Progress,
    Ready,
    RecoveredCrash,
    Reply,
    SandboxInput,
    Success,
    decode_reply,
)
from registry import keys
from registry.actions.deposits import record_decryption
from registry.core.base.errors import InputError, Problem
from registry.core.sandbox.crash_reports import CrashReport
from registry.core.steps.onnx import ONNX_ABSENT_CODE
from registry.jobs import JobError, JobLease, UnavailableError
from registry.keys.validation import find_key_error
from registry.ledger import rollback_detection
from registry.models import Cohort, Decryption, Study, VaultFile
from registry.vault.storage import get_storage_error_types

logger = logging.getLogger(__name__)

STARTUP_TIMEOUT_SECONDS = 300

_INHERITED_ENV_PREFIXES = (
    *("PATH", "HOME", "LANG", "LC_", "LD_", "PYTHON", "XDG_"),
    *("NUMBA_", "OMP_", "OPENBLAS_", "MKL_", "PRESPEC_THREADS"),
)
"""Prefixes of the variables that the child inherits. Database, broker and storage URLs and credentials are excluded."""

PURPOSE_BY_REQUEST_TYPE: dict[type[Request[Any]], Decryption.Purpose] = {
    requests.DepositRequest: Decryption.Purpose.DEPOSIT,
    requests.ProfileRequest: Decryption.Purpose.DEPOSIT,
    requests.OutlineRequest: Decryption.Purpose.PREFLIGHT,
    requests.PreflightRequest: Decryption.Purpose.PREFLIGHT,
    requests.OverlapCheckRequest: Decryption.Purpose.COMPARISON,
    requests.SimilarityRequest: Decryption.Purpose.COMPARISON,
    requests.EvaluationRequest: Decryption.Purpose.EVALUATION,
    requests.ReproductionRequest: Decryption.Purpose.REPRODUCTION,
    requests.ExposureRequest: Decryption.Purpose.UPKEEP,
}


@dataclass(frozen=True)
class SandboxRunner:
    lease: JobLease
    """Sets the timeout, and receives progress updates."""
    study: Study | None = None
    """The study for which decryptions are recorded."""

    def execute(self, request: Request[ResponseT]) -> ResponseT:
        """Execute `request` in a new child process, and return its response.

        Raise the handler's InputError, JobError if the child process dies, or UnavailableError if a key, file or
        package is missing or the child cannot start.
        """
        _require_worker_ready()
        purpose = PURPOSE_BY_REQUEST_TYPE[type(request)]
        cohorts = [Cohort.objects.get(pk=cohort_id) for cohort_id in dict.fromkeys(request.list_cohort_ids())]
        files = {cohort: list(cohort.files.exclude(stored_as="")) for cohort in cohorts}
        sandbox_input = SandboxInput(
            request=cast(requests.AnyRequest, request),
            deposits=[_describe_deposit(cohort, rows) for cohort, rows in files.items()],
            vault_key_path=str(keys.get_key_path(keys.IDENTITY_KEY_FILE_NAME)),
            fingerprint_key_path=str(keys.get_key_path(keys.FINGERPRINT_KEY_FILE_NAME)),
            max_memory_bytes=settings.JOB_MEMORY_BYTES,
        )
        stored_names = [row.stored_as for rows in files.values() for row in rows]
        with closing(_iter_replies(sandbox_input, stored_names, self.lease.timeout_seconds)) as replies:
            for reply in replies:
                match reply:
                    case Ready():
                        # The child receives no ciphertext until the next reply is requested.
                        for cohort in cohorts:
                            record_decryption(cohort=cohort, purpose=purpose, study=self.study)
                    case Progress():
                        self.lease.report_progress(reply.stage, reply.completed_steps, reply.total_steps)
                    case RecoveredCrash():
                        self._log_crash(reply.report)
                    case Success():
                        return request.parse_response(reply.response)
                    case InvalidInput():
                        raise _classify_problems(reply.problems, purpose)
                    case CorruptFile():
                        raise _classify_corrupt_file(VaultFile.objects.get(cohort=reply.cohort_id, path=reply.path))
                    case Crash():
                        self._log_crash(reply.report)
                        raise _classify_crash(reply.report)
        raise JobError("worker-lost")

    def _log_crash(self, report: CrashReport) -> None:
        job = self.lease.job
        logger.error("%s", report, extra={"job": job.pk, "kind": job.kind, "subject": job.subject})


def _classify_problems(problems: Sequence[Problem], purpose: Decryption.Purpose) -> Exception:
    # A preflight reports the problem to its team, since this registry may never have supported ONNX.
    if purpose != Decryption.Purpose.PREFLIGHT and any(problem.code == ONNX_ABSENT_CODE for problem in problems):
        return UnavailableError("This worker cannot import onnxruntime. Install `prespec[onnx]`.", backoff=True)
    return InputError(*problems)


def _classify_corrupt_file(file: VaultFile) -> Exception:
    if file.digest:
        return _make_lost_file_error(file, "is damaged, or does not match the accepted digest")
    # No study depends on an unaccepted deposit, and it has no digest against which to verify a restored copy.
    return InputError(Problem("damaged-upload", "The stored file is damaged.", "Deposit the files again.", file.path))


def _classify_crash(report: CrashReport) -> Exception:
    if report.exception_type == ModuleNotFoundError.__name__:
        return UnavailableError("A Python package is missing from this worker. Reinstall Prespec.", backoff=True)
    return JobError("out-of-memory" if report.exception_type == MemoryError.__name__ else "internal-error")


def _require_worker_ready() -> None:
    """Raise UnavailableError if a key is missing or outdated, or the ledger was rolled back.

    A missing key must not fail a study's only evaluation, and a rolled-back ledger must not permit a second one.
    """
    if key_error := find_key_error(worker=True):
        raise UnavailableError(key_error)
    try:
        rollback_detection.require_no_rollback()
    except rollback_detection.RollbackError as error:
        raise UnavailableError(str(error)) from error
    except get_storage_error_types() as error:
        raise UnavailableError(f"The vault cannot be reached: {error}") from error


def _describe_deposit(cohort: Cohort, rows: Sequence[VaultFile]) -> EncryptedDeposit:
    files = [EncryptedFile(path=row.path, length=_get_ciphertext_size(row), digest=row.digest) for row in rows]
    return EncryptedDeposit(id=cohort.pk, spec_path=cohort.spec_path, spec=cohort.document, files=files)


def _get_ciphertext_size(file: VaultFile) -> int:
    try:
        return storages["vault"].size(file.stored_as)
    except FileNotFoundError:
        raise _make_lost_file_error(file, "is missing") from None
    except get_storage_error_types() as error:
        raise UnavailableError(f"The files of {file.cohort_id} cannot be reached: {error}") from error


def _make_lost_file_error(file: VaultFile, reason: str) -> UnavailableError:
    message = (
        f"The vault's file {file.stored_as} ({file.path!r} of {file.cohort_id}) {reason}. Restore it from a backup."
    )
    return UnavailableError(message, cohort=file.cohort)


def _start_child() -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "audits.core.runner.sandbox_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED_ENV_PREFIXES)},
            process_group=0,  # Only the worker handles SIGINT.
        )
    except OSError as error:
        raise UnavailableError(f"The child process could not start: {error}") from error


def _iter_replies(
    sandbox_input: SandboxInput, stored_names: Sequence[str], timeout_seconds: float
) -> Generator[Reply, None, None]:
    child = _start_child()
    assert child.stdin
    assert child.stdout
    replies = (decode_reply(line) for line in child.stdout if line.endswith(b"\n"))
    try:
        with _kill_after(child, STARTUP_TIMEOUT_SECONDS) as timer:
            with suppress(BrokenPipeError):
                child.stdin.write(f"{sandbox_input.model_dump_json()}\n".encode())
                child.stdin.flush()
            first_reply = next(replies, None)
            if isinstance(first_reply, Crash):
                raise UnavailableError(f"The child process could not start. {first_reply.report}")
            if not isinstance(first_reply, Ready):
                if child.wait() == -signal.SIGKILL and not timer.finished.wait(0.1):
                    raise JobError("worker-lost")
                raise UnavailableError(f"The child process could not start: its exit status was {child.returncode}.")
        yield first_reply
        with _kill_after(child, timeout_seconds) as timer:
            with suppress(BrokenPipeError):
                _stream_ciphertext(child.stdin, sandbox_input, stored_names)
            yield from replies
            if timer.finished.wait(0.1):
                raise JobError("out-of-time", is_final=True)
    finally:
        child.kill()
        with suppress(BrokenPipeError), child:
            pass


@contextmanager
def _kill_after(child: "subprocess.Popen[bytes]", timeout_seconds: float) -> Iterator[threading.Timer]:
    """Kill `child` unless the block ends within `timeout_seconds`. The timer's `finished` is set if it was killed."""
    timer = threading.Timer(timeout_seconds, child.kill)
    timer.daemon = True
    timer.start()
    try:
        yield timer
    finally:
        timer.cancel()


def _stream_ciphertext(child_stdin: IO[bytes], sandbox_input: SandboxInput, stored_names: Sequence[str]) -> None:
    lengths = [file.length for deposit in sandbox_input.deposits for file in deposit.files]
    for name, length in zip(stored_names, lengths, strict=True):
        # If the file were shorter than declared, the child would block until its timeout.
        if sum(map(child_stdin.write, _iter_chunks(name))) != length:
            raise UnavailableError(f"The file {name} changed while it was read.")
    child_stdin.flush()


def _iter_chunks(name: str) -> Iterator[bytes]:
    try:
        with storages["vault"].open(name) as ciphertext:
            yield from ciphertext.chunks(2**20)
    except get_storage_error_types() as error:
        raise UnavailableError(f"The file {name} cannot be read: {error}") from error
