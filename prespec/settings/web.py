"""Settings of the pages, the accounts and the API."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prespec.settings.environment import Environment

_env = Environment()
_package_directory = Path(__file__).resolve().parents[1]
_orcid_client_id = _env.str("ORCID_CLIENT_ID", "")

SITE_URL = _env.get_url("PRESPEC_URL", ["https", "http"], "http://127.0.0.1:8000").rstrip("/")
_site_url_parts = urlsplit(SITE_URL)
ALLOWED_HOSTS = [_site_url_parts.hostname, "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [SITE_URL]
CSRF_FAILURE_VIEW = "registry.views.unsaved_input.handle_csrf_failure"
if _site_url_parts.scheme == "https":
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# Prespec does not terminate TLS, so an https URL implies a proxy. An untrusted proxy would cause a redirect loop.
_proxy_count = _env.int("PRESPEC_PROXIES", int(_site_url_parts.scheme == "https"))
if _proxy_count:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

WEB_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    *(["allauth.socialaccount.providers.orcid"] if _orcid_client_id else []),
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

ROOT_URLCONF = "prespec.urls"
MIDDLEWARE = [
    "prespec.operations.monitoring.views.serve_monitoring_first",
    "prespec.operations.logging_config.log_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "registry.views.middleware.add_security_headers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "registry.views.middleware.AccessControlMiddleware",
    "registry.views.middleware.DoubleSubmissionMiddleware",
]
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'; "
    f"form-action 'self'{' https://orcid.org' if _orcid_client_id else ''}"
)

FORM_RENDERER = "registry.forms.renderers.Renderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package; a checkout has them at the top.
        "DIRS": [
            _package_directory / "templates"
            if (_package_directory / "templates").is_dir()
            else _package_directory.parent / "templates"
        ],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20  # A signature is sent with its tables and its model inlined.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
SESSION_ENGINE = "registry.accounts.sessions"
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "workspace"
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_SIGNUP_FORM_CLASS = "registry.forms.signup.SignupForm"
ACCOUNT_EMAIL_VERIFICATION = "mandatory"
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
ACCOUNT_CHANGE_EMAIL = True
ACCOUNT_ADAPTER = "registry.accounts.mail.AccountAdapter"
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""  # `registry.tasks.notify` adds it.
ACCOUNT_EMAIL_NOTIFICATIONS = True
ACCOUNT_REAUTHENTICATION_REQUIRED = True
ACCOUNT_SESSION_REMEMBER = False
ALLAUTH_TRUSTED_PROXY_COUNT = _proxy_count
MFA_ADAPTER = "registry.accounts.two_factor.EncryptingMfaAdapter"
# Permits a change of address with a second factor. `AccountAdapter.clean_email` keeps it from blocking the address.
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_FORMS = {"deactivate_totp": "registry.forms.two_factor.DeactivateAuthenticatorForm"}
MFA_TOTP_ISSUER = "Prespec"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_AUTO_SIGNUP = False
SOCIALACCOUNT_PROVIDERS = (
    {
        "orcid": {
            "provider_class": "registry.accounts.orcid.Provider",
            "APPS": [{"client_id": _orcid_client_id, "secret": _env.str("ORCID_CLIENT_SECRET")}],
        }
    }
    if _orcid_client_id
    else {}
)

# Requests per minute for each account, or each IP address if anonymous. Sign-in has allauth's own limits.
RATE_LIMITS = {
    "requests": _env.int("PRESPEC_REQUESTS_PER_MINUTE", 600),
    "checks": _env.int("PRESPEC_CHECKS_PER_MINUTE", 600),
    "sample-sizes": _env.int("PRESPEC_SAMPLE_SIZES_PER_MINUTE", 20),
    "manuscripts": _env.int("PRESPEC_MANUSCRIPTS_PER_MINUTE", 30),
    "preflights": _env.int("PRESPEC_PREFLIGHTS_PER_MINUTE", 10),
    "invitations": _env.int("PRESPEC_INVITATIONS_PER_MINUTE", 20),
}

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "registry.api.authentication.TokenAuthentication",
        "registry.api.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticatedOrReadOnly"],
    "DEFAULT_THROTTLE_CLASSES": ["registry.api.throttling.Throttle"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "registry.api.negotiation.SingleRendererNegotiation",
    "DEFAULT_PARSER_CLASSES": ["registry.api.parsers.UniqueKeysParser"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "DEFAULT_SCHEMA_CLASS": "registry.api.openapi_schema.Schema",
    "EXCEPTION_HANDLER": "registry.api.errors.handle_exception",
    "PAGE_SIZE": 50,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    # Escaped, since an error may quote a lone surrogate from the request, which UTF-8 cannot encode.
    "UNICODE_JSON": False,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Prespec",
    "DESCRIPTION": "Lock, evaluate and audit validations of omics and biomarker signatures.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": f"{STATIC_URL}icon.svg",
}
