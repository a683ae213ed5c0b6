"""`TrackingLogger` for the Lightning `Trainer`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .frameworks.adapter import Adapter
from .frameworks.calls import Call
from .frameworks.guard import END, PARAMS, START, VALUES, guarded
from .frameworks.old_pickles import restore_adapter
from .media import Image, Table
from .recording.arguments import needs_extra
from .recording.destination import Folder, OutputDir
from .recording.ending import Ending

with needs_extra("lightning"):
    from torch.multiprocessing.spawn import ProcessException

    from .frameworks.lightning.trainers import logger_classes, watch_running_trainer
    from .frameworks.lightning.watch import Watch

    _LOGGERS = logger_classes()

__all__ = ["TrackingLogger"]


class TrackingLogger(*_LOGGERS):  # type: ignore[misc]
    """Records `fit`, `validate`, `test` and `predict` on every rank. `run_options` are those of `collectors.Run`."""

    def __init__(
        self,
        output_dir: OutputDir,
        *,
        batch_size: int | None = None,
        warmup_steps: int = 1,
        health: bool = True,
        **run_options: Any,
    ) -> None:
        super().__init__()
        self._adapter = Adapter(output_dir, batch_size, warmup_steps, health, run_options)
        self._guard = self._adapter.guard
        self._watch: Watch | None = None
        self._by_hand: _LoggingByHand | None = None

    __setstate__ = restore_adapter

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watch": None, "_by_hand": None}

    # Lightning saves to save_dir/name/version/checkpoints, so these three put checkpoints in the run folder.
    @property
    def save_dir(self) -> str | None:
        return self._adapter.destination.key if isinstance(self._adapter.destination, Folder) else None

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
        self._find_trainer(also_nested=True)
        return self

    def log_graph(self, *_: Any, **__: Any) -> None:
        """Records no graph, but is a second cue that a call begins."""
        self._find_trainer()

    @guarded(PARAMS)
    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self._find_trainer()
        # Before a call has opened the run, they may be meant for a new attempt rather than the last one.
        self._adapter.log_params(params, write=self._watch is None or self._watch.call is not None)

    @guarded(VALUES)
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._find_trainer()
        if self._adapter.session is None:
            self._by_hand = self._adapter.open(_LoggingByHand, "train", None)
        call = self._watch.call if self._watch else None
        if self._watch:
            self._watch.log(metrics, step)
        else:
            self._adapter.log_as_evaluation(self._adapter.log(metrics, step))
        if self._by_hand and not call and self._adapter.session:
            self._adapter.session.flush()

    def log_image(self, key: str, images: Any, step: int | None = None, caption: Any = None, **_: Any) -> None:
        """Logs a picture or a list of them, with a caption for each. It takes the arguments of `WandbLogger`'s."""
        self.log_metrics({key: Image(images, caption)}, step)

    def log_table(
        self,
        key: str,
        columns: Sequence[Any] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        """Logs rows or a DataFrame. It takes the arguments of `WandbLogger`'s, and so does `log_text`."""
        rows = data if dataframe is None else dataframe
        self.log_metrics({key: Table([] if rows is None else rows, columns)}, step)

    log_text = log_table

    @guarded(END)
    def finalize(self, status: str) -> None:
        if status not in ("success", "failed"):  # Slurm's requeue handler calls this while training goes on
            return
        watch, self._watch = self._watch, self._watch.outer if self._watch else None
        by_hand, self._by_hand = (None, self._by_hand) if self._watch else (self._by_hand, None)
        error = sys.exception() if status == "failed" else None
        call = watch.call if watch else None
        # A failure during set-up; spawned ranks record their own.
        if call is None and error and not isinstance(error, ProcessException):
            call = self._adapter.open(Call, watch.mode if watch else "train", None)
        for one in filter(None, (call, by_hand)):
            if status == "failed" and error is None:
                one.end_as("failed", "the logger was finalized as failed")
            one.stop(error)
        if watch:
            watch.remove()

    def _find_trainer(self, also_nested: bool = False) -> None:
        if self._watch is None:
            self._guard.restart()
        if self._watch is None or also_nested:
            self._watch = self._guard.run(START, watch_running_trainer, self._adapter, self._watch) or self._watch


class _LoggingByHand(Call):
    """Holds the run for values that come from no `Trainer`, as under Fabric, until `finalize` or the program's end."""

    def abandon_if_over(self, *_: Any) -> None:
        """Nothing tells that it is over."""

    def _ends_with_outer(self) -> bool:
        return True

    def _end(self, ending: Ending) -> None:
        if self.is_open:
            self._release(ending)
