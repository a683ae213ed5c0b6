"""What a stack shows that a thread is doing, told from the libraries and functions in it."""

import re

from ..model.stacks import GARBAGE_COLLECTOR, Stack, below_own_line

_COLLECTIVE_FILES = re.compile(
    r"torch/distributed/(distributed_c10d|_functional_collectives|c10d_logger|fsdp/|_composable/fsdp|algorithms/)"
    r"|torch/nn/parallel/distributed|torch/nn/modules/_functions|horovod/|mpi4py/|deepspeed/comm/"
    r"|jax/experimental/multihost"
)
_COLLECTIVE_CALLS = re.compile(r"\.([Bb]arrier|[Aa]ll_?reduce|[Aa]ll_?gather\w*|wait_for_everyone)\(")
_COMPILING = re.compile(
    r"torch/_dynamo/(convert_frame|output_graph|symbolic_convert)|torch/_inductor/(compile_fx|async_compile|codecache)"
    r"|triton/(compiler|runtime/autotuner)|torch/utils/cpp_extension|torch/(jit/_trace|onnx/|export/)|numba/core/"
    r"|jax/_src/(compiler|interpreters/(mlir|partial_eval))|tensorflow/.*(tracing_compilation|func_graph)"
)
_SAVING_FILES = re.compile(
    r"torch/serialization|torch/distributed/checkpoint|safetensors/|keras/src/saving|orbax/|h5py/"
)
_SAVING = re.compile(r"(^|_)(save|checkpoint|ckpt|upload|push_to_hub)(_|$)")
_VALIDATING = re.compile(r"(^|_)(val|valid|validate|validation|eval|evaluate|evaluation)(_|$)|^test(_step|_epoch)?$")
_NUMERICAL = ("torch/", "keras/", "jax/", "jaxlib/", "flax/", "optax/", "tensorflow/", "triton/", "<generated")


def waits_for_other_ranks(stack: Stack) -> bool:
    """Whether the thread is inside a barrier or another collective call."""
    below = below_own_line(stack)
    if below:
        return any(_COLLECTIVE_FILES.match(frame.file) for frame in below[-3:])
    return bool(stack and _COLLECTIVE_CALLS.search(stack[-1].text))


def collective_name(stack: Stack) -> str:
    """The collective call that the thread is in, such as `barrier`."""
    names = [frame.function for frame in below_own_line(stack) if "distributed_c10d" in frame.file]
    return names[0] if names else ""


def collects_garbage(stack: Stack) -> bool:
    """Whether the time went to Python's garbage collector."""
    return bool(stack) and stack[-1].file == GARBAGE_COLLECTOR


def slow_task(stack: Stack, by_names: bool = True) -> str | None:
    """What the thread is busy with, if that may rightly take minutes: "compilation", "checkpoint" or "validation".

    Without `by_names`, only the libraries count, and not what functions are called.
    """
    if any(_COMPILING.match(frame.file) for frame in stack):
        return "compilation"
    # Activation checkpointing shares a word with saving, and nothing else.
    functions = [frame.function.lower() for frame in stack if by_names and "utils/checkpoint" not in frame.file]
    if any(_SAVING_FILES.match(frame.file) for frame in stack) or any(map(_SAVING.search, functions)):
        return "checkpoint"
    return "validation" if any(map(_VALIDATING.search, functions)) else None


def is_numerical(stack: Stack) -> bool:
    """Whether the user's line has called into a framework's arithmetic."""
    return any(frame.file.startswith(_NUMERICAL) for frame in below_own_line(stack)) and not slow_task(
        below_own_line(stack)
    )
