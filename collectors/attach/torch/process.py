"""The places in torch that are wrapped for the whole process, and who is told of each."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ...frameworks.guard import guarded
from ...frameworks.own_collectors import OWN_COLLECTORS
from ...frameworks.torch.compiler import is_compiling, never_compile, unseen_by_compiler
from ...probes.stacks import loaders as worker_stacks
from ...recording.arguments import check_switch
from ..shared import ATTACH, GUARD, TRAINERS, wrap
from .loaders import Pass
from .losses import UNSEEN_STEP, Losses, mark_scaled, value_of
from .search import Search

_LOSS = "the loss"


def attach(_: ModuleType) -> None:
    """Until something trains, the wrappers only pass calls on."""
    TorchProcess().install()


class TorchProcess:
    """Each wrapper calls the original exactly once with its own arguments, and returns what that returns."""

    def __init__(self) -> None:
        self._guard = GUARD
        self._search = Search()
        self._trainers_losses: Losses | None = None
        self._module_call = torch.nn.Module.__call__
        self._watched_call = self._make_watched_call()
        self._scaler_classes: set[type] = set()
        self._inherited: list[Any] = []
        self._stepping: Any = None
        self._closure_has_run = False

    def install(self) -> None:
        """Wraps torch."""
        wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)
        wrap(torch.amp.GradScaler, "__init__", self._make_scaler)
        wrap(torch.utils.data.DataLoader, "__iter__", self._start_loader)
        wrap(_BaseDataLoaderIter, "__next__", self._next_batch)
        wrap(torch, "save", self._save)
        self._wrap_backward()
        register_optimizer_step_pre_hook(unseen_by_compiler(self._before_step))
        register_optimizer_step_post_hook(unseen_by_compiler(self._after_step, UNSEEN_STEP.note))
        OWN_COLLECTORS.listeners.append(self._stand_back)
        TRAINERS.listeners.append(self._stand_back)
        os.register_at_fork(after_in_child=self._after_fork)

    @guarded(ATTACH)
    def _stand_back(self) -> None:
        self._search.end()
        self._watch_calls(False)
        self._trainers_losses = Losses(_log_for_trainer, {}) if TRAINERS.adapter else None

    def _after_fork(self) -> None:
        """A child of a process that trains is its helper."""
        if self._search.training or TRAINERS.is_running:
            self._inherited += self._search.training, self._trainers_losses  # a child must free nothing of a GPU's
            self._search.training, self._search.is_over, self._trainers_losses = None, True, None

    @property
    def _losses(self) -> Losses | None:
        return self._search.training.losses if self._search.training else self._trainers_losses

    # Optimizers

    def _make_optimizer(self, init: Callable[..., None], optimizer: Any, *args: Any, **kwargs: Any) -> None:
        init(optimizer, *args, **kwargs)
        self._on_optimizer(optimizer)

    @guarded(ATTACH)
    def _on_optimizer(self, optimizer: Any) -> None:
        self._search.add_candidate(optimizer)
        if self._search.candidates:
            self._watch_calls(True)
            if check_switch("stacks", True):  # the first epoch's workers start before the training is found
                worker_stacks.listen(self)

    @guarded(ATTACH)
    def _before_step(self, optimizer: Any, *_: Any) -> None:
        self._stepping, self._closure_has_run = id(optimizer), False
        training = self._search.training
        if training is None or optimizer not in training.optimizers:
            self._search.on_step(optimizer)

    @guarded(_LOSS)
    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._stepping, self._closure_has_run = None, False
        if training := self._search.training:
            self._search.after_step(training)
            training.losses.on_update(optimizer)
        elif self._trainers_losses:
            self._trainers_losses.on_update()

    # Modules

    def _watch_calls(self, is_on: bool) -> None:
        """Not torch's hook for all modules, which `torch.compile` warns of and would trace."""
        if torch.nn.Module.__call__ in (self._module_call, self._watched_call):  # and not someone else's wrapper
            torch.nn.Module.__call__ = self._watched_call if is_on else self._module_call

    def _make_watched_call(self) -> Callable[..., Any]:
        call = self._module_call

        @functools.wraps(call)
        def watched(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return call(module, *args, **kwargs)
            self._watch_calls(False)  # so only the outermost module is seen, and the compiler never meets this
            try:
                if self._search.candidates:
                    GUARD.run(ATTACH, self._search.on_forward, module)
                return call(module, *args, **kwargs)
            finally:
                self._watch_calls(bool(self._search.candidates) and ATTACH not in GUARD.off)

        return watched

    # Losses

    def _wrap_backward(self) -> None:
        inner, listener = torch.autograd.backward, unseen_by_compiler(self._on_backward)

        @functools.wraps(inner)
        def backward(tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> Any:
            listener(tensors, grad_tensors)
            return inner(tensors, grad_tensors, *args, **kwargs)

        never_compile(backward)
        torch.autograd.backward = backward

    @guarded(_LOSS)
    def _on_backward(self, tensors: Any, gradients: Any) -> None:
        # Activation checkpointing runs further passes inside the script's, and LBFGS runs its closure many times.
        if torch._C._current_graph_task_id() != -1 or self._closure_has_run:
            return
        self._closure_has_run = self._stepping is not None
        if UNSEEN_STEP.was_taken and (losses := self._losses):
            losses.catch_up()
        if not TRAINERS.is_running:
            GUARD.run(ATTACH, self._search.on_backward, tensors)
        if losses := self._losses:
            loss = value_of(tensors, gradients, bool(self._scaler_classes))
            if training := self._search.training:
                training.on_backward(loss)
            elif loss is not None:
                losses.add(loss, 0)

    def _make_scaler(self, init: Callable[..., None], scaler: Any, *args: Any, **kwargs: Any) -> None:
        init(scaler, *args, **kwargs)
        if getattr(scaler, "_enabled", False) and type(scaler) not in self._scaler_classes:
            self._scaler_classes.add(type(scaler))  # FSDP's has methods of its own
            wrap(type(scaler), "scale", self._scale)
            wrap(type(scaler), "update", self._update_scale)

    def _scale(self, scale: Callable[..., Any], scaler: Any, *args: Any, **kwargs: Any) -> Any:
        scaled = scale(scaler, *args, **kwargs)
        if not is_compiling() and scaler._enabled:
            GUARD.run(_LOSS, mark_scaled, scaled, scaler._scale)
        return scaled

    def _update_scale(self, update: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not is_compiling() and (losses := self._losses):
            GUARD.run(_LOSS, losses.on_update, step=losses.step)  # what is left is the loss of a skipped update
        return update(*args, **kwargs)

    # Loaders and checkpoints

    def _start_loader(self, start: Callable[..., Any], loader: Any) -> Any:
        this = Pass(weakref.ref(loader))
        iterator = self._wait(this, start, loader)
        GUARD.run(ATTACH, self._note_pass, iterator, this)
        return iterator

    def _note_pass(self, iterator: Any, this: Pass) -> None:
        if isinstance(iterator, _BaseDataLoaderIter):
            self._search.passes[iterator] = this
            weakref.finalize(iterator, self._leave_pass, weakref.ref(this)).atexit = False

    def _leave_pass(self, reference: "weakref.ref[Pass]") -> None:
        if (this := reference()) and not this.is_over:
            this.is_over = True
            if training := self._search.training:
                training.loaders.end_pass(this)

    def _next_batch(self, fetch: Callable[..., Any], iterator: Any) -> Any:
        this = self._search.passes.get(iterator)
        if this is None or this.is_over:
            return fetch(iterator)
        batch = self._wait(this, fetch, iterator)
        this.batches += 1
        return batch

    def _wait(self, this: Pass, fetch: Callable[..., Any], source: Any) -> Any:
        training = self._search.training
        if training:
            training.loaders.before_wait(this)
        try:
            return fetch(source)
        except StopIteration:
            this.is_complete = this.is_over = True
            raise
        finally:
            if training:
                training.loaders.after_wait(this)

    def _save(self, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        training = self._search.training
        if training and threading.get_ident() == training.loop.thread:  # saving in the background pauses nothing
            with training.hook.phase("checkpoint"):
                return save(*args, **kwargs)
        return save(*args, **kwargs)


def _log_for_trainer(values: dict[str, Any], _: int | None) -> None:
    """A `loss` that the trainer logs itself wins over this one."""
    if TRAINERS.adapter and TRAINERS.adapter.session:
        name = TRAINERS.name_loss() if TRAINERS.name_loss else "loss"
        TRAINERS.adapter.session.log_automatic({name: values["loss"]})
