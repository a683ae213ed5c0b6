"""Names and numbers that writer and reader must agree on. docs/format.md describes them."""

import re
from typing import Any

FORMAT_VERSION = 2
PLAIN_VERSION = 1  # of a store until its first packed record, so that earlier releases can read short runs
PACKED_TYPES = frozenset({"layout", "rows", "samples"})
ROW_TYPES = ("block", "steps", "spans", "usage")  # what packed rows can stand for
ROW_TICK_NS = 100  # the unit of a packed row's time: fine enough to keep two calls to `log` in order

Record = dict[str, Any]

HEADER = b'{"_default": {\n'
CLOSER = b"}}\n"
RECORD_LINE = re.compile(rb',?"(\d{1,18})": (?=\{)')

RANK_FILE = re.compile(r"(?:rank(\d{1,9})_)?logs\.json")
NODE_FILE = re.compile(r"(?:(.*)_)?(host|devices)\.json", re.DOTALL)

HEARTBEAT_SECONDS = 5.0
# Generous, because shared file systems show other nodes' writes late and node clocks differ.
SILENCE_SECONDS = 90.0
OUT_OF_MEMORY = re.compile(r"out of memory|OutOfMemory|MemoryError|Resource_?Exhausted|allocate memory", re.IGNORECASE)
LOCK_HELD_SECONDS = 10  # for which no Python has run when `faulthandler` writes the stacks
OUTPUT_TAIL_CHARS = 32_000
# The lines that `record-run` itself writes into `output.log`.
OUTPUT_PREFIX = "[runfolio] "
OUTPUT_ATTEMPT = OUTPUT_PREFIX + "attempt {}"
OUTPUT_LEFT_OUT = OUTPUT_PREFIX + "{} lines left out"
MEDIA_FOLDER = "media"
MAX_CLASSES = 5000  # of a confusion matrix
# Names of provenance records.
MODEL_CONFIG = "model_config"  # also the parameter that it is read as
ARGUMENTS = "arguments"
CODE = "code"  # also the type of the records that it refers to
NOTES = "notes"
ATTACHED = "attached"  # `record-run --attach` found a hand-written loop


class StoreError(ValueError):
    """A file cannot be used as a store. The message names the file and the cause."""


def rank_file(rank: int) -> str:
    """The name of a rank's store."""
    return f"rank{rank}_logs.json" if rank else "logs.json"


def output_file(rank: int) -> str:
    """The name of the file in which `record-run` keeps a command's output."""
    return f"output.rank{rank}.log" if rank else "output.log"


def unwritten_file(file_name: str, attempt: str) -> str:
    """An empty file, which a full disk still takes: the attempt closed with records that the store had not taken."""
    return f"{file_name}.{attempt}.unwritten"


def stacks_file(attempt: str) -> str:
    """The text file in which an attempt leaves its stacks if it crashes, or if C code keeps Python from running."""
    return f"{attempt}.stacks"


def media_file(digest: str) -> str:
    """The path of a picture within the run folder."""
    return f"{MEDIA_FOLDER}/{digest}.png"


def node_file(name: str, kind: str) -> str:
    """The name of a node's store, where `kind` is "host" or "devices"."""
    return f"{name}_{kind}.json" if name else f"{kind}.json"


def version_record(version: int = PLAIN_VERSION) -> Record:
    """The record that opens every store of ours, and that comes again before packed records."""
    return {"type": "version", "name": "runfolio", "data": {"format": version}}


def is_record(document: object) -> bool:
    """Whether a TinyDB document is one of ours, and not the user's own."""
    return type(document) is dict and type(document.get("type")) is str and "data" in document


def check_version(record: Record, path: object) -> None:
    """Raises `StoreError` if the store is of a newer format."""
    found = record["data"].get("format") if isinstance(record["data"], dict) else None
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {found}, and this Runfolio knows up to {FORMAT_VERSION}: upgrade runfolio"
        )
