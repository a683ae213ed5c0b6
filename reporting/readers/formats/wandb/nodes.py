"""W&B's system statistics and its description of the machine, under our names and units."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from ....model.run_data import Floats, Readings, RunData
from ....model.units import MIB
from ...parsing.tracked import add_node, readings_of, whole_of
from .session import Session

_HOST = {
    "memory": "memory/utilization",
    "memory_percent": "memory/utilization",
    "proc.memory.availableMB": "memory/available",
    "proc.memory.rssMB": "memory/job",
    "network.sent": "net/bytes_sent",
    "network.recv": "net/bytes_recv",
}
_GPU = {
    "gpu": ("utilization/gpu", 1),
    "memory": ("utilization/memory", 1),
    "memoryAllocatedBytes": ("memory/used", 1),
    "temp": ("temperature", 1),
    "powerWatts": ("power", 1000),
    "enforcedPowerLimitWatts": ("power_limit", 1000),
    "smClock": ("clocks/sm", 1),
    "memoryClock": ("clocks/memory", 1),
}
_GPU_KEY = re.compile(r"gpu\.(process\.)?(\d{1,4})\.(\w+)")
_DISK_KEY = re.compile(r"disk\..+\.(in|out)")
_CORE_KEY = re.compile(r"cpu\.\d+\.cpu_percent")


def host_of(session: Session) -> str:
    """The name of the machine that a session ran on."""
    return str(session.metadata.get("host") or "host")


def add_nodes(run: RunData, sessions: list[Session]) -> None:
    """Adds each machine that was described or sampled, with the readings of all its sessions."""
    by_host: dict[str, list[Session]] = defaultdict(list)
    for session in sessions:
        by_host[host_of(session)].append(session)
    for host, its in by_host.items():
        info: dict[str, Any] = {}
        parts: dict[str, list[tuple[Floats, Floats]]] = defaultdict(list)
        for session in its:
            info |= _describe(session.metadata)
            for name, part in _samples(session, info.get("num_cores")).items():
                parts[name].append(part)
        joined = {name: readings_of(*map(np.concatenate, zip(*one, strict=True))) for name, one in parts.items()}
        readings = {name: one for name, one in joined.items() if one}
        _complete_memory(info, readings)
        _complete_gpu_memory(info, readings)
        if info or readings:
            add_node(run, host, info, readings)


def _amount(value: Any) -> int | None:
    """wandb-metadata.json has large numbers as text."""
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,17}", str(value)) else None


def _describe(metadata: dict[str, Any]) -> dict[str, Any]:
    info: dict[str, Any] = {}
    if cores := _amount(metadata.get("cpu_count_logical")):
        info["num_cores"] = cores
    if isinstance(memory := metadata.get("memory"), dict) and (total := _amount(memory.get("total"))):
        info["memory"] = {"total": total / MIB}
    cards = metadata.get("gpu_nvidia") or metadata.get("gpu_devices")
    for index, card in enumerate(cards if isinstance(cards, list) else []):
        if isinstance(card, dict):
            size = _amount(card.get("memoryTotal") or card.get("memory_total"))
            # Until its readings show use, nothing says that a card was this job's.
            facts = {"name": str(card.get("name", "GPU")), "memory": {"total": size}, "visible": False}
            info |= {"gpu_count": index + 1, f"gpu_{index}": facts}
    return info


@np.errstate(invalid="ignore", over="ignore")
def _samples(session: Session, cores: int | None) -> dict[str, tuple[Floats, Floats]]:
    columns = session.stats.columns()
    time = np.full(session.stats.length, np.nan)
    if stamps := columns.pop("_timestamp", None):
        time[stamps[0]] = stamps[1]
    found: dict[str, tuple[Floats, Floats]] = {}
    sums: dict[str, Floats] = {}
    core_count = sum(1 for key in columns if _CORE_KEY.fullmatch(key))

    def add_up(name: str, rows: Any, values: Floats) -> None:
        total = sums.setdefault(name, np.full(len(time), np.nan))
        total[rows] = np.nan_to_num(total[rows]) + values

    for key, (rows, values) in columns.items():
        card = _GPU_KEY.fullmatch(key)
        if card and card[1]:  # the same readings again, while the process was on that card
            found[f"gpu_{card[2]}/in_job"] = time[rows], np.ones(len(rows))
        elif card:
            name, scale = _GPU.get(card[3], (card[3], 1))
            found[f"gpu_{card[2]}/{name}"] = time[rows], values * scale
        elif disk := _DISK_KEY.fullmatch(key):
            add_up("disk/read_bytes" if disk[1] == "in" else "disk/write_bytes", rows, values * MIB)
        elif _CORE_KEY.fullmatch(key):
            add_up("cpu/node_percent", rows, values / core_count)
        elif key == "cpu" and cores:  # W&B divides the process's load by the logical cores
            found["cpu/percent"] = time[rows], values * cores
        else:
            found[_HOST.get(key, f"wandb/{key}")] = time[rows], values
    return found | {name: (time, total) for name, total in sums.items()}


def _complete_memory(info: dict[str, Any], readings: dict[str, Readings]) -> None:
    total = info.get("memory", {}).get("total")
    # In a container the description is the machine's and the readings are the container's, which its share shows.
    job, share = readings.get("memory/job"), readings.get("wandb/proc.memory.percent")
    if total and job and share and (limit := whole_of(job, share, least=1e-3)) and limit < 0.95 * total:
        info["limits"] = {"memory": limit}
        if available := readings.pop("memory/available", None):
            readings["memory/container"] = Readings(available.time, np.maximum(limit - available.value, 0))
    if total and (available := readings.get("memory/available")):
        readings["memory/used"] = Readings(available.time, np.maximum(total - available.value, 0))


def _complete_gpu_memory(info: dict[str, Any], readings: dict[str, Readings]) -> None:
    """Older releases give a card's memory only in percent."""
    for card in (key for key in info if f"{key}/memoryAllocated" in readings):
        percent, total = readings[f"{card}/memoryAllocated"], info[card]["memory"]["total"]
        if total:
            readings.setdefault(f"{card}/memory/used", Readings(percent.time, percent.value * total / 100))
