"""The settings that a script prints before it trains: a block of names and values, a `Namespace`, or a dict."""

import ast
import re
import warnings
from typing import Any

from .lines import message_of

_SETTING = re.compile(
    r"(?P<indent>\s*)(?:- |Overriding: )?(?P<quote>['\"]?)(?P<name>[A-Za-z_][\w.-]*)(?P=quote)"
    r"(?: \.{3,} |\s*=\s*|\s*:(?:\s+|$))(?P<value>.*?),?\s*"
)
_WHOLE = re.compile(r"Namespace\(.*\)|(?:config|args|arguments|param|option|setting)\w*\W{0,4}(\{.*\})", re.IGNORECASE)
_PAIRS = re.compile(r"(?:^|[:,] )([A-Za-z_]\w*)=(\[[^\]]*\]|[^,]*)")
_SWITCH = re.compile(r"=(?:True|False|None)\b")
_MEASURED = re.compile(r"(?:loss|acc|accuracy|reward|ppl) ?[=:]? ?-?(?:\d|nan|inf)", re.IGNORECASE)
_LEAST_SWITCHES = 3
_OF_TRAINING = re.compile(r"lr|learning|batch|epoch|seed|optim|layer|dropout|decay|model|steps|iters", re.IGNORECASE)
_LEAST_BLOCK = 3
_LONGEST_VALUE = 300
_WORDS = {"true": True, "false": False, "null": None}


def lists_settings(line: str) -> bool:
    """Whether a line of `name=value` pairs has several switches, and no measured loss."""
    return len(_SWITCH.findall(line)) >= _LEAST_SWITCHES and not _MEASURED.search(line)


def settings_in(lines: list[str]) -> dict[str, Any]:
    """A block counts only if it names something that a training has, since jobs also print their machine's facts."""
    if any(line.startswith(("def ", "import ")) for line in lines):  # a script that prints itself
        return {}
    found: dict[str, Any] = {}
    block: dict[str, Any] = {}
    parents: list[tuple[int, str]] = []
    for line in [*lines, ""]:
        message = message_of(line[:50_000])
        whole = _WHOLE.search(message) if message.rstrip().endswith((")", "}")) else None
        if whole:
            found |= _whole(whole[1] or whole[0])
        elif lists_settings(message) and "(" not in message.partition("=")[0] and _OF_TRAINING.search(message):
            found |= {name: _literal(value.strip()) for name, value in _PAIRS.findall(message)}
        setting = None if whole or len(message) > _LONGEST_VALUE else _SETTING.fullmatch(message)
        if setting:
            indent, name, value = len(setting["indent"]), setting["name"], setting["value"]
            parents = [parent for parent in parents if parent[0] < indent]
            if value in ("", "{"):
                parents.append((indent, name))
            elif not _is_of_the_environment(name, message):
                block["/".join([*(parent for _, parent in parents), name])] = _literal(value)
        elif not (block and message.strip().startswith(("- ", "}", "]"))):
            if len(block) >= _LEAST_BLOCK and any(map(_OF_TRAINING.search, block)):
                found |= block
            block, parents = {}, []
    return found


def _is_of_the_environment(name: str, line: str) -> bool:
    return line.startswith(f"{name}=") and name[:3].upper() == name[:3]


def _parsed(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(text: str) -> Any:
    node = _parsed(text)
    return text if node is None else _value_of(node, text)


def _value_of(node: ast.expr, text: str) -> Any:
    """Nothing is run: what is no literal stays text."""
    if isinstance(node, ast.Dict):
        pairs = ((key, value) for key, value in zip(node.keys, node.values, strict=True) if key)
        return {str(_value_of(key, text)): _value_of(value, text) for key, value in pairs}
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError, OverflowError):
        written = ast.get_source_segment(text, node) or text
        return _WORDS.get(written, written)


def _whole(text: str) -> dict[str, Any]:
    text = re.sub(r"(?<=[= ])<[^<>]*>(?=[,)}])", lambda found: repr(found[0]), text)  # an object's repr
    node = _parsed(text)
    if isinstance(node, ast.Call):
        return {word.arg: _value_of(word.value, text) for word in node.keywords if word.arg}
    return _value_of(node, text) if isinstance(node, ast.Dict) else {}
