"""`TorchHook`: a run that watches a torch model and its optimizer."""

import enum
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
from .hooks.samples import SampleCounter
from .validation import record_validation_stats, validation_round

__all__ = ["TorchHook", "record_validation_stats", "validation_round"]


class _Pass(enum.Enum):
    NONE = enum.auto()
    UNDECIDED = enum.auto()  # it began in eval mode: validation, unless the loop turns training back on
    TRAINING = enum.auto()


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
        self._samples = SampleCounter(self._batch_size)
        self._sized = self._batch_size is not None
        self._pass = _Pass.NONE
        self._epoch_is_open = self._epoch_is_complete = False
        self._in_optimizer = self._saw_forward = self._item_has_size = self._placed = False
        super().__init__(output_dir, **run_options)
        self._attach(warmup_steps)

    def _attach(self, warmup_steps: int) -> None:
        steps, recorder = self._steps, self._session.recorder
        for other in self._session.holders:
            if isinstance(other, TorchHook) and other is not self and other._model is self._model:
                other._detach()  # left open by an earlier run of the same notebook cell
        if self._optimizer or not getattr(steps.counter, "_optimizer", None):
            steps.claim(self)
        recorder.summaries.averaging = True
        recorder.summaries.begin_training(warmup_steps)
        self._first_step = steps.next_step
        self._timer = ModuleTimer(
            self._model,
            steps,
            self._on_forward,
            after_backward="other",
            distributed=self._session.placement.world_size > 1,
            on_backward=self._samples.trained,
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
        steps.release()
        if self._epoch_is_open and (self._epoch_is_complete or ending is FINISHED):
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
        self._steps.leave_steps()
        self._pass = _Pass.UNDECIDED
        if self._model.training:
            self._begin_epoch()

    def _begin_epoch(self) -> None:
        summaries = self._session.recorder.summaries
        if self._epoch_is_open:
            summaries.end_epoch()
        summaries.begin_epoch()
        self._pass, self._epoch_is_open, self._epoch_is_complete = _Pass.TRAINING, True, False

    def _end_pass(self, complete: bool) -> None:
        if self._pass is _Pass.TRAINING:
            self._epoch_is_complete = complete
        if complete:  # with batches left over from accumulating, values logged now are about the last whole step
            self._steps.step = max(self._steps.next_step - 1, self._first_step)
        self._pass = _Pass.NONE
        self._steps.leave_steps()

    def _on_item(self, item: Any) -> None:
        self._timer.reset()
        if not self._saw_forward and self._pass is _Pass.TRAINING:  # the compiler hides the passes, so items count
            self._samples.trained()
        self._samples.pending = self._batch_size or batch_length(item) or 0
        self._item_has_size = bool(self._samples.pending)
        if self._pass is _Pass.TRAINING:
            self._begin_step("compute")
        else:
            self._steps.switch("other")

    def _on_forward(self, args: Any, kwargs: Any) -> None:
        steps, samples = self._steps, self._samples
        self._saw_forward = True
        first_of_pass = self._pass is _Pass.UNDECIDED
        if first_of_pass:
            self._begin_epoch()
        # An item of `iterate` has been measured already, if it could be. LBFGS passes one batch many times.
        measured = self._item_has_size and self._pass is _Pass.TRAINING and (samples.pending or samples.counted)
        if not measured and not (self._in_optimizer and samples.counted):
            samples.pending = self._batch_size or batch_length(args or kwargs) or 0
        counts = self._optimizer or first_of_pass or (self._pass is _Pass.NONE and not steps.named)
        if steps.counter is self and counts:
            self._begin_step("forward")
        else:
            steps.switch("forward")

    def _begin_step(self, phase: str) -> None:
        self._steps.begin_step(phase)
        if not self._sized and self._samples.pending:
            self._sized = True
            self._session.add_params({}, self._samples.pending)
        if not self._optimizer and self._steps.counter is self:
            self._finish_step()

    def _before_optimizer(self, *_: Any) -> None:
        self._in_optimizer = True
        self._timer.reset()
        if self._steps.counter is self:
            if self._pass is _Pass.UNDECIDED:
                self._begin_epoch()
            self._begin_step("optimizer")

    def _after_optimizer(self, optimizer: Any, *_: Any) -> None:
        self._in_optimizer = False
        if self._steps.counter is not self or not self._steps.in_step:  # a subclass's step that calls its parent's
            return
        self._steps.switch("other")
        if not self._saw_forward:
            self._samples.trained()
        self._finish_step()
        if (rate := optimizer.param_groups[0].get("lr")) is not None:
            self._session.recorder.values.log_automatic("learning_rate", rate)

    def _finish_step(self) -> None:
        self._steps.finish_step(self._samples.take())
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
