"""Runs first in every Python of `record-run --attach`, which puts this folder on PYTHONPATH.

It imports nothing until the script imports a framework, and any Python, however old, must be able to parse it.
"""

import os
import sys

_FRAMEWORKS = (
    "torch",
    "keras",
    "lightning.pytorch.trainer.trainer",
    "pytorch_lightning.trainer.trainer",
    "transformers.trainer",
)


class _ImportWatch:
    """An importer that leaves the work to the others, and attaches once a framework's module has run."""

    has_given_up = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, list[str] | None, object) -> object
        if name not in _FRAMEWORKS or self.has_given_up:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None  # type: ignore[arg-type]
            if spec is not None:
                if spec.origin and hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def attach(self, module):
        # type: (object) -> None
        if self.has_given_up:
            return
        try:
            if not _has_runfolio():
                raise ImportError("Runfolio is not installed in " + sys.executable)
            __import__("collectors.attach.frameworks", fromlist=["attach"]).attach(module)
        except Exception as error:
            self.has_given_up = True
            if sys.stderr:
                sys.stderr.write("runfolio: cannot attach (" + str(error) + "). The script goes on.\n")


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader, watch):
        # type: (object, _ImportWatch) -> None
        self._loader, self._watch = loader, watch

    def __getattr__(self, name):
        # type: (str) -> object
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module):
        # type: (object) -> None
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[attr-defined]
        self._loader.exec_module(module)  # type: ignore[attr-defined]
        self._watch.attach(module)


def _has_runfolio():
    # type: () -> bool
    """Tells without importing it, since the script may have a `collectors` of its own."""
    if sys.version_info < (3, 11):  # noqa: UP036
        return False
    from importlib.util import find_spec

    folders = getattr(find_spec("collectors"), "submodule_search_locations", None) or ()
    return any(os.path.isfile(os.path.join(folder, "attach", "startup", "sitecustomize.py")) for folder in folders)


def _run_the_users_own():
    # type: () -> None
    """This file hides any other `sitecustomize`, so it steps aside and imports that."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 4) and os.environ.get("RUNFOLIO_ATTACH"):
        sys.meta_path.insert(0, _ImportWatch())  # type: ignore[arg-type]
    _run_the_users_own()
