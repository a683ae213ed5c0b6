"""Ties reading, analysis and the page together."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import units
from .analysis.breakdown import phase_seconds
from .analysis.findings import findings, verdict
from .analysis.learning import score
from .analysis.names import resolve
from .analysis.nodes import node_summaries
from .analysis.pace import step_stats
from .analysis.restarts import attempts
from .analysis.summary import summarise
from .analysis.target import describe_target, goal_sentence
from .html.page import run_page
from .html.verdict import all_clear
from .output import write_atomically
from .readers import PathLike, load_run
from .run_data import RunData

JSON_VERSION = 1
_TOP_FINDINGS = 3
_FINDING_KEYS = ("kind", "severity", "title", "advice", "seconds", "phase", "ranks", "steps")


@dataclass
class Options:
    metric: str | None = None
    direction: str | None = None
    target: float | None = None


class RunReport:
    def __init__(self, run: RunData, options: Options) -> None:
        self.run = run
        self.target = None
        if options.target is not None:
            self.target = describe_target(run, options.metric, options.target, options.direction)
        elif options.metric:
            resolve(options.metric, run.traces)
        self.is_live = run.status == "running"

    def html(self, refresh: float | None = None) -> str:
        return run_page(self.run, self.target, refresh)

    def numbers(self) -> dict[str, Any]:
        """What `--json` writes. docs/report.md lists the keys."""
        run = self.run
        return {
            "version": JSON_VERSION,
            **asdict(summarise(run)),
            "params": run.params,
            "metrics": {name: score(run, name) for name in run.traces},
            "findings": [{key: getattr(one, key) for key in _FINDING_KEYS} for one in findings(run)],
            "checked": verdict(run).checked,
            "not_checked": verdict(run).not_checked,
            "time_breakdown": phase_seconds(run),
            "step_time": step_stats(run),
            "timeline": attempts(run),
            "target": self.target,
            "nodes": node_summaries(run),
            "warnings": run.warnings,
        }

    def lines(self) -> list[str]:
        summary = summarise(self.run)
        took = "" if summary.duration is None else f", {units.duration(summary.duration)}"
        details = [self.target.sentence if self.target else "", goal_sentence(self.run), all_clear(self.run)]
        for finding in findings(self.run)[:_TOP_FINDINGS]:
            details += [f"{finding.severity}: {finding.title}", f"  {finding.advice}"]
        details += [f"note: {text}" for text in self.run.warnings[:5]]
        return [f"{summary.name}: {summary.status}{took}", *(f"  {text}" for text in details if text)]


def report_path(folder: Path, output: PathLike | None) -> Path:
    if output is not None:
        return Path(output) / "report.html" if Path(output).is_dir() else Path(output)
    return (folder if folder.is_dir() else folder.parent) / "report.html"


def create_report(folder: PathLike, output: PathLike | None = None) -> Path:
    """Writes `report.html` into the folder, or to `output`, and returns its path."""
    path = report_path(Path(folder), output)
    write_atomically(path, RunReport(load_run(folder), Options()).html(), "-o")
    return path
