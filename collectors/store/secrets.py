"""Masks credentials in parameters and command lines, since reports get e-mailed."""

import re
from collections.abc import Sequence
from typing import Any

MASK = "***"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SECRET_WORDS = {"token", "secret", "password", "apikey"}
# A tokenizer's special tokens are settings.
_SPECIAL_TOKENS = {"eos", "bos", "sos", "eot", "pad", "padding", "unk", "oov", "sep", "cls", "mask"}
_SPECIAL_TOKENS |= {"start", "end", "stop", "special", "image", "video", "audio"}
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<flag>--?)?(?P<name>[\w.-]{0,100}?(?:token|secret|password|api[_-]?key))
        (?P<glue>['"]?[ ]?[=:][ ]?|(?(flag)[ ]+|(?!)))
        (?:'[^']*'|"[^"]*"|[^\s,&)]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def is_secret(name: str) -> bool:
    before, last = ["", "", *(word.lower() for word in _WORD.findall(name))][-2:]
    if last == "token":
        return before not in _SPECIAL_TOKENS
    return last in _SECRET_WORDS or (before, last) == ("api", "key")


def mask(value: Any, secret: bool = False) -> Any:
    """A copy of a plain value in which text under a secret name is hidden."""
    if isinstance(value, dict):
        return {key: mask(item, secret or is_secret(key)) for key, item in value.items()}
    if isinstance(value, list):
        if not secret and all(isinstance(item, str) for item in value):
            return mask_command(value)
        return [mask(item, secret) for item in value]
    if isinstance(value, str):
        return MASK if secret and value else _mask_within(value)
    return value


def mask_command(arguments: Sequence[str]) -> list[str]:
    masked = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, equals, _ = argument.partition("=")
        if previous.startswith("-") and "=" not in previous and is_secret(previous) and argument[:2] != "--":
            masked.append(MASK)
        elif equals and " " not in name and is_secret(name):
            masked.append(f"{name}={MASK}")
        else:
            masked.append(_mask_within(argument))
    return masked


def _mask_within(text: str) -> str:
    """For names inside text: a shell line, a URL's query, or the repr of a config object."""

    def hide(match: re.Match[str]) -> str:
        return f"{match['flag'] or ''}{match['name']}{match['glue']}{MASK}" if is_secret(match["name"]) else match[0]

    return _ASSIGNMENT.sub(hide, text)
