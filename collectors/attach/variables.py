"""Reads the script's own variables, for its settings and for what it calls its models."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from ..frameworks.stack import callers
from ..store.code_paths import CodePaths

_SETTINGS = frozenset({"args", "opt", "opts", "options", "flags", "cfg", "conf", "config", "hparams", "hyperparams"})
_PLAIN = (bool, int, float, str, type(None))
_MOST_ITEMS = 1000  # more is data
_MOST_DEPTH = 6
_LEFT_OUT = object()


def script_variables() -> Iterator[tuple[str, Any]]:
    """The variables of the user's own callers and of their modules, innermost first."""
    paths = CodePaths.of_this_process()
    frames = [frame for frame in callers() if paths.describe(frame.f_code.co_filename)[1]]
    for frame in frames:
        variables = frame.f_locals
        items = list(variables.items())
        # Before Python 3.13 this is a copy that stays on the frame, and would keep a deleted tensor alive.
        if type(variables) is dict and sys.getrefcount(variables) == 3:  # the script does not hold it as `locals()`
            for name in frame.f_code.co_varnames:
                variables.pop(name, None)
        yield from items
    for frame in frames:
        yield from list(frame.f_globals.items())


def find_settings() -> dict[str, Any]:
    """What argparse gave the script, and what it keeps under a name such as `config`. The innermost wins."""
    namespace = getattr(sys.modules.get("argparse"), "Namespace", ())
    settings: dict[str, Any] = {}
    for name, value in script_variables():
        is_named = str(name).lower() in _SETTINGS and not type(value).__module__.startswith("transformers.")
        if (is_named or issubclass(type(value), namespace)) and isinstance(found := _plain(value, 0), dict):
            settings = found | settings
    return settings


def _plain(value: Any, depth: int) -> Any:
    """A setting as plain data. A model, a tensor or a data set that is kept among the settings is none."""
    if isinstance(value, _PLAIN):
        return value
    if hasattr(type(value), "__fspath__") or type(value).__name__ in ("device", "dtype"):
        return str(value)
    if depth < _MOST_DEPTH and (fields := _fields(value)) is not None and len(fields) <= _MOST_ITEMS:
        found = {str(name): _plain(item, depth + 1) for name, item in fields.items()}
        return {name: item for name, item in found.items() if item is not _LEFT_OUT}
    if depth < _MOST_DEPTH and isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
        items = [_plain(item, depth + 1) for item in value]
        return _LEFT_OUT if any(item is _LEFT_OUT for item in items) else items
    return _LEFT_OUT


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if type(value).__name__ == "DictConfig":
        from ..frameworks.values import take_params

        return take_params(value)
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    is_namespace = isinstance(value, (SimpleNamespace, getattr(sys.modules.get("argparse"), "Namespace", ())))
    return vars(value) if is_namespace else None


def names_in_script(things: list[Any]) -> dict[int, str]:
    """By id, the variable or the attribute of `self` that holds each thing, where there is one."""
    wanted, names = set(map(id, things)), {}
    for name, value in script_variables():
        attributes = getattr(value, "__dict__", {}) if name == "self" else {}
        for one_name, one in [(name, value), *attributes.items(), *attributes.get("_modules", {}).items()]:
            if id(one) in wanted and one_name != "self":
                names[id(one)] = one_name  # the outermost, since a helper calls any of them `model`
    return names
