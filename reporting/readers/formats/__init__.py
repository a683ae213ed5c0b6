"""The formats that can be read. Each is a module with `LOOKS_FOR`, `find(listing)` and `read(source)`."""

from types import ModuleType

from ..source import Source
from . import huggingface, lightning, nvidia_smi, profiler_trace, ray_tune, store, table, tensorboard

# The first to claim a file gets it, so the most general come last.
FORMATS: list[ModuleType] = [
    store,
    profiler_trace,
    nvidia_smi,
    ray_tune,
    huggingface,
    lightning,
    tensorboard,
    table,
]


def format_of(source: Source) -> ModuleType:
    """The module that reads this source."""
    return {module.__name__: module for module in FORMATS}[source.format]
