"""Printed output for the fuzzer: lines of several shapes, shuffled a little, with the ways in which a job ends."""

from random import Random

from ..reporting.readers.console_shapes import SHAPES
from . import seeds
from .mutation import mutate_bytes

_TOP = "[runfolio] attempt a1\nNamespace(lr=0.1, device=<cpu>)\nmodel:\n  layers: 2\n  lr: 1e-3\n  name: 'x'\n"
_ENDS = [
    'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\nValueError: no\n',
    "slurmstepd: error: *** JOB 1 CANCELLED AT 10:00 DUE TO TIME LIMIT ***\n",
    "[runfolio] 12 lines left out\n[runfolio] attempt a2\n",
    "End of training\n",
]


def printed(random: Random) -> dict[str, bytes]:
    parts = [random.choice(list(SHAPES.values()))[0] + random.choice(_ENDS) for _ in range(random.randint(1, 3))]
    lines = (_TOP + "".join(parts)).splitlines(keepends=True)
    for _ in range(random.randrange(6)):
        lines.insert(random.randrange(len(lines)), random.choice(["", "[rank1]: "]) + random.choice(lines))
    files = {"output.log": mutate_bytes(random, "".join(lines).encode())}
    beside = [{}, {"output.rank1.log": parts[0].encode()}, {"logs.json": seeds.store(seeds.rank_records(0))}]
    return files | random.choice(beside)
