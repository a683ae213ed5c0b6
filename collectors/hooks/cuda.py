"""CUDA events for the step clock. Host clocks would time only the launch of GPU work."""

from collections.abc import Callable
from typing import Any

import torch

from ..session import Session
from ..trouble import warn_once


def time_on_device(session: Session, model: Any) -> bool:
    """Switches the session to CUDA events if the model is on a GPU, and notes which GPUs it uses."""
    devices = list(dict.fromkeys(weight.device for weight in model.parameters() if weight.is_cuda))
    if devices:
        session.recorder.steps.record_event = event_recorder(devices[0])
        uuids = [getattr(torch.cuda.get_device_properties(device), "uuid", None) for device in devices]
        session.describe("gpus", {"used": [f"GPU-{uuid}" for uuid in uuids if uuid]})
    return bool(devices)


def event_recorder(device: Any) -> Callable[[], Any]:
    cuda = torch.cuda

    def record() -> Any:
        try:
            if cuda.is_current_stream_capturing():  # the event would become part of the user's CUDA graph
                return None
            event = cuda.Event(enable_timing=True)
            event.record(cuda.current_stream(device))
            return event
        except Exception as error:
            warn_once("device events", f"CUDA events failed ({error}), so phases are timed on the host")
            return None

    return record
