"""Which metrics only sum up or time others. Nobody logged those, so they come last wherever metrics are listed."""

import numpy as np

from ..model.names import meaning
from ..model.run_data import RunData, Trace

_TIMING = ("duration", "samples_per_sec")
_CALLS = ("train", "test", "predict")


def is_derived(run: RunData, metric: str) -> bool:
    """Whether a collector wrote this by itself, as `epoch/duration`, or as `train/loss` beside a logged `loss`.

    A summary that is the only record of its values is not: Keras's `epoch/loss`, or an evaluation's `test/loss`.
    """
    prefix, _, key = metric.partition("/")
    record, per = prefix.partition("_log")[0], run.traces[metric][0].per
    if record == "epoch" and per == "epoch":
        return key in _TIMING or key in run.traces
    if record == "train" and per == "call":
        return key in _TIMING or key in run.traces or f"epoch/{key}" in run.traces
    if record in _CALLS and per == "call":
        return key in _TIMING or (key in run.traces and meaning(key).split == "test")
    return key in _TIMING and record.endswith("_batch") and record.removesuffix("_batch") in _CALLS


def is_derived_text(run: RunData, name: str) -> bool:
    """Whether this is the copy of a logged text in the summary of an epoch or of the training."""
    prefix, _, key = name.partition("/")
    return prefix.partition("_log")[0] in ("epoch", "train") and key in run.texts and name not in run.media_traces


def is_epoch_mean(run: RunData, metric: str) -> bool:
    """Whether a summary such as `epoch/loss` ends on a mean of the logged `loss`, rather than on its last value."""
    record, _, logged_name = metric.partition("/")
    if record not in ("epoch", "train", "epoch_log", "train_log") or logged_name not in run.traces:
        return False

    def compute() -> bool:
        logged = {(one.rank, one.attempt): one for one in run.traces[logged_name] if one.per == "step"}
        pairs = ((summary, logged.get((summary.rank, summary.attempt))) for summary in run.traces[metric])
        return any(summary.per != "step" and not _ends_alike(summary, series) for summary, series in pairs if series)

    return run.memo(("is epoch mean", metric), compute)


def _ends_alike(summary: Trace, series: Trace) -> bool:
    """Whether a summary's last value is the series' last: in all, or in the last epoch that was summed up."""
    in_epoch = np.flatnonzero(series.epoch == summary.epoch[-1])
    closing = series.value[[-1, *in_epoch[-1:]]]
    return bool(np.isclose(closing, summary.value[-1], rtol=1e-9, atol=0, equal_nan=True).any())
