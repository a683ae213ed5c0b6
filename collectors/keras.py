"""`TrackingCallback` for Keras 3, on any back end."""

import threading
from collections.abc import Mapping
from typing import Any, cast

from .recording.destination import OutputDir, as_destination
from .session import Options, Session, as_params, hold, open_session
from .trouble import check_count, needs_extra

with needs_extra("keras"):
    import keras

from .hooks.call import callers
from .hooks.keras_call import Fit, Inference, KerasCall, inside_keras

__all__ = ["TrackingCallback"]

Logs = Mapping[str, Any] | None


class TrackingCallback(keras.callbacks.Callback):
    """Records `fit`, `evaluate` and `predict`. `run_options` are those of `collectors.Run`.

    Keras tells a callback neither the batch size nor that the last batch was short: pass `batch_size` to get a
    throughput, in which that batch counts as full.
    """

    def __init__(
        self,
        output_dir: OutputDir,
        batch_size: int | None = None,
        warmup_steps: int = 1,
        log_batch: bool = False,
        **run_options: Any,
    ) -> None:
        super().__init__()
        self._batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self._warmup_steps = check_count("warmup_steps", warmup_steps)
        self._run_params = as_params(run_options.pop("params", None))
        self._options = Options(**run_options)
        self._destination = as_destination(output_dir)
        self._session: Session | None = None
        self._fit = self._inference = cast(Any, None)
        self._batches_logged = {"test": 0, "predict": 0}
        self._nested: list[str] = []
        if log_batch:  # only then: an end hook makes Keras wait for the device after every batch
            self.on_train_batch_end = lambda batch, logs=None: self._fit.log_train_batch(logs or {})
            self.on_test_batch_end = lambda batch, logs=None: self._log_inference_batch("test", logs)
            self.on_predict_batch_end = lambda batch, logs=None: self._log_inference_batch("predict", None)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._fit = self._begin(Fit, "train")

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._fit.begin_epoch(epoch)

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self._fit.begin_batch(batch)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._fit.end_epoch(logs)

    def on_train_end(self, logs: Logs = None) -> None:
        self._fit.finish(logs)

    def on_test_begin(self, logs: Logs = None) -> None:
        self._begin_inference("test", "validation")

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin_inference("predict", "predict")

    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._inference:
            self._inference.begin_batch(batch)

    def on_test_end(self, logs: Logs = None) -> None:
        if self._inference:
            self._inference.finish(logs)
            self._inference = None
        elif self._nested:
            self._fit.session.recorder.steps.exit(self._nested.pop())

    on_predict_batch_begin = on_test_batch_begin
    on_predict_end = on_test_end

    def _begin_inference(self, mode: str, phase: str) -> None:
        if self._fit and self._fit.open and inside_keras("fit"):
            self._fit.end_batches()
            self._nested.append(phase)
            self._fit.session.recorder.steps.enter(phase)
        else:
            self._inference = self._begin(Inference, mode)

    def _begin(self, kind: type[KerasCall], mode: str) -> KerasCall:
        if mode == "train" or not inside_keras("fit"):
            self._abandon_broken_calls()
        named = self._run_params.get("batch_size")
        batch_size = self._batch_size or (named if type(named) is int and named > 0 and mode == "train" else None)
        call = kind(mode, self.model, self.params or {}, batch_size, self._warmup_steps)
        self._session = hold(
            call,
            self._destination,
            self._options,
            self._run_params,
            batch_size=batch_size if mode == "train" else None,  # the parameter is the training's
            resume=self._session,
            mode=mode,
        )
        call.begin(self._session, _dispatcher())
        return call

    def _abandon_broken_calls(self) -> None:
        self._nested, self._inference = [], None
        session = open_session(self._destination)
        for holder in list(session.holders) if session else ():
            if isinstance(holder, KerasCall) and (holder is self._fit or holder.thread == threading.get_ident()):
                holder.abandon()

    def _log_inference_batch(self, mode: str, logs: Logs) -> None:
        if self._inference:
            self._batches_logged[mode] += self._inference.log_batch(logs or {}, self._batches_logged[mode])


def _dispatcher() -> Any:
    """The list that is calling this callback."""
    frames = (frame for frame in callers() if frame.f_code.co_name == "on_train_begin")
    owners = (frame.f_locals.get("self") for frame in frames)
    return next((owner for owner in owners if isinstance(owner, keras.callbacks.CallbackList)), None)
