"""make-report on 1,024 ranks on 128 nodes with 8 GPUs each, one of them slow."""

import numpy as np
from playwright.sync_api import sync_playwright

from collectors.store.encoding import dumps
from collectors.store.writer import writer_for

from ..browser.reader import Reader, launch
from .large_run import first_chart_against_bare_page
from .measure import report_against_parsing

RANKS, PER_NODE, STEPS, SAMPLES, SLOW_RANK = 1024, 8, 10_000, 600, 777
START, STEP_SECONDS = 1.8e9, 0.06
ROWS = 100  # a block's steps; a job with steps of 5 ms writes such blocks


def write(path, records):
    writer_for(path).append([dumps(record) for record in records])


def rank_records(rank, random):
    def note(kind, name, data, offset, **more):
        return {"type": kind, "name": name, "data": data, "timestamp": START + offset, "attempt": "a", **more}

    process = {"host": "elsewhere", "pid": 1, "started": 0}
    place = {"rank": rank, "world_size": RANKS, "node": f"n{rank // PER_NODE:03}", "launch": "job", "restart": 0}
    yield note("attempt", "start", place | {"process": process}, 0)
    yield note("status", "running", {"status": "running"}, 0, step=0)
    means = {"data": 1000 + 20_000 * (rank == SLOW_RANK), "forward": 12_000, "backward": 22_000, "optimizer": 2000}
    phases = {name: (mean + random.gamma(2, 100, STEPS)).astype(int) for name, mean in means.items()}
    phases["communication"] = int(STEP_SECONDS * 1e6) - sum(phases.values())
    loss = (np.exp(-np.arange(STEPS) / 3000) + random.gamma(2, 0.05, STEPS)).astype("float32").astype(float)
    for first in range(0, STEPS, ROWS):
        rows, offset = slice(first, first + ROWS), first * STEP_SECONDS
        at = {"gaps_ns": [0] + [int(STEP_SECONDS * 1e9)] * (ROWS - 1), "step": {"from": first}, "epoch": first // 1000}
        yield note(
            "steps",
            "microseconds",
            {name: one[rows].tolist() for name, one in phases.items()},
            offset,
            samples=[32] * ROWS,
            **at,
        )
        yield note("block", "", {"loss": loss[rows].tolist()}, offset, **at)
        for second in range(int(offset), int(offset + ROWS * STEP_SECONDS)):
            yield note("usage", "process", {"cpu_seconds": 0.9 * second, "memory": 3000.5}, second)
    yield note("status", "finished", {"status": "finished"}, STEPS * STEP_SECONDS, step=STEPS - 1)


def node_records(node, kind, random):
    def card(second):
        load = int(random.integers(85, 100))
        return {
            **{"utilization": {"gpu": load, "memory": load // 2}, "power": 3000 * load, "temperature": 40 + load // 3},
            **{"memory": {"free": 2**35, "used": 2**35}, "clocks": {"sm": 1400, "memory": 1600}},
            **{"throttle": 0, "energy": 280_000 * second},
        }

    def host(second):
        load = round(random.uniform(10, 14), 1)
        return {
            "cpu": {"percent": 8 * load, "node_percent": load},
            "memory": {"free": 4e5, "used": 3e4 + load, "available": 4.5e5, "utilization": 6.0, "job": 3000.5},
            "disk": dict.fromkeys(["read_bytes", "write_bytes", "read_count", "write_count"], second * 10**6),
            "net": dict.fromkeys(["bytes_sent", "bytes_recv", "packets_sent", "packets_recv"], second * 10**8),
        }

    cards = {f"gpu_{n}": {"uuid": f"GPU-{node}-{n}", "name": "Generated", "memory": {"total": 2**36}} for n in range(8)}
    info = {"num_cores": 64, "memory": {"total": 5e5}} if kind == "host" else {"gpu_count": 8, **cards}
    yield {"type": "tag", "name": f"{kind}_info", "data": {"node_name": node, **info}}
    for second in range(SAMPLES):
        data = host(second) if kind == "host" else {name: card(second) for name in cards}
        data |= {"execution_mode": "train", "name": node}
        yield {"type": "metric", "name": f"{kind}_log", "data": data, "step": second, "timestamp": START + second}


def generate(folder):
    random = np.random.default_rng(0)
    for rank in range(RANKS):
        write(folder / (f"rank{rank}_logs.json" if rank else "logs.json"), rank_records(rank, random))
    for node in (f"n{index:03}" for index in range(RANKS // PER_NODE)):
        write(folder / f"{node}_host.json", node_records(node, "host", random))
        write(folder / f"{node}_devices.json", node_records(node, "device", random))


def measure(scratch, results):
    generate(scratch / "run")
    seconds, parsing, peak = report_against_parsing(scratch / "run")
    report = scratch / "run" / "report.html"
    results.ratio("1,024 ranks, against parsing only", seconds, parsing, 3)
    results.size("its peak memory", peak, 3000)
    results.size("its report", report.stat().st_size, 8)
    ours, bare = first_chart_against_bare_page(scratch, report)
    results.add("its first chart, against a bare Bokeh page", f"{ours:.3g} s against {bare:.3g} s: {ours / bare:.2f}×")
    with sync_playwright() as playwright:
        reader = Reader(launch(playwright), report)
        first = reader.text("#findings h3 >> nth=0")
    results.add("its first finding", first.partition(",")[0], f"names rank {SLOW_RANK}", f"Rank {SLOW_RANK} " in first)
