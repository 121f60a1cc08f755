"""Storage, in the session, of a form that was submitted after its session or CSRF token expired."""

import secrets

from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.middleware.csrf import REASON_NO_CSRF_COOKIE
from django.views.csrf import csrf_failure

FORM_ID_FIELD = "form_id"
MAX_STORED_FORMS, MAX_FORM_LENGTH = 5, 200_000
_SESSION_KEY = "unsaved_forms"
_SIGNING_SALT = "registry.views.unsaved_input"


def generate_form_id(user_id: int) -> str:
    """Return a unique signed id, which shows that the form was rendered for the user `user_id`."""
    return signing.Signer(salt=_SIGNING_SALT).sign(f"{user_id}-{secrets.token_hex(16)}")


def store_input(request: HttpRequest) -> bool:
    """Store the POST data of `request` if they have a valid form id and size, and return whether they were stored."""
    try:
        form_id = signing.Signer(salt=_SIGNING_SALT).unsign(request.POST.get(FORM_ID_FIELD, ""))
    except signing.BadSignature:
        return False
    encoded_data = request.POST.urlencode()
    if len(encoded_data) > MAX_FORM_LENGTH:
        return False
    entries = [entry for entry in request.session.get(_SESSION_KEY, []) if entry["id"] != form_id]
    entries.append({"id": form_id, "path": request.path, "data": encoded_data})
    request.session[_SESSION_KEY] = entries[-MAX_STORED_FORMS:]
    return True


def pop_input(request: HttpRequest) -> QueryDict | None:
    """Remove and return the latest data that the signed-in user submitted to the path of `request`, if any."""
    entries = request.session.get(_SESSION_KEY, [])
    for entry in reversed(entries):
        if entry["path"] == request.path and entry["id"].startswith(f"{request.user.pk}-"):
            request.session[_SESSION_KEY] = [other_entry for other_entry in entries if other_entry is not entry]
            return QueryDict(entry["data"])
    return None


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Redirect to a form whose CSRF token has expired, which then restores its input. Signing in rotates the token.

    A cross-site request fails the earlier Origin or Referer check, with another `reason`, and is not stored.
    """
    view_class = getattr(request.resolver_match and request.resolver_match.func, "view_class", None)
    has_expired = reason == REASON_NO_CSRF_COOKIE or reason.startswith("CSRF token")
    if has_expired and getattr(view_class, "restores_input", False) and store_input(request):
        return HttpResponseRedirect(request.get_full_path())
    return csrf_failure(request, reason)
