"""What a Hugging Face training was set up with: the model's config, and which arguments are not the defaults."""

import dataclasses
import enum
from collections.abc import Collection
from typing import Any

from ...recording.session import Session
from ...store.schema import ARGUMENTS, MODEL_CONFIG
from ..guard import Guard

_CONFIG = "the model's config"
_DEFAULTS = "which arguments are the defaults"
# These repeat other records, or change when the model is saved.
_NOT_SETTINGS = ("transformers_version", "architectures", "torch_dtype", "dtype", "label2id", "id2label")
_MOST_LABELS = 100
# What the arguments put in place of a value that was not given. Making default ones would set up devices and ranks.
_UNSET_BECOMES = {
    "output_dir": "trainer_output",
    "disable_tqdm": False,
    "gradient_checkpointing": False,
    "activation_checkpointing": False,
    "local_rank": 0,
}


def describe_settings(session: Session, guard: Guard, args: Any, model: Any, given: Collection[str]) -> None:
    """Records both, on rank 0 only. The user's `given` parameters stand in place of arguments of the same name."""
    if session.attempt.placement.rank == 0:
        guard.run(_DEFAULTS, _describe_arguments, session, args, given)
        guard.run(_CONFIG, _describe_config, session, model)


def _describe_arguments(session: Session, args: Any, given: Collection[str]) -> None:
    changed, unchanged = {}, []
    for field in dataclasses.fields(args):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.name in given or not field.init or default is dataclasses.MISSING:
            continue
        value, default = _bare(getattr(args, field.name, default)), _bare(default)
        if _is_default(field.name, value, default):
            unchanged.append(field.name)
        else:
            changed[field.name] = default
    session.describe(ARGUMENTS, {"defaults_of_changed": changed, "unchanged": unchanged})


def _bare(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value


def _is_default(name: str, value: Any, default: Any) -> bool:
    if value == default or (name in _UNSET_BECOMES and value == _UNSET_BECOMES[name]):
        return True
    if default not in (None, "", "none"):
        return False
    if dataclasses.is_dataclass(value):  # a group of settings, which is filled in if none was given
        return all(getattr(value, field.name) == field.default for field in dataclasses.fields(value))
    return value == [] or (isinstance(value, dict) and not any(value.values()))


def _describe_config(session: Session, model: Any) -> None:
    # A wrapper, such as DDP's, has no config of its own.
    owner = next((module for module in model.modules() if hasattr(getattr(module, "config", None), "to_dict")), None)
    if owner is None:
        return
    whole = owner.config.to_dict()
    config = {"model_type": whole.pop("model_type", None), "name_or_path": whole.pop("_name_or_path", None)}
    config = {name: value for name, value in config.items() if value} | _settings(whole)
    # Every config has two labels unless told otherwise, even that of a language model.
    if hasattr(owner, "num_labels") and (labels := list(map(str, (whole.get("id2label") or {}).values()))):
        config["num_labels"] = len(labels)
        if len(labels) <= _MOST_LABELS and not labels[0].startswith("LABEL_"):
            config["labels"] = labels
    session.describe(MODEL_CONFIG, config)


def _settings(config: dict[Any, Any]) -> dict[Any, Any]:
    """A model of several parts has a config for each inside its own."""
    kept = {name: value for name, value in config.items() if name not in _NOT_SETTINGS and str(name)[:1] != "_"}
    return {name: _settings(value) if isinstance(value, dict) else value for name, value in kept.items()}
