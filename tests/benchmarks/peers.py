"""The cost of logging, beside other trackers. They run offline, where only loopback exists."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

from tinydb import TinyDB

from collectors import TrackingClient

from ..isolation import isolated_python
from .measure import in_turn, timed

# Steps enough for a few seconds each, so that no tracker's fixed cost of closing decides.
PEERS = {
    "trackio": ("Trackio", 50_000),
    "wandb": ("W&B, offline", 15_000),
    "tensorboard": ("torch's TensorBoard writer", 10_000),
    "aim": ("Aim", 4000),
    "dvclive": ("DVCLive", 300),
    "mlflow": ("MLflow on SQLite", 300),
}
_QUIET = {
    **{"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"},
    **{"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GRADIO_ANALYTICS_ENABLED": "False"},
    **{"DVC_NO_ANALYTICS": "1", "AIM_UI_TELEMETRY_ENABLED": "0"},
}
_VALUES = {"loss": 1 / 3, "val_loss": 2 / 3, "accuracy": 1 / 7, "grad_norm": 3 / 7, "lr": 1 / 21}


def step_cost(scratch, python, tracker, steps):
    home = tempfile.mkdtemp(dir=scratch)
    # As text, so that nothing of this project is on a peer's import path.
    source = Path(__file__).with_name("peer_loops.py").read_text()
    command = [*isolated_python()[:-1], python, "-c", source, tracker, steps]
    _, printed = timed(*command, cwd=home, env={**os.environ, **_QUIET, "HOME": home, "HF_HOME": home})
    return float(re.search(r"microseconds (\S+)", printed)[1])


def record_cost(write, records):
    start = time.perf_counter()
    for step in range(records):
        write(step)
    return 1e6 * (time.perf_counter() - start) / records


def measure(scratch, results):
    python = os.path.abspath(os.environ["PEERS_PYTHON"])
    tasks = [
        lambda name=name, steps=steps: step_cost(scratch, python, name, steps) for name, (_, steps) in PEERS.items()
    ]
    ours, *theirs = in_turn(lambda: step_cost(scratch, sys.executable, "runfolio", 1_000_000), *tasks)
    for (label, _), cost in zip(PEERS.values(), theirs, strict=True):
        results.add(f"five scalars a step: {label}", f"{cost:,.0f} µs")
    fastest = min(theirs)
    text = f"{ours:.2f} µs: {fastest / ours:.0f}× cheaper than the fastest peer"
    results.add("five scalars a step: `run.log`", text, "at least 20×", fastest >= 20 * ours)

    with TinyDB(scratch / "tinydb.json") as db:
        plain = record_cost(lambda step: db.insert({"name": "log", "data": _VALUES, "step": step}), 1000)
    results.add("a write-through record: TinyDB's own storage, first 1,000", f"{plain:,.0f} µs")
    full = TrackingClient(scratch / "full.json")
    record_cost(lambda step: full.log_metric("log", _VALUES, step), 1_000_000)

    def into(client):
        return record_cost(lambda step: client.log_metric("log", _VALUES, step), 10_000)

    empty, million = in_turn(lambda: into(TrackingClient(tempfile.mktemp(dir=scratch))), lambda: into(full), rounds=15)
    results.ratio("`log_metric`, against the fastest peer's step", empty, fastest, 0.5, "µs")
    results.ratio("`log_metric` at a million records, against an empty store", million, empty, 1.2, "µs")
