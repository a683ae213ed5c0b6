"""Masks values, and remembers the secrets that it has met so as to mask them wherever else they appear."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from .assignments import find_assignments
from .names import NAME_CHARS, is_password, is_secret
from .shapes import Span, find_shapes

MASK = "***"

T = TypeVar("T")

_SHORTEST_KNOWN = 8  # a shorter value would turn up by chance
_LONGEST_KNOWN = 10_000
_MOST_KNOWN = 1000  # each costs a search of every text
_SMALLEST_PIN = 1000
_PLACEHOLDER = re.compile(
    r"(.)\1*|<.*>|\$?\{.*\}|\$[A-Z_]+|.*\*\*\*.*|(?i:password|passphrase|credentials?|\[?redacted\]?|required|disabled)"
)
_ARGUMENT = re.compile(r"([-+\w./:@\[\]]{1,200})=(.+)", re.DOTALL)
_NAME = re.compile(r"\w[\w./-]{0,100}")
_NAMING_FIELDS = ("name", "key", "header")


class Masker:
    """Masks the text of one run. It takes no lock, so threads, signal handlers and forked children may all use it."""

    def __init__(self) -> None:
        self.learned = 0  # grows whenever a new secret is met
        self._known: dict[str, None] = {}

    def mask(self, value: Any, name: str = "") -> Any:
        """A masked copy of a plain value that is stored under `name`."""
        return self.settled(lambda: self._value(value, name, secret=False, is_metric=False))

    def mask_metric(self, values: Sequence[Any], name: str) -> Sequence[Any]:
        """The same for a metric's values. Its numbers stay, and so do its keys, which are the names of metrics."""
        if _only_numbers(values):
            return values

        def masked() -> list[Any]:
            distinct = {one for one in values if type(one) is str}
            texts = {text: self._text(text, is_secret(name, text)) for text in distinct}
            return [texts[one] if type(one) is str else self._value(one, name, False, True) for one in values]

        return self.settled(masked)

    def mask_after(self, before: str, text: str) -> str:
        """Masks a piece of a stream, where a secret or its name may have begun in the text before."""
        spans = self._spans(before + text)
        return _hidden(
            text, [(max(0, start - len(before)), end - len(before)) for start, end in spans if end > len(before)]
        )

    def mask_known(self, text: str) -> str:
        """Masks only the secrets that have been met, which is quick. It is for text that has been masked before."""
        spans = self.known_spans(text)
        return _hidden(text, spans) if spans else text

    def settled(self, masking: Callable[[], T]) -> T:
        """Masks again if that met a new secret, which may also be in the part that came before it."""
        learned = self.learned
        masked = masking()
        return masked if self.learned == learned else masking()

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        """Learns the secrets among the variables, since that is where most programs get theirs."""
        for name, value in environment.items():
            found = [value] if is_secret(name, value) else [value[start:end] for start, end in find_shapes(value)]
            for secret in found:
                # These were not masked anywhere, so a key file's path or a default like "postgres" can stay.
                if not secret.startswith("/") and not (secret.isalpha() and secret.islower()):
                    self.learn(secret)

    def _value(self, value: Any, name: str, secret: bool, is_metric: bool) -> Any:
        """`name` is the path to the value, and `secret` says that it lies inside a secret."""
        if isinstance(value, str):
            return self._text(value, secret or is_secret(name, value))
        if isinstance(value, dict):
            return self._fields(value, name, secret or is_secret(name), is_metric)
        if isinstance(value, list | tuple):
            return value if _only_numbers(value) else list(self._items(value, name, secret, is_metric))
        is_pin = not is_metric and type(value) is int and value >= _SMALLEST_PIN
        if is_pin and (secret or is_secret(name)) and is_password(name):
            return self._text(str(value), secret=True)  # YAML reads a password of digits as a number
        return value

    def _fields(self, fields: Mapping[Any, Any], name: str, secret: bool, is_metric: bool) -> dict[Any, Any]:
        masked: dict[Any, Any] = {}
        for key, item in fields.items():
            if isinstance(item, str | int | dict | list | tuple):
                item = self._value(item, f"{name[-NAME_CHARS:]}.{_field_name(key, fields)}", secret, is_metric)
            masked[key if is_metric else self._key(key, masked)] = item
        return masked

    def _items(self, items: Sequence[Any], name: str, secret: bool, is_metric: bool) -> Iterator[Any]:
        """Any list may hold pairs, or be a command line, where an argument names the next or holds its own value."""
        flag = ""
        for item in items:
            if _is_secret_pair(item):
                yield [self._value(item[0], name, secret, is_metric), self._value(item[1], item[0], secret, is_metric)]
            elif not isinstance(item, str):
                yield self._value(item, name, secret, is_metric)
            elif secret or is_secret(name, item) or (flag and not item.startswith("--") and is_secret(flag, item)):
                yield self._text(item, secret=True)
            elif (argument := _ARGUMENT.fullmatch(item)) and is_secret(argument[1], argument[2]):
                yield f"{self._text(argument[1], secret=False)}={self._text(argument[2], secret=True)}"
            else:
                yield self._text(item, secret=False)
            flag = item if isinstance(item, str) and item[:1] == "-" and not {"=", " "} & set(item) else ""

    def _key(self, key: Any, taken: Mapping[Any, Any]) -> Any:
        """A key may be a URL with a password. Keys that differ only in that must not overwrite each other."""
        if not isinstance(key, str) or "://" not in key:
            return key
        masked = self._text(key, secret=False)
        return f"{masked} ({len(taken) + 1})" if masked in taken else masked

    def _text(self, text: str, secret: bool) -> str:
        spans = self._spans(text)  # even under a secret name: the token in "Bearer ..." may turn up alone
        if secret and text:
            self.learn(text)
            return MASK
        return _hidden(text, spans) if spans else text

    def _spans(self, text: str) -> list[Span]:
        spans = []
        for whole, (start, end) in [*find_assignments(text), *((span, span) for span in find_shapes(text))]:
            spans.append(whole)
            self.learn(text[start:end])
        return spans + self.known_spans(text)

    def known_spans(self, text: str) -> list[Span]:
        """Where the text holds a secret that has been met."""
        spans = []
        for known in list(self._known) if len(text) >= _SHORTEST_KNOWN else ():
            start = text.find(known)
            while start >= 0:
                spans.append((start, start + len(known)))
                start = text.find(known, start + len(known))
        return spans

    def learn(self, secret: str) -> None:
        """Masks this value wherever it appears from now on, unless it is too short or a placeholder."""
        secret = secret.strip()
        if secret in self._known or not _SHORTEST_KNOWN <= len(secret) <= _LONGEST_KNOWN:
            return
        if _PLACEHOLDER.fullmatch(secret):
            return
        # As a URL, a repr and JSON spell it.
        forms = (
            secret,
            quote(secret, "", errors="replace"),
            unquote(secret),
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
        )
        self._known.update(dict.fromkeys(form for form in forms if len(form) >= _SHORTEST_KNOWN))
        self.learned += 1
        if len(self._known) > _MOST_KNOWN:
            # The first ones are the run's settings, and the latest are the likeliest to come again.
            for stale in list(self._known)[_MOST_KNOWN // 2 : -_MOST_KNOWN // 4]:
                self._known.pop(stale, None)


def mask(value: Any) -> Any:
    """A masked copy of a plain value that belongs to no run."""
    return Masker().mask(value)


def _field_name(key: Any, fields: Mapping[Any, Any]) -> str:
    """A field's name is its key, except that in `{"name": "DB_PASSWORD", "value": ...}` another field gives it."""
    if str(key).lower() == "value":
        for other, given in fields.items():
            if str(other).lower().endswith(_NAMING_FIELDS) and _names_secret(given, fields[key]):
                return str(given)
    return str(key)


def _is_secret_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and _names_secret(*item)


def _names_secret(name: Any, value: Any) -> bool:
    text = value if isinstance(value, str) else ""
    return isinstance(name, str) and bool(_NAME.fullmatch(name)) and is_secret(name, text)


def _only_numbers(values: Sequence[Any]) -> bool:
    try:
        sum(values)  # several times quicker than a look at each type
    except (TypeError, OverflowError):
        return False
    return True


def _hidden(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*parts, text[position:]])
