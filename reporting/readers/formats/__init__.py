"""The formats that can be read. Each is a module with `LOOKS_FOR`, `find(listing)` and `read(source)`."""

from types import ModuleType

from ..source import Source
from . import (
    console,
    damaged,
    dvclive,
    history,
    huggingface,
    lightning,
    mlperf,
    nvidia_smi,
    openmmlab,
    profiler_trace,
    ray_tune,
    sacred,
    stable_baselines,
    store,
    table,
    tensorboard,
    wandb,
)
from .mlflow import database, file_store

# The first to claim a file gets it, so the most general come last.
FORMATS: list[ModuleType] = [
    store,
    wandb,
    file_store,
    database,
    dvclive,
    sacred,
    profiler_trace,
    nvidia_smi,
    ray_tune,
    huggingface,
    lightning,
    openmmlab,
    tensorboard,
    mlperf,
    stable_baselines,
    history,
    table,
    console,
    damaged,
]


def format_of(source: Source) -> ModuleType:
    """The module that reads this source."""
    return {module.__name__: module for module in FORMATS}[source.format]
