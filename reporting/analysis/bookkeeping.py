"""Which parameters only name a run or say where its files go, and so are no part of its setting."""

import re
from collections.abc import Sequence
from typing import Any

from ..model.names import words_of
from .params import identity, is_repeat

# These are searched for in a name's words, joined by spaces.
_WRITTEN = r"out|outputs?|save|log|logs|logging|results?|work|exp|experiment|run|tensorboard|tb|wandb|artifacts?|dump"
_PLACE = r"dir|directory|folder|path|file|filename|root|prefix|to"
_OUTPUT_PLACE = re.compile(rf"\b({_WRITTEN}) ?({_PLACE})$")
_OUTPUT = re.compile(rf"\b({_WRITTEN})$")  # `output` may also be "softmax"
_CHECKPOINTS = re.compile(r"\b(checkpoints?|ckpts?|model|snapshots?) ?(dir|directory|folder)$|^(checkpoint|ckpt)s?\b")
_INPUT = re.compile(
    r"\b(data|datasets?|corpus|pretrained|init|load|from|input|weights|model|backbone|teacher|tokenizer|vocab"
    r"|config|cfg|(train|val|valid|eval|test) (file|dir|path|csv))\b"
)
_LABEL = re.compile(
    r"^((args|cfg|config|hparams|logger|trainer) )?(name|id|uuid|title|comment|description|notes?)$"
    r"|\b(run|exp|experiment|job|task array|array task|trial|wandb) ?(name|id|uuid|number)$|^(run|exp|experiment)$"
)
_ALWAYS = re.compile(
    r"\b((run|trial) ?(name|id)|(output|logging|log|save) ?dir|job id|pid|port|hostname|dist url|gpu id"
    r"|timestamp|(start|launch) (time|date))$"
)

_PATH = re.compile(r"[/\\]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_RUN_FOLDERS = re.compile(rf"(^|[/\\])({_WRITTEN}|runs|experiments|checkpoints?|ckpts?|tmp)[/\\]", re.IGNORECASE)
_INPUT_FOLDERS = re.compile(r"(^|[/\\])(data|datasets?|pretrained|models|configs?)[/\\]", re.IGNORECASE)
_STAMP = re.compile(r"20\d\d-?\d\d-?\d\d[T _-]?\d\d[:-]?\d\d|^(?=.*[a-f])(?=.*\d)[\da-f-]{16,}$")
_CARD = re.compile(r"(cuda|gpu):\d+")


def bookkeeping_names(
    differing: list[str], param_sets: list[dict[str, Any]], run_names: Sequence[str] = ()
) -> list[str]:
    """Of the parameters that differ, those that are bookkeeping, by their names and by their values.

    A path that several runs share, or that names a data set or a model to start from, is a choice.
    """
    folders = list(run_names) or [""] * len(param_sets)
    found = set()
    for name in differing:
        given = [(params[name], folder) for params, folder in zip(param_sets, folders, strict=True) if name in params]
        if not is_repeat(name) and _is_bookkeeping(name, [pair for pair in given if pair[0] is not None]):
            found.add(name)
    found |= _named_after_repeats([name for name in differing if name not in found], param_sets)
    return [name for name in differing if name in found]


def _is_bookkeeping(name: str, given: list[tuple[Any, str]]) -> bool:
    """`given` has each value with the name of its run."""
    words = " ".join(words_of(name))
    if _ALWAYS.search(words):
        return True
    texts = [value for value, _ in given if isinstance(value, str)]
    is_per_run = len({identity(value) for value, _ in given}) == len(given)
    if is_per_run and _LABEL.search(words):
        return True
    if not texts or len(texts) < len(given):
        return False
    if _OUTPUT_PLACE.search(words) or all(map(_CARD.fullmatch, texts)):
        return True
    are_paths = all(map(_PATH.search, texts))
    name_their_runs = all(folder and folder in text for text, folder in given)
    if _OUTPUT.search(words) and (are_paths or (is_per_run and name_their_runs)):
        return True
    if not is_per_run or len(texts) < 2 or "pretrained" in words:
        return False
    are_run_folders = name_their_runs or all(map(_RUN_FOLDERS.search, texts))
    is_input = any(map(_INPUT_FOLDERS.search, texts))
    if _CHECKPOINTS.search(words):
        return name_their_runs or (not is_input and (are_run_folders or words.endswith(("dir", "directory", "folder"))))
    if is_input or _INPUT.search(words):
        return False
    return (are_paths and are_run_folders) or all(map(_STAMP.search, texts))


def _named_after_repeats(names: list[str], param_sets: list[dict[str, Any]]) -> set[str]:
    """Texts such as `tag=wide-seed2` or `split=folds/2.csv`, which say nothing that the other parameters do not."""
    repeats = list(filter(is_repeat, names))
    if not repeats:
        return set()
    rests = {name: rest for name in names if name not in repeats and (rest := _rests(name, repeats, param_sets))}
    others = [name for name in names if name not in rests and name not in repeats] if rests else []
    settings = [tuple(identity(params.get(name)) for name in others) for params in param_sets]
    return {name for name, rest in rests.items() if len(set(zip(settings, rest, strict=True))) == len(set(settings))}


def _rests(name: str, repeats: list[str], param_sets: list[dict[str, Any]]) -> list[str] | None:
    """Each run's text without its seed or fold, if all of them hold it at the same place among their numbers."""
    texts = [params.get(name) for params in param_sets]
    if not all(isinstance(text, str) for text in texts):
        return None
    numbers = [_NUMBER.findall(str(text)) for text in texts]
    for repeat in repeats:
        for place in range(-min(map(len, numbers)), 0):
            if all(float(own[place]) == params.get(repeat) for own, params in zip(numbers, param_sets, strict=True)):
                return [_without_number(str(text), place) for text in texts]
    return None


def _without_number(text: str, place: int) -> str:
    found = list(_NUMBER.finditer(text))[place]
    return text[: found.start()] + text[found.end() :]
