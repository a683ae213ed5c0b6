"""What the nodes did, in base units: bytes, watts, joules, cores and rates."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.run_data import Readings, RunData, Worker
from ..model.units import MIB

_GPU = re.compile(r"gpu_(\d{1,6})(?:/|$)")
_SHORTEST_PAUSE = 5.0
_GPU_UNITS = {
    "utilization/gpu": (1, "%"),
    "utilization/memory": (1, "%"),
    "power": (1e-3, "W"),
    "memory/used": (1, "B"),
    "memory/free": (1, "B"),
    "memory/total": (1, "B"),
    "temperature": (1, "°C"),
    "clocks/sm": (1, "MHz"),
    "clocks/memory": (1, "MHz"),
}


@dataclass
class Gpu:
    """One card of a node, and whether this job used it."""

    node: str
    key: str  # "gpu_0"
    name: str
    memory_total: float | None
    in_job: bool
    unused_in: frozenset[int] = frozenset()  # the attempts that ran on this node, but on other cards


def number_at(info: Any, *path: str) -> float | None:
    """The positive number at a path in nested dicts, or None for anything else."""
    for key in path:
        info = info.get(key) if isinstance(info, dict) else None
    return float(info) if type(info) in (int, float) and 0 < info < 1e30 else None


def gpus(run: RunData, node: str | None = None) -> list[Gpu]:
    """Every GPU of one of the run's nodes, or of all."""
    by_node = run.memo("gpus", lambda: {name: _gpus_of(run, name) for name in run.nodes})
    return [gpu for cards in by_node.values() for gpu in cards] if node is None else by_node.get(node, [])


def may_use_gpus(run: RunData, workers: list[Worker]) -> bool:
    """Whether one of the workers had its model on a GPU, or any GPU was sampled."""
    is_sampled = any(name.endswith("utilization/gpu") for readings in run.readings.values() for name in readings)
    return is_sampled or any(worker.provenance.get("gpus") for worker in workers)


def job_gpus(run: RunData, node: str | None = None) -> list[Gpu]:
    """The GPUs that this job used, on one node or on all."""
    return [gpu for gpu in gpus(run, node) if gpu.in_job]


def workers_on(run: RunData, node: str) -> list[Worker]:
    """The workers of all attempts that ran on a node."""

    def compute() -> dict[str, list[Worker]]:
        by_node: dict[str, list[Worker]] = {}
        for worker in run.workers:
            by_node.setdefault(worker.node, []).append(worker)
        return by_node

    return run.memo("workers by node", compute).get(node, [])


def cards_of(run: RunData, workers: list[Worker]) -> list[Gpu]:
    """The whole GPUs of these workers. Empty unless each of their nodes has some, and none is split into slices."""
    claims = [worker.provenance for worker in workers]
    used = _uuids(claims, "gpus", "used") if all("gpus" in claim for claim in claims) else set()
    nodes = {worker.node for worker in workers}
    cards = []
    for gpu in (gpu for gpu in job_gpus(run) if gpu.node in nodes):
        facts = run.nodes[gpu.node].get(gpu.key)
        facts = facts if isinstance(facts, dict) else {}
        if not used or _card_uuids(facts) & used:
            if facts.get("mig_uuids"):
                return []
            cards.append(gpu)
    return cards if {gpu.node for gpu in cards} == nodes else []


def _gpus_of(run: RunData, node: str) -> list[Gpu]:
    info, readings = run.nodes[node], run.readings.get(node, {})
    indices = sorted({int(match[1]) for name in (*info, *readings) if (match := _GPU.match(name))})
    cards = {f"gpu_{index}": info.get(f"gpu_{index}") for index in indices}
    facts = {key: card if isinstance(card, dict) else {} for key, card in cards.items()}
    workers = workers_on(run, node)
    claims = [worker.provenance for worker in workers]
    used, visible = (_uuids(claims, name, field) for name, field in (("gpus", "used"), ("visible gpus", "uuids")))
    # Evidence of use beats being allowed to use. The sampler itself sees only its own rank's processes.
    seen = {key: readings[f"{key}/in_job"].value.any() for key in facts if f"{key}/in_job" in readings}
    uuids = {key: _card_uuids(card) for key, card in facts.items()}
    ours = {key for key in facts if uuids[key] & used or seen.get(key)}
    allowed = {key for key in facts if facts[key].get("visible", True) or uuids[key] & visible}
    # Slurm may hide another rank's MIG slice from the sampler, and then `used` does not lead to its card.
    use_is_known = bool(used) and used <= set().union(*uuids.values())
    if not ours:
        ours = allowed - (set(seen) if len(claims) < 2 else set())
    elif not use_is_known and len({worker.rank for worker in workers}) > 1:
        ours |= allowed
    totals = {key: readings[name].value.max() for key in facts if (name := f"{key}/memory/total") in readings}
    unused_in = _unused_in(workers, uuids)
    return [
        Gpu(
            node,
            key,
            str(card.get("name", "GPU")),
            number_at(card, "memory", "total") or totals.get(key),
            key in ours,
            unused_in[key],
        )
        for key, card in facts.items()
    ]


def _unused_in(workers: list[Worker], uuids: dict[str, set[str]]) -> dict[str, frozenset[int]]:
    """For each card that some attempt claimed, the attempts whose workers all claimed others."""
    claims: dict[int, list[set[str]]] = {}
    for worker in workers:
        used = _uuids([worker.provenance], "gpus", "used") or _uuids([worker.provenance], "visible gpus", "uuids")
        claims.setdefault(worker.attempt, []).append(used)
    claimed = {attempt: set().union(*its) for attempt, its in claims.items()}
    on_node, ever = set().union(*uuids.values()), set().union(*claimed.values())
    known = [attempt for attempt, its in claims.items() if all(its) and claimed[attempt] <= on_node]
    return {
        key: frozenset(attempt for attempt in known if own & ever and not own & claimed[attempt])
        for key, own in uuids.items()
    }


def _uuids(claims: list[dict[str, Any]], name: str, field: str) -> set[str]:
    lists = [claim.get(name, {}).get(field) for claim in claims]
    return {_bare(uuid) for uuids in lists if isinstance(uuids, list) for uuid in uuids}


def _card_uuids(card: dict[str, Any]) -> set[str]:
    """The UUIDs that stand for a card: its own, and those of its MIG slices."""
    slices = card.get("mig_uuids")
    return {_bare(uuid) for uuid in (card.get("uuid"), *(slices if isinstance(slices, list) else ())) if uuid}


def _bare(uuid: Any) -> str:
    # CUDA does not say whether a UUID is a card's or a slice's, so the prefix of a recorded one means nothing.
    return str(uuid).removeprefix("MIG-").removeprefix("GPU-")


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def quantity(run: RunData, node: str, metric: str) -> tuple[Readings, str] | None:
    """A node's metric as people read it, with its unit. Running counters become rates; for energy, see energy.py."""
    readings = run.readings.get(node, {}).get(metric)
    if readings is None:
        return None
    group, _, field = metric.partition("/")
    if group in ("disk", "net"):
        return _rate(readings), "B/s" if "bytes" in field or "chars" in field else "/s"
    scale, unit = 1.0, ""
    if metric == "cpu/percent":
        scale, unit = 0.01, "cores"
    elif metric in ("cpu/node_percent", "memory/utilization"):
        unit = "%"
    elif group == "memory":
        scale, unit = MIB, "B"
    elif _GPU.match(metric) and field == "throttle":
        return Readings(readings.time, 100.0 * (readings.value != 0)), "%"
    elif _GPU.match(metric):
        scale, unit = _GPU_UNITS.get(field, (1, ""))
    return Readings(readings.time, readings.value if scale == 1 else readings.value * scale), unit


def _rate(counter: Readings) -> Readings:
    change, seconds = np.diff(counter.value), np.diff(counter.time)
    # A counter that falls has started again, and what it counted during a pause was not this job's.
    usable = (change >= 0) & (seconds > 0.01) & ~_are_pauses(seconds)
    rows = slice(None) if usable.all() else usable
    return Readings(counter.time[1:][rows], change[rows] / seconds[rows])


def peak(run: RunData, node: str, metric: str) -> float | None:
    """The highest reading of a node's metric, in the unit of `quantity`."""
    found = quantity(run, node, metric)
    return _finite(np.fmax.reduce(found[0].value)) if found and len(found[0].value) else None


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def cores_used(run: RunData, node: str) -> tuple[Readings, Readings] | None:
    """The cores that this job used on a node, and those that other processes used, at the same times."""
    readings, cores = run.readings.get(node, {}), number_at(run.nodes[node], "num_cores")
    whole, job = readings.get("cpu/node_percent"), readings.get("cpu/percent")
    if whole is None or job is None or cores is None:
        return None
    ours = np.interp(whole.time, job.time, job.value) / 100
    return Readings(whole.time, ours), Readings(whole.time, whole.value * cores / 100 - ours)


def memory_limit(run: RunData, node: str) -> float | None:
    """The container's or Slurm job's limit in bytes, where it is tighter than the machine's memory."""
    limit, total = number_at(run.nodes[node], "limits", "memory"), number_at(run.nodes[node], "memory", "total")
    return limit * MIB if limit and (total is None or limit < total) else None


def mode_periods(run: RunData, node: str) -> list[tuple[str, float, float]]:
    """(mode, start, end) for each stretch of samples with one execution mode."""
    readings = max(run.readings.get(node, {}).values(), key=lambda one: len(one.time), default=None)
    if readings is None or readings.mode is None:
        return []
    time, mode = readings.time, readings.mode
    starts = np.flatnonzero(np.append(True, (mode[1:] != mode[:-1]) | pauses(time)))
    ends = np.append(starts[1:], len(time)) - 1
    periods = zip(mode[starts].tolist(), time[starts].tolist(), time[ends].tolist(), strict=True)
    return [(readings.mode_names[place], start, end) for place, start, end in periods if readings.mode_names[place]]


def rows_between(time: Any, start: float, end: float) -> slice:
    """The samples from one moment to another, both included."""
    return slice(int(time.searchsorted(start)), int(time.searchsorted(end, side="right")))


def pauses(time: Any) -> Any:
    """For each pair of neighbouring samples, whether sampling had stopped between them."""
    return _are_pauses(np.diff(time))


def _are_pauses(gaps: Any) -> Any:
    if len(gaps) < 3 or not (gaps > _SHORTEST_PAUSE).any():
        return np.zeros(len(gaps), bool)
    return gaps > max(_SHORTEST_PAUSE, 10 * float(np.median(gaps)))
