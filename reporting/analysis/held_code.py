"""Says whether a report holds code, since reports get passed on."""

from ..model import units
from ..model.run_data import RunData, Worker
from .comparison.outcome import Outcome
from .verdict import findings

_WITHHELD = "Made with --no-code: scripts, diffs, source lines and captured output are left out."


def code_notice(run: RunData) -> str:
    """For a run's own report. Empty where there is nothing to say."""
    if run.code_withheld:
        return _WITHHELD
    codes = [worker.code for worker in run.workers if worker.code]
    return _notice(
        {
            "the script": any(code.text for code in codes),
            "uncommitted changes": any(code.diff for code in codes),
            "source lines": bool(run.error) or any(map(_has_source_lines, run.workers)),
            "captured output": any(worker.output for worker in run.workers) or bool(run.printed),
        }
    )


def comparison_code_notice(outcome: Outcome) -> str:
    """A comparison shows less: tracebacks and findings, and of two sides what differs."""
    runs = [entry.run for entry in outcome.ranking.entries]
    if any(run.code_withheld for run in runs):
        return _WITHHELD
    sides = runs if outcome.difference else []
    code = outcome.difference.code if outcome.difference else None
    has_diff = code is not None and any((code.diff, *code.uncommitted))
    has_lines = any(_has_source_lines(worker) for run in sides for worker in run.workers)
    return _notice({"a diff": has_diff, "source lines": has_lines or any(map(_quotes_source, runs))})


def _has_source_lines(worker: Worker) -> bool:
    stacks = [sampled.stack for window in worker.windows for sampled in window.samples]
    stacks += [one.stack for one in worker.pauses] + [one.stack for one in worker.snapshots]
    return bool(worker.error) or any(frame.source for stack in stacks for frame in stack)


def _quotes_source(run: RunData) -> bool:
    return bool(run.error) or any("(`" in finding.title + finding.advice for finding in findings(run))


def _notice(held: dict[str, bool]) -> str:
    kinds = [kind for kind, is_held in held.items() if is_held]
    return f"This report holds code: {units.listing(kinds)}. --no-code leaves that out." if kinds else ""
