"""The report on several runs, or on a candidate and its baseline."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from collectors.store.secrets import mask

from ..analysis.comparison.difference import difference_of
from ..analysis.comparison.gate import run_check, separate
from ..analysis.comparison.gate_figures import MEASURED
from ..analysis.comparison.outcome import compare_runs
from ..analysis.comparison.ranking import Entry
from ..analysis.comparison.statements import remarks, statements
from ..analysis.comparison.trade_offs import best_trade_offs
from ..analysis.held_code import comparison_code_notice
from ..analysis.summary import finite_or_none, throughput
from ..analysis.timeline import run_seconds
from ..analysis.trainings import is_live
from ..analysis.verdict import findings, ignore, ignored_counts, verdict
from ..html.comparison import comparison_page
from ..html.live import NEVER
from ..model.errors import FATAL, describe_fault
from ..model.names import own_name
from ..model.run_data import RunData
from ..terminal.comparison import comparison_view
from ..terminal.parts import sentences
from ..terminal.text import Layout, Line
from .difference import difference_numbers
from .options import Options
from .run import JSON_VERSION, finding_numbers


class ComparisonReport:
    """Several runs, ranked and checked, in each of the three views."""

    def __init__(
        self, title: str, runs: list[RunData], baselines: list[RunData], options: Options, problems: Sequence[str] = ()
    ) -> None:
        self._title = title
        runs, baselines, overlap = separate(runs, baselines)
        problems = [overlap, *problems] if overlap else problems
        metric = _checked_metric(runs, options) if options.metric is None else options.metric
        self._outcome = outcome = compare_runs(runs + baselines, metric, options.direction, options.target)
        outcome.baselines = baselines
        against = baselines or runs  # the first run of a gate is often its own baseline
        outcome.checks = [run_check(one, runs, against, options.direction, options.ignore) for one in options.checks]
        outcome.difference = difference_of(outcome.ranking, runs, baselines)
        entries = outcome.ranking.entries
        for entry in entries:
            entry.run.params = entry.training.params
            entry.run.warnings = _with_relative_paths(entry.run)
            ignore(entry.run, options.ignore)
        self._warnings = [*problems, *(f"{entry.name}: {text}" for entry in entries for text in entry.run.warnings)]
        # Their findings count for --fail-on and --on-finding.
        self.candidates = {entry.name: entry.run for entry in entries if entry.run in runs}
        self.is_live = any(is_live(run) for run in runs)
        self.passed = all(check.passed for check in outcome.checks)
        self._check_faults = [f"{entry.name}: {text}" for entry in entries for text in verdict(entry.run).fault_notes()]
        self._page_faults: list[str] = []

    @property
    def faults(self) -> list[str]:
        """A sentence for each check, and each section of the page last built, that raised."""
        return self._check_faults + self._page_faults

    def html(self, refresh: float | None = None) -> str:
        """The page. With `refresh`, it reloads itself after that many seconds."""
        refresh = refresh or (NEVER if self.is_live else None)
        page = comparison_page(self._title, self._outcome, self._check_faults + self._warnings, refresh)
        self._page_faults = page.faults
        return page.html

    def numbers(self) -> dict[str, Any]:
        """What `--json` writes. docs/comparing.md lists the keys."""
        outcome, ranking = self._outcome, self._outcome.ranking
        difference, fault = self._difference()
        return {
            "version": JSON_VERSION,
            "metric": ranking.metric,
            "direction": ranking.direction,
            "by": ranking.by,
            "winner": ranking.winner.name if ranking.winner else None,
            "verdict": [one.text for one in statements(outcome)] + remarks(outcome),
            "leaderboard": [self._row(entry) for entry in ranking.entries],
            "constant_params": ranking.constant,
            "bookkeeping_params": ranking.bookkeeping,
            "groups": outcome.groups,
            "within_spread": outcome.within_spread,
            "importance": outcome.importance,
            "trade_offs": best_trade_offs(ranking),
            "scaling": outcome.scaling,
            "checks": outcome.checks,
            "passed": self.passed,
            "difference": difference,
            "ignored": ignored_counts([entry.run for entry in ranking.entries]),
            "warnings": fault + self.faults + self._warnings,
        }

    def view(self, layout: Layout) -> list[Line]:
        """What the terminal shows."""
        lines = comparison_view(self._title, self._outcome, self.faults + self._warnings, layout)
        return lines + sentences(comparison_code_notice(self._outcome))

    def lines(self) -> list[str]:
        """The terminal's view as plain text."""
        return list(map(str, self.view(Layout())))

    def _difference(self) -> tuple[dict[str, Any] | None, list[str]]:
        """Its numbers, or the fault that cost them. The checks must be written either way."""
        try:
            return (difference_numbers(self._outcome.difference) if self._outcome.difference else None), []
        except FATAL:
            raise
        except Exception as error:
            return None, [f"The difference could not be worked out ({describe_fault(error)})."]

    def _row(self, entry: Entry) -> dict[str, Any]:
        run = entry.run
        return {
            "name": entry.name,
            "status": run.status,
            "metric": entry.metric,
            "value": entry.value,
            "best": entry.best,
            "last": entry.score.last if entry.score else None,
            "duration": finite_or_none(run_seconds(run)),
            "samples_per_sec": throughput(entry.training),
            "training": entry.training.training.number if entry.training.training else None,
            "diverged": entry.diverged,
            "baseline": run in self._outcome.baselines,
            "target": self._outcome.reached.get(entry.name),
            "findings": list(map(finding_numbers, findings(run))),
            "params": {name: entry.params.get(name) for name in self._outcome.ranking.differing},
        }


def _with_relative_paths(run: RunData) -> list[str]:
    """Its warnings, with files named as in the leaderboard: a page that is passed on need not tell where they lie."""
    if not run.warnings or not run.path:
        return run.warnings
    above = run.path.parts[: -len(PurePosixPath(run.location).parts)]
    if not above:
        return run.warnings
    start = re.compile(rf"(?<![\w./-]){re.escape(mask(os.path.join(*above, '')))}(?=\S)")
    return [start.sub("", text) for text in run.warnings]


def _checked_metric(runs: list[RunData], options: Options) -> str | None:
    """A gate is about what it checks: the first checked metric that a run has, under that run's name for it."""
    for check in options.checks:
        for run in runs:
            name = own_name(check.metric, run.traces)
            # A check of the whole run's `duration` is not about the quickest epoch.
            if name == check.metric or (name and check.metric not in MEASURED):
                return name
    return None
