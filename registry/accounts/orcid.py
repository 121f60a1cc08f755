"""The allauth provider for ORCID sign-in."""

from typing import Any

from allauth.socialaccount.providers.base import ProviderException
from allauth.socialaccount.providers.orcid.provider import OrcidProvider


class Provider(OrcidProvider):
    name = "ORCID"
    package = OrcidProvider.get_package()  # Where allauth finds the URLs.

    def extract_uid(self, data: dict[str, Any]) -> str:
        """Return the ORCID iD, or raise ProviderException if `data` is an error response.

        allauth would treat such a response (a locked record, an exhausted quota) as a record, and then crash.
        """
        orcid_id: str = super().extract_uid(data)
        if not orcid_id:
            raise ProviderException("ORCID did not return the record.")
        return orcid_id

    def extract_extra_data(self, data: dict[str, Any]) -> dict[str, str]:
        """Return only the iD in `data`, under the key that allauth displays, so that the full ORCID record is not
        stored.
        """
        return {"username": self.extract_uid(data)}
