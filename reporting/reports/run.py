"""The report on one run: as a page, as JSON and for the terminal."""

from dataclasses import asdict
from typing import Any

from ..analysis.all_clear import all_clear
from ..analysis.breakdown import phase_seconds
from ..analysis.findings.finding import Finding
from ..analysis.headline import default_metric
from ..analysis.held_code import code_notice
from ..analysis.learning import Score, adopt_best_training, score
from ..analysis.nodes import node_summaries
from ..analysis.pace import pace
from ..analysis.profiler import trace_numbers
from ..analysis.restarts import attempts
from ..analysis.steps import step_stats
from ..analysis.stopping import best_checkpoints, early_stop
from ..analysis.summary import summarise
from ..analysis.target import describe_target
from ..analysis.training_summaries import best_training_number, training_summaries
from ..analysis.trainings import is_live
from ..analysis.verdict import findings, ignore, ignored_counts, verdict
from ..html.live import NEVER
from ..html.run import run_page
from ..model.names import resolve
from ..model.run_data import RunData
from ..terminal.parts import sentences
from ..terminal.run import run_view
from ..terminal.text import Layout, Line
from .options import Options

JSON_VERSION = 1
_FINDING_KEYS = (
    *("kind", "severity", "title", "advice", "seconds"),
    *("phase", "ranks", "steps", "attempt", "training", "layers", "where", "absorbed"),
)


class RunReport:
    """One run, judged by the chosen metric, in each of the three views."""

    passed = True  # it has no checks

    def __init__(self, run: RunData, options: Options) -> None:
        self.run = run
        if options.metric or options.direction:
            metric = resolve(options.metric, run.traces) if options.metric else default_metric(run)
            run.set_focus(metric, options.direction)
        ignore(run, options.ignore)
        adopt_best_training(run)
        self.target = None
        if options.target is not None:
            self.target = describe_target(run, options.metric, options.target, options.direction)
        self.candidates = {run.name: run}  # whose findings count for --fail-on and --on-finding
        self.is_live = is_live(run)
        self._page_faults: list[str] = []

    @property
    def faults(self) -> list[str]:
        """A sentence for each check, and each section of the page last built, that raised."""
        return verdict(self.run).fault_notes() + self._page_faults

    def html(self, refresh: float | None = None) -> str:
        """The page. With `refresh`, it reloads itself after that many seconds."""
        page = run_page(self.run, self.target, refresh or (NEVER if self.is_live else None))
        self._page_faults = page.faults
        return page.html

    def numbers(self) -> dict[str, Any]:
        """What `--json` writes. docs/json.md lists the keys."""
        run, summary = self.run, summarise(self.run)
        return {
            "version": JSON_VERSION,
            **asdict(summary),
            "progress": pace(run),
            "main_metrics": list(map(_score_numbers, summary.main_metrics)),
            "trainings": training_summaries(run),
            "best_training": best_training_number(run),
            "params": run.params,
            "notes": run.notes,
            "tags": run.labels,
            "code": run.code,
            "metrics": {name: _score_numbers(score(run, name)) for name in run.traces},
            "findings": list(map(finding_numbers, findings(run))),
            "all_clear": all_clear(run, len(self._page_faults)),
            "ignored": ignored_counts([run]),
            "checked": verdict(run).checked,
            "not_checked": verdict(run).not_checked,
            "time_breakdown": phase_seconds(run),
            "step_time": step_stats(run),
            "profiler_traces": trace_numbers(run),
            "timeline": attempts(run),
            "target": self.target,
            "early_stop": early_stop(run),
            "best_checkpoints": best_checkpoints(run),
            "nodes": node_summaries(run),
            "warnings": self.faults + run.warnings,
        }

    def view(self, layout: Layout) -> list[Line]:
        """What the terminal shows."""
        lines = run_view(self.run, self.target, self.faults + self.run.warnings, len(self._page_faults), layout)
        return lines + sentences(code_notice(self.run))

    def lines(self) -> list[str]:
        """The terminal's view as plain text."""
        return list(map(str, self.view(Layout())))


def _score_numbers(one: Score) -> dict[str, Any]:
    numbers = asdict(one)
    if one.training is None:
        del numbers["training"]
    return numbers


def finding_numbers(finding: Finding) -> dict[str, Any]:
    """A finding's public attributes, for the JSON."""
    return {key: getattr(finding, key) for key in _FINDING_KEYS}
