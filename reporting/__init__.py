"""Reads run folders afterwards, anywhere, and turns them into a report."""

from .analysis.breakdown import time_breakdown
from .analysis.findings.finding import Finding
from .analysis.target import time_to_target
from .analysis.verdict import findings
from .html.notebook import notebook_summary
from .model.run_data import RunData
from .reports.build import create_report
from .reports.loading import load_run, load_runs
from .reports.table import compare

RunData.notebook_view = notebook_summary

__all__ = [
    "Finding",
    "RunData",
    "compare",
    "create_report",
    "findings",
    "load_run",
    "load_runs",
    "time_breakdown",
    "time_to_target",
]
