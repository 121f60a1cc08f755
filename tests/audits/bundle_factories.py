"""An in-memory registry that signs bundles, including ones with invalid event sequences."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256

from audits.core.bundle.writer import BundleContents, write_bundle
from registry.core.ledger.checkpoints import Checkpoint, Signer
from registry.core.ledger.entry import Entry, Opening
from tests.support.in_memory_ledger import MemoryLedger

STUDY_ID = "PS-00000-00001"
SIGNER = Signer("registry.test", bytes(32))
LOCK = ("plan-locked", {"plan": b'{"v":1}', "signature": b'{"steps":[]}', "cohort-1": b"rows"})
AMENDMENT = ("plan-amended", LOCK[1] | {"plan": b'{"v":2}'})
APPROVAL = ("unblinding-approved", {"plan": b'{"v":2}', "cohort": b"rows"})
REPORT = ("evaluation-reported", {"plan": b'{"v":2}', "results": b'{"success":false}'})
VALID_EVENTS = (LOCK, AMENDMENT, APPROVAL, REPORT)


class Registry:
    def __init__(self, events=VALID_EVENTS, salt="0"):
        self.ledger, self.leaves, self.openings, self.documents = MemoryLedger(), [], {}, {}
        for event, documents in events:
            self.ledger.append(b"another study's entry")
            self.append_entry(event, documents, salt * 64)
        self.ledger.append(b"another study's entry")

    def append_entry(self, event, documents, salt):
        index = len(self.ledger.roots)
        self.documents |= {sha256(content).hexdigest(): content for content in documents.values()}
        openings = {role: Opening(digest=sha256(content).hexdigest(), salt=salt) for role, content in documents.items()}
        self.openings[index] = openings
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=index)
        digests = {role: opening.commitment for role, opening in openings.items()}
        self.leaves.append(Entry(index=index, time=time, event=event, subject=STUDY_ID, digests=digests).encode_leaf())
        self.ledger.append(self.leaves[-1])

    def build_checkpoint(self, size=None, signer=SIGNER):
        tree = self.ledger.get_tree(size)
        return signer.sign(Checkpoint(signer.name, tree.size, tree.compute_root()).format_text())

    def build_bundle(self, signer=SIGNER, since=(), **content_fields):
        content_fields.setdefault("attachments", {"report.pdf": b"%PDF"})
        contents = BundleContents(
            STUDY_ID,
            self.leaves,
            self.openings,
            self.documents,
            self.build_checkpoint(),
            self.ledger.get_tree(),
            **content_fields,
        )
        return write_bundle(contents, signer, list(dict.fromkeys([signer.key, SIGNER.key])), since)
