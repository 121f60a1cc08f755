"""A site's own records of one cohort, as readable files. Every write is atomic, so the runner can be killed."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from audits.core.federation.messages import Document, StudyRecord
from registry.core.base.errors import InputError, Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.base.key_files import read_keys, replace_key_file
from registry.core.cohorts.totals import Totals
from registry.core.ledger.checkpoints import Signer
from registry.core.ledger.digests import compute_digest

MAX_CHECKS_PER_DAY = 200
"""A preflight reveals whether any patient meets a condition, so a registry must not be able to run thousands."""
R = TypeVar("R", bound=FrozenModel)


class SiteConfig(FrozenModel):
    format: int = 1
    server: str
    registry_keys: list[str]
    spec_path: Path
    spec_document: Document
    file_digests: dict[str, str]
    totals: Totals
    min_cell_size: int
    public_cohorts: dict[str, Path] = {}
    """The cohort.yaml of each public development cohort that this machine has a copy of, by registry id."""

    @property
    def cohort_digest(self) -> str:
        return compute_digest({"spec": self.spec_document, "files": self.file_digests})


class LocalApproval(FrozenModel):
    digests: dict[str, str]
    """The digests of the plan and its signatures, by role."""
    approved_at: datetime


class StoredEvaluation(FrozenModel):
    """A study's only evaluation at this site. It is stored before it is sent."""

    record: StudyRecord
    evaluated_at: datetime
    checkpoint: str
    development_id: str | None
    min_cell_size: int
    results: Document
    confidential_evidence: Document
    """The specimen ids behind the findings. They are never sent."""


@dataclass(frozen=True)
class SiteState:
    directory: Path
    """Its name is the cohort's id."""

    @property
    def cohort_id(self) -> str:
        return self.directory.name

    def load_config(self) -> SiteConfig:
        return SiteConfig.model_validate_json((self.directory / "site.json").read_bytes())

    def save_config(self, config: SiteConfig) -> None:
        self._write_record("site.json", config)

    def load_signer(self) -> Signer:
        return Signer.parse(read_keys(self.directory / "signing.key")[0])

    def save_signer(self, signer: Signer) -> None:
        replace_key_file(self.directory / "signing.key", [signer.private_text])

    def load_secret(self) -> bytes:
        return bytes.fromhex(read_keys(self.directory / "digest.key")[0])

    def save_secret(self, secret: bytes) -> None:
        replace_key_file(self.directory / "digest.key", [secret.hex()])

    def load_checkpoint(self) -> str | None:
        path = self.directory / "checkpoint.txt"
        return path.read_text(encoding="utf-8") if path.exists() else None

    def save_checkpoint(self, note: str) -> None:
        replace_key_file(self.directory / "checkpoint.txt", note.splitlines())

    def find_approval(self, study_id: str) -> LocalApproval | None:
        return self._find_record(LocalApproval, f"approvals/{study_id}.json")

    def save_approval(self, record: StudyRecord) -> None:
        approval = LocalApproval(digests=record.compute_digests(), approved_at=datetime.now(UTC))
        self._write_record(f"approvals/{record.study}.json", approval)

    def find_evaluation(self, study_id: str) -> StoredEvaluation | None:
        return self._find_record(StoredEvaluation, f"evaluations/{study_id}.json")

    def list_evaluations(self) -> list[StoredEvaluation]:
        paths = self.directory.glob("evaluations/*.json")
        evaluations = [StoredEvaluation.model_validate_json(path.read_bytes()) for path in paths]
        return sorted(evaluations, key=lambda evaluation: evaluation.evaluated_at)

    def save_evaluation(self, evaluation: StoredEvaluation) -> None:
        self._write_record(f"evaluations/{evaluation.record.study}.json", evaluation)

    def consume_check_quota(self, request_digest: str) -> bool:
        """Record an unapproved check, or return False if today's are used up. A repeated request counts once."""
        path, now = self.directory / "checks.txt", datetime.now(UTC)
        rows = map(str.split, path.read_text().splitlines() if path.exists() else ())
        times = {digest: time for digest, time in rows if datetime.fromisoformat(time) > now - timedelta(days=1)}
        times.setdefault(request_digest, now.isoformat())
        if len(times) > MAX_CHECKS_PER_DAY:
            return False
        replace_key_file(path, [f"{digest} {time}" for digest, time in times.items()])
        return True

    def log_request(self, path: str, body: Any) -> None:
        """Append `body` to the log of what was sent. Call this before sending it to the API `path`."""
        line = json.dumps({"time": datetime.now(UTC).isoformat(), "path": path, "body": body})
        with (self.directory / "sent.jsonl").open("a") as log:
            log.write(f"{line}\n")
            log.flush()
            os.fsync(log.fileno())

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Wait until no other process uses this directory, as a cron job and a service might."""
        with (self.directory / "lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    def _find_record(self, record_class: type[R], name: str) -> R | None:
        path = self.directory / name
        return record_class.model_validate_json(path.read_bytes()) if path.exists() else None

    def _write_record(self, name: str, record: FrozenModel) -> None:
        replace_key_file(self.directory / name, [json.dumps(record.model_dump(mode="json"), indent=1)])


def list_sites(home: Path, cohort_id: str | None = None) -> list[SiteState]:
    """Return the cohorts that are registered in `home`, or only `cohort_id`. Raise InputError if there is none."""
    states = [SiteState(path.parent) for path in sorted(home.glob(f"{cohort_id or 'CO-*'}/site.json"))]
    if not states:
        message = (
            f"{'That' if cohort_id else 'No'} cohort is {'not ' if cohort_id else ''}registered in this directory."
        )
        hint = "Run `prespec runner register cohort.yaml`, or check --home."
        raise InputError(Problem("no-site", message, hint, str(home)))
    return states
