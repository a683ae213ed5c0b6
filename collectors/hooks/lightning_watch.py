"""The callback that `TrackingLogger` adds for the length of one call: a logger alone sees neither steps nor errors."""

from collections.abc import Callable
from types import FrameType
from typing import Any, cast

from lightning.pytorch import Callback, Trainer

from .call import Patches, callers
from .module import ModuleTimer, unseen_by_compiler
from .trainer_call import Evaluation, TrainerCall, TrainerRun, Training

_MODES = {"fit": "train", "validate": "test", "test": "test", "predict": "predict"}


def running_trainer_frame() -> FrameType | None:
    """Lightning never tells a logger its trainer."""
    frames = (frame for frame in callers() if frame.f_code.co_name == "_run")
    return next((frame for frame in frames if isinstance(frame.f_locals.get("self"), Trainer)), None)


class Watch(Callback):
    def __init__(self, run: TrainerRun, trainer: Any) -> None:
        self.call: TrainerCall | None = None
        self.mode = _MODES[trainer.state.fn.value]
        self._run = run
        self._trainer = trainer
        self._fit = cast(Training, None)
        self._patches = Patches()
        self._patches.intercept(trainer, "_run_stage", self._run_stage)

    def remove(self) -> None:
        self._patches.close()

    def logger_step(self) -> int:
        """The step that Lightning gives its loggers. `global_step` differs: it counts each of a GAN's optimizers."""
        return self._trainer.fit_loop.epoch_loop._batches_that_stepped

    def _next_step(self) -> int:
        # A checkpoint saved in mid-epoch holds a logger step that is one behind.
        automatic = self._trainer.lightning_module.automatic_optimization
        return self._trainer.global_step if automatic else self.logger_step()

    def _run_stage(self, run_stage: Callable[[], Any]) -> Any:
        # No earlier than this: the checkpoint is loaded now, and our SIGTERM handler will pass on to Lightning's.
        trainer, frame = self._trainer, running_trainer_frame()
        if self.mode == "train":
            resumed = trainer.ckpt_path is not None
            call = self.call = self._fit = self._run.open(Training, self.mode, frame, self._next_step(), resumed)
            call.book_method(trainer, "save_checkpoint", "checkpoint")
        else:
            self.call = self._run.open(Evaluation, self.mode, frame, self.logger_step())
            self.call.begin()
        trainer.callbacks = [self, *trainer.callbacks]
        self._patches.callback(self._leave_callbacks)
        result = self.call.guard(run_stage)  # a spawned rank hears of its exception in no other way
        if isinstance(self.call, Evaluation):
            self.call.summarize(trainer.callback_metrics)
        return result

    def _leave_callbacks(self) -> None:
        self._trainer.callbacks = [callback for callback in self._trainer.callbacks if callback is not self]

    def on_train_start(self, trainer: Any, module: Any) -> None:
        fit, steps = self._fit, self._fit.steps
        optimizer = next(iter(trainer.optimizers), None)
        fit.begin(module, optimizer, self._next_step(), trainer.current_epoch, trainer.ckpt_path is not None)
        self._run.step_offset = steps.next_step - self.logger_step()
        for name in ("on_run_start", "advance"):  # the first starts the loader, the second fetches a batch
            fit.patches.wrap(trainer.fit_loop.epoch_loop, name, self._await_batch)
        # Not hooks on the module: a `training_step` need not call its `forward`.
        fit.patches.wrap(trainer.strategy, "training_step", lambda: steps.switch("forward"))
        # With manual optimization, `training_step` goes on after a backward pass or an update.
        self._between = "other" if module.automatic_optimization else "forward"
        for optimizer in trainer.optimizers:
            if hasattr(optimizer, "_optimizer_step_post_hooks"):  # DeepSpeed's wrappers take no hooks
                hook = unseen_by_compiler(lambda *_: steps.switch(self._between))
                fit.patches.callback(optimizer.register_step_post_hook(hook).remove)
        if trainer.world_size > 1 and trainer.model is not module and module.automatic_optimization:
            # This tells the wait for other ranks from the rest of the backward pass.
            timer = ModuleTimer(trainer.model, steps, lambda *_: None, after_backward="other", distributed=True)
            fit.patches.callback(timer.remove)

    def _await_batch(self) -> None:
        self._fit.enter_epoch(self._trainer.current_epoch)  # an epoch resumed half-way has no start hook
        self._fit.steps.await_item()

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self._fit.enter_epoch(trainer.current_epoch)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, *_: Any) -> None:
        self._fit.begin_batch(batch, "other")
        self._run.step_offset = self._fit.steps.next_step - self.logger_step()  # which may jump after a resume

    def on_before_backward(self, *_: Any) -> None:
        self._fit.steps.switch("backward")

    def on_after_backward(self, *_: Any) -> None:
        self._fit.steps.switch(self._between)

    def on_before_optimizer_step(self, *_: Any) -> None:
        self._fit.steps.switch("optimizer")

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self._fit.steps.switch("other")
        if not trainer.fit_loop._should_accumulate():
            self._fit.finish_step()

    def on_train_epoch_end(self, *_: Any) -> None:
        self._fit.end_batches()

    def on_validation_start(self, *_: Any) -> None:
        if self._fit:
            self._fit.steps.enter("validation")

    def on_validation_end(self, *_: Any) -> None:
        if self._fit:
            self._fit.steps.exit("validation")

    def on_test_batch_start(self, trainer: Any, module: Any, batch: Any, *_: Any, **__: Any) -> None:
        if isinstance(self.call, Evaluation):
            self.call.begin_batch(batch)

    on_validation_batch_start = on_predict_batch_start = on_test_batch_start
