"""Which files hold a training's printed output, and which of them belong to one job."""

import math
import re
from pathlib import Path

import numpy as np

from ...listing import Listing
from .events import Events
from .lines import encoding_of, plain
from .scan import Scan
from .selection import is_training, select

_LOG_ENDING = re.compile(
    r"\.(?:out|err|log|stdout|stderr|output|[oe]\d+)(?:[._-](?:rank)?\d+)?$|^std(?:out|err)$", re.I
)
_TEXT_ENDING = re.compile(r"\.txt(?:\.rank\d+)?$|^[^.]+$", re.IGNORECASE)
_LOG_NAME = re.compile(r"log|out|train|slurm|job|run|err", re.IGNORECASE)
_DOCUMENT = re.compile(
    r"^(?:readme|changelog|changes|history|news|notes|licen[cs]e|metadata|pkg-info|makefile|cmakelists)(?:\.txt)?$"
    r"|\.(?:py[ix]?|ipynb|md|rst|tex|html?|[ch]|cc|[ch]pp|cuh?|java|[jt]sx?|rs|go|rb|lua|r|jl|m|sh|sbatch|ya?ml|toml)$",
    re.IGNORECASE,
)
_CODE = re.compile(r"\A#!|^(?:```|def \w+\(.*:$|#include |\.\. code|>>> )", re.MULTILINE)
_HINT = re.compile(r"loss|acc|ppl|perplex|nll|mse|mae|reward|auc|bleu|iou|dice|psnr|wer|f1|top.?1|bp[bc]|ep[oi]")
_RANK = re.compile(r"[._-]?rank[_-]?(\d{1,6})", re.IGNORECASE)
_STREAM = re.compile(r"(?:(?<=std)|(?<=[._-]))(?:out|err)(?=\.txt$|\.log$|$)|(?<=\.)[oe](?=\d+$)")
_OF_A_SCHEDULER = re.compile(r"^slurm.*\.(?:out|err)$|\.[oe]\d+$")
_OF_A_TRAINING = re.compile(
    r"\b(?:torch|keras|tensorflow|jax|lightning|transformers|deepspeed|cuda|epochs?|dataloader|training)\b"
    r"|(?:train|finetune)\w*\.py",
    re.IGNORECASE,
)
_OF_A_BUILD = re.compile(r"setup\.py|/pip/|setuptools|pytest|Building wheel")
_WINDOW = 2**16
_FIRST_LOOK = 2**12
_MOST_QUOTED_LINES = 30
_MOST_LINES_AFTER_DEATH = 100  # a launcher's and a scheduler's closing words
_MOST_WINDOWS = 16  # further looks into a log whose start is only noise
_MOST_WINDOWS_IF_ASKED = 512
OPENING = "[runfolio] attempt "


def is_named_like_a_log(file: Path) -> bool:
    """Whether it ends as a job's output usually does."""
    return bool(_LOG_ENDING.search(file.name))


def is_output(listing: Listing, file: Path) -> bool:
    """Whether a file is named like a log, and some part of it reads like a training's output."""
    name = file.name
    is_log = is_named_like_a_log(file)
    if _DOCUMENT.search(name) or not (is_log or listing.asked_for or _TEXT_ENDING.search(name)):
        return False
    head = listing.head(file)
    if head.startswith(OPENING) and listing.folder / "logs.json" in listing.files:
        return True
    if not head:
        return False
    try:
        if not is_log and _CODE.search(head):
            return _ends_as_a_log(file)
        if any(_reads_like_training(text, listing.asked_for) for text in (head[:_FIRST_LOOK], head)):
            return True
        if not (is_log or listing.asked_for or _LOG_NAME.search(name)):
            return False
        return _has_training_further_on(file, listing)
    except OSError:
        return False


def died_early(listing: Listing, file: Path) -> bool:
    """Whether a file that has no curves ends with a training's death.

    Servers and builds die too. So it must be named by the user or by a scheduler, and speak of training unless by both.
    """
    is_of_a_job = bool(_OF_A_SCHEDULER.search(file.name))
    if not (listing.asked_for or is_of_a_job) or _DOCUMENT.search(file.name) or not (head := listing.head(file)):
        return False
    if not is_named_like_a_log(file) and _CODE.search(head):
        return False
    streams = {file, other_stream(file)} if listing.asked_for else {file}
    tails = [tail for stream in streams if (tail := fatal_tail(stream))]
    return any((is_of_a_job and listing.asked_for) or _OF_A_TRAINING.search(head + tail) for tail in tails)


def fatal_tail(file: Path) -> str:
    """The end of the file if that tells of a job's death, and otherwise nothing."""
    try:
        tail = _tail(file) if file.is_file() else ""
    except OSError:
        return ""
    events = Events()
    events.add(tail, 0)
    cause = events.ending(0, math.inf, np.empty(0, np.int64), is_apart=True)
    if not cause or cause.status == "finished" or _OF_A_BUILD.search(cause.error or ""):
        return ""
    last_line = max(event.line + (event.error or "").count("\n") for event in events.endings)
    return tail if last_line >= tail.count("\n") - _MOST_LINES_AFTER_DEATH else ""


def _tail(file: Path) -> str:
    with open(file, "rb") as stream:
        encoding = encoding_of(stream.read(64))
        stream.seek(max(0, file.stat().st_size - _WINDOW) // 2 * 2)
        return plain(stream.read(_WINDOW).decode(encoding, "replace")) + "\n"


def _ends_as_a_log(file: Path) -> bool:
    """A script may print its own code before it trains, where a manual only quotes a few lines."""
    with open(file, "rb") as stream:
        stream.seek(max(0, file.stat().st_size - 4 * _WINDOW))
        tail = _CODE.split(stream.read(4 * _WINDOW).decode(errors="replace"))[-1]
    if not _HINT.search(tail):
        return False
    scan = Scan()
    scan.add(plain(tail))
    counted = sum(len(lines) for kind, lines, _ in scan.batches if kind.counter or kind.has_epoch)
    return counted >= _MOST_QUOTED_LINES and is_training(scan, select(scan), is_expected=False)


def _has_training_further_on(file: Path, listing: Listing) -> bool:
    size, most = file.stat().st_size, _MOST_WINDOWS_IF_ASKED if listing.asked_for else _MOST_WINDOWS
    if size <= _WINDOW:
        return False
    encoding, stride = encoding_of(listing.raw_head(file)), max(_WINDOW, size // most)
    with open(file, "rb") as stream:
        for end in range(size, 0, -stride):
            stream.seek(max(0, end - 2 * _WINDOW) // 2 * 2)
            if _reads_like_training(stream.read(2 * _WINDOW).decode(encoding, "replace"), listing.asked_for):
                return True
    return False


def _reads_like_training(text: str, is_expected: bool) -> bool:
    if not _HINT.search(text.lower()):
        return False
    scan = Scan()
    scan.add(plain(text))
    return is_training(scan, select(scan), is_expected)


def job_of(file: Path) -> str:
    """Equal for the files of one job: its two streams, and its ranks' own logs."""
    return _STREAM.sub("*", _RANK.sub("", file.name))


def rank_of(file: Path) -> int:
    """The rank that a file's name gives, or 0."""
    found = _RANK.search(file.name)
    return int(found[1]) if found else 0


def other_stream(file: Path) -> Path:
    """`slurm-1.err` for `slurm-1.out`, and the other way round. It need not exist."""
    swapped = {"out": "err", "err": "out", "o": "e", "e": "o"}
    return file.with_name(_STREAM.sub(lambda found: swapped[found[0]], file.name))
