"""Runfolio's own run folders, and SciML-Bench's."""

from pathlib import Path

from collectors.store.schema import NODE_FILE, RANK_FILE

from ....model.run_data import RunData
from ...listing import Listing
from ...source import Source
from .. import table
from .folder import StoreFolder

LOOKS_FOR = "logs.json and node files"


def find(listing: Listing) -> list[Source]:
    """All stores in a folder are one run."""

    def is_store_file(file: Path) -> bool:
        if RANK_FILE.fullmatch(file.name) or NODE_FILE.fullmatch(file.name):  # even if damaged beyond recognition
            return b'"_default"' in listing.raw_head(file) or not table.is_table(listing, file)
        return listing.raw_head(file).startswith(b'{"_default": {') and '"type":' in listing.head(file)

    files = listing.claim(is_store_file)
    return [Source(__name__, listing.folder, files)] if files else []


def read(source: Source, folder: StoreFolder | None = None) -> RunData:
    """Reads the stores. A `folder` that has read them before takes only what was appended."""
    run = (folder or StoreFolder()).read(source.files[0].parent.resolve().name, source.files)
    run.is_recorded = bool(run.workers or run.traces)
    return run


def is_store(source: Source) -> bool:
    """Whether the source is of this format."""
    return source.format == __name__


def has_ranks(source: Source) -> bool:
    """Whether a collector recorded a run here, rather than node samples alone."""
    return any(RANK_FILE.fullmatch(file.name) for file in source.files)
