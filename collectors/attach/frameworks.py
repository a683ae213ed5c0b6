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


def attach(module: ModuleType) -> None:
    """Wraps the places where training shows. Nothing is recorded until it does."""
    importlib.import_module(_PARTS[module.__name__], __package__).attach(module)
