"""One `fit`, `evaluate` or `predict` of a Keras model, from its first callback to its last."""

import contextlib
from collections.abc import Mapping
from time import perf_counter_ns
from typing import Any

import keras

from ..ending import FINISHED, Ending
from ..session import Session
from ..store.encoding import plain
from .call import Call, callers


def inside_keras(*methods: str) -> bool:
    """Tells validation inside `fit` from an `evaluate` after a `fit` that raised: their callbacks are the same."""
    return any(
        frame.f_code.co_name in methods and str(frame.f_globals.get("__name__")).startswith("keras.")
        for frame in callers()
    )


class KerasCall(Call):
    def __init__(self, mode: str, model: Any, params: Mapping[str, Any], batch_size: int | None, warmup: int) -> None:
        super().__init__(mode)
        self._model = model
        self._batch_size = batch_size
        self._warmup = warmup
        self._batches: int | None = params.get("steps")
        self._per_call = int(getattr(model, "steps_per_execution", 1) or 1)
        self._batch: int | None = None  # the index at which the batches now running began
        self._batch_began = 0

    def begin(self, session: Session, callbacks: Any) -> None:
        self.attach(session)

    def finish(self, logs: Mapping[str, Any] | None) -> None:
        self._release(FINISHED)

    def _on_stack(self) -> bool:
        return inside_keras("fit", "evaluate", "predict")

    def _release(self, ending: Ending) -> None:
        self._model = None
        super()._release(ending)

    def _running_batches(self, next_batch: int | None) -> int:
        """How many batches the latest call covered. With `steps_per_execution`, the last one may be short."""
        if self._batch is None:
            return 0
        if next_batch is not None:
            return max(1, next_batch - self._batch)
        return max(1, min(self._per_call, self._batches - self._batch)) if self._batches else self._per_call

    def log_batch(self, logs: Mapping[str, Any], first_step: int) -> int:
        """Logs the batches that have just run under the number of the last, and returns how many they were."""
        count = self._running_batches(None)
        timing = {"duration": (perf_counter_ns() - self._batch_began) / 1e9}
        if self._batch_size:
            timing["samples_per_sec"] = count * self._batch_size / timing["duration"]
        self.session.recorder.values.log_row(f"{self.mode}_batch_log", {**timing, **logs}, first_step + count - 1)
        return count


class Inference(KerasCall):
    def begin(self, session: Session, callbacks: Any) -> None:
        super().begin(session, callbacks)
        self._began = perf_counter_ns()
        self._timed_from: tuple[int, int] | None = None
        self._book_whole_call()

    def begin_batch(self, batch: int) -> None:
        self._batch, self._batch_began = batch, perf_counter_ns()
        if self._timed_from is None and batch >= self._warmup:
            self._timed_from = (batch, self._batch_began)

    def finish(self, logs: Mapping[str, Any] | None) -> None:
        now = perf_counter_ns()
        timing: dict[str, float] = {"duration": (now - self._began) / 1e9}
        if self._batch_size and self._timed_from and self._batch is not None:
            batches = self._batch + self._running_batches(None) - self._timed_from[0]
            timing["samples_per_sec"] = batches * self._batch_size * 1e9 / (now - self._timed_from[1])
        data = timing | plain(logs or {}) | timing
        self.session.recorder.note("metric", f"{self.mode}_log", data, step=0, global_step=self.steps.step)
        super().finish(logs)


class Fit(KerasCall):
    def begin(self, session: Session, callbacks: Any) -> None:
        super().begin(session, callbacks)
        self._summaries = session.recorder.summaries
        self._summaries.begin_training(self._warmup)
        self._sees_data = self._training = False
        self._count_steps()
        for name in ("save", "save_weights"):
            self.book_method(self._model, name, "checkpoint")
        if keras.backend.backend() == "torch":
            self._watch_torch_steps(callbacks)
        facts = {"class": type(self._model).__name__, "backend": keras.backend.backend()}
        facts["optimizer"] = type(getattr(self._model, "optimizer", None)).__name__
        with contextlib.suppress(ValueError, AttributeError):  # not built yet
            facts["parameters"] = self._model.count_params()
        session.describe("model", facts)

    def begin_epoch(self, epoch: int) -> None:
        steps = self.steps
        if epoch and self._batches and not steps.next_step:  # resumed through `initial_epoch` alone
            steps.next_step = epoch * self._batches
        self._summaries.begin_epoch(at_least=epoch)
        self._training = True
        self._await_batch()

    def begin_batch(self, batch: int) -> None:
        self._finish_batches(batch)
        self._batch, self._batch_began, self._training = batch, perf_counter_ns(), True
        self.steps.begin_step("compute")

    def log_train_batch(self, logs: Mapping[str, Any]) -> None:
        self.log_batch(logs, self.steps.next_step)

    def end_batches(self) -> None:
        if self._training:
            self._training = False
            self._finish_batches(None)
            self.steps.leave_steps()

    def end_epoch(self, logs: Mapping[str, Any] | None) -> None:
        self.end_batches()
        self._summaries.end_epoch(logs)

    def finish(self, logs: Mapping[str, Any] | None) -> None:
        self._summaries.end_training(logs)
        super().finish(logs)

    def _finish_batches(self, next_batch: int | None) -> None:
        if count := self._running_batches(next_batch):
            self.steps.finish_step(self._batch_size and self._batch_size * count, count)
            self._batch = None

    def _await_batch(self) -> None:
        if self._sees_data:
            self._finish_batches(None)
            self.steps.await_item()

    def _around_callbacks(self, notify: Any, *arguments: Any, **options: Any) -> None:
        self.steps.switch("other")
        notify(*arguments, **options)
        self._await_batch()

    def _watch_torch_steps(self, callbacks: Any) -> None:
        from .cuda import time_on_device
        from .module import ModuleTimer

        steps, model = self.steps, self._model
        time_on_device(self.session, model)
        if callbacks is not None:
            # The next batch is fetched right after every callback has seen this one.
            self._sees_data = True
            self.patches.intercept(callbacks, "on_train_batch_end", self._around_callbacks)
        if not getattr(model, "jit_compile", False):
            timer = ModuleTimer(
                model,
                steps,
                lambda *_: steps.switch("forward"),
                after_backward="optimizer",
                distributed=self.session.placement.world_size > 1,
            )
            self.patches.callback(timer.remove)
