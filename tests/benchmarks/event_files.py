"""A million TensorBoard scalars, against TensorBoard's own reader."""

import sys

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from .measure import in_turn, timed

_TIMES = """
import sys, time
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)
assert count == 10**6
"""
_OURS = _TIMES.format("from reporting import load_run", "count = len(load_run(sys.argv[1]).metrics)")
_THEIRS = _TIMES.format(
    "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator",
    "found = EventAccumulator(sys.argv[1], {'scalars': 0}).Reload()\n"
    "count = sum(len(found.Scalars(tag)) for tag in found.Tags()['scalars'])",
)


def measure(scratch, results):
    with open(scratch / "events.out.tfevents.1.host", "wb") as file:
        writer = RecordWriter(file)
        for step in range(200_000):
            for tag in ("loss", "val_loss", "accuracy", "grad_norm", "lr"):
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=1 / (step + 1))])
                writer.write(Event(wall_time=1.8e9 + step, step=step, summary=summary).SerializeToString())

    def seconds(source):
        return float(timed(sys.executable, "-c", source, scratch)[1])

    ours, theirs = in_turn(lambda: seconds(_OURS), lambda: seconds(_THEIRS))
    text = f"{ours:.3g} s against {theirs:.3g} s: {theirs / ours:.1f}× faster"
    results.add("a million TensorBoard scalars, against EventAccumulator", text, "at least 8×", theirs >= 8 * ours)
