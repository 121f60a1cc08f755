"""The messages between a worker and its sandbox process.

The process reads one line of JSON, a `SandboxInput`, followed by the ciphertext of each file. It writes one line of
JSON per reply: `Ready`, any number of `Progress` and `RecoveredCrash`, and then one of the other types.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, TypeAdapter

from audits.core.runner.requests import AnyRequest, Message
from registry.core.base.errors import Problem
from registry.core.sandbox.crash_reports import CrashReport


class EncryptedFile(Message):
    path: str
    length: int
    """The length of the ciphertext in bytes."""
    digest: str


class EncryptedDeposit(Message):
    id: str
    spec_path: str
    spec: dict[str, Any] | None
    """The stored cohort spec, or None if the deposit is not yet accepted."""
    files: list[EncryptedFile]


class SandboxInput(Message):
    request: AnyRequest
    deposits: list[EncryptedDeposit]
    vault_key_path: str
    fingerprint_key_path: str
    max_memory_bytes: int


class Ready(Message):
    """The reply that the handler is imported, and that the process is waiting for the ciphertext."""

    kind: Literal["ready"] = "ready"


class Progress(Message):
    kind: Literal["progress"] = "progress"
    stage: str
    completed_steps: int
    total_steps: int


class RecoveredCrash(Message):
    """The reply that a rule or diagnostic raised an exception, after which the handler continues."""

    kind: Literal["recovered-crash"] = "recovered-crash"
    report: CrashReport


class Success(Message):
    kind: Literal["success"] = "success"
    response: dict[str, Any]
    """The argument of `Request.parse_response`."""


class InvalidInput(Message):
    kind: Literal["invalid-input"] = "invalid-input"
    problems: list[Problem]


class CorruptFile(Message):
    """The reply that a file could not be decrypted or does not match its digest, so the handler did not start."""

    kind: Literal["corrupt-file"] = "corrupt-file"
    cohort_id: str
    path: str


class Crash(Message):
    kind: Literal["crash"] = "crash"
    report: CrashReport


Reply = Ready | Progress | RecoveredCrash | Success | InvalidInput | CorruptFile | Crash
_REPLY_ADAPTER = TypeAdapter[Reply](
    Annotated[Reply, Discriminator("kind")], config=ConfigDict(hide_input_in_errors=True, defer_build=True)
)


def encode_reply(reply: Reply) -> str:
    """Return `reply` as one line. Raise ValueError for NaN or infinity, which `model_dump_json` would write as null."""
    return f"{json.dumps(reply.model_dump(), allow_nan=False)}\n"


def decode_reply(line: str | bytes) -> Reply:
    return _REPLY_ADAPTER.validate_python(json.loads(line))
