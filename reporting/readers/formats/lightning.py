"""Lightning's `version_N` folder: `metrics.csv` or event files, with `hparams.yaml`."""

import contextlib

from ...model.errors import NothingToRead
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.settings import read_settings
from ..source import Source
from . import table, tensorboard

LOOKS_FOR = "Lightning's metrics.csv"


def find(listing: Listing) -> list[Source]:
    """A folder with `hparams.yaml` and a table or event files is one run."""
    hparams = listing.folder / "hparams.yaml"
    if not listing.files or not hparams.is_file():
        return []
    tables = listing.claim(lambda file: file.stem.lower() == "metrics" and table.is_table(listing, file))
    events = listing.claim(lambda file: tensorboard.is_event_file(listing, file))  # the same values, where both exist
    if not tables and not events:
        return []
    return [Source(__name__, listing.folder, tables or events, details={"is_table": bool(tables), "events": events})]


def read(source: Source) -> RunData:
    """Reads the table or the event files, and the parameters beside them."""
    folder = source.files[0].parent
    if source.details["is_table"]:
        run = table.read_table(source.files[0])
        if source.details["events"]:  # only these can hold pictures, histograms and text
            with contextlib.suppress(NothingToRead):
                other = tensorboard.read_event_files(folder, {"": source.details["events"]})
                run.media_traces, run.texts = other.media_traces, other.texts
                run.warnings += other.warnings
    else:
        run = tensorboard.read_event_files(folder, {"": source.files})
    run.name, run.first_epoch = folder.resolve().name, 0  # even if nothing was logged until epoch 1
    run.params |= read_settings(folder / "hparams.yaml", run.warnings)
    return run
