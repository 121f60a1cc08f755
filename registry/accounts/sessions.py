"""A session store keyed by the hash of the cookie, so that read access to the database does not allow session
hijacking.
"""

from hashlib import sha256
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends import db
from django.utils import timezone


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        row = self.model.objects.filter(pk=_hash_session_key(self.session_key), expire_date__gt=timezone.now()).first()
        if row is None:
            self._session_key = None  # Prevents session fixation.
            return {}
        return self.decode(row.session_data)

    def exists(self, session_key: str) -> bool:
        return super().exists(_hash_session_key(session_key))

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        row = super().create_model_instance(data)
        row.session_key = _hash_session_key(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        super().delete(_hash_session_key(session_key or self.session_key))


def delete_user_sessions(user_id: int) -> None:
    """Delete every session of the user `user_id`. Sessions have no user column, so each one is decoded."""
    store = SessionStore()
    rows = store.model.objects.filter(expire_date__gt=timezone.now())
    keys = [row.pk for row in rows.iterator() if store.decode(row.session_data).get(SESSION_KEY) == str(user_id)]
    rows.filter(pk__in=keys).delete()


def _hash_session_key(key: str | None) -> str:
    """Return the SHA-256 of the session `key`, truncated to the width of Django's `session_key` column."""
    return sha256((key or "").encode()).hexdigest()[:40]
