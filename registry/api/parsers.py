"""The parser of JSON request bodies. It rejects duplicate keys, for which RFC 8785 is undefined."""

import json
from collections import Counter
from typing import IO, Any

from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser
from rest_framework.utils.json import strict_constant


class UniqueKeysParser(JSONParser):
    """A JSON parser that rejects duplicate keys. DRF's uses the last value, which could silently drop a weight."""

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        try:
            return json.load(stream, object_pairs_hook=_build_unique_dict, parse_constant=strict_constant)
        except ValueError as error:
            raise ParseError(f"The body is not valid JSON: {error}") from None


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"The key {key!r} occurs twice.")
    return mapping
