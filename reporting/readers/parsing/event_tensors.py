"""The one number in a summary's tensor, of any real type."""

import math
from typing import Any

import numpy as np

from .protobuf import fields, message, varint

Span = tuple[int, int]

_TYPE, _SHAPE, _CONTENT, _FLOATS, _DOUBLES, _FLOAT8S = 1, 2, 4, 5, 6, 18
_VARINT_FIELDS = (7, 10, 11, 13, 16, 17)  # integers of each width, and the bits of 16-bit floats
_FLOAT32, _FLOAT16, _BFLOAT16, _E5M2, _E4M3 = 1, 19, 14, 24, 25
_STORED_AS = {_FLOAT32: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 9: "<i8", 10: "?", 17: "<u2"}
_STORED_AS |= {22: "<u4", 23: "<u8", _FLOAT16: "<f2", _BFLOAT16: "<u2", _E5M2: "u1", _E4M3: "u1"}


def lone_number(data: Any, span: Span) -> tuple[float, int] | None:
    """The number, and where it lies if it is a plain 32-bit float. None for any other tensor."""
    tensor = message(data, span)
    kind = varint(data, tensor[_TYPE][0])[0] if _TYPE in tensor else 0
    sizes = [message(data, (a, b)).get(1) for number, a, b in fields(data, *tensor.get(_SHAPE, (0, 0))) if number == 2]
    if kind not in _STORED_AS or not all(size and varint(data, size[0])[0] == 1 for size in sizes):
        return None
    raw, place = bytes(8), 0  # a value that is left out is zero
    if stored := next((tensor[one] for one in (_CONTENT, _FLOATS, _DOUBLES, _FLOAT8S) if one in tensor), None):
        raw, place = data[stored[0] : stored[1]], stored[0] if kind == _FLOAT32 else 0
    elif stored := next((tensor[one] for one in _VARINT_FIELDS if one in tensor), None):
        raw = varint(data, stored[0])[0].to_bytes(8, "little", signed=True)
    # These two are the upper half of a wider float.
    if kind == _BFLOAT16:
        return float(np.frombuffer(b"\0\0" + raw, "<f4", 1)[0]), 0
    if kind == _E5M2:
        return float(np.frombuffer(b"\0" + raw, "<f2", 1)[0]), 0
    return (_e4m3(raw[0]), 0) if kind == _E4M3 else (float(np.frombuffer(raw, _STORED_AS[kind], 1)[0]), place)


def _e4m3(byte: int) -> float:
    exponent, fraction = byte >> 3 & 15, (byte & 7) / 8
    size = math.ldexp(1 + fraction, exponent - 7) if exponent else math.ldexp(fraction, -6)
    return math.nan if byte & 127 == 127 else -size if byte & 128 else size
