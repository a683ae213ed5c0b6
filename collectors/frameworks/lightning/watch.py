"""The callback that `TrackingLogger` adds for the length of one call: a logger alone sees neither steps nor errors."""

from collections.abc import Mapping
from types import FrameType
from typing import Any

from ..adapter import Adapter
from ..asides import mark_samples
from ..calls import Call, Evaluation, Training
from ..detail import Detail
from ..guard import (
    CHECKPOINTS,
    DATA_WAIT,
    EPOCHS,
    HEALTH,
    MODEL,
    PARAMS,
    RATES,
    START,
    STEPS,
    TOTAL_STEPS,
    TRACEBACKS,
    guarded,
)
from ..media.spotting import split_media
from ..patches import Patches
from ..stopping import BEST_CHECKPOINT, EARLY_STOP
from ..torch.batches import batch_length
from ..torch.health.layers import TorchModels
from ..torch.health.watch import HealthWatch
from ..torch.models import describe_models, time_on_device, unwrapped
from ..torch.optimizers import OptimizerHooks
from ..torch.passes import PASSES, PassTimer
from ..torch.rates import LearningRates
from ..torch.shapes import SHAPES, BatchReader, note_shapes
from .steps import steps_to_come
from .stopping import CheckpointWatch, note_why_it_stopped

_MODES = {"fit": "train", "validate": "test", "test": "test", "predict": "predict"}
_STEP_NUMBERS = "Lightning's own step numbers"
# Lightning spends several microseconds on each hook of each callback, and passes over those that are None.
_NOT_ON_LIGHT_STEPS = ("on_before_backward", "on_after_backward", "on_before_zero_grad")


class Watch:
    """Translates Lightning's hooks into the loop's events. `frame` is on the stack for as long as the call runs."""

    state_key = "Watch"  # which Lightning would otherwise work out for every hook

    def __init__(self, adapter: Adapter, trainer: Any, frame: FrameType, outer: "Watch | None") -> None:
        self.outer = outer  # that of the trainer in whose callback this one runs
        self.call: Call | None = None
        self.mode = _MODES[trainer.state.fn.value]
        self._adapter = adapter
        self._guard = adapter.guard
        self.trainer = trainer
        self._frame: FrameType | None = frame
        self._fit: Any = None  # the call, once it has begun to train
        self._rates: tuple[Any, LearningRates] | None = None
        self._health: HealthWatch | None = None
        self._rates_step: int | None = None
        self._counted_in_epoch: int | None = None  # in which the steps to come were last counted
        self._patches = Patches(self._guard)
        self._patches.on_close(self._leave_callbacks)
        trainer.callbacks = [self, *trainer.callbacks]
        # A spawned rank hears of its exception in no other way. Without this method, the public hooks open the run.
        self._guard.run(
            TRACEBACKS, self._patches.wrap, trainer, "_run_stage", TRACEBACKS, before=self._open, on_error=self._stop
        )

    def remove(self) -> None:
        """Leaves the trainer as it was."""
        self._frame = None
        self._patches.close()

    def _run_step(self, step: int | None) -> int | None:
        """The run's number for a step that was given to the logger. A count of the caller's own stays as it is."""
        if step is None or step != self._logger_step():
            return step
        return None if self.outer and self.mode != "train" else step + self._adapter.step_offset

    def log(self, values: Mapping[str, Any], step: int | None) -> None:
        """Logs what was given to the logger during this call."""
        self._note_values(split_media(values)[1])
        if self.trainer.sanity_checking:  # a few batches before training, of which Lightning itself logs nothing
            samples, numbers = mark_samples(values, "sanity check")
            values = numbers | samples
        of_checkpoint = self._adapter.log(values, self._run_step(step))
        if of_checkpoint and self.call and "epoch" not in values:  # the summary holds only the last batch's
            self.call.session.log_row("test_batch_log", of_checkpoint, self.call.loop.step if step is None else step)

    def _note_values(self, values: Mapping[str, Any]) -> None:
        """Puts logged values that sum up a whole evaluation into the summary, where no mean of several may stand."""
        own = {name: value for name, value in values.items() if name != "epoch"}
        if isinstance(self.call, Evaluation):
            self.call.values |= own
        elif self._fit and self.trainer.validating and "epoch" in values:  # a batch's values come with no epoch
            self._loop.add_to_epoch(own)

    def _logger_step(self) -> int:
        """The step that Lightning gives its loggers. `global_step` differs: it counts each of a GAN's optimizers."""
        step = self._guard.run(_STEP_NUMBERS, lambda: int(self.trainer.fit_loop.epoch_loop._batches_that_stepped))
        return self.trainer.global_step if step is None else step

    def _next_step(self) -> int:
        # A checkpoint saved in mid-epoch holds a logger step that is one behind.
        automatic = self.trainer.lightning_module.automatic_optimization
        return self.trainer.global_step if automatic else self._logger_step()

    def _leave_callbacks(self) -> None:
        self.trainer.callbacks = [callback for callback in self.trainer.callbacks if callback is not self]

    @guarded(START)
    def _open(self, *_: Any) -> None:
        # No earlier than this: the checkpoint is loaded now, and our SIGTERM handler will pass on to Lightning's.
        frame, self._frame = self._frame, None
        if frame is None:
            return
        model = None if self.outer else unwrapped(self.trainer.lightning_module)
        if self.mode == "train":
            step, resumed = self._next_step(), self.trainer.ckpt_path is not None
            self.call = self._adapter.open(Training, self.mode, frame, step=step, model=model, resumed=resumed)
            self.call.book_method(self.trainer, "save_checkpoint", "checkpoint", CHECKPOINTS)
        else:
            self.call = self._adapter.open(Evaluation, self.mode, frame, step=self._logger_step(), model=model)
            if self.trainer.ckpt_path is not None and self.call.loop.owner is None:  # not amid another's training
                self._adapter.note_checkpoint(self.trainer.ckpt_path)

    def _stop(self, error: BaseException) -> None:
        if self.call:
            self.call.stop(error)

    on_sanity_check_start = on_test_start = on_predict_start = _open

    # Training

    @guarded(STEPS)
    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._open()
        fit, guard = self.call, self._guard
        if not isinstance(fit, Training):
            return
        fit.begin(self._next_step(), trainer.current_epoch, resumed=trainer.ckpt_path is not None, averaging=True)
        self._fit, self._loop = fit, fit.loop
        self._adapter.step_offset = fit.loop.next_step - self._logger_step()
        # With manual optimization, `training_step` goes on after a backward pass or an update.
        self._between = "other" if module.automatic_optimization else "forward"
        guard.run(MODEL, describe_models, fit.session, guard, {0: module}, trainer.optimizers)
        # Lightning logs those that the module was made with, and its Tuner changes them afterwards.
        guard.run(PARAMS, self._adapter.update_params, module.hparams)
        guard.run(BEST_CHECKPOINT, CheckpointWatch, fit, trainer)
        time_on_device(fit.session, guard, module)
        self._batches = BatchReader(fit.loop, guard, self._adapter.batch_size)
        self._detail = Detail(fit.session, guard)
        self._detail.parts.append(self)
        self._optimizer_hooks: list[OptimizerHooks] = []
        self._forward_wrapper: Any = None
        self._ends_at_update = False
        guard.run(DATA_WAIT, self._watch_loading)
        if self._adapter.health:
            guard.run(HEALTH, self._watch_health, module)
        guard.run(PASSES, self._watch_passes, module)
        fit.patches.on_close(self._detail.stop)

    def _watch_health(self, module: Any) -> None:
        trainer = self.trainer
        # With its wrapper, which tells how the weights are spread over the ranks.
        model = trainer.model if any(inner is module for inner in trainer.model.modules()) else module
        self._health = HealthWatch(self._fit.session, self._guard, TorchModels({0: model}), lambda: trainer.optimizers)
        self._fit.patches.on_close(self._health.stop)
        # A `training_step` may call the module, or its parts one by one.
        self._health.start([module, *(part for part in module.children() if any(True for _ in part.parameters()))])
        self._detail.parts.append(self._health)
        self._detail.limits.append(self._health.steps_until_probe)

    def _watch_loading(self) -> None:
        for name in ("on_run_start", "advance"):  # the first starts the loader, the second fetches a batch
            self._fit.patches.wrap(self.trainer.fit_loop.epoch_loop, name, STEPS, before=self._await_batch)

    def _watch_passes(self, module: Any) -> None:
        trainer, loop, patches = self.trainer, self._loop, self._fit.patches
        # Not hooks on the module: a `training_step` need not call its `forward`.
        self._forward_wrapper = patches.wrap(trainer.strategy, "training_step", STEPS, before=self._begin_forward)
        for optimizer in filter(OptimizerHooks.can_hook, trainer.optimizers):
            hooks = OptimizerHooks(optimizer, loop, self._guard, after=lambda _: self._switch(None))
            patches.on_close(hooks.remove)
            self._optimizer_hooks.append(hooks)
        if trainer.world_size > 1 and module.automatic_optimization:
            # This tells the wait for other ranks from the rest of the passes.
            timer = PassTimer(loop, self._guard, lambda *_: None, distributed=True)
            timer.batch_is_noted = True
            patches.on_close(timer.remove)
            timer.watch([trainer.model])

    def _begin_forward(self, *_: Any, **__: Any) -> None:
        self._loop.switch("forward")

    def _await_batch(self, *_: Any, **__: Any) -> None:
        loop = self._loop
        if not loop.is_light:
            self.on_train_epoch_start(self.trainer)  # an epoch resumed half-way has no start hook
        if loop.next_step >= loop.plan_at and not loop.in_step:
            self._detail.plan()
        loop.wait_for_data()

    def pause(self) -> None:
        """Light steps begin."""
        self._ends_at_update = self.trainer.lightning_module.automatic_optimization
        vars(self).update(dict.fromkeys(_NOT_ON_LIGHT_STEPS))
        if self._ends_at_update:
            vars(self)["on_train_batch_end"] = None
        if self._health:
            self._health.checks_by_hook = not self._health.has_closure
        if self._forward_wrapper:
            self._forward_wrapper.before = None
        for hooks in self._optimizer_hooks:
            hooks.divert(None, None)

    def resume(self) -> None:
        """They are over."""
        for name in (*_NOT_ON_LIGHT_STEPS, "on_train_batch_end"):
            vars(self).pop(name, None)
        if self._forward_wrapper:
            self._forward_wrapper.before = self._begin_forward
        for hooks in self._optimizer_hooks:
            hooks.restore()
        self._updates_before = self.trainer.global_step

    @guarded(EPOCHS)
    def on_train_epoch_start(self, trainer: Any, *_: Any) -> None:
        if self._fit:
            self._fit.enter_epoch(trainer.current_epoch)

    @guarded(STEPS)
    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, index: int, *_: Any) -> None:
        if not self._fit:  # the logger found its trainer only in mid-training
            self.on_train_start(trainer, module)
        if self._fit and self._loop.is_light:
            self._loop.begin_light_step(self._batches.read(batch))
            if self._rates_step != self._loop.step and self._rates:
                self._rates_step = self._loop.step
                self._rates[1].log(self._fit.session, self._guard)
            if self._health and self._health.sentinel is not None:
                self._health.light_batch = batch
        elif self._fit:
            self.on_train_epoch_start(trainer)
            self._loop.begin_step("other")
            self._loop.add_batch(self._batches.read(batch))
            if self._counted_in_epoch != self._loop.epoch:  # callbacks may change the accumulation or the loader
                self._counted_in_epoch = self._loop.epoch
                self._guard.run(TOTAL_STEPS, lambda: self._fit.expect_steps(steps_to_come(trainer, index)))
            self._log_rates()
            if self._health:
                self._health.on_batch(batch)
            self._updates_before = trainer.global_step
            self._adapter.step_offset = self._loop.next_step - self._logger_step()  # which may jump after a resume

    @guarded(RATES)
    def _log_rates(self) -> None:
        optimizers = self.trainer.optimizers
        if self._rates is None or self._rates[0] is not optimizers:  # a callback may replace them
            self._rates = optimizers, LearningRates(dict(enumerate(optimizers)))
        if self._rates_step != self._loop.step:
            self._rates_step = self._loop.step
            self._fit.session.log_automatic(self._rates[1].read())

    @guarded(STEPS)
    def on_before_backward(self, *_: Any) -> None:
        self._switch("backward")

    @guarded(STEPS)
    def on_after_backward(self, *_: Any) -> None:
        self._switch(None)

    @guarded(STEPS)
    def on_before_optimizer_step(self, *_: Any) -> None:
        if self._fit and self._loop.is_light:
            if self._health and self._health.has_closure:
                self._health.check_gradient()
            if self._ends_at_update and self._loop.in_step:  # a closure may run several times
                self._loop.end_step()
            return
        self._switch("optimizer")
        if self._health:
            self._health.after_closure()

    def _switch(self, phase: str | None) -> None:
        if self._fit:
            self._loop.switch(phase or self._between)

    @guarded(STEPS)
    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        if self._fit and self._loop.is_light:
            self._loop.end_step()
        elif self._fit and self._loop.in_step:
            self._loop.switch("other")
            if not module.automatic_optimization or trainer.global_step != self._updates_before:
                if self._health:
                    self._health.end_step()
                self._loop.end_step()

    @guarded(STEPS)
    def on_train_epoch_end(self, *_: Any) -> None:
        if self._fit:
            self._detail.wake()
            self._loop.end_batches()

    @guarded(EARLY_STOP)
    def on_train_end(self, trainer: Any, *_: Any) -> None:
        if self._fit:
            note_why_it_stopped(self._fit, trainer)

    # Evaluation

    @guarded(STEPS)
    def on_validation_start(self, *_: Any) -> None:
        self._open()
        if self._fit:
            self._loop.enter_phase("validation")

    @guarded(STEPS)
    def on_validation_end(self, *_: Any) -> None:
        if self._fit:
            self._loop.exit_phase("validation")

    @guarded(STEPS)
    def on_test_batch_start(self, trainer: Any, module: Any, batch: Any, *_: Any, **__: Any) -> None:
        if self.call:
            self.call.loop.note_progress()
            self._guard.run(SHAPES, note_shapes, self.call.loop, batch)
        if isinstance(self.call, Evaluation):
            self.call.begin_batches(self._adapter.batch_size or batch_length(batch) or 0)

    on_validation_batch_start = on_predict_batch_start = on_test_batch_start
