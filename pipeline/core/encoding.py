"""JSON for records that hold paths and arguments, whose bytes need not be UTF-8."""

from collections.abc import Callable
from typing import Any

import msgspec


def json_encoder(to_plain: Callable[[Any], Any]) -> Callable[[Any], bytes]:
    """`to_plain` converts the types that msgspec does not know. A lone surrogate is spelt out, as Python would."""
    encoder = msgspec.json.Encoder(enc_hook=to_plain)

    def encode(value: Any) -> bytes:
        try:
            return encoder.encode(value)
        except UnicodeEncodeError:
            return encoder.encode(_spelt_out(msgspec.to_builtins(value, enc_hook=to_plain)))

    return encode


def _spelt_out(value: Any) -> Any:
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()
        case dict():
            return {_spelt_out(key): _spelt_out(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_spelt_out, value))
    return value
