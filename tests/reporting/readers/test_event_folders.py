"""What `add_scalars` and `add_hparams` leave on disk, and scalars of every type."""

import numpy as np
import pytest
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_BFLOAT16, DT_HALF
from tensorboard.util.tensor_util import make_tensor_proto
from torch.utils.tensorboard import SummaryWriter

from reporting import load_run, load_runs

from ...helpers import values


def train(writer_class, folder, lr):
    with writer_class(str(folder)) as writer:
        for step in range(300):
            writer.add_scalars("loss", {"train": 9 - step, "val": 10 - step}, step)
            writer.add_scalars("scores/top_1", {"val": step}, step)
        writer.add_hparams({"lr": lr}, {"loss/val": 3, "best": 4})


@pytest.mark.parametrize("library", ["torch.utils.tensorboard", "tensorboardX"])
def test_one_writer_is_one_run_of_one_attempt_also_in_a_sweep(folder, library):
    writer_class = pytest.importorskip(library).SummaryWriter
    for lr in (0.5, 0.25):
        train(writer_class, folder / f"lr_{lr}", lr)
    runs = load_runs(folder)
    assert [(run.params, len(run.attempts), run.warnings) for run in runs] == [
        ({"lr": lr}, 1, []) for lr in (0.25, 0.5)
    ]
    assert set(runs[0].traces) == {"loss/train", "loss/val", "scores/top_1/val", "hparam/loss/val", "best"}
    assert values(runs[0], "loss/val") == list(range(10, -290, -1))


@pytest.mark.parametrize("run_name", [None, ".", "final"])
def test_the_results_of_add_hparams_are_no_restart(folder, run_name):
    with SummaryWriter(folder) as writer:
        for step in range(3):
            writer.add_scalar("loss", 3 - step, step)
        writer.add_hparams({"lr": 0.5}, {"loss": 1}, run_name=run_name)
    (run,) = load_runs(folder)
    assert (values(run, "loss"), values(run, "hparam/loss"), len(run.attempts)) == ([3, 2, 1], [1], 1)


def test_one_writer_with_a_call_for_each_trial_is_a_sweep(folder):
    with SummaryWriter(folder) as writer:
        for trial in range(3):
            writer.add_hparams({"depth": trial}, {"accuracy": trial / 4})
    assert [(run.params["depth"], *values(run, "accuracy")) for run in load_runs(folder)] == [
        (0, 0),
        (1, 0.25),
        (2, 0.5),
    ]


def test_runs_below_another_stay_apart_even_if_named_like_a_tag(folder):
    for place in ("", "lr_1", "lr_2"):
        with SummaryWriter(folder / place) as writer:
            for step in range(3):
                writer.add_scalar("lr", 0.5, step)
                writer.add_scalar("loss", 3 - step, step)
    assert len(load_runs(folder)) == 3


def test_scalars_of_every_type(folder):
    kinds = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    wanted = {kind: {"f": -2.5, "i": -100, "u": 200}[kind[0]] for kind in kinds}
    tensors = {}
    for kind, number in list(wanted.items()):
        array = np.array(number, kind)
        tensors[kind] = make_tensor_proto(array)
        tensors[f"{kind} as bytes"] = TensorProto(dtype=tensors[kind].dtype, tensor_content=array.tobytes())
        tensors[f"{kind} in a list"] = make_tensor_proto(array.reshape(1))
        wanted |= dict.fromkeys([f"{kind} as bytes", f"{kind} in a list"], number)
    tensors |= {"bfloat16": TensorProto(dtype=DT_BFLOAT16, half_val=[0xC020]), "left out": TensorProto(dtype=DT_HALF)}
    tensors |= {"complex": make_tensor_proto(np.complex64(1j)), "pair": make_tensor_proto(np.ones(2))}
    with SummaryWriter(folder) as writer:
        for step in range(20):
            for tag, tensor in tensors.items():
                writer.file_writer.add_summary(Summary(value=[Summary.Value(tag=tag, tensor=tensor)]), step)
    run = load_run(folder)
    wanted |= {"bfloat16": -2.5, "left out": 0}
    assert {tag: values(run, tag) for tag in run.traces} == {tag: [number] * 20 for tag, number in wanted.items()}
    assert "'complex'" in run.warnings[0] and "'pair'" in run.warnings[0]


def test_add_scalars_under_lightning_joins_its_version(folder):
    with SummaryWriter(folder) as writer:
        for step in range(3):
            writer.add_scalar("lr", 0.5, step)
            writer.add_scalars("loss", {"train": 3 - step, "val": 4 - step}, step)
    (folder / "hparams.yaml").write_text("depth: 2")
    (run,) = load_runs(folder)
    assert (set(run.traces), run.params, len(run.attempts)) == ({"lr", "loss/train", "loss/val"}, {"depth": 2}, 1)
