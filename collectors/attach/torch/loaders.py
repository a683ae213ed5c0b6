"""Tells the loop of the wait for data, of epochs and of validation passes, from how DataLoaders are used.

Batches do not make steps here, as they do under `iterate`: a script may fetch ahead, or from two loaders at once.
"""

import threading
import weakref
from dataclasses import dataclass
from typing import Any

import torch

from ...frameworks.guard import DATA_WAIT, Guard, guarded
from ...frameworks.torch.hooks import ModuleHooks
from ...recording.loop import Loop


@dataclass(eq=False)
class Pass:
    """One loop over a loader."""

    loader: "weakref.ref[Any]"
    batches: int = 0
    is_complete: bool = False
    is_over: bool = False  # also where the script has left the loop


class LoaderWatch:
    """Epochs follow one loader at a time. A pass without gradients, or in eval mode, is a validation."""

    def __init__(self, loop: Loop, guard: Guard, models: list[Any], under_way: list[Pass]) -> None:
        self.models = models
        self._loop = loop
        self._guard = guard
        self._trained_on = weakref.WeakSet(filter(_is_given, (one.loader() for one in under_way)))
        self._latest: Pass | None = None  # that gave a batch with gradients on
        self._leading: Pass | None = None
        self._validation: Pass | None = None
        self._hooks = ModuleHooks()
        self._epoch_began_at: int | None = None
        self._phase: str | None = None  # that a wait interrupts
        for one in under_way:
            self._follow(one)

    @guarded(DATA_WAIT)
    def before_wait(self, this: Pass) -> None:
        """The script asks for a batch, or starts the loader."""
        loop = self._loop
        if threading.get_ident() != loop.thread:
            return
        has_gradients = torch.is_grad_enabled()
        if has_gradients and (this.loader() in self._trained_on or any(model.training for model in self.models)):
            if self._validation:
                self.end_validation()
            if this is not self._leading and not this.batches:
                self._follow(this)
            self._phase = loop.phase
            loop.wait_for_data()
        elif not self._validation:
            self._begin_validation(this)
        if has_gradients:
            self._latest = this

    @guarded(DATA_WAIT)
    def after_wait(self, this: Pass) -> None:
        """The loader has answered."""
        loop = self._loop
        if threading.get_ident() != loop.thread:
            return
        phase, self._phase = self._phase, None
        if phase is None:
            loop.note_progress()
        else:
            loop.switch(phase if loop.in_step or loop.is_light else "other")
        if this.is_over:
            self.end_pass(this)

    @guarded(DATA_WAIT)
    def end_pass(self, this: Pass) -> None:
        """The batches have run out, or the script has let go of them."""
        if threading.get_ident() != self._loop.thread:
            return
        if this is self._validation:
            self.end_validation()
        elif this is self._leading and _is_an_epoch(this):
            self._loop.end_batches(this.is_complete)

    def on_backward(self) -> None:
        """The latest batch is being trained on, whatever mode the model is in."""
        if self._validation:
            self.end_validation()
        latest, self._latest = self._latest, None
        if latest and latest is not self._leading and (loader := latest.loader()) is not None:
            self._trained_on.add(loader)

    def end_validation(self) -> None:
        """Closes the phase, if it is open."""
        self._hooks.remove()
        if self._validation:
            self._validation = None
            self._loop.exit_phase("validation", may_resume=True)

    def _follow(self, this: Pass) -> None:
        loop, leading = self._loop, self._leading
        if leading and not leading.is_over and leading.loader() is not this.loader():
            return
        self._leading = this
        if leading is None or (_is_an_epoch(leading) and loop.next_step != self._epoch_began_at):
            self._epoch_began_at = loop.next_step
            loop.leave_steps()
            loop.begin_epoch()

    def _begin_validation(self, this: Pass) -> None:
        self._hooks.remove()
        self._validation = this
        self._loop.enter_phase("validation")
        for model in self.models:
            if not isinstance(model, torch.jit.ScriptModule):
                self._hooks.before(model, self._on_forward, first=True)

    @guarded(DATA_WAIT)
    def _on_forward(self, *_: Any) -> None:
        # Not `end_validation`: torch is going through the hooks, and would call one that is gone with other arguments.
        if self._validation and torch.is_grad_enabled():
            self._validation = None
            self._loop.exit_phase("validation", may_resume=True)


def _is_an_epoch(this: Pass) -> bool:
    """`next(iter(loader))` is none."""
    return this.is_complete or this.batches > 1


def _is_given(loader: Any) -> bool:
    return loader is not None
