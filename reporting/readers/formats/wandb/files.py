"""The `files/` of a W&B run folder: what older releases keep only there, and what is left without the `.wandb` file."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ....model.errors import ReportError
from ...parsing.settings import read_settings
from ...parsing.text import json_rows, read_json, read_text
from ...parsing.tracked import moment, output_tail
from .session import Session

SUMMARY, METADATA, HISTORY = "wandb-summary.json", "wandb-metadata.json", "wandb-history.jsonl"


def read_object(path: Path, warnings: list[str]) -> dict[str, Any]:
    """The JSON object in a file that need not exist."""
    try:
        found = read_json(path) if path.is_file() else {}
    except (ReportError, OSError) as error:
        warnings.append(str(error))
        return {}
    return found if isinstance(found, dict) else {}


def session_from_files(folder: Path, warnings: list[str]) -> Session:
    """As much of a session as these files hold. Only releases before 0.10 wrote their history here."""
    session = Session()
    if (path := folder / "config.yaml").is_file():
        config = read_settings(path, warnings)
        session.config = {name: one["value"] for name, one in config.items() if type(one) is dict and "value" in one}
    if (path := folder / HISTORY).is_file():
        for row in json_rows(path, warnings):
            session.history.add_row(row)
    if (path := folder / "output.log").is_file():
        session.output.append(output_tail(read_text(path)))
    return session


def started_at(metadata: dict[str, Any]) -> float:
    """The start that wandb-metadata.json gives, in UTC whether or not it says so. NaN if there is none."""
    try:
        start = datetime.fromisoformat(metadata["startedAt"])
        return moment(start.replace(tzinfo=start.tzinfo or UTC).timestamp())
    except (KeyError, TypeError, ValueError, OverflowError):
        return moment(None)
