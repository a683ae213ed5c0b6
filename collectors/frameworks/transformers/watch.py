"""What no callback of Hugging Face's `Trainer` hears of: loading, each batch, validation, saving and exceptions."""

from collections.abc import Mapping
from types import FrameType
from typing import Any

import torch
from transformers import Trainer

from ..adapter import Adapter
from ..calls import Training
from ..detail import Detail
from ..guard import CHECKPOINTS, DATA_WAIT, STEPS, TRACEBACKS, Guard, guarded
from ..stack import callers, frames_of, self_of
from ..torch.health.layers import TorchModels
from ..torch.health.watch import HealthWatch
from ..torch.passes import PASSES, PassTimer
from ..torch.shapes import BatchReader

_BATCHES = "batches and the throughput"
_TOKENS = "the number of tokens"
_VALIDATION = "the time of validation"


def trainer_frame(*methods: str) -> FrameType | None:
    """The innermost call of a `Trainer`, or of these methods of it. A callback is not told its trainer."""
    # A subclass may replace a named method altogether, so its frame can belong to any module.
    frames = (frame for frame in callers() if frame.f_code.co_name in methods) if methods else frames_of("transformers")
    return next((frame for frame in frames if isinstance(self_of(frame), Trainer)), None)


class TrainerWatch:
    """Wraps a trainer's methods until the training ends. What this release lacks costs only its own part."""

    def __init__(self, adapter: Adapter, fit: Training, trainer: Any, health: HealthWatch | None) -> None:
        self._guard = guard = adapter.guard
        self._batches = BatchReader(fit.loop, guard, adapter.batch_size)
        self._health = health
        self._detail = Detail(fit.session, guard)
        if health:
            health.checks_by_hook = True
            self._detail.parts.append(health)
            self._detail.limits.append(health.steps_until_probe)
        self._fit, self._loop = fit, fit.loop
        wrap = fit.patches.wrap
        guard.run(TRACEBACKS, _watch_exceptions, fit, trainer)
        guard.run(_BATCHES, wrap, trainer, "training_step", _BATCHES, before=self._begin_batch)
        guard.run(DATA_WAIT, wrap, trainer, "get_batch_samples", STEPS, before=self._wait_for_data)
        fit.book_method(trainer, "evaluate", "validation", _VALIDATION)
        fit.book_method(trainer, "predict", "predict", _VALIDATION)
        fit.book_method(trainer, "_save_checkpoint", "checkpoint", CHECKPOINTS)
        guard.run(PASSES, self._watch_passes, fit, trainer)
        fit.patches.on_close(self._detail.stop)

    def _watch_passes(self, fit: Training, trainer: Any) -> None:
        timer = PassTimer(self._loop, self._guard, self._on_forward, distributed=fit.session.is_distributed)
        timer.batch_is_noted = True
        fit.patches.on_close(timer.remove)
        timer.watch([trainer.model_wrapped])
        self._detail.parts.append(timer)

    def _wait_for_data(self, *_: Any, **__: Any) -> None:
        loop = self._loop
        if loop.next_step >= loop.plan_at and not loop.in_step:
            self._detail.plan()
        loop.wait_for_data()

    def _begin_batch(self, model: Any, inputs: Any, *_: Any, **__: Any) -> None:
        self._loop.add_batch(samples := self._batches.read(inputs))
        if not self._loop.is_light:
            self._switch("compute")
            if self._health:
                self._health.on_batch(inputs)
        elif self._health and self._health.sentinel is not None:
            self._health.light_batch = inputs
        if (type(inputs) is dict or isinstance(inputs, Mapping)) and "input_ids" in inputs:
            self._count_tokens(inputs, samples)

    @guarded(_TOKENS)
    def _count_tokens(self, inputs: Any, samples: int) -> None:
        """Padding counts: telling it apart would read the tensor, and so wait for the GPU."""
        ids = inputs["input_ids"]
        if samples and isinstance(ids, torch.Tensor) and self._loop.next_step >= self._fit.first_steady_step:
            self._fit.session.workload.count_tokens(ids.numel(), samples)

    def _on_forward(self, *_: Any) -> None:
        self._switch("forward")

    @guarded(STEPS)
    def _switch(self, phase: str) -> None:
        self._loop.switch(phase)


def watch_health(fit: Training, guard: Guard, model: Any, wrapped: Any, optimizer: Any) -> HealthWatch:
    """Probes the model's layers. `wrapped` is the model in its wrappers, which tell how it is spread over ranks."""
    has_wrapper = isinstance(wrapped, torch.nn.Module)
    health = HealthWatch(fit.session, guard, TorchModels({0: wrapped if has_wrapper else model}), lambda: [optimizer])
    fit.patches.on_close(health.stop)
    health.start([model])
    return health


def _watch_exceptions(fit: Training, trainer: Any) -> None:
    """`train` itself is already running, so the methods that it spends its time in are wrapped."""
    if hasattr(trainer, "_run_epoch"):
        methods = [(trainer, "_run_epoch")]
    else:  # before Transformers 5.3
        methods = [(trainer, "training_step"), (trainer, "get_batch_samples"), (trainer, "_maybe_log_save_evaluate")]
        methods.append((trainer.callback_handler, "call_event"))
    for owner, name in methods:
        fit.patches.wrap(owner, name, TRACEBACKS, on_error=fit.stop)
