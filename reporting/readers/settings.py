"""The files of settings beside another tool's log, such as `args.yaml` or `.hydra/`, which give its parameters."""

import functools
import os
import re
from collections import Counter
from pathlib import Path

from ..model.run_data import RunData
from .formats import console, store
from .parsing.settings import read_settings
from .source import Source

# What a program was started with comes before what it may have been configured from.
_WORDS = ["args", "arguments", "opt", "opts", "options", "flags", "hparams", "hyperparameters", "hyperparams", "hyp"]
_WORDS += ["params", "parameters", "config", "configs", "configuration", "cfg", "conf", "settings"]
_ENDINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin", ".txt")
_GENERAL_PREFIXES = ("", "train", "training", "run", "exp", "experiment", "model", "adapter", "hyper", "commandline")
_NAME = re.compile(rf"(?:(.*)[_.-])?({'|'.join(_WORDS)})", re.IGNORECASE)
_HYDRA = Path(".hydra", "config.yaml")  # it has the overrides applied
_HYDRA_WITHIN = 3  # folders above the log, as with lightning_logs/version_0


def find_settings(sources: list[Source], root: Path) -> None:
    """Tells each source of another tool which files of settings are its own. None is sought above `root`."""
    by_owner = functools.cache(_by_owner)
    logs = {file for source in sources for file in source.all_files}
    folders = [source.path if source.path.is_dir() else source.path.parent for source in sources]
    runs_in = Counter(folders)
    runs_under = Counter(above for folder in folders for above in (folder, *folder.parents[:_HYDRA_WITHIN]))
    for source, folder in zip(sources, folders, strict=True):
        is_only_ours = store.is_store(source) and not source.joined
        if source.key or source.stands_alone or is_only_ours:  # these record their own
            continue
        stems = dict.fromkeys(file.stem.lower() for file in source.all_files if file.parent == folder)
        own = [file for stem in stems for file in by_owner(folder).get(stem, ())]
        general = list(by_owner(folder).get("", ()))
        above = [one for one in folder.parents[:_HYDRA_WITHIN] if runs_under[one] == 1 and one.is_relative_to(root)]
        if above and not own and not general:  # the log has a folder to itself, such as tensorboard/
            general += by_owner(above[0]).get("", ())
        general += [one / _HYDRA for one in (folder, *above) if os.path.isfile(one / _HYDRA)][:1]
        source.settings = [file for file in own + general if file not in logs]
        if runs_in[folder] > 1:
            source.shared_settings = [file for file in general if file not in logs]


def _by_owner(folder: Path) -> dict[str, list[Path]]:
    """A folder's files of settings by the log that they are named after, and under "" those that name none."""
    try:
        names = [name for name in os.listdir(folder) if name.lower().endswith(_ENDINGS) or name == "config.py"]
    except OSError:
        return {}
    found = []
    for name in names:
        stem, ending = os.path.splitext(name.lower())
        if match := _NAME.fullmatch(stem):
            prefix = match[1] or ""
            found.append((_WORDS.index(match[2]), prefix, name, "" if prefix in _GENERAL_PREFIXES else prefix))
        elif ending in (".yaml", ".yml", ".toml"):
            found.append((0, "", name, stem))
    files: dict[str, list[Path]] = {}
    for *_, name, owner in sorted(found):
        if os.path.isfile(folder / name):
            files.setdefault(owner, []).append(folder / name)
    return files


def add_settings(run: RunData, source: Source) -> None:
    """Adds the files' parameters. Where one has another value already, the file's goes under the file's name."""
    is_only_printed = store.is_store(source) and all(map(console.is_console, source.joined))
    if not source.settings or (is_only_printed and run.params.keys() - {"num_replicas"}):
        return  # wrapping a script that gives its own parameters in `record-run` must not change them
    folder = source.path if source.path.is_dir() else source.path.parent
    for file in source.settings:
        if any(file.name in warning for warning in run.warnings):  # the log's reader has tried it
            continue
        values, shown = read_settings(file, run.warnings), os.path.relpath(file, folder)
        new = {name: value for name, value in values.items() if name not in run.params}
        others = {name: value for name, value in values.items() if str(run.params.get(name, value)) != str(value)}
        if others := {name: value for name, value in others.items() if run.params[name] != value}:
            new[file.name] = others
        if not new:
            continue
        for params in (run.params, *(training.params for training in run.separate_trainings)):
            params |= {name: value for name, value in new.items() if name not in params}
        run.source = ", ".join(filter(None, [run.source, shown]))
        if file in source.shared_settings:
            run.warnings.append(f"{shown} lies beside several logs, and is assumed to hold for each")
