from datetime import UTC, datetime, timedelta

import pytest

from registry.core.ledger.timestamps import TimestampError, request_timestamp, verify_timestamp
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference
from tests.support.timestamp_authority import needs_openssl, run_timestamp_authority

VECTOR_DIRECTORY = REFERENCE_DIRECTORY / "ledger" / "rfc3161"


def verify_reference_timestamp(name, message=b"hello"):
    return verify_timestamp(
        message,
        (VECTOR_DIRECTORY / f"response-{name}.tsr").read_bytes(),
        (VECTOR_DIRECTORY / "ts_chain.pem").read_bytes(),
    )


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    with run_timestamp_authority(tmp_path_factory.mktemp("authority")) as running_authority:
        yield running_authority


@needs_reference
@pytest.mark.parametrize("name", ["sha256", "no-embedded-cert"])
def test_reference_timestamp_verifies_only_its_message(name):
    assert verify_reference_timestamp(name).year == 2025
    with pytest.raises(TimestampError):
        verify_reference_timestamp(name, b"goodbye")


@needs_reference
def test_reference_timestamp_with_invalid_signature_is_rejected():
    with pytest.raises(TimestampError):
        verify_reference_timestamp("invalid-signature")


@needs_openssl
class TestWithLocalAuthority:
    def test_timestamp_is_close_to_current_time(self, authority):
        response = request_timestamp(b"checkpoint", *authority)
        assert abs(verify_timestamp(b"checkpoint", response, authority.roots_pem) - datetime.now(UTC)) < timedelta(
            minutes=1
        )

    @pytest.mark.parametrize(("accuracy", "seconds"), [("", 0), ("secs:90", 90), ("millisecs:999, microsecs:9", 0.999)])
    def test_verified_time_is_upper_bound(self, tmp_path, accuracy, seconds):
        with run_timestamp_authority(tmp_path, accuracy and f"accuracy = {accuracy}") as authority:
            requested_at = datetime.now(UTC)
            time = verify_timestamp(b"checkpoint", request_timestamp(b"checkpoint", *authority), authority.roots_pem)
        assert requested_at <= time - timedelta(seconds=seconds) < datetime.now(UTC) + timedelta(seconds=1.01)
        assert not time.microsecond

    def test_rejected_request_reports_status(self, tmp_path):
        with (
            run_timestamp_authority(tmp_path, "digests = sha512") as authority,
            pytest.raises(TimestampError) as error_info,
        ):
            request_timestamp(b"checkpoint", *authority)
        assert "status 2" in str(error_info.value)
        assert "algorithm is not supported" in str(error_info.value)

    def test_timestamp_from_other_authority_is_rejected(self, authority, tmp_path):
        with (
            run_timestamp_authority(tmp_path) as other_authority,
            pytest.raises(TimestampError, match=r"another authority[ .\w]+$"),
        ):
            request_timestamp(b"checkpoint", other_authority.url, authority.roots_pem)

    def test_http_error_raises_timestamp_error(self, authority):
        with pytest.raises(TimestampError, match="request to the timestamp authority failed"):
            request_timestamp(b"checkpoint", authority.url + "absent", authority.roots_pem)

    @pytest.mark.parametrize("response", [b"", b"<html>", bytes.fromhex("30053003020102")])
    def test_rejection_or_malformed_response_fails_verification(self, authority, response):
        with pytest.raises(TimestampError):
            verify_timestamp(b"checkpoint", response, authority.roots_pem)
