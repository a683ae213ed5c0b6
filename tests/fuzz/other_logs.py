"""Small well-formed logs of MLPerf, OpenMMLab, Stable-Baselines3 and Keras, settings files, and their mutations."""

import json
from collections.abc import Callable
from random import Random
from typing import Any

from . import seeds
from .mutation import mutate_bytes, mutate_rows, mutate_value

Files = dict[str, bytes]

HISTORY = {"loss": [2.5, 1.5, 1.25], "accuracy": [0.25, 0.5, 0.75], "val_loss": [2.75, 1.75, 1.875]}
HISTORY_CSV = b",loss,accuracy,val_loss\n0,2.5,0.25,2.75\n1,1.5,0.5,1.75\n2,1.25,0.75,1.875\n"
MONITOR = b'#{"t_start": 1700000000.5, "env_id": "Pole-v1"}\nr,l,t\n10.5,10,1.25\n30.5,30,4.25\n20.5,20,6.25\n'
PROGRESS = (
    b"rollout/ep_rew_mean,time/total_timesteps,time/time_elapsed,train/loss,eval/mean_reward\n"
    b"1.5,100,2,,\n,150,,,7.5\n2.5,200,4,0.5,\n3.5,300,7,0.25,\n"
)
FASTAI = b"epoch,train_loss,valid_loss,accuracy,time\n0,2.5,2.75,0.25,01:05\n1,1.5,1.75,0.55,1:00:10\n"
CONFIG = "model = dict(type='Net', depth=50)\nlr = 0.02\nsizes = [(1, 2), dict(a=None)]\ngpus = range(0, 8)\n"
SETTINGS = {
    "args.yaml": b"lr: 1e-3\nmodel: {depth: 2}\n",
    "opt.json": b'{"lr": 0.001, "model": {"depth": 2}}',
    "config.toml": b"lr = 0.001\n[model]\ndepth = 2\n",
    "config.ini": b"; tried\nlr = 0.001\n[model]\ndepth: 2\n",
    "config.py": b"import os\nlr = 1e-3\nmodel = dict(depth=2)\n",
    "args.txt": b"Namespace(lr=0.001, model={'depth': 2})\n",
    "train_params.yml": b"!!python/object/apply:collections.OrderedDict\n- - [lr, 0.001]\n  - [model, {depth: 2}]\n",
    ".hydra/config.yaml": b"lr: 0.001\nmodel:\n  depth: 2\n",
}


def mlperf_events(status: str = "success", counter: str = "epoch_num", stride: int = 1) -> seeds.Rows:
    found: list[tuple[str, Any, dict[str, Any]]] = [("global_batch_size", 64, {}), ("run_start", None, {})]
    for number in (1, 2, 3):
        at = {counter: number * stride}
        found += [("eval_start", None, at), ("eval_stop", None, at), ("eval_accuracy", number / 4, at)]
        found.append(("tracked_stats", {"throughput": 100.5}, {"step": [0, number]}))
    kinds = {"start": "INTERVAL_START", "stop": "INTERVAL_END"}
    return [
        {"time_ms": int(seeds.T0 + second) * 1000, "event_type": kinds.get(key.split("_")[-1], "POINT_IN_TIME")}
        | {"key": key, "value": value, "metadata": metadata}
        for second, (key, value, metadata) in enumerate([*found, ("run_stop", None, {"status": status})])
    ]


def mlperf_log(events: list[Any]) -> bytes:
    return "".join(f" 0: :::MLLOG {json.dumps(event)}\n 0: some other line\n" for event in events).encode()


def mmdet_rows(epochs: tuple[int, ...] = (1, 2, 3)) -> seeds.Rows:
    rows: seeds.Rows = [{"env_info": "Python: 3.8\nGPU 0,1: A100\n  - detail: x", "config": CONFIG, "seed": 7}]
    for epoch in epochs:
        rows += [
            {"mode": "train", "epoch": epoch, "iter": step, "lr": 0.02, "data_time": 0.1, "loss": 1 / epoch}
            for step in (50, 100)
        ]
        rows.append({"mode": "val", "epoch": epoch, "iter": 625, "lr": 0.02, "bbox_mAP": epoch / 8, "loss": 2.5})
    return rows


def mmengine_rows(by_epoch: bool = True) -> seeds.Rows:
    rows: seeds.Rows = []
    for epoch in (1, 2, 3):
        rows += [
            {"lr": 0.02, "data_time": 0.1, "loss": 1 / step, "time": 0.5, "iter": step, "step": step}
            | ({"epoch": epoch} if by_epoch else {})
            for step in (100 * epoch - 50, 100 * epoch)
        ]
        rows.append(
            {"coco/bbox_mAP": epoch / 8, "data_time": 0.2, "time": 0.3, "step": epoch * (1 if by_epoch else 100)}
        )
    return rows


def _rows(random: Random, rows: list[Any], encode: Callable[[list[Any]], bytes]) -> bytes:
    return mutate_bytes(random, encode(rows)) if random.random() < 0.3 else encode(mutate_rows(random, rows))


def _openmmlab(random: Random) -> Files:
    if random.random() < 0.5:
        return {"1.log.json": _rows(random, mmdet_rows(), seeds.json_lines)}
    return {"vis_data/scalars.json": _rows(random, mmengine_rows(), seeds.json_lines)}


def _stable_baselines(random: Random) -> Files:
    files = {"0.monitor.csv": MONITOR, "1.monitor.csv": MONITOR, "progress.csv": PROGRESS}
    return {name: mutate_bytes(random, files[name]) for name in random.sample(list(files), random.randint(1, 3))}


def _history(random: Random) -> Files:
    if random.random() < 0.3:
        return {"history.csv": mutate_bytes(random, random.choice([HISTORY_CSV, FASTAI]))}
    rows = [dict(zip(HISTORY, row, strict=True)) for row in zip(*HISTORY.values(), strict=True)]
    shapes = [HISTORY, rows, {"history": HISTORY, "epoch": [0, 1, 2], "params": {"steps": 5}}]
    shapes += [{str(number): row for number, row in enumerate(rows)}, {"schema": {}, "data": rows}]
    shapes += [{"columns": list(HISTORY), "data": [list(row.values()) for row in rows]}]
    return {"history.json": json.dumps(mutate_value(random, random.choice(shapes))).encode()}


def _settings(random: Random) -> Files:
    name = random.choice(list(SETTINGS))
    return {"log.csv": seeds.TABLES[0], name: mutate_bytes(random, SETTINGS[name])}


def _event_folders(random: Random) -> Files:
    whole = seeds.framed([event for step in range(3) for event in seeds.event(seeds.T0 + step, step, 0.5)])
    names = ("events.out.tfevents.1", "loss_train/events.out.tfevents.1", "1700000000.5/events.out.tfevents.1")
    return {name: mutate_bytes(random, whole) if random.random() < 0.5 else whole for name in names}


CASES: dict[str, Callable[[Random], Files]] = {
    "mlperf": lambda random: {"result_1.txt": _rows(random, mlperf_events(), mlperf_log)},
    "openmmlab": _openmmlab,
    "stable-baselines": _stable_baselines,
    "history": _history,
    "settings": _settings,
    "event-folders": _event_folders,
}
