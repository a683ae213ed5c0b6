"""Checks of what users pass in. A wrong argument raises at once."""

import contextlib
import dataclasses
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MAX_NOTES_CHARS = 10_000
MAX_TAGS = 100
MAX_TAG_CHARS = 200


@dataclasses.dataclass
class Options:
    """The options of `Run`, which every adapter takes too."""

    name: str | None = None
    system: bool = True
    interval: float = 1.0
    capture_output: bool = False
    start_step: int = 0
    start_epoch: int = 0
    stacks: bool = True
    total_steps: int | None = None
    tokens_per_sample: float | None = None
    flops_per_sample: float | None = None
    code: bool = True
    notes: str | None = None
    tags: Iterable[str] = ()

    def __post_init__(self) -> None:
        if self.name is not None and not isinstance(self.name, str):
            raise TypeError(f"name must be text, not {self.name!r}")
        self.interval = check_interval(self.interval)
        self.start_step = check_count("start_step", self.start_step)
        self.start_epoch = check_count("start_epoch", self.start_epoch)
        self.stacks = check_switch("stacks", self.stacks)
        self.total_steps = None if self.total_steps is None else check_count("total_steps", self.total_steps, 1)
        self.tokens_per_sample = check_amount("tokens_per_sample", self.tokens_per_sample)
        self.flops_per_sample = check_amount("flops_per_sample", self.flops_per_sample)
        self.code = check_switch("code", self.code)
        self.notes, self.tags = check_notes(self.notes), check_tags(self.tags)


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Makes a failed import inside say which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This needs the '{extra}' extra, runfolio[{extra}]: "
            f"run pip install '.[{extra}]' in Runfolio's folder",
            name=error.name,
        ) from error


def check_switch(name: str, value: Any) -> bool:
    """Whether a part of the recording is on: by its argument, and unless RUNFOLIO_OFF lists its name."""
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value and name not in (part.strip() for part in os.environ.get("RUNFOLIO_OFF", "").split(","))


def check_notes(value: Any) -> str | None:
    """The text, or None if there is none."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"notes must be text, not {type(value).__name__}")
    if value and len(value) > MAX_NOTES_CHARS:
        raise ValueError(f"notes may have {MAX_NOTES_CHARS:,} characters, not {len(value):,}")
    return (value or "").strip() or None


def check_tags(value: Any) -> tuple[str, ...]:
    """The tags without repeats. One text is one tag, and not its letters."""
    if value is None or isinstance(value, str):
        value = [value or ""]
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise TypeError(f"tags must be a list of texts, not {type(value).__name__}")
    tags = list(value)
    for tag in tags:
        if not isinstance(tag, str):
            raise TypeError(f"each of tags must be text, not {tag!r}")
    if len(tags) > MAX_TAGS or any(len(tag) > MAX_TAG_CHARS for tag in tags):
        raise ValueError(f"there may be {MAX_TAGS} tags of {MAX_TAG_CHARS} characters; longer text belongs in notes")
    in_order = sorted(tags) if isinstance(value, set | frozenset) else tags
    return tuple(dict.fromkeys(tag.strip() for tag in in_order if tag.strip()))


def check_count(name: str, value: Any, minimum: int = 0) -> int:
    """The value as an int, if it is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def check_amount(name: str, value: Any) -> float | None:
    """None, or the value as a float if it is a finite number above 0."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be above 0 and finite, not {value}")
    return float(value)


def check_interval(value: Any) -> float:
    """The value as seconds, if it is a finite number above 0."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"interval must be a number of seconds, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"interval must be above 0 seconds, not {value}")
    return float(value)


def check_phase(name: Any) -> str:
    """The name, if a phase may have it."""
    if not isinstance(name, str) or name in ("", "rank", "attempt", "step", "time", "duration"):
        raise ValueError(f"{name!r} cannot be the name of a phase, since phases become columns beside those names")
    return name
