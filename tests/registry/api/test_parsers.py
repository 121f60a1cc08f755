import json

from registry.models import Signature
from tests.support import clients, factories


def test_duplicate_json_key_is_rejected(db):
    body = json.dumps({"document": factories.SIGNATURE}).replace('"marker": 1.5', '"marker": 1.5, "marker": -2')
    response = clients.make_api_client(factories.make_user()).post(
        "/api/v1/signatures/", body, content_type="application/json"
    )
    assert (response.status_code, Signature.objects.count()) == (400, 0)
    assert "The key 'marker' occurs twice." in response.json()["detail"]
