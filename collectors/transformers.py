"""`TrackingCallback` for the Hugging Face `Trainer`."""

from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from .recording.destination import OutputDir
from .trouble import needs_extra

with needs_extra("transformers"):
    import accelerate  # noqa: F401  (without it `Trainer` fails only later)
    from transformers import Trainer, TrainerCallback

from .hooks.call import callers
from .hooks.module import ModuleTimer
from .hooks.trainer_call import Evaluation, TrainerRun, Training

__all__ = ["TrackingCallback"]


class TrackingCallback(TrainerCallback):
    """Records `train`, `evaluate` and `predict` on every rank. `run_options` are those of `collectors.Run`."""

    def __init__(
        self, output_dir: OutputDir, *, batch_size: int | None = None, warmup_steps: int = 1, **run_options: Any
    ) -> None:
        self._run = TrainerRun(output_dir, batch_size, warmup_steps, run_options)
        self._fit: Any = None
        self._evaluation: Evaluation | None = None
        self._epoch = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fit": None, "_evaluation": None}

    def on_train_begin(self, args: Any, state: Any, control: Any, *, model: Any, optimizer: Any, **_: Any) -> None:
        frame = _trainer_frame("_inner_training_loop", "train")
        # The Trainer numbers its steps from 1, and so do we: a loss then lies at the step that computed it.
        step, resumed = state.global_step + 1, state.global_step > 0
        self._epoch = int(state.epoch or 0) if resumed else 0
        self._run.log_params(args.to_dict(), write=False)
        fit = self._fit = self._run.open(Training, "train", frame, step, resumed)
        fit.begin(model, getattr(optimizer, "optimizer", optimizer), step, self._epoch, resumed)
        self._run.step_offset = fit.steps.next_step - step
        if frame:
            _watch(frame.f_locals["self"], fit)

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self._fit.enter_epoch(self._epoch)
        self._epoch += 1
        self._fit.steps.await_item()

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._fit.steps.begin_step("optimizer")

    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._fit.steps.switch("other")

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._fit.finish_step()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self._fit.end_batches()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._fit:
            self._fit.stop()

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **_: Any) -> None:
        step = state.global_step + self._run.step_offset
        if self._fit and self._fit.open and "total_flos" in logs and "train_loss" in logs:
            # The closing totals describe the whole training, so they stay out of the last epoch's means.
            self._fit.write_epoch()
            steps = self._fit.steps
            epoch, steps.epoch = steps.epoch, None
            self._run.log(logs, step)
            steps.epoch = epoch
        else:
            self._run.log(logs, step)

    def on_prediction_step(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """The first that a callback hears of `evaluate` or `predict`."""
        if any(call and call.running() for call in (self._evaluation, self._fit)):
            return
        if frame := _trainer_frame("evaluate", "predict"):
            mode = "test" if frame.f_code.co_name == "evaluate" else "predict"
            self._run.log_params(args.to_dict(), write=False)
            self._evaluation = self._run.open(Evaluation, mode, frame, state.global_step)
            self._evaluation.begin()
            self._evaluation.patches.intercept(frame.f_locals["self"], "prediction_step", self._evaluation.guard)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Mapping[str, Any], **_: Any) -> None:
        if self._evaluation and self._evaluation.running():
            values = {key: value for key, value in (metrics or {}).items() if key != "epoch"}
            for key, value in list(values.items()):  # the Trainer's own timing includes the first batch
                if key.endswith("_runtime"):
                    values["duration"] = value
                elif key.endswith("_samples_per_second"):
                    values["samples_per_sec"] = value / args.world_size
            self._evaluation.summarize(values)
            self._evaluation.stop()

    on_predict = on_evaluate


def _trainer_frame(*methods: str) -> FrameType | None:
    """A callback is not told its trainer."""
    frames = (frame for frame in callers() if frame.f_code.co_name in methods)
    return next((frame for frame in frames if isinstance(frame.f_locals.get("self"), Trainer)), None)


def _watch(trainer: Any, fit: Training) -> None:
    """Marks what no callback hook announces: loading, each batch, validation, saving and exceptions."""
    steps, patches = fit.steps, fit.patches

    def training_step(method: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        fit.begin_batch(inputs, "compute")
        return method(model, inputs, *args, **kwargs)

    patches.intercept(trainer, "_run_epoch", fit.guard)
    patches.intercept(trainer, "training_step", training_step)
    patches.wrap(trainer, "get_batch_samples", steps.await_item)
    for name, phase in {"evaluate": "validation", "predict": "predict", "_save_checkpoint": "checkpoint"}.items():
        fit.book_method(trainer, name, phase)
    timer = ModuleTimer(
        trainer.model_wrapped,
        steps,
        lambda *_: steps.switch("forward"),
        after_backward="other",
        distributed=fit.session.placement.world_size > 1,
    )
    patches.callback(timer.remove)
