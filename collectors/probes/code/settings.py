"""The settings that change results, and the scheduler's job. No framework is imported, and CUDA is not touched."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

_LONGEST_VALUE = 500
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_CBWR", "PYTHONHASHSEED"),
    *("CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "NCCL_ALGO"),
    *("TF_DETERMINISTIC_OPS", "TF_CUDNN_DETERMINISTIC", "TF_ENABLE_ONEDNN_OPTS", "XLA_FLAGS"),
)
# Grid Engine's name for the job is too common to go by alone, so each has a second variable that must be set.
_SCHEDULERS = (
    ("Slurm", "SLURM_JOB_ID", "SLURM_JOB_ID"),
    ("PBS", "PBS_JOBID", "PBS_JOBID"),
    ("LSF", "LSB_JOBID", "LSB_JOBID"),
    ("Grid Engine", "JOB_ID", "SGE_ROOT"),
    ("Flux", "FLUX_JOB_ID", "FLUX_JOB_ID"),
    ("Cobalt", "COBALT_JOBID", "COBALT_JOBID"),
    ("OAR", "OAR_JOB_ID", "OAR_JOB_ID"),
    ("AWS Batch", "AWS_BATCH_JOB_ID", "AWS_BATCH_JOB_ID"),
    ("SageMaker", "TRAINING_JOB_NAME", "SM_CURRENT_HOST"),
    ("Vertex AI", "CLOUD_ML_JOB_ID", "CLOUD_ML_JOB_ID"),
    ("Azure ML", "AZUREML_RUN_ID", "AZUREML_RUN_ID"),
)

Readers = dict[str, tuple[str, Callable[[Any], Any]]]  # each setting's module, and how to get it from that
_TF = "tensorflow.python.framework.config"


def _allows_tf32(owner: Any, operation: Any) -> bool:
    """Since torch 2.9 the older flag may warn, or raise where both ways of setting it were used."""
    return operation.fp32_precision == "tf32" if hasattr(operation, "fp32_precision") else owner.allow_tf32


_OF_THE_PROCESS: Readers = {
    "torch TF32 in matmul": ("torch.backends.cuda", lambda cuda: _allows_tf32(cuda.matmul, cuda.matmul)),
    "torch TF32 in cuDNN": ("torch.backends.cudnn", lambda cudnn: _allows_tf32(cudnn, getattr(cudnn, "conv", None))),
    "torch matmul precision": ("torch", lambda torch: torch.get_float32_matmul_precision()),
    "torch deterministic algorithms": ("torch", lambda torch: torch.are_deterministic_algorithms_enabled()),
    "torch cuDNN deterministic": ("torch.backends.cudnn", lambda cudnn: cudnn.deterministic),
    "torch cuDNN benchmark": ("torch.backends.cudnn", lambda cudnn: cudnn.benchmark),
    "torch default dtype": ("torch", lambda torch: str(torch.get_default_dtype()).removeprefix("torch.")),
    "TensorFlow TF32": (_TF, lambda config: config.tensor_float_32_execution_enabled()),
    "TensorFlow deterministic ops": (_TF, lambda config: config.is_op_determinism_enabled()),
}
# Another thread would get other answers, or set up state of its own by asking.
_OF_THE_THREAD: Readers = {
    "torch threads": ("torch", lambda torch: torch.get_num_threads()),
    "torch interop threads": ("torch", lambda torch: torch.get_num_interop_threads()),
    "TensorFlow threads": (_TF, lambda config: config.get_intra_op_parallelism_threads()),
    "TensorFlow interop threads": (_TF, lambda config: config.get_inter_op_parallelism_threads()),
    "JAX 64 bits": ("jax", lambda jax: jax.config.jax_enable_x64),
    "JAX matmul precision": ("jax", lambda jax: jax.config.jax_default_matmul_precision),
    "Keras backend": ("keras", lambda keras: keras.config.backend()),
    "Keras dtype policy": ("keras", lambda keras: keras.config.dtype_policy().name),
}


def framework_settings(on_training_thread: bool) -> dict[str, Any]:
    """Those of the frameworks that the program has imported."""
    found = {}
    for name, (module, read) in (_OF_THE_PROCESS | _OF_THE_THREAD if on_training_thread else _OF_THE_PROCESS).items():
        if module in sys.modules:
            with contextlib.suppress(Exception):  # another release, or one that is still being imported
                value = read(sys.modules[module])
                if isinstance(value, bool | int | str | None):
                    found[name] = "default" if value is None else value
    return found


def environment_settings() -> dict[str, str]:
    """Only variables that are known to change results: the others may hold credentials."""
    return {name: value[:_LONGEST_VALUE] for name in _VARIABLES if (value := os.environ.get(name))}


def scheduler_job() -> str | None:
    """The scheduler and its id for this job, as in "Slurm 4711"."""
    for scheduler, variable, sign in _SCHEDULERS:
        if (job := os.environ.get(variable)) and sign in os.environ:
            return f"{scheduler} {job[:_LONGEST_VALUE]}"
    return None
