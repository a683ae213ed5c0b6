"""Reads run folders afterwards, anywhere, and turns them into a report."""

from .readers import load_run
from .report import create_report
from .run_data import RunData

__all__ = ["RunData", "create_report", "load_run"]
