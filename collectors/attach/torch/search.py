"""Decides when a training begins, which optimizers belong to it, and when another takes its place."""

import sys
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from ...frameworks.own_collectors import OWN_COLLECTORS
from ...frameworks.torch.optimizers import OptimizerHooks, innermost
from ..shared import GUARD, TRAINERS
from .loaders import Pass
from .losses import LATEST_TURN
from .models import Weights, find_models, weights_below, weights_of, with_further, wrapped_since

if TYPE_CHECKING:
    from .training import FoundTraining

_MOST_CHANGES = 50  # each searches all of Python's objects, and a script may make an optimizer in every step
_FEW_STEPS = 10  # a further optimizer for the same model is no such change, if the last one took more steps
_MOST_PASSES_BY_HAND = 64
_COMPARED_ELEMENTS = 1024


class Search:
    """An optimizer is a candidate from when it is made. It counts once its weights are used with gradients on."""

    def __init__(self) -> None:
        self.training: FoundTraining | None = None
        self.passes: weakref.WeakKeyDictionary[Any, Pass] = weakref.WeakKeyDictionary()  # by their iterators
        self.candidates: list[weakref.ref[Any]] = []
        self.is_over = False
        self._adopted: weakref.WeakSet[Any] = weakref.WeakSet()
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
        """An outermost module is about to run, while there are candidates."""
        training = self.training
        if training is None and "collectors.run" in sys.modules:  # the script may still make a collector, after a trial
            return
        # A GAN's generator may run without gradients for its critic's update.
        counts = torch.is_grad_enabled() or (training is not None and not training.has_stepped)
        if counts and (optimizers := self._candidates_for(module.parameters())):
            known = training.weights if training and training.has_stepped else None
            self._adopt(optimizers, module)
            self._may_be_unwrapped = self.training is not None and self.training.weights != known

    def on_backward(self, loss: Any) -> None:
        """A backward pass begins. This finds a model whose forward pass could not be seen."""
        if self.candidates and (optimizers := self._candidates_for(weights_below(loss))):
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
            is_early = self.training is not None and self.training.loop.steps_done <= LATEST_TURN
            takes_turns = optimizer in self._adopted or (is_early and optimizer not in self._alive())
            self._adopt([optimizer], takes_turns=takes_turns)

    def after_step(self, training: "FoundTraining") -> None:
        """The training has made an update. Candidates that it did not use are set aside, and count if they step."""
        training.has_stepped = True
        if self.candidates and self._alive():
            training.early_losses.hold()
        self.candidates.clear()

    def end(self, error: BaseException | None = None) -> None:
        """Ends the training, and forgets the candidates."""
        training, self.training, self.candidates = self.training, None, []
        if training:
            training.close(error)

    def _alive(self) -> list[Any]:
        self.candidates = [one for one in self.candidates if one() is not None]
        made = [innermost(one) for reference in self.candidates if (one := reference()) is not None]
        return [one for one in dict.fromkeys(made) if OptimizerHooks.can_hook(one)]

    def _candidates_for(self, weights: Iterable[Any]) -> list[Any]:
        used = set(map(id, weights))
        return [one for one in self._alive() if not used.isdisjoint(map(id, weights_of(one)))]

    def _adopt(self, optimizers: list[Any], called: Any = None, takes_turns: bool = False) -> None:
        """The optimizers join the training, or else begin the next."""
        if not self.is_on or self._has_changed_too_often(optimizers):
            self.candidates.clear()
            return
        self.candidates = [weakref.ref(one) for one in self._alive() if one not in optimizers]
        training, optimizers = self.training, _without_replaced(optimizers)
        self._adopted.update(optimizers)
        weights = [weight for optimizer in optimizers for weight in weights_of(optimizer)]
        are_known = [id(weight) in training.weights for weight in weights] if training else []
        if training and (takes_turns or any(are_known) or not training.has_stepped):
            kept = [*training.optimizers, *optimizers]
            kept = kept if takes_turns and training.has_stepped else _without_replaced(kept)
            further = [weight for weight in weights if id(weight) not in training.weights]
            training.change(with_further(training.models, further, called), kept)
            return
        pending = training.losses.take_pending() if training else None
        if training:
            self.training = None
            training.close()
        start_step = _updates_so_far(optimizers) if self._changes == 1 else 0  # of an earlier process
        found = self._begin(find_models(weights, called), optimizers, start_step)
        if pending is not None and called is None:  # the backward pass came before we knew whose it was
            found.losses.add(pending, found.loop.next_step)

    def _has_changed_too_often(self, optimizers: list[Any]) -> bool:
        training = self.training
        weights = {id(weight) for optimizer in optimizers for weight in weights_of(optimizer)}
        going_on = training if training and weights <= training.weights else None
        if not going_on or going_on.loop.steps_done - going_on.changed_at <= _FEW_STEPS:
            self._changes += 1
        if self._changes > _MOST_CHANGES:
            self.is_over = True
            GUARD.turn_off("further optimizers", f"the script has made more than {_MOST_CHANGES}")
            if going_on:
                going_on.change(going_on.models, [])
            else:  # the losses that follow are another model's
                self.end()
        return self.is_over

    def _look_for_updates_by_hand(self, loss: Any) -> None:
        """Backward passes with no optimizer may only explain a model. It is a training if the weights change."""
        done, self._passes_by_hand = self._passes_by_hand, self._passes_by_hand + 1
        if done & (done - 1) or not self.is_on:  # at 0, 1, 2, 4, ...
            return
        weights = [weight for weight in weights_below(loss) if isinstance(weight, torch.nn.Parameter)]
        if self._sample and (weight := self._sample[0]()) is not None and not _part(weight).equal(self._sample[1]):
            if not isinstance(model := find_models(weights)[0], Weights):
                self._begin([model], [], start_step=done).steps.count_pass()
        elif weights:
            self._sample = weakref.ref(weights[0]), _part(weights[0]).clone()

    def _begin(self, models: list[Any], optimizers: list[Any], start_step: int = 0) -> "FoundTraining":
        from .training import FoundTraining  # only now, since most of Runfolio comes with it

        passes = [one for one in list(self.passes.values()) if one.batches and not one.is_over]
        self.training = FoundTraining(models, optimizers, passes[::-1], start_step)
        GUARD.report_to(self.training.hook._session.report)
        _end_with_worker_process(self)
        return self.training


def _part(weight: Any) -> Any:
    return weight.detach().reshape(-1)[:_COMPARED_ELEMENTS]


def _updates_so_far(optimizers: list[Any]) -> int:
    """Most optimizers count them in their state, which a script that resumes has loaded from its checkpoint."""
    states = [state for optimizer in optimizers for state in optimizer.state.values() if isinstance(state, dict)]
    counts = [state["step"] for state in states if "step" in state]
    return max((int(count) for count in counts if _is_number(count)), default=0)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, torch.Tensor) and value.numel() == 1)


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
