"""Settings as plain data: YAML, JSON, TOML, lines of `name = value`, and Python that is parsed but never run."""

import ast
import re
import tomllib
import warnings as python_warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from .columns import MALFORMED
from .text import as_params, decode, lines_text, parse_json

_LARGEST = 2**20  # bytes; a larger file is a vocabulary or a list of samples
_MOST_KEYS = 200_000  # in older PyYAML merges of merges multiply, so a few lines can stand for billions
_LONGEST_EXPRESSION = 2000
_MOST_MARKS_FOR_C = 1500  # the C parser is ten times quicker, but overflows its stack on very deep nesting
_SETTING = re.compile(r"(?:--)?([A-Za-z_][\w./ -]{0,100}?)\s*+[:=]\s*+(.*)")
_WORDS = {"true": True, "false": False, "null": None}


def read_settings(path: Path, warnings: list[str]) -> dict[str, Any]:
    """The parameters in a file, or none and a warning. Its ending says how it is written."""
    try:
        with open(path, "rb") as file:
            raw = file.read(_LARGEST + 1)
    except OSError as error:
        warnings.append(f"{path.name}: its parameters cannot be read ({error.strerror})")
        return {}
    if len(raw) > _LARGEST:
        warnings.append(f"{path.name}: its parameters are left out, because it is larger than 1 MiB")
        return {}
    return parse_settings(decode(raw), path.suffix.lower(), path, warnings)


def parse_settings(text: str, ending: str, path: Path, warnings: list[str]) -> dict[str, Any]:
    """The parameters in text that is written like a file with this ending. Warnings name `path`."""
    parsers: dict[str, Callable[[str], Any]] = {".yaml": parse_yaml, ".yml": parse_yaml, ".json": parse_json}
    parsers |= {".toml": _toml, ".py": _assignments}
    try:
        values = parsers[ending](text) if ending in parsers else _free_text(text, path, warnings)
        if values is not None and not isinstance(values, dict):
            raise ValueError("it is no mapping of names to values")
    except (yaml.YAMLError, SyntaxError, *MALFORMED) as error:  # PyYAML lets its constructors' errors through
        warnings.append(f"{path.name}: its parameters cannot be read ({_describe(error)})")
        return {}
    return as_params(values, path, warnings)


def _describe(error: Exception) -> str:
    # Parsers quote a piece of the line, which may hold a secret without the name that gives it away.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"[:200]
    if isinstance(error, SyntaxError):
        return f"line {error.lineno or 1}: {error.msg}"[:200]
    return " ".join(str(error).split())[:200]


def _data_loader(base: Any) -> Any:
    class DataLoader(base):
        """Shows whatever carries a Python tag as the data under it, and constructs nothing."""

        _merged = 0

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            """Merges as PyYAML does, but gives up before the keys can fill the memory."""
            super().flatten_mapping(node)
            self._merged += len(node.value)
            if self._merged > _MOST_KEYS:
                raise ValueError("it has too many keys, merged ones included")

    DataLoader.add_multi_constructor("", _as_data)
    DataLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+[eE][-+]?\d+$"), "-+0123456789")
    return DataLoader


def _as_data(loader: yaml.SafeLoader, tag: str, node: Any) -> Any:
    if isinstance(node, yaml.MappingNode):
        mapping = loader.construct_mapping(node)
        return mapping.get("dictitems", mapping)  # a subclass of dict, such as EasyDict
    if isinstance(node, yaml.SequenceNode):
        if tag.endswith("OrderedDict") and len(node.value) == 1:
            return dict(loader.construct_sequence(node.value[0], deep=True))
        return loader.construct_sequence(node)
    return loader.construct_scalar(node) or tag.rpartition(":")[2]


_LOADER, _QUICK_LOADER = _data_loader(yaml.SafeLoader), _data_loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def parse_yaml(text: str) -> Any:
    """YAML as data, whatever its tags. Raises `yaml.YAMLError` or one of `MALFORMED`."""
    is_shallow = sum(map(text.count, "[{:?-")) < _MOST_MARKS_FOR_C
    return yaml.load(text, _QUICK_LOADER if is_shallow else _LOADER)


def _toml(text: str) -> dict[str, Any]:
    if re.search(r"(?:\.[^.\n=,]{1,100}+){100}", text):  # tomllib's time grows with the square of a key's depth
        raise ValueError("it nests too deeply")
    return tomllib.loads(text)


def _syntax(text: str) -> list[ast.stmt]:
    with python_warnings.catch_warnings(action="ignore"):  # about the user's backslashes
        try:
            return ast.parse(text).body
        except MemoryError:  # the parser's word for its own stack
            raise ValueError("it nests too deeply") from None


def _assignments(text: str) -> dict[str, Any]:
    """The public names that a module or its classes assign. An expression that would have to be run stays text."""

    def assigned(body: list[ast.stmt]) -> dict[str, Any]:
        found = {}
        for line in body:
            if isinstance(line, ast.ClassDef) and (inner := assigned(line.body)):
                found[line.name] = inner
            elif isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
                for target in line.targets if isinstance(line, ast.Assign) else [line.target]:
                    if isinstance(target, ast.Name | ast.Attribute):
                        found[ast.unparse(target)] = _literal(line.value)
        return {name: value for name, value in found.items() if not name.startswith("__")}

    return assigned(_syntax(text))


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and node.keywords and not node.args and all(one.arg for one in node.keywords):
        keywords = {one.arg: _literal(one.value) for one in node.keywords}
        called = ast.unparse(node.func)
        return keywords if called.endswith(("dict", "Dict", "Namespace")) else {called: keywords}
    if isinstance(node, ast.Dict) and all(node.keys):
        return {str(_literal(key)): _literal(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    try:
        return ast.literal_eval(node)
    except ValueError:
        text = ast.unparse(node)
        # A cut could part a secret from the name that gives it away.
        return text if len(text) <= _LONGEST_EXPRESSION else f"(an expression of {len(text):,} characters)"


def _free_text(text: str, path: Path, warnings: list[str]) -> Any:
    """What scripts write into `args.txt`: JSON, a printed dict or `Namespace`, or a setting on each line."""
    if re.match(r"\s*(\{|Namespace\()", text):
        try:
            return parse_json(text)
        except ValueError:
            first = _syntax(text.strip())[0]
            return _literal(first.value) if isinstance(first, ast.Expr) else []
    values: dict[str, Any] = {}
    section, skipped = values, []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if title := re.fullmatch(r"\[([\w. -]+)\]", line):
            section = values[title[1]] = {}
        elif setting := _SETTING.fullmatch(line):
            section[setting[1]] = _value(setting[2].partition("\t[default:")[0].strip())
        elif line and not line.startswith(("#", ";", "---", "===")):
            skipped.append(number)
    if skipped:
        warnings.append(f"{path.name}: skipped {lines_text(skipped)}: no name with a value")
    return values


def _value(text: str) -> Any:
    text = re.sub(r"^([-+.\w]+)\s+[#;] .*", r"\1", text)  # a comment after one word
    try:
        (line,) = _syntax(text)
        return ast.literal_eval(line.value) if isinstance(line, ast.Expr) and "#" not in text else text
    except (SyntaxError, *MALFORMED):
        return _WORDS.get(text, text)
