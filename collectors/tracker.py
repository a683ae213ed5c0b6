"""`Tracker`: phases marked by hand, the best epoch and goals, in MLBench's vocabulary."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from types import TracebackType
from typing import Any, Self

from .frameworks.media.spotting import is_media
from .frameworks.tracker import TrackerRun
from .goals import Goal
from .recording.arguments import Options, check_count, check_phase
from .recording.destination import OutputDir

_PHASES = {
    "batch_load": "data",
    "init": "other",
    "fwd_pass": "forward",
    "comp_loss": "forward",
    "backprop": "backward",
    "agg": "communication",
    "opt_step": "optimizer",
    "comp_metrics": "metrics",
}


class _Means(dict[str, tuple[float, float]]):
    """Weighted running means, by name."""

    def add(self, name: str, value: float, weight: float) -> float:
        total, count = self.get(name, (0.0, 0.0))
        self[name] = total, count = total + value * weight, count + weight
        return value if count == weight else total / count

    def results(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.items()}


class Tracker:
    """Writes to `output_dir`, else to the open run, and else only keeps totals.

    A validation counts by its mean: while it is still being recorded, `is_best` and `goal_reached` go by the mean so
    far, and one lucky batch settles nothing.
    """

    def __init__(
        self,
        metrics: Sequence[Any],
        run_id: Any,
        rank: int,
        goal: Goal | None = None,
        minimize: bool = False,
        *,
        output_dir: OutputDir | None = None,
        code: bool = True,
        notes: str | None = None,
        tags: Iterable[str] = (),
    ) -> None:
        self.metrics = list(metrics or ())
        if not all(isinstance(getattr(metric, "name", None), str) for metric in self.metrics):
            raise TypeError("each of metrics needs a name attribute")
        if goal is not None and not callable(goal):
            raise TypeError("goal must be a callable (name, value, tracker)")
        self.run_id = run_id
        self.rank = check_count("rank", rank)
        self.goal = goal
        self.current_epoch = 0
        self.best_epoch: int | None = None
        self.best_metric_value: float | None = None
        self.goal_reached = False
        self._primary = f"val_{self.metrics[0].name}" if self.metrics else "val_loss"
        self._sign = -1 if minimize or not self.metrics else 1
        self._training = True
        self._seconds: dict[str, float] = defaultdict(float)
        self._train_seconds = self._val_seconds = 0.0
        self._batch_began: float | None = None
        self._marked = perf_counter()
        self._validating_since: float | None = None
        self._train_means, self._val_means = _Means(), _Means()
        self._trained_epoch: int | None = None
        self._validated_epoch = -1
        self._settled_best: tuple[float | None, int | None] = (None, None)
        self._latest_is_best = self._goal_settled = False
        self._goal_messages: dict[str, str] = {}
        self._run = TrackerRun(output_dir, self.rank, run_id, self._settle, Options(code=code, notes=notes, tags=tags))

    def start(self) -> None:
        """Starts the clock, and joins the open run if there is one."""
        self._marked = perf_counter()
        self._run.attach()

    def train(self) -> None:
        """What is recorded from now on is training."""
        self._end_validation()
        self._training = True

    def validation(self) -> None:
        """What is recorded from now on is a validation."""
        self._end_validation()
        self._training = False
        self._start_validation_clock()

    def batch_start(self) -> None:
        """A batch begins. In training, that is a step."""
        self._batch_began = self._marked = perf_counter()
        if self._training:
            self._trained_epoch = self.current_epoch
            self._run.begin_step(self.current_epoch)
        else:
            self._start_validation_clock()

    def record_batch_step(self, name: str) -> None:
        """Books the time since the previous mark to `name`."""
        phase, now = _PHASES.get(name) or check_phase(name), perf_counter()
        if self._training:
            self._seconds[phase] += now - self._marked
            self._run.book(phase)
        self._marked = now

    def record_batch_load(self) -> None:
        """Books the time since the previous mark to `data`."""
        self.record_batch_step("batch_load")

    def record_batch_init(self) -> None:
        """Books the time since the previous mark to `other`."""
        self.record_batch_step("init")

    def record_batch_fwd_pass(self) -> None:
        """Books the time since the previous mark to `forward`."""
        self.record_batch_step("fwd_pass")

    def record_batch_comp_loss(self) -> None:
        """Books the time since the previous mark to `forward`."""
        self.record_batch_step("comp_loss")

    def record_batch_backprop(self) -> None:
        """Books the time since the previous mark to `backward`."""
        self.record_batch_step("backprop")

    def record_batch_agg(self) -> None:
        """Books the time since the previous mark to `communication`."""
        self.record_batch_step("agg")

    def record_batch_opt_step(self) -> None:
        """Books the time since the previous mark to `optimizer`."""
        self.record_batch_step("opt_step")

    def record_batch_comp_metrics(self) -> None:
        """Books the time since the previous mark to `metrics`."""
        self.record_batch_step("comp_metrics")

    def batch_end(self) -> None:
        """The batch is over."""
        self.record_batch_step("other")
        if self._training and self._batch_began is not None:
            self._train_seconds += self._marked - self._batch_began
        self._batch_began = None

    def epoch_end(self) -> None:
        """Ends the epoch, with the means of what was recorded in it."""
        self._end_validation()
        self._run.end_epoch(self.current_epoch, self._train_means.results())
        self._train_means = _Means()
        self.current_epoch += 1

    def record_loss(self, value: Any, n: float = 1, log_to_api: bool = False) -> None:
        """Records the mean loss of `n` samples."""
        self.record_stat("loss", value, n)

    def record_metric(self, metric: Any, value: Any, n: float = 1, log_to_api: bool = False) -> None:
        """Records a metric's mean over `n` samples."""
        self.record_stat(metric.name, value, n)

    def record_stat(self, name: str, value: Any, n: float = 1, log_to_api: bool = False) -> None:
        """Adds to the mean of `train_<name>` or `val_<name>`. Everything is stored, whatever `log_to_api` says.

        A picture, a histogram or a table has no mean, and is logged at once under the same name.
        """
        if not hasattr(value, "__float__") and is_media(value):
            self._run.log_media(f"{'train' if self._training else 'val'}_{name}", value)
            return
        value, n = float(value.item() if hasattr(value, "item") else value), float(n)
        if n <= 0:
            return
        if self._training:
            name, self._trained_epoch = f"train_{name}", self.current_epoch
            self._run.log_training(self.current_epoch, name, value, n)
            self._check_goal(name, self._train_means.add(name, value, n))
            self._settle_goal()
            return
        name = f"val_{name}"
        mean = self._val_means.add(name, value, n)
        if name == self._primary:
            best = self._settled_best[0]
            self._latest_is_best = math.isfinite(mean) and (best is None or self._sign * mean > self._sign * best)
            latest = (mean, self._validation_epoch())
            self.best_metric_value, self.best_epoch = latest if self._latest_is_best else self._settled_best
        self._check_goal(name, mean)

    def is_best(self) -> bool:
        """Whether the latest validation, of the epoch last trained, is the best so far by the first metric."""
        return self._latest_is_best and self._trained_epoch in (None, self.best_epoch)

    def get_total_train_time(self) -> float:
        """Seconds in training batches."""
        return self._train_seconds

    def get_total_compute_time(self) -> float:
        """Seconds in forward passes, backward passes and the optimizer."""
        return self._seconds["forward"] + self._seconds["backward"] + self._seconds["optimizer"]

    def get_total_communication_time(self) -> float:
        """Seconds in exchanging gradients."""
        return self._seconds["communication"]

    def get_total_metrics_time(self) -> float:
        """Seconds in computing training metrics."""
        return self._seconds["metrics"]

    def get_total_preprocess_time(self) -> float:
        """Seconds in loading training data."""
        return self._seconds["data"]

    def get_total_val_time(self) -> float:
        """Seconds in validation, including one that is under way."""
        since = self._validating_since
        return self._val_seconds + (0.0 if since is None else perf_counter() - since)

    def close(self) -> None:
        """Ends the run in `output_dir` now, rather than when the program exits."""
        self._run.close(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._run.close(error)

    def _record_validation(self, values: Mapping[str, float]) -> None:
        self._training = False
        for name, value in values.items():
            self.record_stat(name, value)
        self._end_validation()

    def _validation_epoch(self) -> int:
        if self._trained_epoch is not None:
            return self._trained_epoch
        # With no training marked, it is the epoch that just ended, unless that one has had its validation.
        return self.current_epoch - (self._validated_epoch < self.current_epoch - 1)

    def _start_validation_clock(self) -> None:
        if self._validating_since is None:
            self._validating_since = perf_counter()
            self._run.enter_validation()

    def _stop_validation_clock(self) -> None:
        if self._validating_since is not None:
            self._val_seconds, self._validating_since = self.get_total_val_time(), None
            self._run.exit_validation()

    def _end_validation(self) -> None:
        self._stop_validation_clock()
        if self._val_means:
            self._validated_epoch = self._validation_epoch()
            self._run.log_validation(self._validated_epoch, self._val_means.results())
            self._val_means = _Means()
            self._settled_best = (self.best_metric_value, self.best_epoch)
            self._settle_goal()

    def _check_goal(self, name: str, mean: float) -> None:
        if self.goal and not self._goal_settled:
            self._goal_messages.pop(name, None)
            if message := self.goal(name, mean, self):
                self._goal_messages[name] = str(message)
            self.goal_reached = bool(self._goal_messages)

    def _settle_goal(self) -> None:
        if self.goal_reached and not self._goal_settled:
            self._goal_settled = True
            self._run.reach_goal(next(iter(self._goal_messages.values()), "the goal was reached"))

    def _settle(self) -> dict[str, float]:
        """The run is closing: returns the training means of the epoch that is still open."""
        self._end_validation()
        return self._train_means.results()
