"""`TrackingCallback` for the Hugging Face `Trainer`."""

from collections.abc import Mapping
from typing import Any

from .frameworks.adapter import Adapter
from .frameworks.calls import Evaluation, Training
from .frameworks.guard import (
    END,
    EPOCHS,
    EVALUATION_END,
    HEALTH,
    MODEL,
    PARAMS,
    RATES,
    START,
    STEPS,
    TOTAL_STEPS,
    TRACEBACKS,
    VALUES,
    guarded,
)
from .frameworks.media.spotting import remove_media, split_media
from .frameworks.old_pickles import restore_adapter
from .frameworks.stack import self_of
from .frameworks.stopping import BEST_CHECKPOINT, EARLY_STOP, BestCheckpoints
from .recording.arguments import needs_extra
from .recording.destination import OutputDir

with needs_extra("transformers"):
    import accelerate  # noqa: F401  (without it `Trainer` fails only later)
    from transformers import TrainerCallback

from .frameworks.torch.health.watch import HealthWatch
from .frameworks.torch.models import describe_models, time_on_device, unwrapped
from .frameworks.torch.rates import LearningRates
from .frameworks.transformers.settings import describe_settings
from .frameworks.transformers.stopping import loaded_checkpoint, note_best_checkpoint, note_why_it_stopped
from .frameworks.transformers.watch import TrainerWatch, trainer_frame, watch_health

__all__ = ["TrackingCallback"]

_AVERAGED = ("loss", "grad_norm")


class TrackingCallback(TrainerCallback):
    """Records `train`, `evaluate` and `predict` on every rank. `run_options` are those of `collectors.Run`."""

    def __init__(
        self,
        output_dir: OutputDir,
        *,
        batch_size: int | None = None,
        warmup_steps: int = 1,
        health: bool = True,
        **run_options: Any,
    ) -> None:
        self._adapter = Adapter(output_dir, batch_size, warmup_steps, health, run_options)
        self._guard = self._adapter.guard
        self._fit: Training | None = None
        self._evaluation: Evaluation | None = None
        self._fit_is_unrecorded = False  # then its validations must not pass for finished calls of their own
        self._health: HealthWatch | None = None
        self._rates: LearningRates | None = None
        self._best: BestCheckpoints | None = None
        self._epoch = 0

    __setstate__ = restore_adapter

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fit": None, "_evaluation": None, "_rates": None, "_health": None, "_best": None}

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self._guard.restart()
        self._fit = self._health = None
        self._open_fit(*args, **kwargs)
        self._fit_is_unrecorded = self._fit is None

    @guarded(START)
    def _open_fit(self, args: Any, state: Any, control: Any, *, model: Any, optimizer: Any, **_: Any) -> None:
        guard, frame = self._guard, trainer_frame()
        # The Trainer numbers its steps from 1, and so do we: a loss then lies at the step that computed it.
        step, resumed = state.global_step + 1, state.global_step > 0
        self._epoch = int(state.epoch or 0) if resumed else 0
        self._take_params(args)
        fit = self._fit = self._adapter.open(
            Training, "train", frame, step=step, model=unwrapped(model), resumed=resumed
        )
        fit.begin(step, self._epoch, resumed=resumed, averaging=True)
        self._adapter.step_offset = fit.loop.next_step - step
        guard.run(TOTAL_STEPS, lambda: fit.expect_steps(int(state.max_steps - state.global_step), first_step=1))
        self._best = BestCheckpoints(fit)
        self.on_save(args, state)  # a resumed Trainer knows its best already
        optimizer = getattr(optimizer, "optimizer", optimizer)
        self._rates = LearningRates({0: optimizer})
        guard.run(MODEL, describe_models, fit.session, guard, {0: model}, [optimizer])
        describe_settings(fit.session, guard, args, model, self._adapter.given_params)
        time_on_device(fit.session, guard, model)
        if self._adapter.health:
            wrapped = getattr(self_of(frame), "model_wrapped", None) if frame else None
            self._health = guard.run(HEALTH, watch_health, fit, guard, model, wrapped, optimizer)
        if frame is None:
            guard.turn_off("batches, validation and checkpoints", "the Trainer is not among the callers")
        else:
            TrainerWatch(self._adapter, fit, self_of(frame), self._health)

    @guarded(PARAMS)
    def _take_params(self, args: Any) -> None:
        self._adapter.log_params(args.to_dict(), write=False)

    @guarded(EPOCHS)
    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        if self._fit:
            self._fit.enter_epoch(self._epoch)
            self._epoch += 1
            self._fit.loop.wait_for_data()

    @guarded(STEPS)
    def on_step_begin(self, *_: Any, **__: Any) -> None:
        if self._fit and self._fit.loop.is_light:
            self._fit.loop.begin_light_step(0, batches=0)
        elif self._fit:
            self._fit.loop.begin_step("compute")

    @guarded(STEPS)
    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._fit and not self._fit.loop.is_light:
            self._fit.loop.begin_step("optimizer")
            self._log_further_rates(self._fit)
        elif self._fit and self._rates and self._rates.may_differ():
            self._log_further_rates(self._fit)

    @guarded(RATES)
    def _log_further_rates(self, fit: Training) -> None:
        rates = self._rates.read() if self._rates else {}
        rates.pop("learning_rate", None)  # the Trainer logs the first group's itself
        if rates:
            fit.session.log_automatic(rates)

    @guarded(STEPS)
    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._fit and not self._fit.loop.is_light:
            self._fit.loop.switch("other")

    @guarded(STEPS)
    def on_step_end(self, *_: Any, **__: Any) -> None:
        if self._fit:
            if self._health and not self._fit.loop.is_light:
                self._health.end_step()
            self._fit.loop.end_step()

    @guarded(STEPS)
    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        if self._fit:
            self._fit.loop.end_batches()

    @guarded(BEST_CHECKPOINT)
    def on_save(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if self._fit and self._fit.is_open and self._best:
            note_best_checkpoint(self._best, args, state, self._adapter.step_offset)

    @guarded(END)
    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._fit_is_unrecorded = False
        self._rates = self._health = None  # they hold the optimizer, whose memory the next trial needs
        if self._fit and trainer_frame("_report_to_hp_search"):
            self._fit.end_as("pruned", "stopped early by the hyperparameter search")
        elif self._fit:
            self._guard.run(EARLY_STOP, note_why_it_stopped, self._fit, args, state, control)
            self._fit.stop()
        if path := loaded_checkpoint(args, state):
            self._adapter.note_checkpoint(path)

    @guarded(VALUES)
    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **_: Any) -> None:
        step = state.global_step + self._adapter.step_offset
        logs = self._adapter.log_media(logs, step)
        if state.log_history:  # which every checkpoint writes as JSON
            state.log_history[-1] = split_media(state.log_history[-1])[1]
        fit = self._fit if self._fit and self._fit.is_open else None
        if fit is None:
            of_checkpoint = self._adapter.log(logs, step)
            if self._evaluation and self._evaluation.is_running():
                self._evaluation.values |= of_checkpoint
            else:
                self._adapter.log_as_evaluation(of_checkpoint)
            return
        values = {name: value for name, value in logs.items() if name != "epoch"}
        fit.closing_values |= values
        if "total_flos" in logs and "train_loss" in logs:
            with fit.loop.outside_epochs():  # the closing totals describe the whole training
                self._adapter.log(logs, step)
        else:
            self._adapter.log(logs, step)
            # Counters, rates and validations are states: an epoch ends with the last of each, not with their mean.
            fit.loop.add_to_epoch({name: value for name, value in values.items() if name not in _AVERAGED})

    @guarded(START)
    def on_prediction_step(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """The first that a callback hears of `evaluate` or `predict`."""
        if self._adapter.session:
            self._adapter.session.loop.note_progress()
        if self._fit_is_unrecorded or any(call and call.is_running() for call in (self._evaluation, self._fit)):
            return
        if frame := trainer_frame("evaluate", "predict"):
            mode = "test" if frame.f_code.co_name == "evaluate" else "predict"
            self._take_params(args)
            model = unwrapped(self_of(frame).model)
            call = self._evaluation = self._adapter.open(Evaluation, mode, frame, step=state.global_step, model=model)
            if self._fit is None:  # or else the training has done so
                describe_settings(call.session, self._guard, args, self_of(frame).model, self._adapter.given_params)
            wrap = call.patches.wrap
            self._guard.run(TRACEBACKS, wrap, self_of(frame), "prediction_step", TRACEBACKS, on_error=call.stop)

    @guarded(EVALUATION_END)
    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        if isinstance(metrics, dict):  # which the Trainer returns, for `log_metrics` and `save_metrics`
            self._guard.run(VALUES, remove_media, metrics)
        call = self._evaluation
        if call and call.is_running():
            call.values |= {key: value for key, value in (metrics or {}).items() if key != "epoch"}
            for key, value in call.values.items():  # the Trainer's own timing includes the first batch
                if key.endswith("_runtime"):
                    call.own_timing["duration"] = value
                elif key.endswith("_samples_per_second"):
                    call.own_timing["samples_per_sec"] = value / args.world_size
            call.stop()

    @guarded(EVALUATION_END)
    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        """Unlike those of `evaluate`, its metrics have not come through `on_log`."""
        self._guard.run(VALUES, self._adapter.log_media, metrics or {})
        self.on_evaluate(args, state, control, metrics)
