"""RFC 3161 timestamps: a third-party authority's attestation that a checkpoint existed at a given time."""

import math
from datetime import datetime, timedelta

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimestampRequestBuilder,
    TimeStampTokenInfo,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

TIMEOUT_SECONDS = 20


class TimestampError(Exception):
    """A timestamp request failed, or a timestamp failed verification."""


def request_timestamp(message: bytes, url: str, roots_pem: bytes) -> bytes:
    """Request a timestamp for `message` from `url`, verify it against `roots_pem` and return the raw response.

    Only the digest of `message` is sent.
    """
    import httpx  # Imported lazily, because verification does not need it.

    request = TimestampRequestBuilder().data(message).hash_algorithm(HashAlgorithm.SHA256).build()
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        response = httpx.post(url, content=request.as_bytes(), headers=headers, timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
    except httpx.HTTPError as error:
        raise TimestampError(f"The request to the timestamp authority failed: {error}") from error
    verify_timestamp(message, response.content, roots_pem, nonce=request.nonce)
    return response.content


def verify_timestamp(message: bytes, response: bytes, roots_pem: bytes, *, nonce: int | None = None) -> datetime:
    """Verify `response` and return an upper bound, in whole seconds, on when the authority received `message`.

    `roots_pem` contains the authority's root certificate and any certificates that its responses omit. If `nonce` is
    given, the response must contain it.
    """
    try:
        certificates = x509.load_pem_x509_certificates(roots_pem)
        decoded_response = decode_timestamp_response(response)
        if decoded_response.status != PKIStatus.GRANTED:
            raise TimestampError(
                f"The authority responded with status {decoded_response.status}: {decoded_response.status_string!a}"
            )
        tsa_certificate = None if decoded_response.signed_data.certificates else certificates[0]
        verifier = VerifierBuilder(roots=certificates, tsa_certificate=tsa_certificate, nonce=nonce).build()
        verifier.verify_message(decoded_response, message)
    except VerificationError as error:
        reason = str(error).partition(":")[0]  # The remainder is OpenSSL's error stack.
        raise TimestampError(f"The timestamp is invalid or from another authority. {reason.rstrip('.')}.") from error
    except ValueError as error:
        raise TimestampError("The timestamp or the certificate file is malformed.") from error
    return _compute_latest_time(decoded_response.tst_info)


def _compute_latest_time(token: TimeStampTokenInfo) -> datetime:
    """Return the time of the timestamp `token` plus its stated accuracy (RFC 3161 section 2.4.2).

    One second is added for the truncated fraction.
    """
    accuracy_seconds = 0.0
    if accuracy := token.accuracy:
        accuracy_seconds = (accuracy.seconds or 0) + (accuracy.millis or 0) / 1e3 + (accuracy.micros or 0) / 1e6
    return token.gen_time.replace(microsecond=0) + timedelta(seconds=1 + math.ceil(accuracy_seconds))
