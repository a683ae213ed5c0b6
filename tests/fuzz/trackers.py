"""Mutations of the files of W&B, MLflow, DVCLive and Sacred."""

import json
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random

from .. import tracker_files as made
from .mutation import NUMBERS, mutate_bytes, mutate_value

Files = dict[str, bytes]
_STATS = {"cpu": 20, "proc.memory.availableMB": 900, "proc.memory.rssMB": 90, "proc.memory.percent": 9}
_STATS |= {"gpu.0.gpu": 50, "gpu.0.powerWatts": 100, "gpu.process.0.gpu": 50, "disk.a.in": 1, "cpu.0.cpu_percent": 5}
_SYSTEM = ["system_memory_usage_megabytes", "system_memory_usage_percentage", "gpu_0_utilization_percentage"]


def _one_mutated(random: Random, files: dict[str, str | bytes]) -> Files:
    victim = random.choice(list(files))
    raw = {name: text if isinstance(text, bytes) else text.encode() for name, text in files.items()}
    if victim.endswith(".json") and random.random() < 0.8:
        return raw | {victim: json.dumps(mutate_value(random, json.loads(raw[victim]))).encode()}
    return raw | {victim: mutate_bytes(random, raw[victim])}


def _wandb_log(random: Random, resume: bool) -> bytes:
    def odd(values: dict) -> dict:
        changed = mutate_value(random, values) if random.random() < 0.15 else values
        return json.loads(json.dumps(changed)) if isinstance(changed, dict) else values

    records = [made.init(odd({"lr": 0.1}), resume=resume), made.machine(cards=1), made.define("val/*", "epoch", goal=1)]
    for step in range(4):
        values = {"loss": 1 / (step + 1), "val/x": 1, "epoch": step, "global_step": step, "img": {"_type": "image"}}
        time = random.choice(NUMBERS) if random.random() < 0.05 else None
        records += [made.row(step, odd(values), time), made.stats(step, odd(_STATS))]
    records += [made.summary(odd({"best": 1})), made.printed("done\n"), made.exit_with(random.choice([0, 1, 255]))]
    if random.random() < 0.2:
        return mutate_bytes(random, made.framed(records))
    return made.framed([mutate_bytes(random, one)[:5000] if random.random() < 0.1 else one for one in records])


def _wandb(random: Random) -> Files:
    metadata = {"host": "node", "startedAt": "2023-11-14T22:13:20Z", "args": ["-v"], "program": "train.py"}
    metadata |= {"memory": {"total": "1000000"}, "gpu_nvidia": [{"name": "Card", "memoryTotal": "1000"}]}
    side_files: dict[str, str | bytes] = {
        "wandb-summary.json": json.dumps({"loss": 0.25, "best": {"max": 1}, "_step": 3, "_timestamp": made.T0 + 3}),
        "wandb-metadata.json": json.dumps(metadata),
        "config.yaml": "lr:\n  value: 0.1\n",
    }
    files = {f"{made.WANDB_FOLDER}/files/{name}": raw for name, raw in _one_mutated(random, side_files).items()}
    for day in range(random.choice([0, 1, 1, 1, 2])):
        files[f"run-2023111{4 + day}_221320-abc/run-abc.wandb"] = _wandb_log(random, resume=day > 0)
    return files


def _mlflow_files(random: Random) -> Files:
    metrics = {name: [(step, 50.0, step) for step in range(3)] for name in ("epoch", *(f"system/{n}" for n in _SYSTEM))}
    metrics["loss"] = [(time, 1 / (time + 1), time % 3) for time in range(random.choice([3, 6]))]
    return _one_mutated(random, made.mlflow_files(metrics=metrics, status=random.choice([1, 3, 4]), tags={"a": "b"}))


def _mlflow_database(random: Random) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        path = made.mlflow_database(Path(scratch, "mlflow.db"), runs=2)
        if random.random() < 0.3:
            return {path.name: mutate_bytes(random, path.read_bytes())}
        with closing(sqlite3.connect(path)) as database:
            table = random.choice(["runs", "metrics", "metrics", "params"])
            column = random.choice([row[1] for row in database.execute(f"PRAGMA table_info({table})")])
            numbers = [number for number in NUMBERS if type(number) is float or abs(number) < 2**63]
            value = random.choice([None, "", b"\xff", "system/gpu_0_power_usage_watts", *numbers])
            database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = 2", (value,))
            database.commit()
        return {path.name: path.read_bytes()}


def _dvclive(random: Random) -> Files:
    rows = "".join(f"{made.T0 + second}000\t0\t50\n" for second in range(3))
    system = {f"plots/metrics/system/ram/usage ({u}).tsv": f"timestamp\tstep\tusage ({u})\n{rows}" for u in ("%", "GB")}
    return _one_mutated(random, made.DVCLIVE | system)


def _sacred(random: Random) -> Files:
    ending = random.choice([{}, {"status": "FAILED", "fail_trace": ["Traceback\n", "ValueError: x\n"]}])
    return _one_mutated(random, made.sacred_files(**ending))


CASES: dict[str, Callable[[Random], Files]] = {
    "wandb": _wandb,
    "mlflow-files": _mlflow_files,
    "mlflow-database": _mlflow_database,
    "dvclive": _dvclive,
    "sacred": _sacred,
}
