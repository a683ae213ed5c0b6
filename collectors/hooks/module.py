"""Times forward and backward passes of a torch module without changing them."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..recording.step_clock import StepClock

_MAX_OUTPUTS = 4  # any of them may be the one that the loss uses
_queue_callback = torch.autograd.Variable._execution_engine.queue_callback
_is_compiling = torch.compiler.is_dynamo_compiling


def unseen_by_compiler(function: Callable[..., None]) -> Callable[..., None]:
    """A hook that adds nothing to a graph that torch.compile traces, and is itself never compiled."""

    def hook(*arguments: Any) -> None:
        if not _is_compiling():
            function(*arguments)

    try:  # marking the code costs nothing per call, unlike the public way
        frames = torch._C._dynamo.eval_frame
        frames.set_code_exec_strategy(hook.__code__, frames._FrameExecStrategy(*[frames._FrameAction.SKIP] * 2))
    except AttributeError:
        function = torch.compiler.disable(function)
    return hook


class ModuleTimer:
    """Calls `on_forward(args, kwargs)` before each pass with gradients, and marks where its backward pass lies."""

    def __init__(
        self,
        module: Any,
        steps: StepClock,
        on_forward: Callable[[Any, Any], None],
        *,
        after_backward: str,
        distributed: bool,
        on_backward: Callable[[], None] | None = None,
    ) -> None:
        self._steps = steps
        self._on_forward = on_forward
        self._after_backward = after_backward
        self._distributed = distributed
        self._on_backward = on_backward
        self._in_backward = self._evaluating = self._saw_train_mode = self._trains_in_eval_mode = False
        self._handles: list[Any] = []
        if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
            self._handles = [
                module.register_forward_pre_hook(unseen_by_compiler(self._before), with_kwargs=True, prepend=True),
                module.register_forward_hook(unseen_by_compiler(self._after)),
            ]
        for handle in self._handles:
            for hooks in (handle.hooks_dict_ref, *handle.extra_dict_ref):
                _LeftOutOfCopies.of(hooks()).ids.add(handle.id)

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
            for hooks in (handle.hooks_dict_ref, *handle.extra_dict_ref):
                _LeftOutOfCopies.forget(hooks(), handle.id)
        self._handles = []

    def _before(self, module: Any, args: Any, kwargs: Any) -> None:
        steps = self._steps
        if self._evaluating:  # the last pass raised
            self._after(module, args, None)
        with_gradients = torch.is_grad_enabled()
        if module.training:
            self._saw_train_mode = True
        elif not steps.named and (not with_gradients or (self._saw_train_mode and not self._trains_in_eval_mode)):
            self._evaluating = True
            steps.enter("validation")
        # Activation checkpointing runs forward passes inside the backward one.
        if with_gradients and not steps.paused and not self._in_backward:
            self._on_forward(args, kwargs)

    def _after(self, module: Any, args: Any, output: Any) -> None:
        if self._evaluating:
            self._evaluating = False
            self._steps.exit("validation", lingers=True)
            if not self._steps.named:
                self._watch(output, _MAX_OUTPUTS, self._backward_in_eval_mode)
        elif (
            not self._in_backward
            and not self._watch(output, _MAX_OUTPUTS, self._backward_begins)
            and torch.is_grad_enabled()
        ):
            self._steps.switch("compute")

    def _backward_in_eval_mode(self, gradients: Any) -> None:
        self._trains_in_eval_mode = True  # as with frozen BatchNorm, so such passes are no validation after all
        self._backward_begins(gradients)

    def _watch(self, output: Any, budget: int, hook: Callable[[Any], None]) -> int:
        """Hooks the autograd nodes of the first outputs. Module backward hooks would break in-place operations."""
        if isinstance(output, torch.Tensor):
            base = output._base  # an in-place change of a view drops the view's own node
            node = (base.grad_fn if base is not None else None) or output.grad_fn
            if node is not None:
                node.register_prehook(hook)
            return node is not None
        found = 0
        for item in _items(output)[: 2 * _MAX_OUTPUTS]:
            if found < budget:
                found += self._watch(item, budget - found, hook)
        return found

    def _backward_begins(self, _: Any) -> None:
        if not self._in_backward and self._handles and not _is_compiling():
            self._in_backward = True
            if self._on_backward:
                self._on_backward()
            self._steps.switch("backward")
            _queue_callback(self._gradients_done if self._distributed else self._backward_ends)

    def _gradients_done(self) -> None:
        # DDP's callback, which waits for the all-reduce, was queued after this one and so runs between our two.
        self._steps.switch("communication")
        _queue_callback(self._backward_ends)

    def _backward_ends(self) -> None:
        self._in_backward = False
        self._steps.switch(self._after_backward)

    def reset(self) -> None:
        """A backward pass that raised never reported its end."""
        self._in_backward = False


class _LeftOutOfCopies:
    """Stands in for `__reduce_ex__` of a module's hook table, so that deepcopy and torch.save skip our hooks."""

    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks
        self.ids: set[int] = set()

    def __call__(self, protocol: int) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter([item for item in self._hooks.items() if item[0] not in self.ids])

    @classmethod
    def of(cls, hooks: Any) -> "_LeftOutOfCopies":
        return getattr(hooks, "__dict__", {}).setdefault("__reduce_ex__", cls(hooks))

    @classmethod
    def forget(cls, hooks: Any, hook_id: int) -> None:
        ids = cls.of(hooks).ids
        ids.discard(hook_id)
        if not ids:
            getattr(hooks, "__dict__", {}).pop("__reduce_ex__", None)


def _items(value: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return list(value.values())
    return list(vars(value).values()) if hasattr(value, "__dataclass_fields__") and hasattr(value, "__dict__") else ()


def batch_length(batch: Any, depth: int = 0) -> int | None:
    """The first dimension of the first array in a batch."""
    first = batch[0] if type(batch) in (tuple, list) and batch else batch
    if type(first) is torch.Tensor and first.ndim:  # the usual case, kept short because it runs every step
        return first.size(0)
    if type(batch) not in (tuple, list):
        with contextlib.suppress(Exception):
            return int(batch.shape[0])
    if depth < 4:
        for item in _items(batch)[:8]:
            if length := batch_length(item, depth + 1):
                return length
    return None


def describe_model(model: Any, optimizer: Any) -> dict[str, Any]:
    facts: dict[str, Any] = {"class": type(model).__name__}
    if not any(map(torch.nn.parameter.is_lazy, model.parameters())):
        facts["parameters"] = sum(weight.numel() for weight in model.parameters())
    return facts | ({"optimizer": type(optimizer).__name__} if optimizer else {})
