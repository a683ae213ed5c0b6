"""Decides when a training begins, which optimizers belong to it, and when another takes its place."""

import sys
import weakref
from typing import TYPE_CHECKING, Any

import torch

from ...frameworks.own_collectors import OWN_COLLECTORS
from ...frameworks.torch.optimizers import OptimizerHooks, innermost
from ..shared import GUARD, TRAINERS
from .loaders import Pass
from .models import Weights, find_models, weights_below, weights_of, wrapped_since

if TYPE_CHECKING:
    from .training import FoundTraining

_MOST_CHANGES = 50  # each searches all of Python's objects, and a script may make an optimizer in every step
_MOST_PASSES_BY_HAND = 64
_COMPARED_ELEMENTS = 1024


class Search:
    """An optimizer is a candidate from when it is made. It counts once its weights are used with gradients on."""

    def __init__(self) -> None:
        self.training: FoundTraining | None = None
        self.passes: weakref.WeakKeyDictionary[Any, Pass] = weakref.WeakKeyDictionary()  # by their iterators
        self.candidates: list[weakref.ref[Any]] = []
        self.is_over = False
        self._changes = self._passes_by_hand = 0
        self._sample: tuple[weakref.ref[Any], Any] | None = None
        self._had_optimizer = self._may_be_unwrapped = False

    @property
    def is_on(self) -> bool:
        """False in a loader's worker, inside a trainer's call, and in a script with its own collector."""
        is_taken = self.is_over or OWN_COLLECTORS.exist or TRAINERS.is_running
        return not is_taken and torch.utils.data.get_worker_info() is None

    def add_candidate(self, optimizer: Any) -> None:
        """The script has made an optimizer."""
        self._had_optimizer = True
        if self.is_on:
            self.candidates.append(weakref.ref(optimizer))

    def on_forward(self, module: Any) -> None:
        """An outermost module is about to run with gradients, while there are candidates."""
        # A script that has imported a collector may still make it, after a trial pass.
        if self.training or "collectors.run" not in sys.modules:
            weights = {id(weight) for one in self._alive() for weight in weights_of(one)}
            if any(id(weight) in weights for weight in module.parameters()):
                self._adopt(self._alive(), module)
                self._may_be_unwrapped = True

    def on_backward(self, loss: Any) -> None:
        """A backward pass begins. This finds a model whose forward pass could not be seen."""
        if self.candidates and (optimizers := self._alive()):
            self._adopt(optimizers)
        elif self.training and self._may_be_unwrapped:  # the first pass may have been a trial of the bare model
            self._may_be_unwrapped = False
            if (models := wrapped_since(self.training.models)) != self.training.models:
                self.training.change(models, self.training.optimizers)
        elif not self.training and not self._had_optimizer and self._passes_by_hand <= _MOST_PASSES_BY_HAND:
            self._look_for_updates_by_hand(loss)

    def on_step(self, optimizer: Any) -> None:
        """An optimizer is about to step that is not the training's, such as one that was unpickled or set aside."""
        if self.is_on and innermost(optimizer) is optimizer:
            is_new = optimizer in (candidates := self._alive())
            self._adopt(candidates if is_new else [optimizer], is_stepping=not is_new)

    def end(self, error: BaseException | None = None) -> None:
        """Ends the training, and forgets the candidates."""
        training, self.training, self.candidates = self.training, None, []
        if training:
            training.close(error)

    def _alive(self) -> list[Any]:
        """Of two optimizers for the same weights, the later."""
        self.candidates = [one for one in self.candidates if one() is not None]
        made = [innermost(one) for reference in self.candidates if (one := reference()) is not None]
        return _without_replaced([one for one in dict.fromkeys(made) if OptimizerHooks.can_hook(one)])

    def _adopt(self, optimizers: list[Any], called: Any = None, is_stepping: bool = False) -> None:
        self.candidates, training = [], self.training
        if not self.is_on or self._has_changed_too_often():
            return
        weights = [weight for optimizer in optimizers for weight in weights_of(optimizer)]
        if training and all(id(weight) in training.weights for weight in weights):
            # Two that take turns on the same weights both stay.
            kept = [*training.optimizers, *optimizers]
            training.change(training.models, kept if is_stepping and training.has_stepped else _without_replaced(kept))
        elif training and (is_stepping or any(id(weight) in training.weights for weight in weights)):
            kept = _without_replaced([*training.optimizers, *optimizers])
            training.change(find_models([weight for one in kept for weight in weights_of(one)], called), kept)
        else:
            self.end()
            self._begin(find_models(weights, called), optimizers)

    def _has_changed_too_often(self) -> bool:
        self._changes += 1
        if self._changes > _MOST_CHANGES:
            self.is_over = True
            GUARD.turn_off("further optimizers", f"the script has made more than {_MOST_CHANGES}")
        return self.is_over

    def _look_for_updates_by_hand(self, loss: Any) -> None:
        """Backward passes with no optimizer may only explain a model. It is a training if the weights change."""
        done, self._passes_by_hand = self._passes_by_hand, self._passes_by_hand + 1
        if done & (done - 1) or not self.is_on or not isinstance(loss, torch.Tensor):  # at 0, 1, 2, 4, ...
            return
        weights = weights_below(loss)
        if self._sample and (weight := self._sample[0]()) is not None and not _part(weight).equal(self._sample[1]):
            if not isinstance(model := find_models(weights)[0], Weights):
                self._begin([model], [], start_step=done)
                self.training.hook._training.count_pass()  # type: ignore[union-attr]
        elif weights:
            self._sample = weakref.ref(weights[0]), _part(weights[0]).clone()

    def _begin(self, models: list[Any], optimizers: list[Any], start_step: int = 0) -> None:
        from .training import FoundTraining  # only now, since most of Runfolio comes with it

        passes = [one for one in list(self.passes.values()) if one.batches and not one.is_over]
        self.training = FoundTraining(models, optimizers, passes[::-1], start_step)
        GUARD.report_to(self.training.hook._session.report)
        _end_with_worker_process(self)


def _part(weight: Any) -> Any:
    return weight.detach().reshape(-1)[:_COMPARED_ELEMENTS]


def _without_replaced(optimizers: list[Any]) -> list[Any]:
    kept: list[Any] = []
    taken: set[int] = set()
    for optimizer in reversed(optimizers):
        if not (weights := set(map(id, weights_of(optimizer)))) <= taken:
            kept.insert(0, optimizer)
            taken |= weights
    return kept


def _end_with_worker_process(search: Search) -> None:
    """`torch.multiprocessing.spawn` turns a rank's exception into `sys.exit(1)`, which would pass for the cause."""

    def end() -> None:
        error = sys.exception()
        search.end(error.__context__ or error if isinstance(error, SystemExit) and error.code else error)

    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, end, exitpriority=1)
