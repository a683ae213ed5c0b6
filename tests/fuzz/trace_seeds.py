"""A small torch.profiler trace of two GPUs, and ways to damage it."""

import gzip
import json
from random import Random
from typing import Any

from .mutation import mutate_bytes, mutate_rows


def span(category: str, name: str, start: float, duration: float, lane: int = 1, **details: Any) -> dict[str, Any]:
    """An event with a duration, in microseconds after the trace's start."""
    times = {"ts": 1_212_075_548_000.25 + start, "dur": duration}
    return {"ph": "X", "cat": category, "name": name, "pid": 7, "tid": lane, **times, "args": details}


def events() -> list[dict[str, Any]]:
    """Of 1,000 µs, GPU 0 is busy for 400 and GPU 1 for 100."""
    return [
        {"ph": "M", "name": "process_name", "pid": 7, "args": {"name": "python"}},
        span("cpu_op", "aten::addmm", 150, 400),
        span("cpu_op", "aten::linear", 100, 500),
        span("user_annotation", "ProfilerStep#3", 0, 1000),
        span("cuda_runtime", "cudaLaunchKernel", 200, 50),
        span("cpu_op", "aten::addmm", 200, 300, lane=2),
        span("python_function", "train.py(3): step", 0, 1000),
        span("kernel", "gemm", 200, 200, device=0, stream=7),
        span("kernel", "relu", 250, 20, lane=9, device=0, stream=9),
        span("gpu_memcpy", "Memcpy HtoD", 350, 150, lane=8, device=0, stream=8),
        span("kernel", "gemm", 800, 100, device=0, stream=7),
        span("kernel", "gemm", 300, 100, device=1, stream=7),
        span("gpu_user_annotation", "ProfilerStep#3", 200, 700, device=0),
        span("cuda_sync", "Stream Sync", 500, 300, device=0),
    ]


def trace(rows: list[Any], rank: int = 0) -> bytes:
    """A trace file of these events."""
    head = {"schemaVersion": 1, "deviceProperties": [], "distributedInfo": {"backend": "nccl", "rank": rank}}
    return json.dumps({**head, "traceEvents": rows}, indent=1).encode()


def damaged(random: Random) -> dict[str, bytes]:
    """A mutated trace, zipped or not, alone or beside a log."""
    raw = mutate_bytes(random, trace(events())) if random.random() < 0.3 else trace(mutate_rows(random, events()))
    files = random.choice([{}, {"log.csv": b"step,loss\n0,2\n1,1\n"}])
    if random.random() < 0.7:
        return {**files, "trace.json": raw}
    zipped = gzip.compress(raw, mtime=0)
    return {**files, "a.pt.trace.json.gz": mutate_bytes(random, zipped) if random.random() < 0.5 else zipped}
