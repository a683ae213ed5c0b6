"""Small well-formed inputs of every format."""

import json
import struct
from itertools import groupby
from typing import Any

import numpy as np

from collectors.frameworks.media.png import png as encode_png
from collectors.store.clock import Clock
from collectors.store.packer import Packer
from collectors.store.samples import pack_samples

T0 = 1.7e9
Rows = list[dict[str, Any]]


def _record(kind: str, name: str, data: Any, second: float = 0.0, step: Any = 0, **more: Any) -> dict[str, Any]:
    return {"type": kind, "name": name, "data": data, "step": step, "timestamp": T0 + second, **more}


VERSION = _record("version", "runfolio", {"format": 1})


def rank_records(rank: int, status: str = "finished") -> Rows:
    placement = {"rank": rank, "world_size": 2, "node": "n", "launch": "l", "restart": 0, "name": None, "within": ["c"]}
    program = {"versions": {"python": "3.11"}, "command": ["train.py", "-v"], "git_commit": "abc"}
    diff = "diff --git a/train.py b/train.py\n--- a/train.py\n+++ b/train.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    changes = {"id": "c", "commit": "abc", "dirty": True, "diff": diff, "left_out": ["b"], "file_digests": {"m": "1"}}
    rows = [
        _record("attempt", "start", placement | {"process": {"host": "elsewhere", "pid": 1, "started": 1.0}}),
        _record("provenance", "program", program),
        _record("provenance", "model", {"class": "Net", "parameters": 10, "optimizer": "SGD"}),
        _record("provenance", "objective", {"metric": "loss", "direction": "min"}),
        _record("provenance", "gpus", {"used": ["GPU-a"]}),
        _record("provenance", "notes", {"notes": ["a note"], "tags": ["a tag"]}),
        _record("provenance", "code", {"id": "c", "job": "Slurm 1", "settings": {"torch threads": 2}}),
        _record("code", "script", {"id": "c", "name": "train.py", "text": "x = 2\n", "changed_late": ["train.py"]}),
        _record("code", "packages", {"id": "c", "list": "numpy==2.0\ntorch==2.3"}),
        _record("code", "changes", changes),
        _record("param", "params", {"lr": 0.1, "seed": 1, "batch_size": 8, "num_replicas": 2, "net": {"depth": [1]}}),
        _record("tag", "note", {"by": "me"}),
        _record("status", "running", {"status": "running"}),
    ]
    for epoch in range(3):
        start, block = 20.0 * epoch, {"step": {"from": 18 * epoch}, "epoch": epoch, "gaps_ns": [0] + [10**9] * 17}
        phases = {"data": [400_000] * 18, "forward": [300_000] * 18, "communication": [300_000] * 18}
        spans = {"phase": ["validation"], "duration": [10**6]}
        summary = {"duration": 19.0, "samples_per_sec": 8.0, "loss": 1 / (epoch + 1), "val_loss": 1.0 + epoch}
        rows += [
            _record("block", "", {"loss": [1 / (n + 1) for n in range(18)]}, start, **block),
            _record("steps", "microseconds", phases, start, samples=[8] * 18, **block),
            _record("spans", "microseconds", spans, start + 18, 18 * epoch + 17, gaps_ns=[0]),
            _record("metric", "epoch_log", summary, start + 19, epoch, global_step=18 * epoch + 17),
            _record("usage", "process", {"cpu_seconds": start, "memory": 100.0}, start + 19),
        ]
    rows += [
        _record("heartbeat", "alive", {"phase": "checkpoint", "since": T0 + 59}, 60, 53),
        _record("goal", "goal", "reached", 60, 53),
        _record("output", "output", {"text": "hello\n", "cut": False}, 60),
        _record("gap", "failed", {"start": T0 + 5, "cause": "disk full", "lost": 2}, 60),
        _record("metric", "train_log", {"duration": 60.0, "samples_per_sec": 8.0, "loss": 0.1}, 60),
        _record("status", status, {"status": status, "reason": "why", "error": "Traceback", "peak_memory": 9}, 61, 53),
    ]
    return [VERSION, *(row | {"attempt": f"a{rank}"} for row in rows)]


def png() -> bytes:
    return encode_png(np.arange(48, dtype=np.uint8).reshape(4, 4, 3))


def media_records() -> Rows:
    """Those of an attempt that logs each kind of media. Its picture is `media/a.png`."""
    gallery = {"pictures": [{"file": "media/a.png", "caption": "a cat", "not_finite": 1, "from": [8, 8]}] * 2}
    kinds = {
        "image": gallery,
        "histogram": {"low": -0.5, "high": 2.5, "counts": [1, 0, 2], "extremes": [0.0, 2.0], "not_finite": 1},
        "table": {"columns": ["a", "b", "c"], "rows": [["text", 0.5, gallery], [None, 2, True]]},
        "confusion_matrix": {"labels": ["a", "b"], "truth": [0, 1], "predicted": [0, 0], "counts": [3, 1]},
    }
    rows = [
        _record("media", kind, {"kind": kind, **data}, step, step) for step in (1, 2) for kind, data in kinds.items()
    ]
    rows.append(_record("block", "", {"sample": ["one", ["two", "three"]]}, 3, [1, 2], gaps_ns=[0, 5]))
    return [*rank_records(0)[:2], *(row | {"attempt": "a0"} for row in rows)]


def command_records() -> Rows:
    _, attempt, *_, status = rank_records(0)
    return [
        attempt | {"attempt": "c", "data": attempt["data"] | {"command": True, "within": []}},
        status | {"attempt": "c"},
    ]


def host_records() -> Rows:
    info = {"name": "posix", "node_name": "n", "num_cores": 2, "system": "Linux", "release": "1"}
    facts = {"cpu_info": {"brand": "CPU"}, "memory": {"total": 1000.0}, "limits": {"memory": 900, "cpus": 2}}
    rows = [VERSION, _record("tag", "host_info", info | facts)]
    for n in range(12):
        memory = {"free": 9.0, "used": 900.0, "available": 50.0, "utilization": 95.0, "job": 70.0 * n}
        sample = {"execution_mode": "train", "name": "n", "cpu": {"percent": 50.0, "node_percent": 99.0}}
        counters = {"disk": {"read_bytes": 4096 * (n + 1), "write_bytes": n}, "net": {"bytes_sent": n, "bytes_recv": n}}
        rows.append(_record("metric", "host_log", sample | {"memory": memory} | counters, 5.0 * n))
    return rows


def device_records() -> Rows:
    card = {"uuid": "GPU-a", "name": "GPU", "memory": {"total": 2**30}, "power_limit": 3e5, "visible": True}
    rows = [VERSION, _record("tag", "device_info", {"gpu_count": 1, "node_name": "n", "driver": "1", "gpu_0": card})]
    for n in range(12):
        gpu = {"utilization": {"gpu": 9, "memory": 5}, "power": 1e5, "memory": {"free": 9, "used": 2**29}}
        health = {"temperature": 80, "clocks": {"sm": 900}, "throttle": 4, "energy": 5e5 * n, "in_job": True}
        rows.append(_record("metric", "device_log", {"execution_mode": "", "gpu_0": gpu | health}, 5.0 * n))
    return rows


def packed(records: Rows) -> Rows:
    """The records of a rank or a sampler as a long run stores them."""
    rows, packer = [_record("version", "runfolio", {"format": 2})], Packer()
    for (kind, name), group in groupby(records, lambda record: (record["type"], record["name"])):
        alike = list(group)
        if kind in ("block", "steps", "spans", "usage"):
            # The packer names its group at random, and a case's number has to fix its input.
            for record in packer.pack([_without_step(one) if kind == "usage" else one for one in alike]):
                rows.append(record | ({"name": "g"} if "name" in record else {"data": ["g", *record["data"][1:]]}))
        elif name in ("host_log", "device_log"):
            steps = list(range(len(alike)))
            samples = pack_samples(name, Clock(), steps, [5 * 10**9 * n for n in steps], [one["data"] for one in alike])
            rows.append(samples | {"timestamp": T0})
        else:
            rows += alike
    return rows


def _without_step(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key != "step"}


def legacy_records() -> Rows:
    params = _record("param", "params", {"batch_size": "8", "shape": "[1, 2]", "num_replicas": "1", "amp": "True"})
    return [params, *(row for row in rank_records(0) if row["type"] == "metric")]


def json_rows() -> Rows:
    return [
        {"step": n, "epoch": n // 3, "timestamp": T0 + n, "loss": 1 / (n + 1), "val": {"acc": 0.5}} for n in range(8)
    ]


def long_rows() -> Rows:
    return [{"step": n, "split": split, "metric": "loss", "value": 0.5} for n in range(4) for split in ("train", "val")]


def tune_rows() -> Rows:
    common = {"time_this_iter_s": 1.0, "config": {"lr": 0.1}, "done": False}
    return [{"training_iteration": row["step"], "time_total_s": 1.0, **row, **common} for row in json_rows()]


def trainer_state() -> dict[str, Any]:
    closing = {"step": 8, "epoch": 3.0, "train_runtime": 9.0, "train_loss": 0.3, "train_samples_per_second": 5.0}
    return {"global_step": 8, "log_history": [*json_rows(), closing], "train_batch_size": 8, "trial_params": {"a": 1}}


TABLES = [
    b"epoch,loss,val_loss,timestamp\n0,0.9,1.0,1700000000\n1,0.5,0.7,1700000009\n2,0.4,0.8,1700000020\n0,0.3,,\n",
    b'# title\nStep;Split;Loss;Time\n1;train;0,5;2024-01-01 10:00\n1;val;"1.000,5";2024-01-01 10:01\n2;train;0,25;\n',
    b"step\tmetric\tvalue\n1\tloss\t0.5\n1\tacc\t0.1\n2\tloss\t0.4\n2\tacc\t0.2\n",
]
HPARAMS = b"""lr: 1e-3
batch_size: 8
base: &a {depth: 2, names: [a, b], when: 2024-01-01}
more: {<<: *a, api_key: hush}
net: !!python/object:a.Net {size: !!python/tuple [1, 2.5]}
"""
GPU_LOG = b"timestamp, index, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W]\n"
GPU_LOG += b"".join(
    b"2023/11/14 22:13:2%d.000, %d, GPU, 50 %%, 9 MiB, 99 MiB, 70.5 W\n" % divmod(n, 2) for n in range(8)
)
COMMAND = b"train.py --api-key hush --token=hush url=https://a/?secret=hush&b=1 Config(password='hush', eos_token=2)"
COMMAND += b""" db://me:hush@host {"secret_key": "hush"} ['--passwd', 'hush'] Authorization: Bearer hush1234\n"""
COMMAND += b'File "a.py", line 1\n    f(token=token)\n-----BEGIN PRIVATE' + b" KEY-----\nhush\n"
TF_CONFIG = {"cluster": {"chief": ["a"], "worker": ["b", "c"], "ps": ["d"]}, "task": {"type": "worker", "index": 1}}


def store(rows: list[Any]) -> bytes:
    lines = [f'"{number}": {json.dumps(row)}\n' for number, row in enumerate(rows, 1)]
    return ('{"_default": {\n' + ",".join(lines) + "}}\n").encode()


def tinydb_store(rows: list[Any]) -> bytes:
    return json.dumps({"_default": {str(number): row for number, row in enumerate(rows, 1)}}).encode()


def json_lines(rows: list[Any]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, *parts: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(sum(map(len, parts))) + b"".join(parts)


def event(time: float, step: int, value: float) -> list[bytes]:
    """A simple scalar, a tensor scalar and hyperparameters, as three unframed events."""
    double = struct.pack("<d", value)
    simple = _field(1, b"loss") + b"\x15" + struct.pack("<f", 1 / (step % 9 + 1))
    tensor = _field(1, b"epoch_acc") + _field(8, b"\x08\x02", _field(4, double))
    session = _field(3, _field(1, _field(1, b"lr"), _field(2, b"\x11", double)))
    hparams = _field(1, b"_hparams_") + _field(9, _field(1, _field(1, b"hparams"), _field(2, session)))
    head = b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step)
    return [head + _field(5, _field(1, summary)) for summary in (simple, tensor, hparams)]


def media_events(time: float, step: int) -> list[bytes]:
    """A picture, a histogram and a text as torch writes them, and the first two as TensorFlow does."""

    def doubles(*numbers: float) -> bytes:
        return struct.pack(f"<{len(numbers)}d", *numbers)

    def tensor(tag: bytes, plugin: bytes, *parts: bytes) -> bytes:
        return _field(1, tag) + _field(9, _field(1, _field(1, plugin))) + _field(8, *parts)

    buckets = b"\x09" + doubles(-1.0) + b"\x11" + doubles(2.0) + _field(6, doubles(0, 1e308)) + _field(7, doubles(3, 4))
    summaries = [
        _field(1, b"picture") + _field(4, b"\x08\x04\x10\x04", _field(4, png())),
        _field(1, b"weights") + _field(5, buckets),
        tensor(b"note/text_summary", b"text", b"\x08\x07", _field(8, b"step %d" % step)),
        tensor(b"tf/pictures", b"images", b"\x08\x07", *(_field(8, one) for one in (b"4", b"4", png(), png()))),
        tensor(b"tf/weights", b"histograms", b"\x08\x02", _field(4, doubles(0, 1, 5, 1, 2, 6))),
    ]
    head = b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step)
    return [head + _field(5, _field(1, summary)) for summary in summaries]


def _checksum(raw: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in raw:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(events: list[bytes]) -> bytes:
    return b"".join(part + _checksum(part) for one in events for part in (struct.pack("<Q", len(one)), one))
