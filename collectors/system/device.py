"""NVIDIA GPUs through NVML. No library, no driver and no permission all mean that there is no GPU."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import psutil
import pynvml

from ..ranks import node_name
from ..trouble import warn_once
from .usage import ProcessTree

# Power cap, hardware slowdown, two thermal ones and the power brake. Idle and clock settings are not throttling.
_THROTTLING = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


def _ask(function: str, *arguments: Any) -> Any:
    """NVML's answer, or None: on MIG, WSL and old drivers any one field may fail."""
    try:
        return getattr(pynvml, function)(*arguments)
    except pynvml.NVMLError_GpuIsLost:
        warn_once("gpu lost", "a GPU has stopped answering; its readings are left out from here on")
    except (pynvml.NVMLError, UnicodeDecodeError, AttributeError):
        pass
    return None


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value != {}}


def _memory(handle: Any) -> Any:
    # Version 1 counts what the driver reserves as used.
    return _ask("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2) or _ask("nvmlDeviceGetMemoryInfo", handle)


def _parts(answer: Any, *names: str) -> dict[str, int]:
    return {} if answer is None else {name: getattr(answer, name) for name in names}


def _first(*readings: Callable[[], Any]) -> Any:
    return next((value for reading in readings if (value := reading()) is not None), None)


class DeviceSpecs:
    """Facts about this machine's GPUs, in NVML's order."""

    def __init__(self) -> None:
        try:
            pynvml.nvmlInit()
            self._initialised = True
        except (pynvml.NVMLError, OSError):
            self._initialised = False
        self.device_count: int = (_ask("nvmlDeviceGetCount") or 0) if self._initialised else 0
        self._handles = [_ask("nvmlDeviceGetHandleByIndex", index) for index in range(self.device_count)]

    def get_device_info(self, index: int) -> dict[str, Any]:
        if not 0 <= index < self.device_count:
            raise IndexError(f"there is no GPU {index}: this machine has {self.device_count}")
        handle = self._handles[index]
        if handle is None:
            return {}
        return _present(
            {
                "uuid": _ask("nvmlDeviceGetUUID", handle),
                "name": _ask("nvmlDeviceGetName", handle),
                "memory": _parts(_memory(handle), "total"),
                "power_limit": _ask("nvmlDeviceGetEnforcedPowerLimit", handle),
            }
        )


class DeviceProbe(DeviceSpecs):
    def __init__(self) -> None:
        super().__init__()
        self._tree = ProcessTree()

    def info(self) -> dict[str, Any]:
        cards = [self.get_device_info(index) for index in range(self.device_count)]
        visible = visible_cards([card.get("uuid", "") for card in cards], os.environ.get("CUDA_VISIBLE_DEVICES"))
        info: dict[str, Any] = {"gpu_count": self.device_count, "node_name": node_name()}
        if cards:
            info |= _present({"driver": _ask("nvmlSystemGetDriverVersion")})
        for index, card in enumerate(cards):
            info[f"gpu_{index}"] = card | ({} if visible is None else {"visible": index in visible})
        return info

    def sample(self) -> dict[str, Any]:
        readings = {f"gpu_{index}": self._read(handle) for index, handle in enumerate(self._handles) if handle}
        return _present(readings)

    def close(self) -> None:
        if self._initialised:
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()

    def _read(self, handle: Any) -> dict[str, Any]:
        reasons = _first(
            lambda: _ask("nvmlDeviceGetCurrentClocksEventReasons", handle),
            lambda: _ask("nvmlDeviceGetCurrentClocksThrottleReasons", handle),
        )
        clocks = {"sm": pynvml.NVML_CLOCK_SM, "memory": pynvml.NVML_CLOCK_MEM}
        return _present(
            {
                "utilization": _parts(_ask("nvmlDeviceGetUtilizationRates", handle), "gpu", "memory"),
                "power": _ask("nvmlDeviceGetPowerUsage", handle),
                "memory": _parts(_memory(handle), "free", "used"),
                "temperature": _ask("nvmlDeviceGetTemperature", handle, pynvml.NVML_TEMPERATURE_GPU),
                "clocks": _present({name: _ask("nvmlDeviceGetClockInfo", handle, n) for name, n in clocks.items()}),
                "throttle": None if reasons is None else reasons & _THROTTLING,
                "energy": _ask("nvmlDeviceGetTotalEnergyConsumption", handle),
                "in_job": self._in_job(handle),
            }
        )

    def _in_job(self, handle: Any) -> bool | None:
        """None when the card's process list does not tell: it is empty, or its pids are another container's."""
        pids = {process.pid for process in _ask("nvmlDeviceGetComputeRunningProcesses", handle) or ()}
        if pids and pids & self._tree.pids:
            return True
        return False if pids and all(map(psutil.pid_exists, pids)) else None


def visible_uuids() -> list[str]:
    """The cards that this process was given by name or number. Under Slurm each rank may get other ones."""
    with contextlib.closing(DeviceProbe()) as probe:
        cards = [card for card in probe.info().values() if isinstance(card, dict)]
    return [card["uuid"] for card in cards if card.get("visible") and "uuid" in card]


def visible_cards(uuids: list[str], setting: str | None) -> set[int] | None:
    """NVML's indices of the cards that CUDA_VISIBLE_DEVICES names. None where it does not tell."""
    if setting is None or "MIG-" in setting:
        return None
    visible = set()
    for entry in (part.strip() for part in setting.split(",")):
        if entry.isdecimal():  # CUDA's order equals NVML's among cards of one kind
            matches = [int(entry)] if int(entry) < len(uuids) else []
        else:
            matches = [index for index, uuid in enumerate(uuids) if entry and uuid.startswith(entry)]
        if len(matches) != 1:
            break  # as CUDA does at the first entry that names no card
        visible.add(matches[0])
    return visible
