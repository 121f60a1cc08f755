"""The sandbox process, the only process that reads patient rows. It has no database, broker or log access.

`sandbox_protocol` defines its standard input and output. It exits when its input closes, so it never outlives the
worker.
"""

import gc
import logging
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

import pyrage

from audits.core.runner import dispatch
from audits.core.runner.sandbox_protocol import (
    CorruptFile,
    Crash,
    EncryptedDeposit,
    InvalidInput,
    Progress,
    Ready,
    RecoveredCrash,
    Reply,
    SandboxInput,
    Success,
    encode_reply,
)
from registry.core.base.errors import InputError
from registry.core.base.key_files import read_keys
from registry.core.sandbox.crash_reports import LOG_RECORD_ATTRIBUTE, CrashReport
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit

SendCallback = Callable[[Reply], None]


class _CorruptFileError(Exception):
    def __init__(self, cohort_id: str, path: str) -> None:
        super().__init__(cohort_id, path)
        self.cohort_id, self.path = cohort_id, path


def execute_request(
    sandbox_input: SandboxInput, source: IO[bytes], send: SendCallback, on_read: Callable[[], None]
) -> None:
    """Run the request in `sandbox_input`, and `send` its response or error.

    The deposits are decrypted from `source`, and `on_read` is called before the handler starts.
    """

    def send_progress(stage: str, completed_steps: int, total_steps: int) -> None:
        send(Progress(stage=stage, completed_steps=completed_steps, total_steps=total_steps))

    try:
        handler = dispatch.load_handler(sandbox_input.request)
        send(Ready())
        deposits = {deposit.id: _decrypt_deposit(deposit, source, sandbox_input) for deposit in sandbox_input.deposits}
        on_read()
        send(Success(response=handler(deposits, send_progress).model_dump(mode="json")))
    except _CorruptFileError as error:
        send(CorruptFile(cohort_id=error.cohort_id, path=error.path))
    except InputError as error:
        send(InvalidInput(problems=list(error.problems)))
    except Exception as error:  # noqa: BLE001
        send(Crash(report=CrashReport.from_exception("child process", error)))


class _CrashReportHandler(logging.Handler):
    """Forwards the reports of `log_crash` to the worker, and drops every other record, since it may quote a cell."""

    def __init__(self, send: SendCallback) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(report := getattr(record, LOG_RECORD_ATTRIBUTE, None), CrashReport):
            self._send(RecoveredCrash(report=report))


def _decrypt_deposit(
    encrypted_deposit: EncryptedDeposit, source: IO[bytes], sandbox_input: SandboxInput
) -> DecryptedDeposit:
    """Read and decrypt the files of `encrypted_deposit` from `source`. Their digests are checked if it was accepted.

    `sandbox_input` gives the paths of the keys.
    """
    identities = [pyrage.x25519.Identity.from_str(text) for text in read_keys(Path(sandbox_input.vault_key_path))]
    files = {}
    for file in encrypted_deposit.files:
        plaintext = BytesIO()
        try:
            pyrage.decrypt_io(_LimitedReader(source, file.length), plaintext, identities)
        except (pyrage.DecryptError, OSError):  # Raised for a corrupt header and payload, respectively.
            raise _CorruptFileError(encrypted_deposit.id, file.path) from None
        files[file.path] = plaintext.getvalue()
    secret = bytes.fromhex(read_keys(Path(sandbox_input.fingerprint_key_path))[0])
    deposit = DecryptedDeposit(encrypted_deposit.id, encrypted_deposit.spec_path, encrypted_deposit.spec, files, secret)
    if encrypted_deposit.spec is not None:
        digests = deposit.compute_digests()
        for file in encrypted_deposit.files:
            if digests[file.path] != file.digest:
                raise _CorruptFileError(encrypted_deposit.id, file.path)
    return deposit


class _LimitedReader:
    """A reader limited to the next `length` bytes of a stream."""

    def __init__(self, source: IO[bytes], length: int) -> None:
        self._source, self._remaining_bytes = source, length

    def read(self, size: int) -> bytes:
        data = self._source.read(min(size, self._remaining_bytes))
        self._remaining_bytes -= len(data)
        return data


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _set_resource_limits(max_memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would write plaintext rows to disk.
    if sys.platform == "linux":
        # RLIMIT_CORE does not apply to a dump piped to a crash reporter, so exclude all memory from dumps.
        with suppress(OSError):  # Some sandboxes have no such file.
            Path("/proc/self/coredump_filter").write_text("0")
        # Linux only: macOS rejects a limit below a process's initial address space, which is very large.
        hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory_limit = max_memory_bytes if hard_limit == resource.RLIM_INFINITY else min(max_memory_bytes, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, hard_limit))


def main() -> None:
    # A supervisor such as systemd signals every process of the service. The worker decides whether the job finishes.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Cyclic garbage collection of library objects takes a sixth of a small run, and frees almost nothing.
    gc.set_threshold(2_000_000)
    # Redirect anything that libraries print to standard error, which the worker discards.
    reply_stream = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sandbox_input = SandboxInput.model_validate_json(sys.stdin.buffer.readline())
    _set_resource_limits(sandbox_input.max_memory_bytes)

    reply_lock = threading.Lock()

    def send(reply: Reply) -> None:
        with reply_lock:
            reply_stream.write(encode_reply(reply))

    logging.getLogger().addHandler(_CrashReportHandler(send))
    execute_request(
        sandbox_input, sys.stdin.buffer, send, threading.Thread(target=_exit_with_parent, daemon=True).start
    )


if __name__ == "__main__":
    main()
