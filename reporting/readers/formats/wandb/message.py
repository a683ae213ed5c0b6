"""The parts of W&B's protobuf messages: fields by number, times, and named JSON values."""

import struct
from typing import Any

from ...parsing.protobuf import fields, varint
from ...parsing.text import parse_json
from ...parsing.tracked import moment

Key = tuple[str, ...]  # a name, with one part for each level of nesting
_KEY, _NESTED_KEY, _VALUE_JSON = 1, 2, 16
_BOOLEAN, _INTEGER, _NUMBER, _TEXT, _JSON = 4, 5, 6, 7, 8  # a history item's value, where it is not JSON text


class Message:
    """One message's fields. A missing one is empty or zero, as protobuf has it."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[bytes]] = {}
        for number, start, end in fields(data, 0, len(data)):
            self._fields.setdefault(number, []).append(data[start:end])

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def every(self, number: int) -> list[bytes]:
        """The bytes of each entry of a repeated field."""
        return self._fields.get(number, [])

    def raw(self, number: int) -> bytes:
        """The bytes of a field."""
        return self._fields.get(number, [b""])[-1]

    def part(self, number: int) -> "Message":
        """A message within this one."""
        return Message(self.raw(number))

    def text(self, number: int) -> str:
        """A field of text."""
        return self.raw(number).decode(errors="replace")

    def texts(self, number: int) -> list[str]:
        """A repeated field of text."""
        return [one.decode(errors="replace") for one in self.every(number)]

    def integer(self, number: int) -> int:
        """A field that is an integer, a bool or an enum."""
        return varint(self.raw(number) or b"\0", 0)[0]

    def time(self, number: int) -> float:
        """A timestamp in Unix seconds, or NaN."""
        stamp = self.part(number)
        return moment(stamp.integer(1) + stamp.integer(2) / 1e9)


def key_of(item: Message) -> Key:
    """The name of an item of the history, the config, the summary or the system's statistics."""
    return tuple(item.texts(_NESTED_KEY)) or (item.text(_KEY),)


def value_of(item: Message) -> Any:
    """An item's value."""
    if _VALUE_JSON in item or _JSON in item:
        return parse_json(item.text(_VALUE_JSON) or item.text(_JSON))
    if _NUMBER in item:
        return struct.unpack("<d", item.raw(_NUMBER))[0]
    if _INTEGER in item:
        zigzag = item.integer(_INTEGER) % 2**64
        return (zigzag >> 1) ^ -(zigzag & 1)
    if _BOOLEAN in item:
        return bool(item.integer(_BOOLEAN))
    return item.text(_TEXT) if _TEXT in item else None


def apply_changes(values: dict[str, Any], changes: Message) -> None:
    """Updates nested values by a record of the config or the summary, which lists what was set and removed."""
    for is_update, items in ((True, changes.every(1)), (False, changes.every(2))):
        for item in map(Message, items):
            *above, name = key_of(item)
            place = values
            for part in above:
                if not isinstance(place.get(part), dict):
                    place[part] = {}
                place = place[part]
            if is_update:
                place[name] = value_of(item)
            else:
                place.pop(name, None)
