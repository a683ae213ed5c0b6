"""Seeded changes to bytes, to cells of text and to JSON values."""

import json
import re
from random import Random
from typing import Any

NUMBERS = [0, 1, -1, 0.5, 1e-320, 1e18, 1e308, -1e308, 2**31, 2**63 - 1, -(2**63), 2**64 - 1, 10**400]
NUMBERS += [float("nan"), float("inf"), float("-inf")]
_ODD = [None, True, "", "x", "a/b", "\ud800", "</script>", "[1, 2]", "9" * 400, [], [[]], [None], {}, {"a": {}}]
_ODD += [{"from": 2**63 - 1}, {"$float": "nan"}, {"$float": "-inf"}, {"$int": "9" * 400}, {"$text": '"\\ud800"'}]
_ODD += [{"$dict": [[1, 2]]}, json.loads('{"a":' * 500 + "1" + "}" * 500), json.loads("[" * 500 + "]" * 500)]
_KEYS = [
    "",
    "step",
    "epoch",
    "time",
    "duration",
    "other",
    "rank",
    "loss",
    "a/b",
    "gpu_0",
    "gpu_" + "9" * 5000,
    "name",
    "\ud800",
]
_TOKENS = [str(number).encode() for number in NUMBERS] + [b"9" * 5000, b"1,234", "²".encode(), "٣".encode()]
_TOKENS += [b"", b"\xff", b"\xef\xbb\xbf", b"\xff\xfe", b"[N/A]", b"0001-01-01", b"9999-12-31", b"step", b"token="]
_TOKENS += [b"&a ", b"*a", b"<<: ", b"!!set ", b"!!binary ", b"!!float ", b'"\\U99999999"', b"1:" * 300 + b"1.5"]
_TOKENS += [bytes([byte]) for byte in b"\0\n\r\t \"',;#{}[]:.-\\"]
_CELL = re.compile(rb"[\w.+-]+")


def mutate_bytes(random: Random, raw: bytes) -> bytes:
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.choice([0, *random.choices(range(len(raw) + 1), k=7)])
        end, lines = at + random.choice([1, 4, 40]), raw.splitlines(keepends=True)
        match random.randrange(10):
            case 0:
                raw = raw[:at]
            case 1:
                raw = raw[:at] + random.randbytes(end - at) + raw[end:]
            case 2:
                raw = raw[:at] + raw[end:]
            case 3:
                raw = raw[:at] + random.choice(_TOKENS) + raw[at:]
            case 4:  # long repeats are what slow patterns and recursion trip over
                piece = random.choice([raw[at:end], random.choice(_TOKENS), b" #\n", b'{"a":']) or b" "
                raw = raw[:at] + piece * (random.choice([200, 3000, 60_000]) // len(piece)) + raw[at:]
            case 5 if lines:
                lines.insert(random.randrange(len(lines)), random.choice(lines))
                raw = b"".join(line for line in lines if random.random() < 0.9)
            case _:
                if cells := list(_CELL.finditer(raw)):
                    cell = random.choice(cells)
                    raw = raw[: cell.start()] + random.choice(_TOKENS) + raw[cell.end() :]
    return raw


def mutate_value(random: Random, value: Any) -> Any:
    """A copy with one part replaced, dropped or renamed."""
    if isinstance(value, dict) and value and random.random() < 0.9:
        key = "data" if "data" in value and random.random() < 0.5 else random.choice(list(value))
        rest = {name: item for name, item in value.items() if name != key}
        if random.random() < 0.15:
            return rest | random.choice([{}, {random.choice(_KEYS): value[key]}])
        return value | {key: mutate_value(random, value[key])}
    if isinstance(value, list) and value and random.random() < 0.85:
        if random.random() < 0.2:
            return [mutate_value(random, value[0])] * len(value)
        at = random.randrange(len(value))
        return [*value[:at], mutate_value(random, value[at]), *value[at + 1 :]]
    return random.choice(NUMBERS if isinstance(value, int | float) and random.random() < 0.7 else _ODD + NUMBERS)


def mutate_rows(random: Random, rows: list[Any]) -> list[Any]:
    """Some rows changed, or all that look alike changed in the same way."""
    rows = list(rows)
    for _ in range(random.choice([1, 3, 8])):
        at, seed, alike = random.randrange(len(rows)), random.random(), random.random() < 0.3
        kinds = [(row.get("type"), row.get("name")) if isinstance(row, dict) else None for row in rows]
        for index, kind in enumerate(kinds):
            if index == at or (alike and kind == kinds[at]):
                rows[index] = mutate_value(Random(seed), rows[index])
    return rows
