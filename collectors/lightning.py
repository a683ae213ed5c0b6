"""`TrackingLogger` for the Lightning `Trainer`."""

import sys
from collections.abc import Mapping
from typing import Any

from .recording.destination import Folder, OutputDir
from .trouble import needs_extra

with needs_extra("lightning"):
    from lightning.pytorch.loggers import Logger
    from torch.multiprocessing.spawn import ProcessException

from .hooks.lightning_watch import Watch, running_trainer_frame
from .hooks.trainer_call import TrainerCall, TrainerRun

__all__ = ["TrackingLogger"]


class TrackingLogger(Logger):
    """Records `fit`, `validate`, `test` and `predict` on every rank. `run_options` are those of `collectors.Run`."""

    def __init__(
        self, output_dir: OutputDir, *, batch_size: int | None = None, warmup_steps: int = 1, **run_options: Any
    ) -> None:
        super().__init__()
        self._run = TrainerRun(output_dir, batch_size, warmup_steps, run_options)
        self._watch: Watch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watch": None}

    # Lightning saves to save_dir/name/version/checkpoints, so these three put checkpoints in the run folder.
    @property
    def save_dir(self) -> str | None:
        return self._run.destination.key if isinstance(self._run.destination, Folder) else None

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def log_dir(self) -> str | None:
        return self.save_dir

    @property
    def experiment(self) -> "TrackingLogger":
        """Lightning reads this on every rank as a call is set up, which is a logger's one cue that it begins."""
        if self._watch is None and (frame := running_trainer_frame()):
            self._watch = Watch(self._run, frame.f_locals["self"])
        return self

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        # Before a call has opened the run, they may be meant for a new attempt rather than the last one.
        self._run.log_params(params, write=self._watch is None or self._watch.call is not None)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self._watch and step == self._watch.logger_step():  # any other step is the caller's own count
            step = self._watch.logger_step() + self._run.step_offset
        self._run.log(metrics, step)

    def finalize(self, status: str) -> None:
        if status not in ("success", "failed"):  # Slurm's requeue handler calls this while training goes on
            return
        watch, self._watch = self._watch, None
        error = sys.exception() if status == "failed" else None
        call = watch.call if watch else None
        if watch:
            watch.remove()
        # A failure during set-up; spawned ranks record their own.
        if call is None and error and not isinstance(error, ProcessException):
            call = self._run.open(TrainerCall, watch.mode if watch else "train", None)
        if call:
            call.stop(error)
