"""Ties reading, analysis and the page together."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import units
from .analysis.learning import score
from .analysis.nodes import node_summaries
from .analysis.summary import summarise
from .html.page import run_page
from .output import write_atomically
from .readers import PathLike, load_run
from .run_data import RunData

JSON_VERSION = 1


class RunReport:
    def __init__(self, run: RunData) -> None:
        self.run = run
        self.is_live = run.status == "running"

    def html(self, refresh: float | None = None) -> str:
        return run_page(self.run, refresh)

    def numbers(self) -> dict[str, Any]:
        """What `--json` writes. docs/report.md lists the keys."""
        run = self.run
        return {
            "version": JSON_VERSION,
            **asdict(summarise(run)),
            "params": run.params,
            "metrics": {name: score(run, name) for name in run.traces},
            "nodes": node_summaries(run),
            "warnings": run.warnings,
        }

    def lines(self) -> list[str]:
        summary = summarise(self.run)
        took = "" if summary.duration is None else f", {units.duration(summary.duration)}"
        return [f"{summary.name}: {summary.status}{took}", *(f"  note: {text}" for text in self.run.warnings[:5])]


def report_path(folder: Path, output: PathLike | None) -> Path:
    if output is not None:
        return Path(output) / "report.html" if Path(output).is_dir() else Path(output)
    return (folder if folder.is_dir() else folder.parent) / "report.html"


def create_report(folder: PathLike, output: PathLike | None = None) -> Path:
    """Writes `report.html` into the folder, or to `output`, and returns its path."""
    path = report_path(Path(folder), output)
    write_atomically(path, RunReport(load_run(folder)).html(), "-o")
    return path
