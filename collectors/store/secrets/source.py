"""Masks source files and diffs, in which every line keeps its number, and knows the files that hold only secrets."""

import re
from collections.abc import Iterator

from .assignments import find_assignments
from .masker import MASK, Masker
from .names import is_secret
from .shapes import Span, find_shapes

_SECRET_FILE = re.compile(
    r"""(?:^|/)(?: \.env(?:rc|[._-][^/]*)? | [^/]*\.env(?:\.[^/]*)? | [._]netrc
                 | \.(?:pypirc|npmrc|pgpass|htpasswd|s3cfg)
                 | id_(?:rsa|dsa|ecdsa|ed25519)[^/]* | kaggle\.json | kubeconfig | \.?tokens?(?:\.txt)?
                 | [^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|asc|tfvars)
                 | \.?(?:secrets?|credentials?)\.\w+
                 | [^/]*(?:secrets?|credentials?|passwords?|service[_-]?account|(?:api|private|access)[_-]?keys?)
                   (?:[^/]*\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv))? )$
      | (?:^|/)(?:\.(?:ssh|aws|gnupg|kube)|\.?secrets)/
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STRING = r"""[bru]?(?P<quote>\"{3}|'{3}|["'])(?P<secret>(?s:.){1,4000}?)(?P=quote)"""
# Ways in which code gives a name its value, and other text does not.
_GIVEN = [
    re.compile(rf"""["'](?P<name>--[\w-]{{1,60}})["'],[^()]{{0,200}}?\bdefault ?= ?(?!""[^"]|''[^']){_STRING}"""),
    re.compile(rf"""\b(?P<name>\w{{1,60}}+) ?= ?(?:\(\s{{0,100}}+(?!""[^"]|''[^'])|(?=\"{{3}}|'{{3}})){_STRING}"""),
    # What stands in where a variable is not set.
    re.compile(rf"""\(["'](?P<name>\w{{1,60}}+)["']\) or (?!""[^"]|''[^']){_STRING}"""),
    # YAML's block of text, XML and a Dockerfile.
    re.compile(
        r"^(?P<indent> {0,40}+)(?:- )?(?P<name>[\w-]{1,60}+): [|>][+-]?\r?\n(?P<deeper>(?P=indent) {1,40}+)"
        r"(?P<secret>[^\r\n]++(?:\r?\n(?P=deeper)[^\r\n]++)*+)",
        re.MULTILINE,
    ),
    re.compile(r"<(?P<name>[\w-]{1,60}+)>(?P<secret>[^<>\s$][^<>\r\n]{0,400}+)</(?P=name)>"),
    re.compile(r"""^ENV (?P<name>\w{1,60}+) {1,40}+["']?(?P<secret>[^\s"'$]++)""", re.MULTILINE),
]
# Calls and commands that take a secret by its place, with no name.
_PLACED = [
    re.compile(rf"""(?:\bauth ?= ?|(?:Basic|Digest)Auth)\([^,()\n]{{1,100}}+, ?(?!""[^"]|''[^']){_STRING}\)"""),
    re.compile(r"""\bcurl [^\n]{0,300}?(?<= )(?:-u|--user) ["']?[^\s:]{0,100}+:(?P<secret>[^\s"'$<{][^\s"']*+)"""),
    re.compile(r"\bwandb login(?: --[\w=:/.-]{1,100}+){0,4} (?P<secret>(?=[\w-]{0,40}\d)\w[\w-]{15,})"),
]
# A line from the middle of a key, whose first and last lines a diff may not reach.
_KEY_LINE = re.compile(r"""^[ \t"']{0,40}+(?=.{0,70}[A-Z])(?=.{0,70}[a-z])([A-Za-z0-9+/]{64,76})(?![^\s"'\\])""", re.M)
_EXPRESSION = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]+)+|[a-z]+(?:_[a-z]+)+|[A-Za-z_.]+[(\[].*|[(\[{]")
_TYPE = re.compile(r"(?:bool|int|float|Any|\w*Tensor|\w*[Aa]rray|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Za-z_.]+\[.*):?")
_NO_TEXT_BEGINS = re.compile(r"""[^"'#!%]*""")  # neither a string, a comment nor a notebook's shell line
_NAME_LIKE = re.compile(r"[A-Za-z_.]+(?:[(\[].*)?")
_HUNK = re.compile(r"^(@@ [-+\d, ]+ @@)( (?:async def|def|class) \w+)?.*\n", re.MULTILINE)
_LONGEST_LINE = 300
_NOT_LINE_END = re.compile(r"[^\r\n]+")


def holds_secrets(path: str) -> bool:
    """Whether a file of this name is for keys or passwords, as `.env` and `id_rsa` are."""
    return _SECRET_FILE.search(path[-300:].replace("\\", "/")) is not None


def mask_source(text: str, masker: Masker, is_python: bool) -> str:
    """A source file, or a part of one."""
    spans = []
    for whole, (start, end) in [*_assignments(text, is_python), *((span, span) for span in _literals(text))]:
        spans.append((start, end))
        if whole != (start, end) or not _NAME_LIKE.fullmatch(text, start, end):  # a name would go wherever it is used
            masker.learn(text[start:end])
    parts, position = [], 0
    for start, end in sorted(spans + masker.known_spans(text)):
        if end > position:
            if start >= position:
                parts += [text[position:start], _NOT_LINE_END.sub(MASK, text[start:end])]
            else:
                parts.append("\n" * text.count("\n", position, end))
            position = end
    return "".join([*parts, text[position:]])


def mask_patch(patch: str, path: str, masker: Masker) -> str:
    """One file's part of a diff. A hunk's title is a line that git has cut, so only a function's name stays of it."""
    header, *hunks = _HUNK.split(patch)
    parts = [header]
    for numbers, function, body in zip(hunks[::3], hunks[1::3], hunks[2::3], strict=True):
        lines = body.split("\n")
        # The signs would pass for a flag's dash or a part of a key.
        source = mask_source("\n".join(line[1:] for line in lines), masker, path.endswith((".py", ".ipynb")))
        masked = (line[:1] + text for line, text in zip(lines, source.split("\n"), strict=True))
        parts += [numbers, function or "", "\n", "\n".join(masked)]
    return "".join(parts)


def _assignments(text: str, is_python: bool) -> Iterator[tuple[Span, Span]]:
    for whole, value in find_assignments(text):
        if not (is_python and _is_python_code(text, *whole)):
            yield whole, value


def _is_python_code(text: str, start: int, end: int) -> bool:
    """Whether it names a value and is none, as in `token = tokenizer.eos_token` or `token: torch.Tensor`."""
    before = text[max(0, start - _LONGEST_LINE) : start].rpartition("\n")[2]
    if len(before) == _LONGEST_LINE or not _NO_TEXT_BEGINS.fullmatch(before):
        return False
    if before.endswith(": "):
        return bool(_TYPE.fullmatch(text, start, end))
    is_argument = before.endswith("=") and text[end : end + 1] in (",", ")")  # unlike a line of settings in a string
    return (is_argument or before.endswith(" = ")) and bool(_EXPRESSION.fullmatch(text, start, end))


def _literals(text: str) -> Iterator[Span]:
    yield from find_shapes(text)
    yield from (line.span(1) for line in _KEY_LINE.finditer(text))
    for pattern in _GIVEN:
        yield from (one.span("secret") for one in pattern.finditer(text) if is_secret(one["name"], one["secret"]))
    for pattern in _PLACED:
        yield from (one.span("secret") for one in pattern.finditer(text))
