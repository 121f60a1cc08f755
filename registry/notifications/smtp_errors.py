"""Classification of SMTP errors as undeliverable messages or as failures of the mail server or its configuration."""

import re
from smtplib import SMTPDataError, SMTPRecipientsRefused, SMTPResponseException

_AUTHENTICATION_CODES = (530, 534, 535, 538)
_ENHANCED_STATUS = re.compile(r"\b5\.\d{1,3}\.\d{1,3}\b")
_SENDER_ERROR_STATUS = re.compile(r"5\.(7\.\d+|1\.[78]|4\.5)")
"""RFC 3463: security or policy, a bad sender address, and congestion, which providers use for a sending quota."""
_SENDER_ERROR_TEXT = re.compile(r"relay|authenticat|sender", re.IGNORECASE)


def get_reply(error: OSError) -> tuple[int, str] | None:
    """Return the SMTP reply code and text behind `error`, or None if the server sent no reply."""
    if isinstance(error, SMTPRecipientsRefused):
        code, text = next(iter(error.recipients.values()))
        return code, text.decode(errors="replace")
    if isinstance(error, SMTPResponseException):
        reply = error.smtp_error
        return error.smtp_code, reply if isinstance(reply, str) else reply.decode(errors="replace")
    return None


def is_permanent_rejection(error: OSError) -> bool:
    """Return whether `error` rejects the recipient or message for a reason that the operator cannot fix.

    A 5xx code is not enough: servers also answer RCPT with one when Prespec may not relay, which affects all mail.
    """
    reply = get_reply(error)
    if reply is None or not isinstance(error, SMTPRecipientsRefused | SMTPDataError):
        return False
    code, text = reply
    if code < 500 or code in _AUTHENTICATION_CODES:
        return False
    if status := _ENHANCED_STATUS.search(text):
        return not _SENDER_ERROR_STATUS.fullmatch(status[0])
    return not _SENDER_ERROR_TEXT.search(text)
