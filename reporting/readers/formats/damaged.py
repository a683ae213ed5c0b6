"""Files with a format's well-known name that no reader could take. They are reported, or a sweep would lose a run."""

import re
from collections import defaultdict
from pathlib import Path

from ...model.errors import NothingToRead
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.text import parse_json
from ..source import Source

LOOKS_FOR = ""
_OF_ONE_TOOL = re.compile(
    r"trainer_state\.json|events\.out\.tfevents\..*|.*\.log\.json|(.*\.)?monitor\.csv|run-\w+\.wandb|mlflow\.db"
)
# Other programs use these names too, so a well-formed file may simply be something else.
_OF_MANY = re.compile(r"(metrics|results?|progress|history|summary|scalars|logs|training_log)\.(csv|jsonl?)")
_WHOLE_HEAD = 2**15  # characters; a longer head may be only the start of its file


def find(listing: Listing) -> list[Source]:
    """They belong to their folder: a warning on its run, or else a run that cannot be read."""
    files = listing.claim(lambda file: _fault(listing, file))
    faults = [f"{file} cannot be read: {_fault(listing, file)}" for file in files]
    return [Source(__name__, listing.folder, files, details={"faults": faults})] if files else []


def _fault(listing: Listing, file: Path) -> str | None:
    is_certain = bool(_OF_ONE_TOOL.fullmatch(file.name))
    if not is_certain and not _OF_MANY.fullmatch(file.name):
        return None
    if not listing.raw_head(file):
        return "it is empty, or may not be opened"
    text = listing.head(file).strip()
    if file.suffix in (".json", ".jsonl", ".csv") and (not text or re.search(r"[\0-\b]", text)):
        return "it holds no text"
    if file.suffix in (".json", ".jsonl") and (problem := _json_fault(text)):
        return f"it is not valid JSON ({problem})"
    if file.suffix == ".csv" and ("\n" not in text or not re.search(r"[,;\t|\d]", text)):
        return "it holds no rows of values"
    if is_certain or (file.name == "metrics.csv" and file.with_name("hparams.yaml").is_file()):
        return "it does not begin as a file of this name should"
    return None


def _json_fault(text: str) -> str | None:
    if len(text) > _WHOLE_HEAD and text[0] in "[{":
        return None
    problem = None
    for part in (text.partition("\n")[0], text):  # JSON Lines, or one value
        try:
            parse_json(part)
        except ValueError as error:
            problem = str(error)
        else:
            return None
    return problem


def read(source: Source) -> RunData:
    """Raises, with what is wrong."""
    raise NothingToRead("; ".join(source.details["faults"][:5]))


def join_to_runs(sources: list[Source], problems: list[str]) -> list[Source]:
    """The sources, with damaged files as part of the run around or below them. Above several they are `problems`."""
    if all(source.format != __name__ for source in sources):
        return sources
    runs = {source.path: source for source in sources if source.format != __name__}
    below = defaultdict(list)
    for path, run in runs.items():
        for folder in path.parents:
            below[folder].append(run)
    kept = []
    for source in sources:
        around = [runs[folder] for folder in (source.path, *source.path.parents) if folder in runs]
        near = around[:1] or below[source.path]
        if source.format != __name__ or not near:
            kept.append(source)
        elif len(near) == 1:
            near[0].joined.append(source)
        else:
            problems += source.details["faults"]
    return kept
