"""Django settings, read from the environment. The defaults are embedded: SQLite, no broker, one data directory."""

import secrets
import ssl
from contextlib import suppress
from email.utils import formataddr
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prespec.operations.data_directory import get_data_directory
from prespec.settings.environment import Environment
from prespec.settings.web import *  # noqa: F403
from prespec.settings.web import SITE_URL, WEB_APPS
from registry.core.base.concurrency import get_thread_count
from registry.core.base.key_files import create_key_file

env = Environment()
_READ_COMMITTED = 2  # psycopg's enum value. The embedded service is installed without psycopg.

HOME = get_data_directory()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
KEYS_DIR = Path(env.str("PRESPEC_KEYS", str(HOME / "keys")))
WORKER_KEYS_DIR = Path(env.str("PRESPEC_WORKER_KEYS", str(HOME / "worker-keys")))

DEBUG = env.bool("PRESPEC_DEBUG", False)
DEMO = env.bool("PRESPEC_DEMO", False)
create_key_file(KEYS_DIR / "django.key", secrets.token_urlsafe(48))
SECRET_KEY = (KEYS_DIR / "django.key").read_text().strip()

INSTALLED_APPS = ["prespec", "registry", "evaluations", "audits", *WEB_APPS]
AUTH_USER_MODEL = "registry.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
LANGUAGE_CODE = "en-gb"

_sqlite_path = HOME / "registry.sqlite3"
_database_url = env.get_url("DATABASE_URL", ["postgres", "postgresql", "sqlite"])
if not _database_url:
    with suppress(FileExistsError):  # SQLite would create it world-readable, in a manually created directory.
        _sqlite_path.touch(mode=0o600, exist_ok=False)
DATABASES: dict[str, dict[str, Any]] = {
    "default": {**env.db_url_config(_database_url), "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
    if _database_url
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": _sqlite_path, "CONN_MAX_AGE": 60}
}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # Without IMMEDIATE, a transaction that reads and then writes fails at once instead of waiting for the lock.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    }
else:
    DATABASES["default"]["OPTIONS"] = {
        "connect_timeout": 10,
        # Without these, a connection to an unreachable server, as in a failover, hangs for two hours.
        "keepalives_idle": 30,
        "tcp_user_timeout": 60_000,
        **DATABASES["default"].get("OPTIONS", {}),
        # An action must see what was committed while it waited for the write lock, whatever the server's default.
        "isolation_level": _READ_COMMITTED,
    }

REDIS_URL = env.get_url("REDIS_URL", ["redis", "rediss"])
_cache_backend = "registry.cache.SharedCache" if REDIS_URL else "django.core.cache.backends.locmem.LocMemCache"
CACHES = {"default": {"BACKEND": _cache_backend, "LOCATION": REDIS_URL}}


def _build_storage_settings(directory: str) -> dict[str, Any]:
    if bucket := env.str("PRESPEC_S3_BUCKET", ""):
        return {
            "BACKEND": "registry.vault.storage.s3.BucketStorage",
            "OPTIONS": {"bucket_name": bucket, "location": directory},
        }
    return {"BACKEND": "registry.vault.storage.filesystem.DiskStorage", "OPTIONS": {"location": HOME / directory}}


STORAGES = {
    "vault": _build_storage_settings("vault"),
    "checkpoints": _build_storage_settings("checkpoints"),
    "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
# Django's default spools large uploads to disk unencrypted, for any URL.
FILE_UPLOAD_HANDLERS = ["registry.vault.upload_encryption.SmallUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = 100 * 2**20

JOB_SECONDS = env.int("PRESPEC_JOB_SECONDS", 4 * 3600)
JOB_MEMORY_BYTES = env.int("PRESPEC_JOB_MEMORY_GIB", 16) * 2**30
get_thread_count()  # Validate the setting at startup, not during a study's only run.
JOB_LEASE_SECONDS = env.float("PRESPEC_JOB_LEASE_SECONDS", 60)

CELERY_BROKER_URL = REDIS_URL or "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS = (
    # A request must not wait for an unavailable broker: the scheduler dispatches its job later.
    {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 10, "socket_keepalive": True}
    if REDIS_URL
    else {"polling_interval": 0.05}
)
if urlsplit(REDIS_URL).scheme == "rediss":  # kombu would accept any certificate.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Otherwise a busy worker takes its next message too, which then waits although another worker is idle.
CELERY_TASK_ACKS_LATE = bool(REDIS_URL)
CELERY_WORKER_POOL = "solo"  # CPU-bound work already runs in a child process.
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

TIMESTAMP_URL = env.get_url("PRESPEC_TIMESTAMP_URL", ["https", "http"])
TIMESTAMP_CERTIFICATES = env.str("PRESPEC_TIMESTAMP_CERTIFICATES") if TIMESTAMP_URL else ""

DATACITE_URL = env.get_url("PRESPEC_DATACITE_URL", ["https", "http"]).rstrip("/")
DATACITE_REPOSITORY, DATACITE_PASSWORD, DATACITE_PREFIX = (
    env.str(f"PRESPEC_DATACITE_{name}") if DATACITE_URL else "" for name in ("REPOSITORY", "PASSWORD", "PREFIX")
)

vars().update(env.email_url_config(env.get_url("EMAIL_URL", env.EMAIL_SCHEMES, "consolemail://")))
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.str("PRESPEC_FROM_EMAIL", formataddr(("Prespec", f"prespec@{urlsplit(SITE_URL).hostname}")))

_log_level = env.get_choice("PRESPEC_LOG_LEVEL", ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], "WARNING")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "prespec.operations.logging_config.build_json_formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": _log_level},
    "loggers": {"django": {"handlers": []}, "django.request": {"level": "ERROR"}},
}
