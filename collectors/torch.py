"""`TorchHook`: a run that watches a torch model and its optimizer."""

from collections.abc import Iterable, Iterator
from typing import Any

from .ending import FINISHED, Ending
from .recording.destination import OutputDir
from .run import Item, Run
from .trouble import check_count, needs_extra

with needs_extra("torch"):
    import torch

from .hooks.cuda import time_on_device
from .hooks.module import ModuleTimer, batch_length, describe_model, unseen_by_compiler
from .validation import record_validation_stats, validation_round

__all__ = ["TorchHook", "record_validation_stats", "validation_round"]


class TorchHook(Run):
    """A `Run` that counts optimizer steps, splits them into phases, and finds the batch size and learning rate.

    Pass the outermost wrapper of the model: the result of `torch.compile` or `DistributedDataParallel`.
    """

    def __init__(
        self,
        output_dir: OutputDir,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer | None = None,
        *,
        batch_size: int | None = None,
        warmup_steps: int = 1,
        **run_options: Any,
    ) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        optimizer = _innermost(optimizer)
        warmup_steps = check_count("warmup_steps", warmup_steps)
        self._batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self._model = model
        self._optimizer = optimizer
        self._handles: list[Any] = []
        self._samples = 0
        self._sized = self._batch_size is not None
        self._in_pass = self._in_optimizer = self._item_unsized = self._placed = False
        self._epoch_open = self._epoch_complete = False
        unseen_by_compiler(print)  # its first use imports the compiler, which is no part of the run's time
        super().__init__(output_dir, **run_options)
        self._attach(warmup_steps)

    def _attach(self, warmup_steps: int) -> None:
        steps, recorder = self._steps, self._session.recorder
        for other in self._session.holders:
            if isinstance(other, TorchHook) and other is not self and other._model is self._model:
                other._detach()  # left open by an earlier run of the same notebook cell
        if self._optimizer or not getattr(steps.counter, "_optimizer", None):
            steps.counter = self
        steps.counting = recorder.summaries.averaging = True
        recorder.summaries.begin_training(warmup_steps)
        self._first_step = steps.next_step
        self._timer = ModuleTimer(
            self._model,
            steps,
            self._on_forward,
            after_backward="other",
            distributed=self._session.placement.world_size > 1,
        )
        if self._optimizer:
            self._handles = [
                self._optimizer.register_step_pre_hook(unseen_by_compiler(self._before_optimizer)),
                self._optimizer.register_step_post_hook(unseen_by_compiler(self._after_optimizer)),
            ]
        self._session.describe("model", describe_model(self._model, self._optimizer))

    def _detach(self) -> None:
        self._timer.remove()
        for handle in self._handles:
            handle.remove()

    def _finish_records(self, ending: Ending) -> None:
        self._detach()
        steps, summaries = self._steps, self._session.recorder.summaries
        if steps.counter is not self:
            return
        steps.counter, steps.in_step = None, False
        steps.leave_steps()
        if self._epoch_open and (self._epoch_complete or ending is FINISHED):
            summaries.end_epoch()
        if ending is FINISHED and steps.next_step > self._first_step:
            summaries.end_training()

    def _one_pass(self, iterable: Iterable[Item]) -> Iterator[Item]:
        if torch.is_grad_enabled() or self._steps.named:
            yield from super()._one_pass(iterable)
            return
        with self.phase("validation"):  # no gradients, so this cannot be a training pass
            yield from iterable

    def _begin_pass(self) -> None:
        summaries = self._session.recorder.summaries
        self._steps.leave_steps()
        if self._epoch_open:
            summaries.end_epoch()
        summaries.begin_epoch()
        self._in_pass = self._epoch_open = True
        self._epoch_complete = False

    def _end_pass(self, complete: bool) -> None:
        self._in_pass, self._epoch_complete = False, complete
        self._steps.leave_steps()

    def _on_item(self, item: Any) -> None:
        self._timer.reset()
        self._steps.begin_step("compute")
        self._item_unsized = not self._count_samples(item)
        if self._steps.counter is self and not self._optimizer:
            self._finish_step()

    def _on_forward(self, args: Any, kwargs: Any) -> None:
        steps = self._steps
        if steps.counter is not self or (not self._optimizer and (self._in_pass or steps.named)):
            steps.switch("forward")
            return
        new_step = not steps.in_step
        steps.begin_step("forward")
        # One batch may pass through the model many times, as in LBFGS; an item of `iterate` is counted once.
        if self._item_unsized or (not self._in_pass and not (self._in_optimizer and self._samples)):
            self._item_unsized = False
            self._count_samples((args, kwargs))
        if new_step and not self._optimizer:
            self._finish_step()

    def _before_optimizer(self, *_: Any) -> None:
        self._in_optimizer = True
        self._timer.reset()
        if self._steps.counter is self:
            self._steps.begin_step("optimizer")

    def _after_optimizer(self, optimizer: Any, *_: Any) -> None:
        self._in_optimizer = False
        if self._steps.counter is not self or not self._steps.in_step:  # a subclass's step that calls its parent's
            return
        self._steps.switch("other")
        self._finish_step()
        if (rate := optimizer.param_groups[0].get("lr")) is not None:
            self._session.recorder.values.log_automatic("learning_rate", rate)

    def _count_samples(self, batch: Any) -> bool:
        length = self._batch_size or batch_length(batch)
        if length:
            self._samples += length
            if not self._sized:
                self._sized = True
                self._session.add_params({}, length)
        return bool(length)

    def _finish_step(self) -> None:
        self._steps.finish_step(self._samples)
        self._samples = 0
        if not self._placed:  # only now: the model may have moved to its GPU after it was hooked
            self._placed = True
            time_on_device(self._session, self._model)


def _innermost(optimizer: Any) -> Any:
    """The real optimizer inside wrappers such as Accelerate's and Lightning's, which never call step hooks."""
    for _ in range(4):
        inner = getattr(optimizer, "optimizer", None)
        if isinstance(inner, torch.optim.Optimizer):
            optimizer = inner
    if optimizer is not None and not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer must be a torch.optim.Optimizer, not {type(optimizer).__name__}")
    return optimizer
