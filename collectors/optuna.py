"""`trial_run`: a run folder for each trial of an Optuna study."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .frameworks.guard import PARAMS, VALUES
from .frameworks.optuna import RESULT, on_result
from .frameworks.patches import Patches
from .recording.arguments import needs_extra
from .recording.ending import Ending
from .run import Run
from .store.schema import rank_file

with needs_extra("optuna"):
    import optuna

__all__ = ["trial_run"]

# The deprecated `suggest_uniform` and its kin call these.
_SUGGESTIONS = ["suggest_float", "suggest_int", "suggest_categorical"]


class _TrialRun(Run):
    """A run that tells its folder."""

    def __init__(self, output_dir: Path, params: Mapping[str, Any] | None, **run_options: Any) -> None:
        super().__init__(output_dir, params, **run_options)
        self.output_dir = output_dir  # for other collectors to join


@contextlib.contextmanager
def trial_run(
    output_dir: str | os.PathLike[str], trial: Any, params: Mapping[str, Any] | None = None, **run_options: Any
) -> Iterator[_TrialRun]:
    """Yields a `Run` in the trial's own sub-folder of `output_dir`, which is `run.output_dir`.

    Records the trial's parameters, the study's direction, what `trial.report` is given, pruning, and the value
    that the trial returns.
    """
    if not isinstance(output_dir, str | os.PathLike):
        raise TypeError(
            f"output_dir must be the path of a folder, not {type(output_dir).__name__}: each trial gets a sub-folder"
        )
    if not isinstance(trial, optuna.trial.BaseTrial):
        raise TypeError(f"trial must be an Optuna trial, not {type(trial).__name__}")
    study = getattr(trial, "study", None)  # a FixedTrial has none
    metric = ((study and study.metric_names) or ["objective"])[0]
    started = str(trial.datetime_start)
    with _TrialRun(_folder(Path(output_dir), trial.number, started), params, **run_options) as run:
        run._session.describe("trial", {"number": trial.number, "started": started})
        if study:
            _record_objective(run, trial, metric)
        try:
            with _watching(trial, run, metric):
                yield run
        except optuna.TrialPruned as pruned:
            run._end(Ending("pruned", str(pruned).partition("\n")[0][:300] or "stopped early by Optuna"))
            raise


def _record_objective(run: Run, trial: Any, metric: str) -> None:
    """Records the study's objective now, and again with the trial's result once the study has that."""
    study, session, guard = trial.study, run._session, run._guard
    directions = ["max" if one == optuna.study.StudyDirection.MAXIMIZE else "min" for one in study.directions]
    objective: dict[str, Any] = {"metric": metric, "direction": directions[0]}
    names = study.metric_names or [metric, *(f"{metric}_{index}" for index in range(1, len(study.directions)))]
    if len(names) > 1:
        objective["directions"] = dict(zip(names, directions, strict=True))
    session.describe("objective", objective)
    began = session.attempt.recorder.clock.now()  # a later time would move the end of a run that has closed

    def record_result(status: str, values: Sequence[float]) -> None:
        result = {"status": status, "returned": dict(zip(names, values, strict=False))}
        session.attempt.describe("objective", objective | result, timestamp=began)
        session.flush()

    guard.run(RESULT, on_result, trial, lambda status, values: guard.run(RESULT, record_result, status, values))


def _folder(root: Path, number: int, started: str) -> Path:
    """Every study counts from 0, and another study's trial must not pass for an earlier attempt of this one."""
    for copy in itertools.count(1):
        folder = root / (f"trial_{number:03}" + (f"_{copy}" if copy > 1 else ""))
        store = folder / rank_file(0)
        if not store.is_file() or started.encode() in store.read_bytes():
            break
    return folder


@contextlib.contextmanager
def _watching(trial: Any, run: Run, metric: str) -> Iterator[None]:
    """Optuna has no hook inside a trial, so this one object's methods are wrapped for the time being."""
    recorded: set[str] = set()
    reported: set[int] = set()
    patches, guard = Patches(run._guard), run._guard

    def record_params() -> None:
        if (params := trial.params).keys() - recorded:
            recorded.update(params)
            run.log_params(params)
            run._session.flush()  # the parameters that get a trial killed are the ones to know

    def record_value(value: Any, step: Any) -> None:
        with contextlib.suppress(TypeError, ValueError):  # Optuna is about to refuse them itself
            if int(step) >= 0 and int(step) not in reported:  # Optuna too keeps a step's first value
                run.log({metric: float(value)}, int(step))
                reported.add(int(step))

    for name in _SUGGESTIONS:
        guard.run(PARAMS, patches.wrap, trial, name, PARAMS, after=record_params)
    guard.run(VALUES, patches.wrap, trial, "report", VALUES, before=record_value)
    guard.run(PARAMS, record_params)
    try:
        yield
    finally:
        patches.close()
        guard.run(PARAMS, record_params)
