"""Each target makes one case from its random source. Anything it raises but a clear error is a fault."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

from collectors import TrackingClient
from collectors.recording.ranks import find_placement
from collectors.store.secrets import mask
from reporting import compare, findings, load_runs, time_breakdown
from reporting.analysis.comparison.gate import parse_check
from reporting.model.errors import ReportError
from reporting.reports.comparison import ComparisonReport
from reporting.reports.options import Options
from reporting.reports.output import strict_json
from reporting.reports.run import RunReport

from . import console_seeds, other_logs, seeds, trace_seeds, trackers
from .mutation import NUMBERS, mutate_bytes, mutate_rows, mutate_value

Files = dict[str, bytes]
Target = Callable[[Random, Path], None]
_REPORTED_SHARE = 0.4
_LAUNCHER_VARIABLES = ["RANK", "WORLD_SIZE", "PMI_RANK", "PMI_SIZE", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_JOB_ID"]
_LAUNCHER_VARIABLES += ["TORCHELASTIC_RESTART_COUNT", "RUNFOLIO_NODE"]


def write(folder: Path, files: Files) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def report_on(folder: Path) -> None:
    """Everything that a user can ask of the runs in a folder."""
    runs = load_runs(folder)
    for run in runs:
        findings(run), time_breakdown(run), run.metrics, run.system, run.steps, run.media
        _render(RunReport(run, Options()))
    with contextlib.suppress(ReportError):
        _render(RunReport(runs[0], Options(target=0.5)), page=False)
    clean = {"logs.json": seeds.store(seeds.rank_records(0))}
    baselines = load_runs(write(folder.with_name("baseline"), clean))
    compare(runs + baselines)
    _render(ComparisonReport("", runs, baselines, Options(checks=[parse_check("loss:5%")])))


def _render(report: RunReport | ComparisonReport, page: bool = True) -> None:
    report.lines()
    strict_json(report.numbers()).encode()
    if page:
        report.html().encode()
    assert not report.faults  # the report survives an error in a check or a section, but it is still a fault


def _loaded(make: Callable[[Random], Files]) -> Target:
    def target(random: Random, scratch: Path) -> None:
        folder = write(scratch / "run", make(random))
        if random.random() < _REPORTED_SHARE:
            report_on(folder)
        else:
            load_runs(folder)

    return target


def _mutated(random: Random, rows: list[Any], encode: Callable[[list[Any]], bytes]) -> bytes:
    return mutate_bytes(random, encode(rows)) if random.random() < 0.3 else encode(mutate_rows(random, rows))


def _run_folder(random: Random, victims: list[str]) -> Files:
    files = {
        "logs.json": seeds.rank_records(0, random.choice(["finished", "failed", "running"])),
        "rank1_logs.json": seeds.rank_records(1),
        "n_host.json": seeds.host_records(),
        "n_devices.json": seeds.device_records(),
    }
    if random.random() < 0.2:
        files["logs.json"] += seeds.command_records()
    if random.random() < 0.5:
        files = {name: seeds.packed(rows) for name, rows in files.items()}
    victim, encode = random.choice(victims), random.choice([seeds.store, seeds.tinydb_store])
    return {name: _mutated(random, rows, encode) if name == victim else encode(rows) for name, rows in files.items()}


def _events(random: Random) -> Files:
    rows = [[seeds.T0 + step, step, 0.5] for step in range(4)]
    if random.random() < 0.5:
        column = random.randrange(3)
        random.choice(rows)[column] = random.choice([n for n in NUMBERS if type(n) is (int if column == 1 else float)])
    events = [event for row in rows for event in seeds.event(*row)]
    if random.random() < 0.3:
        return {"events.out.tfevents.1": mutate_bytes(random, seeds.framed(events))}
    events = [mutate_bytes(random, event)[:5000] if random.random() < 0.2 else event for event in events]
    return {"events.out.tfevents.1": seeds.framed(events)}


def _media(random: Random) -> Files:
    if random.random() < 0.2:
        return {"logs.json": seeds.store(seeds.media_records()), "media/a.png": mutate_bytes(random, seeds.png())}
    return {"logs.json": _mutated(random, seeds.media_records(), seeds.store), "media/a.png": seeds.png()}


def _event_media(random: Random) -> Files:
    events = [event for step in range(3) for event in seeds.media_events(seeds.T0 + step, step)]
    events = [mutate_bytes(random, event)[:5000] if random.random() < 0.2 else event for event in events]
    return {"events.out.tfevents.1": seeds.framed(events)}


def _trainer_state(random: Random) -> Files:
    raw = _mutated(random, [seeds.trainer_state()], lambda states: json.dumps(states[0], indent=1).encode())
    return {"trainer_state.json": raw}


def _tune(random: Random) -> Files:
    params = _mutated(random, [{"lr": 0.1, "batch_size": 8}], seeds.json_lines)
    return {"result.json": _mutated(random, seeds.tune_rows(), seeds.json_lines), "params.json": params}


def _gpu_log(random: Random) -> Files:
    beside = random.choice([{}, {"log.csv": seeds.TABLES[0]}])
    return {"gpu.csv": mutate_bytes(random, seeds.GPU_LOG), **beside}


def _append(random: Random, scratch: Path) -> None:
    rows = random.choice([seeds.rank_records(0)[:10], seeds.legacy_records()])
    raw = _mutated(random, rows, random.choice([seeds.store, seeds.tinydb_store]))
    client = TrackingClient(write(scratch, {"logs.json": raw}) / "logs.json")
    client.log_tag("appended", {"n": "1"})
    assert [tag["data"] for tag in client.get_tag("appended")] == [{"n": "1"}]
    client.get_metrics()


def _text(random: Random, seed: bytes) -> str:
    return os.fsdecode(mutate_bytes(random, seed).replace(b"\0", b""))


def _check(random: Random, scratch: Path) -> None:
    assert parse_check(_text(random, b"train/samples_per_sec: 2.5%")).allowance >= 0


def _secrets(random: Random, scratch: Path) -> None:
    text = _text(random, seeds.COMMAND)
    mask(text.split(" "))
    assert mask({text: text, "password": "hush"})["password"] != "hush"


def _launcher(random: Random, scratch: Path) -> None:
    env = {name: _text(random, b"1") for name in random.sample(_LAUNCHER_VARIABLES, 2)}
    env["TF_CONFIG"] = _text(random, json.dumps(seeds.TF_CONFIG).encode())
    if random.random() < 0.5:
        env["TF_CONFIG"] = json.dumps(mutate_value(random, seeds.TF_CONFIG))
    with mock.patch.dict(os.environ, env):
        placement = find_placement()
    assert 0 <= placement.rank < min(placement.world_size, 10**9)  # or no reader would find its file


TARGETS: dict[str, Target] = {
    "ranks": _loaded(lambda random: _run_folder(random, ["logs.json", "logs.json", "rank1_logs.json"])),
    "nodes": _loaded(lambda random: _run_folder(random, ["n_host.json", "n_devices.json"])),
    "legacy": _loaded(lambda random: {"logs.json": _mutated(random, seeds.legacy_records(), seeds.tinydb_store)}),
    "append": _append,
    "csv": _loaded(lambda random: {"log.csv": mutate_bytes(random, random.choice(seeds.TABLES))}),
    "jsonl": _loaded(
        lambda random: {
            "log.jsonl": _mutated(random, random.choice([seeds.json_rows, seeds.long_rows])(), seeds.json_lines)
        }
    ),
    "hparams": _loaded(
        lambda random: {"metrics.csv": seeds.TABLES[0], "hparams.yaml": mutate_bytes(random, seeds.HPARAMS)}
    ),
    "trainer": _loaded(_trainer_state),
    "tune": _loaded(_tune),
    "nvidia-smi": _loaded(_gpu_log),
    "events": _loaded(_events),
    "media": _loaded(_media),
    "event-media": _loaded(_event_media),
    **{name: _loaded(make) for name, make in other_logs.CASES.items()},
    "profiler-trace": _loaded(trace_seeds.damaged),
    **{name: _loaded(make) for name, make in trackers.CASES.items()},
    "console": _loaded(console_seeds.printed),
    "check": _check,
    "secrets": _secrets,
    "launcher": _launcher,
}
