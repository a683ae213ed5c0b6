"""Picks what to do for a framework that the script has just imported."""

import importlib
from types import ModuleType

# The same modules as `startup/sitecustomize.py` waits for.
_PARTS = {
    "torch": ".torch.process",
    "keras": ".keras",
    "lightning.pytorch.trainer.trainer": ".lightning",
    "pytorch_lightning.trainer.trainer": ".lightning",
    "transformers.trainer": ".transformers",
}
_attached: set[str] = set()


def attach(module: ModuleType) -> None:
    """Wraps the places where training shows. Nothing is recorded until it does."""
    if module.__name__ not in _attached:  # a module may be loaded again, and `record-run` may be nested
        _attached.add(module.__name__)
        importlib.import_module(_PARTS[module.__name__], __package__).attach(module)
