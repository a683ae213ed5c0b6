"""Small records in the formats of W&B, MLflow, DVCLive and Sacred, as files by their names."""

import json
import sqlite3
import struct
import zlib
from contextlib import closing

T0 = 1_700_000_000
BLOCK = 2**15
WANDB_FOLDER = "run-20231114_221320-abc"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number, *parts):
    """A protobuf field: an integer, a float, or text and bytes put together."""
    if parts and type(parts[0]) is int:
        return _varint(number << 3) + _varint(parts[0])
    if parts and type(parts[0]) is float:
        return _varint(number << 3 | 1) + struct.pack("<d", parts[0])
    body = b"".join(part.encode(errors="surrogatepass") if isinstance(part, str) else part for part in parts)
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def items(number, values):
    """A tuple is a nested key."""

    def key(name):
        return field(1, name) if isinstance(name, str) else b"".join(field(2, part) for part in name)

    return b"".join(field(number, key(name), field(16, json.dumps(value))) for name, value in values.items())


def init(config=None, name="sunny", start=T0, resume=False):
    facts = field(1, "abc") + field(8, name) + field(13, "node") + field(17, field(1, start)) + field(24, int(resume))
    return field(17, facts, field(4, items(1, {"_wandb": {}} | (config or {}))), field(9, "a note"), field(10, "base"))


def machine(cores=8, memory=2**34, cards=0):
    described = b"".join(field(24, field(1, "Card"), field(2, 2**33)) for _ in range(cards))
    return field(26, field(6, "train.py"), field(5, "--fast"), field(17, cores), field(21, field(1, memory)), described)


def row(step, values, time=None):
    return field(2, items(1, values | {"_step": step, "_timestamp": T0 + step if time is None else time}))


def stats(seconds, values):
    return field(7, field(2, field(1, T0 + seconds)), items(3, values))


def define(name, step_metric="", goal=0, keep=0):
    summary = field(7, field(keep, 1)) if keep else b""
    return field(12, field(2 if name.endswith("*") else 1, name), field(4, step_metric), field(8, goal), summary)


def summary(values):
    return field(3, items(1, values))


def printed(text):
    return field(13, field(3, text))


def exit_with(code):
    return field(18, field(1, code))


def framed(records):
    data = bytearray(b":W&B\xe1\xbe\0")
    for rest in records:
        is_first = True
        while is_first or rest:
            if (room := BLOCK - len(data) % BLOCK) < 7:
                data += bytes(room)
                continue
            piece, rest = rest[: room - 7], rest[room - 7 :]
            kind = (2 if rest else 1) if is_first else (3 if rest else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            is_first = False
    return bytes(data)


def wandb_files(records, folder=WANDB_FOLDER):
    return {f"{folder}/run-abc.wandb": framed(records)}


def run_id(number):
    return f"{number:032x}"


def mlflow_files(number=1, metrics=None, status=3, stage="active", tags=None, experiment="7"):
    """`metrics` has (seconds after T0, value, step) for each point."""
    meta = {"run_id": f"'{run_id(number)}'", "run_name": f"run-{number}", "experiment_id": f"'{experiment}'"}
    meta |= {"lifecycle_stage": stage, "status": status, "start_time": T0 * 1000, "end_time": "null"}
    meta |= {"end_time": (T0 + 60) * 1000} if status != 1 else {}
    files = {"meta.yaml": "".join(f"{key}: {value}\n" for key, value in meta.items()), "params/opt/lr": "0.1"}
    files |= {f"tags/{name}": text for name, text in (tags or {}).items()}
    for name, points in (metrics or {}).items():
        files[f"metrics/{name}"] = "".join(f"{(T0 + time) * 1000} {value} {step}\n" for time, value, step in points)
    return {f"{experiment}/{run_id(number)}/{name}": text for name, text in files.items()}


MLFLOW_SCHEMA = """
CREATE TABLE experiments (experiment_id INTEGER PRIMARY KEY, name TEXT, lifecycle_stage TEXT);
CREATE TABLE runs (run_uuid TEXT PRIMARY KEY, name TEXT, status TEXT, start_time INT, end_time INT,
    lifecycle_stage TEXT, artifact_uri TEXT, experiment_id INT);
CREATE TABLE metrics (key TEXT, value FLOAT, timestamp INT, run_uuid TEXT, step INT, is_nan INT);
CREATE TABLE params (key TEXT, value TEXT, run_uuid TEXT);
CREATE TABLE tags (key TEXT, value TEXT, run_uuid TEXT);
CREATE INDEX index_metrics_run_uuid ON metrics (run_uuid);
CREATE INDEX index_params_run_uuid ON params (run_uuid);
CREATE INDEX index_tags_run_uuid ON tags (run_uuid);
INSERT INTO experiments VALUES (1, 'digits', 'active'), (2, 'old', 'deleted');
"""


def add_mlflow_run(database, number, losses=(3.0, 2.0, 1.0), stage="active", experiment=1):
    key, start = run_id(number), (T0 + number) * 1000
    facts = (key, f"run-{number}", "FINISHED", start, start + 9000, stage, "", experiment)
    database.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", facts)
    database.execute("INSERT INTO params VALUES ('lr', ?, ?)", (str(number), key))
    rows = [(loss, start + step, key, step) for step, loss in enumerate(losses)]
    database.executemany("INSERT INTO metrics VALUES ('loss', ?, ?, ?, ?, 0)", rows)
    database.commit()


def mlflow_database(path, runs=1, journal="delete"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = off; PRAGMA journal_mode = {journal};" + MLFLOW_SCHEMA)
        for number in range(1, runs + 1):
            add_mlflow_run(database, number)
    return path


DVCLIVE = {
    "plots/metrics/train/loss.tsv": "step\tloss\n0\t2.5\n1\tnan\n2\t1.25\n",
    "plots/metrics/val/loss.tsv": f"timestamp\tstep\tloss\n{T0}000\t0\t2.75\n{T0 + 9}000\t2\t1.75\n",
    "plots/metrics/stage.tsv": "step\tstage\n0\twarm\n1\tmain\n",
    "metrics.json": '{"train": {"loss": 1.25}, "val": {"loss": 1.75}, "step": 2, "test": {"accuracy": 0.5}}',
    "params.yaml": "lr: 0.001\nmodel:\n  depth: 2\n",
}


def sacred_files(**facts):
    times = [f"2023-11-14T22:13:2{second}" for second in range(1, 4)]
    run = {
        "experiment": {"name": "digits", "mainfile": "train.py", "dependencies": ["numpy==2.0"]},
        "host": {"hostname": "node", "gpus": {"gpus": [{"model": "Card", "total_memory": 8192}]}},
        "meta": {"comment": "a note", "tags": ["base"]},
        "start_time": "2023-11-14T22:13:20",
        "stop_time": "2023-11-14T22:14:20",
        "status": "COMPLETED",
        "result": 0.75,
    }
    return {
        "run.json": json.dumps(run | facts, indent=2),
        "config.json": json.dumps({"lr": 0.001, "shape": {"py/tuple": [2, 3]}}, indent=2),
        "metrics.json": json.dumps({"loss": {"steps": [0, 1, 2], "timestamps": times, "values": [2.5, 1.5, 1.25]}}),
    }
