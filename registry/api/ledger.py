"""API endpoints for the ledger's entries, checkpoints, keys and proofs, from which a third party can verify it."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from registry import keys, ledger
from registry.api.base import BaseViewSet
from registry.core.base.errors import InputError, Problem
from registry.models import Checkpoint, LedgerEntry, Stamp

TEXT_CONTENT_TYPE = "text/plain; charset=utf-8"
MAX_TREE_SIZE = 2**62


class LedgerEntrySerializer(serializers.ModelSerializer[LedgerEntry]):
    id = serializers.IntegerField(source="index", help_text="Its index in the tree, from 0.")
    leaf = serializers.SerializerMethodField(help_text="The entry, exactly as it was hashed.")

    class Meta:
        model = LedgerEntry
        fields = ["id", "time", "event", "subject", "leaf"]

    def get_leaf(self, entry: LedgerEntry) -> str:
        return bytes(entry.leaf).decode()


class ProofSerializer(serializers.Serializer[Any]):
    proof = serializers.ListField(child=serializers.CharField(), help_text="RFC 9162 hashes, in hexadecimal.")
    checkpoint = serializers.CharField(help_text="The signed checkpoint that the proof leads to.")


class EntryQuery(serializers.Serializer[Any]):
    subject = serializers.CharField(required=False, help_text="The id of a study, signature or cohort.")


class TreeSizeQuery(serializers.Serializer[Any]):
    size = serializers.IntegerField(
        required=False, min_value=1, max_value=MAX_TREE_SIZE, help_text="Default: the latest size."
    )


class InclusionProofQuery(TreeSizeQuery):
    index = serializers.IntegerField(min_value=0, max_value=MAX_TREE_SIZE)


class ConsistencyProofQuery(TreeSizeQuery):
    earlier = serializers.IntegerField(
        min_value=1, max_value=MAX_TREE_SIZE, help_text="The size of an earlier checkpoint."
    )


class LedgerViewSet(BaseViewSet):
    queryset = LedgerEntry.objects.none()

    @extend_schema(parameters=[EntryQuery], responses=LedgerEntrySerializer(many=True))
    def list_entries(self, request: Request) -> Response:
        """List the ledger entries, oldest first."""
        return self.build_paginated_response(
            LedgerEntrySerializer, LedgerEntry.objects.filter(**self.validate_query(EntryQuery))
        )

    @extend_schema(parameters=[TreeSizeQuery], responses={(200, "text/plain"): str})
    def retrieve_checkpoint(self, request: Request) -> HttpResponse:
        """Return the ledger's size and root hash, as a signed note in the C2SP format."""
        return HttpResponse(_get_checkpoint(self.validate_query(TreeSizeQuery)).note, content_type=TEXT_CONTENT_TYPE)

    @extend_schema(responses={(200, "text/plain"): str})
    def list_public_keys(self, request: Request) -> HttpResponse:
        """Return the public keys that verify checkpoints, one per line, the active key first."""
        return HttpResponse("".join(f"{key}\n" for key in keys.load_public_keys()), content_type=TEXT_CONTENT_TYPE)

    @extend_schema(parameters=[InclusionProofQuery], responses=ProofSerializer)
    def retrieve_inclusion_proof(self, request: Request) -> Response:
        """Return the inclusion proof of the entry at `index`."""
        query = self.validate_query(InclusionProofQuery)
        checkpoint, index = _get_checkpoint(query), query["index"]
        _require_in_range(index < checkpoint.size, checkpoint, "index")
        return _build_proof_response(
            ledger.get_tree(checkpoint.size).build_inclusion_proofs([index])[index], checkpoint
        )

    @extend_schema(parameters=[ConsistencyProofQuery], responses=ProofSerializer)
    def retrieve_consistency_proof(self, request: Request) -> Response:
        """Return the proof that the ledger is an append-only extension of the checkpoint of size `earlier`."""
        query = self.validate_query(ConsistencyProofQuery)
        checkpoint, earlier_size = _get_checkpoint(query), query["earlier"]
        _require_in_range(earlier_size <= checkpoint.size, checkpoint, "earlier")
        return _build_proof_response(
            ledger.get_tree(checkpoint.size).build_consistency_proofs([earlier_size])[earlier_size], checkpoint
        )

    @extend_schema(parameters=[TreeSizeQuery], responses={(200, "application/timestamp-reply"): bytes})
    def retrieve_timestamp(self, request: Request) -> HttpResponse:
        """Return the first RFC 3161 timestamp at or after `size`, or the latest one.

        The file name is the size of the timestamped checkpoint.
        """
        size = self.validate_query(TreeSizeQuery).get("size")
        timestamp = Stamp.objects.filter(checkpoint__gte=size).first() if size else Stamp.objects.last()
        if timestamp is None:
            raise NotFound
        headers = {"Content-Disposition": f'attachment; filename="{timestamp.pk}.tsr"'}
        return HttpResponse(bytes(timestamp.response), content_type="application/timestamp-reply", headers=headers)


def _get_checkpoint(query: dict[str, Any]) -> Checkpoint:
    return get_object_or_404(Checkpoint, size=query["size"]) if "size" in query else ledger.get_latest_checkpoint()


def _require_in_range(is_in_range: bool, checkpoint: Checkpoint, key: str) -> None:
    if not is_in_range:
        message = f"`{key}` is out of range. The ledger at this checkpoint has {checkpoint.size} entries."
        raise InputError(Problem("past-the-ledger", message, f"Use a smaller `{key}`.", key=key))


def _build_proof_response(hashes: list[bytes], checkpoint: Checkpoint) -> Response:
    return Response({"proof": [node_hash.hex() for node_hash in hashes], "checkpoint": checkpoint.note})
