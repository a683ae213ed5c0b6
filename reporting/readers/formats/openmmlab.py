"""OpenMMLab's logs: MMEngine's `vis_data/scalars.json`, and the `*.log.json` of MMDetection 2 and its relatives."""

import re
from pathlib import Path
from typing import Any

from ...model.errors import NothingToRead
from ...model.run_data import RunData
from ..listing import Listing
from ..parsing.rows import Rows, add_rows, columns_of
from ..parsing.settings import parse_settings, read_settings
from ..parsing.text import as_params, json_rows, parse_json
from ..source import Source
from . import table, tensorboard

LOOKS_FOR = "MMEngine and MMDetection logs"
_COUNTERS = ("step", "iter", "epoch")
_HEADER = re.compile(r'^\s*\{\s*"env_info"\s*:', re.IGNORECASE | re.MULTILINE)
_STARTED_AT = re.compile(r"\d{8}_\d{6}\.json")


def find(listing: Listing) -> list[Source]:
    """A folder with `vis_data/` is one run, and so is each older log."""
    data = listing.folder / "vis_data"
    if data in listing.folders and (data / "scalars.json").is_file():
        return [Source(__name__, listing.folder, [data / "scalars.json"], owns=[data])]
    files = listing.claim(lambda file: _is_log(listing.head(file)))
    if (scalars := listing.folder / "scalars.json") in files:
        # These hold the same values again.
        files = [file for file in files if not _STARTED_AT.fullmatch(file.name)]
        listing.claim(lambda file: tensorboard.is_event_file(listing, file))
    return [Source(__name__, listing.folder if files == [scalars] else file, [file]) for file in files]


def _is_log(head: str) -> bool:
    if not table.is_json(head) or not re.search(r'"(data_time|DATA_TIME)"', head):
        return bool(_HEADER.search(head[:2000]))
    for line in re.findall(r"\{[^{}]*\}", head)[:50]:
        try:
            keys = {key.lower() for key in parse_json(line)}
        except ValueError:
            continue
        is_mmengine = {"data_time", "time", "step"} <= keys and not keys.isdisjoint({"iter", "memory", "base_lr"})
        if is_mmengine or {"mode", "epoch", "iter", "data_time"} <= keys:
            return True
    return bool(_HEADER.search(head[:2000]))


def read(source: Source) -> RunData:
    """Reads the values, with each validation at the training step before it, and the configuration."""
    path = source.files[0]
    run = RunData(source.path.resolve().name, source=path.name)
    rows = []
    for row in json_rows(path, run.warnings):
        row = {key.lower(): value for key, value in row.items()} if any(map(str.isupper, _counters_in(row))) else row
        if _counters_in(row):
            rows.append(row)
        else:
            _read_header(run, row, path)
    placed = _placed(rows)
    add_rows(run, Rows(len(placed), columns_of(placed)), path.name)
    if not run.traces:
        raise NothingToRead(f"{path} holds no values" + (f": {run.warnings[0]}" if run.warnings else ""))
    run.first_step = run.first_epoch = 1
    if path.parent != source.path and path.parent.name == "vis_data" and path.with_name("config.py").is_file():
        run.params |= read_settings(path.with_name("config.py"), run.warnings)
    return run


def _counters_in(row: dict[str, Any]) -> list[str]:
    return [key for key in row if key.lower() in _COUNTERS]


def _read_header(run: RunData, header: dict[str, Any], path: Path) -> None:
    """The first line has the configuration as Python, and the environment as lines of text."""
    facts = dict(header)
    if type(environment := facts.pop("env_info", None)) is str:
        run.tags["environment"] = dict(re.findall(r"^(\w[^:\n]{0,99}): (.+)$", environment, re.MULTILINE))
    if type(config := facts.pop("config", None)) is str:
        run.params |= parse_settings(config, ".py", path, run.warnings)
    run.params |= as_params(facts | (config if type(config) is dict else {}), path, run.warnings)


def _is_training(row: dict[str, Any]) -> bool:
    if "mode" in row:
        return not str(row["mode"]).strip().lower().startswith(("val", "test"))
    return any(key in ("iter", "epoch", "memory", "lr") or key.endswith(("/lr", "_lr")) for key in row)


def _placed(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A validation's `iter` is the length of its own data, and its `step` may be the epoch."""
    trained = {key for row in rows if _is_training(row) for key in row} - {"lr"}
    placed, position = [], dict[str, Any](step=0)
    for row in rows:
        values = {key: value for key, value in row.items() if key not in (*_COUNTERS, "mode")}
        if _is_training(row):
            position = {"step": row.get("step", row.get("iter")), "epoch": row.get("epoch")}
            placed.append(values | position)
            continue
        split = "test" if "test" in str(row.get("mode")).lower() else "val"
        values = {f"{split}/{key}" if key in trained else key: value for key, value in values.items()}
        steps = [one for one in (position["step"], row.get("step")) if type(one) is int]
        epoch = row.get("epoch", position.get("epoch"))
        # An epoch with fewer steps than the logging interval has no training row.
        placed.append(values | {"step": max(steps, default=None), "epoch": epoch})
    return placed
