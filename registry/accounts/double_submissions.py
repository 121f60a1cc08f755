"""Detection of a second submission of an allauth form whose first submission succeeded.

allauth would report that the link or the old password is invalid. Its views cannot use the idempotency keys of
Prespec's own forms, since they run outside an action and some have no signed-in user.
"""

from typing import Any

from allauth.account import signals as account_signals
from allauth.mfa import signals as mfa_signals
from django.core.cache import cache
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

TIMEOUT_SECONDS = 300


def is_double_submission(request: HttpRequest) -> bool:
    """Return whether the same rendering of an allauth form was successfully submitted with the same values."""
    cache_key = _compute_cache_key(request)
    return cache_key is not None and cache.has_key(cache_key)


@receiver(
    [
        account_signals.email_confirmed,
        account_signals.password_changed,
        account_signals.password_reset,
        account_signals.password_set,
        mfa_signals.authenticator_added,
        mfa_signals.authenticator_removed,
    ]
)
def _record_submission(request: HttpRequest, **details: Any) -> None:
    if cache_key := _compute_cache_key(request):
        cache.set(cache_key, True, timeout=TIMEOUT_SECONDS)


def _compute_cache_key(request: HttpRequest) -> str | None:
    """Return a key for the path and POST data of `request`, or None if it is not the submission of a rendered form.

    The CSRF token is masked differently in each rendering. The key is an HMAC, because the data can hold a password.
    """
    if "csrfmiddlewaretoken" not in request.POST:
        return None
    content = repr((request.path, sorted(request.POST.lists())))
    return f"account-form:{salted_hmac(__name__, content, algorithm='sha256').hexdigest()}"
