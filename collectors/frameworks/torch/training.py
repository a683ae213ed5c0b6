"""Translates what `TorchHook` sees (items, forward and backward passes, optimizer steps) into the loop's events."""

import enum
from dataclasses import dataclass
from typing import Any

from ...recording.session import Session
from ..guard import STEPS, Guard, guarded
from .batches import is_one_observation
from .cuda import is_capturing
from .health.layers import TorchModels
from .health.watch import HealthWatch
from .light import LightSteps
from .models import describe_models, time_on_device
from .optimizers import OptimizerHooks
from .passes import PassTimer
from .rates import LearningRates
from .samples import SampleCounter
from .shapes import SHAPES, note_shapes

# So many batches with no update are no accumulation: before the first update, and as a multiple of the usual after it.
MOST_BEFORE_UPDATE = 1024
_MOST_TIMES_THE_USUAL = 64
_UPDATES = "updates, so each batch counts as a step"
_UNSEEN = "the optimizer that the hook was given is not seen to step"


class _Pass(enum.Enum):
    """What the present pass of `iterate` is."""

    NONE = enum.auto()
    UNDECIDED = enum.auto()  # it began in eval mode: validation, unless the loop turns training back on
    TRAINING = enum.auto()


@dataclass(eq=False)
class Hooked:
    """What one `TorchHook` was given, by the user's names or else by position."""

    models: dict[str | int, Any]
    optimizers: dict[str | int, Any]
    in_with_block: bool = False

    def trained_models(self) -> list[Any]:
        """Those that an optimizer updates, unlike a teacher or a running average. If that cannot be told, all."""
        groups = (group for optimizer in self.optimizers.values() for group in optimizer.param_groups)
        held = {id(weight) for group in groups for weight in group["params"] if weight.requires_grad}
        models = list(self.models.values())
        return [model for model in models if any(id(weight) in held for weight in model.parameters())] or models


class TorchTraining:
    """A hand-written loop over the models and optimizers of one or more hooks.

    With one optimizer each update is a step. With several, a step is an item of `iterate` in which any of them stepped;
    without `iterate` it ends when all have stepped, or when one steps again.
    """

    def __init__(self, session: Session, guard: Guard, batch_size: int | None, health: bool) -> None:
        self.guard = self._guard = guard
        self.members: list[Hooked] = []
        self.has_stepped = False
        self.doubts_long_steps = True  # False for a caller that sees all optimizers and all backward passes
        self._session = session
        self._loop = loop = session.loop
        self._samples = SampleCounter(loop, batch_size)
        self._timer = PassTimer(
            loop,
            guard,
            self._on_forward,
            distributed=session.is_distributed,
            on_backward=self._on_backward,
            is_acting=self._is_acting,
        )
        self.items = LightSteps(session, guard, self, batch_size)
        self._wants_health = health
        self._health: HealthWatch | None = None
        self._models: list[Any] = []
        self._trained: list[Any] = []
        self._optimizers: list[OptimizerHooks] = []
        self._stepped: set[OptimizerHooks] = set()  # in this step
        self._pass = _Pass.NONE
        self._iterates = self._saw_batch = self._in_optimizer = self._continues = False
        self._updates = 0  # in this step, as far as the hooks saw
        self._saw_backward = False
        self._items_are_steps = False  # while the optimizer cannot be seen

    @guarded(STEPS)
    def begin(self, warmup_steps: int) -> None:
        """Takes over the counting of steps."""
        self._guard.when_off(STEPS, self._give_up)
        self._loop.begin_training(self, warmup_steps, averaging=True)

    def add(self, member: Hooked) -> None:
        """Hooks further models and optimizers."""
        self.members.append(member)
        self._hook(describe=True)

    def replace(self, member: Hooked, models: dict[str | int, Any], optimizers: dict[str | int, Any]) -> None:
        """Goes on with other models and optimizers in a member's place."""
        self._guard.run(STEPS, self.items.wake)
        self.catch_up()
        if self._stepped:
            self._guard.run(STEPS, self._end_step)
        member.models, member.optimizers = models, optimizers
        self._hook(describe=True)

    def count_pass(self) -> None:
        """For hooks that came just too late for a forward pass."""
        self._on_forward((), {})

    def remove(self, member: Hooked, finished: bool) -> None:
        """Takes a member's hooks off. The training ends with its last member."""
        if self.members == [member]:
            self.end(finished)
        elif member in self.members:
            self._guard.run(STEPS, self.items.wake)
            self.catch_up()
            self.members.remove(member)
            self._hook(describe=False)

    def end(self, finished: bool) -> None:
        """Takes all hooks off, and ends the training."""
        self._guard.run(STEPS, self.items.wake)
        self.catch_up()
        self._report_uncounted_batches(finished)
        self.members = []
        try:
            self._unhook()
        finally:
            if self._loop.owner is self:
                if self._stepped and finished:
                    self._guard.run(STEPS, self._end_step)
                self._loop.end_training(finished)
                self._session.params.end_training()

    @guarded(STEPS)
    def _report_uncounted_batches(self, finished: bool) -> None:
        batches = self._loop.batches_in_step
        if finished and self._loop.owner is self and batches > 2 * self._loop.batches_per_update + 1:
            self._report_unseen(f"the steps of the last {batches:,} batches")

    def drop_earlier_batches(self) -> None:
        """A backward pass is about to begin, and the gradients of the step's earlier ones have been cleared."""
        loop = self._loop
        kept = int(loop.is_light and loop.batches_in_step > 0)  # a light step has counted this batch already
        loop.samples_in_step = kept and loop.samples_in_step // loop.batches_in_step
        loop.batches_in_step = kept

    def abandon_step(self) -> None:
        """What has gone into the step so far is time between steps."""
        self._guard.run(STEPS, self.items.wake)
        self._loop.cancel_step()
        self._loop.leave_steps()

    def count_batches_as_steps(self, batches: int) -> None:
        """No update has come for so many. They share the time of the step that was under way."""
        loop = self._loop
        self._report_unseen(_UPDATES)
        loop.cancel_step()
        self._samples.forget()
        loop.set_samples(loop.batch_size or 0)
        loop.end_step(batches)

    def _report_unseen(self, what: str) -> None:
        self._session.report(what, _UNSEEN)
        if self._health and not self.has_stepped:
            self._health.note_missing_updates(self._loop.batches_in_step)

    @guarded(STEPS)
    def _hook(self, describe: bool) -> None:
        self._unhook()
        models = _merged([member.models for member in self.members])
        optimizers = _merged([member.optimizers for member in self.members])
        self._models = list(models.values())
        self._trained = Hooked(models, optimizers).trained_models()
        self._timer.watch(self._models, self._trained)
        if self._wants_health and optimizers:  # first, so that its hooks run before those that end the step
            self._health = HealthWatch(self._session, self._guard, TorchModels(models), lambda: [*optimizers.values()])
            self._health.start(self._models, user_sets_modes=True)
        for optimizer in optimizers.values():
            listeners = {"before": self._before_optimizer, "after": self._after_optimizer}
            self._optimizers.append(OptimizerHooks(optimizer, self._loop, self._guard, **listeners))
        self._rates = LearningRates(optimizers)
        self._samples.one_batch_per_step = len(optimizers) > 1 and len(self._trained) > 1
        self._samples.counts_at_once = not optimizers
        if optimizers:
            self.items.watch(self._trained, self._optimizers, self._rates, self._timer, self._health)
        if describe:
            describe_models(self._session, self._guard, models, list(optimizers.values()))

    def _unhook(self) -> None:
        self.items.stop()
        health, self._health = self._health, None
        if health:
            health.stop()
        self._timer.remove()
        while self._optimizers:
            self._optimizers.pop().remove()

    def _give_up(self) -> None:
        if self._loop.owner is self:
            self._loop.stop_timing()
        self._unhook()

    # From `iterate`, through `items`

    def begin_pass(self) -> None:
        """A loop over the items begins."""
        self.end_item()
        self._loop.leave_steps()
        self._pass, self._iterates = _Pass.UNDECIDED, True
        if any(model.training for model in self._trained):
            self._begin_epoch()

    def on_item(self, item: Any) -> None:
        """The loop is about to get this item."""
        self._timer.reset()
        self._saw_batch = True
        self._timer.batch_is_noted = bool(self._guard.run(SHAPES, note_shapes, self._loop, item))
        if self._health and self._pass is _Pass.TRAINING:
            self._health.on_batch(item)
        self._samples.on_item(item, is_training=self._pass is _Pass.TRAINING)
        if self._pass is _Pass.TRAINING:
            self._begin_step("compute")
        else:
            self._loop.switch("other")

    def end_pass(self, complete: bool) -> None:
        """The items ran out if `complete`, and otherwise the loop was left early."""
        self.end_item()
        if self._pass is _Pass.TRAINING and self._loop.owner is self:
            self._loop.end_batches(complete)
        else:
            self._loop.leave_steps()
        self._pass, self._timer.batch_is_noted = _Pass.NONE, False

    def is_in_training_pass(self) -> bool:
        """Whether `iterate` is yielding batches to train on."""
        return self._pass is _Pass.TRAINING and self._loop.owner is self

    def take_over(self, updated: OptimizerHooks | None) -> None:
        """Goes on with a light step, in which this optimizer has stepped, or none yet."""
        self._samples.take_over()
        self._saw_batch = True
        if updated:
            self._stepped.add(updated)

    def end_item(self) -> None:
        """The loop is done with an item."""
        self.catch_up()
        if self._stepped or (self._items_are_steps and self._loop.in_step):
            self._end_step()

    def _lose_sight_of_optimizer(self, cause: str) -> None:
        if self._iterates:
            self._items_are_steps = True
        else:
            self._guard.turn_off(STEPS, f"{cause}: loop over hook.iterate(...)")

    def _begin_epoch(self) -> None:
        self._pass = _Pass.TRAINING
        if self._loop.owner is self:
            self._loop.begin_epoch()

    # From the models

    def _is_acting(self, inputs: Any) -> bool:
        """An agent picks its actions in eval mode, one observation at a time, in the midst of training."""
        return (self._pass is _Pass.TRAINING or not self._iterates) and is_one_observation(inputs)

    @guarded(STEPS)
    def _on_forward(self, args: Any, kwargs: Any) -> None:
        loop = self._loop
        self.catch_up()
        self._saw_batch = True
        first_of_pass = self._pass is _Pass.UNDECIDED
        if first_of_pass:
            self._begin_epoch()
        self._samples.on_forward(args or kwargs, self._pass is _Pass.TRAINING, self._in_optimizer)
        counts = self._optimizers or first_of_pass or (self._pass is _Pass.NONE and not loop.named_phases)
        if loop.owner is self and counts:
            self._begin_step(self._timer.forward_phase)
        else:
            loop.switch(self._timer.forward_phase)

    def _on_backward(self) -> None:
        if self._optimizers and self._loop.owner is self:
            self._saw_backward = True
            self._samples.on_backward()

    # From the optimizers

    def _before_optimizer(self, hooks: OptimizerHooks) -> None:
        self._in_optimizer = True
        self._updates += 1
        self._timer.reset()
        if self._loop.owner is not self:
            return
        self._items_are_steps = False
        if self._loop.record_event and is_capturing():  # replaying the graph will run no Python
            self._lose_sight_of_optimizer("the optimizer's step is part of a CUDA graph")
            self._loop.cancel_step()  # capturing is no update
            self._samples.forget()
            self._continues = False
            return
        self._continues = hooks.continues_update(self._saw_batch)
        if self._continues:
            self._loop.switch("optimizer")
            return
        if self._pass is _Pass.UNDECIDED:
            self._begin_epoch()
        if hooks in self._stepped and self._pass is _Pass.NONE:
            self._end_step()
        self._begin_step("optimizer")

    def _after_optimizer(self, hooks: OptimizerHooks) -> None:
        self._in_optimizer = self._saw_batch = False
        if self._loop.owner is self and (self._loop.in_step or self._continues):
            self._loop.switch("other")
            if not self._continues:
                self._count_update(hooks)

    @guarded(STEPS)
    def catch_up(self) -> None:
        """Counts updates that were made inside compiled code, where no hook can run."""
        for hooks in self._optimizers:
            if hooks.stepped_unseen:
                hooks.stepped_unseen = False
                if self._loop.owner is self:
                    self._count_unseen_update(hooks)

    def _count_unseen_update(self, hooks: OptimizerHooks) -> None:
        if self._pass is _Pass.UNDECIDED:
            self._begin_epoch()
            self._begin_step("compute")
        if self._loop.in_step:
            self._count_update(hooks)
        elif self._pass is _Pass.NONE:
            self._guard.turn_off(STEPS, "the whole step runs inside torch.compile: loop over hook.iterate(...)")

    def _count_update(self, hooks: OptimizerHooks) -> None:
        if not self._stepped:
            self._rates.log(self._session, self._guard)
        self._stepped.add(hooks)
        if len(self._optimizers) == 1 or (self._pass is _Pass.NONE and len(self._stepped) >= len(self._optimizers)):
            self._end_step()

    # To the loop

    def _begin_step(self, phase: str) -> None:
        loop = self._loop
        loop.begin_step(phase)
        if not self._optimizers and loop.owner is self:
            self._end_step()
        elif loop.batches_in_step > _MOST_TIMES_THE_USUAL and self.doubts_long_steps and not self._items_are_steps:
            usual = loop.batches_per_update
            if loop.batches_in_step > (usual * _MOST_TIMES_THE_USUAL if self.has_stepped else MOST_BEFORE_UPDATE):
                self._report_unseen(_UPDATES)
                self._lose_sight_of_optimizer(_UNSEEN)

    def _end_step(self) -> None:
        self._stepped.clear()
        self._samples.end_step()
        self.items.judge_step(self._is_plain_step())
        self._updates, self._saw_backward = 0, False
        if self._health:
            self._health.end_step()
        self._loop.end_step()
        if not self.has_stepped:  # only now: a model may have moved to its GPU after it was hooked
            self.has_stepped = True
            self._session.begin_training()
            time_on_device(self._session, self._guard, *self._models)
        self.items.after_step()

    def _is_plain_step(self) -> bool:
        has_closure = any(hooks.has_closure for hooks in self._optimizers)
        updates_once = self._updates == 1 or (self._updates > 1 and len(self._optimizers) > 1)
        return self._saw_backward and updates_once and not has_closure and not self._items_are_steps


def _merged(groups: list[dict[str | int, Any]]) -> dict[str | int, Any]:
    """Each object once, under its name where that is free, and otherwise under its position."""
    merged: dict[str | int, Any] = {}
    for key, value in (item for group in groups for item in group.items()):
        if not any(value is known for known in merged.values()):
            merged[key if isinstance(key, str) and key not in merged else len(merged)] = value
    return merged
