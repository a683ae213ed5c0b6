"""A signal ended the run, or its process vanished."""

from ...model.run_data import RunData
from .ending import advice_after_hang, at_line, at_step, ending_finding, how_to_resume, last_memory, subject
from .finding import Finding, NotApplicable

LOOKS_FOR = "a kill"


def check(run: RunData) -> list[Finding]:
    """Reports the signal or the silent death that ended the run."""
    worker = run.first_failure
    if worker is None or worker.status != "killed":
        raise NotApplicable
    memory = last_memory(run, worker, with_gpus=False) if worker.reason != "Ctrl-C" else None
    if memory:
        advice = "It probably ran out of memory. Ask for more, or use fewer loader workers or a smaller batch."
    elif after_hang := advice_after_hang(run, worker):
        advice = after_hang
    elif worker.reason == "Ctrl-C":
        advice = f"To go on, {how_to_resume(run)}."
    elif worker.reason == "SIGTERM":
        advice = (
            "Schedulers send this at a time limit or to pre-empt. Save a checkpoint in a SIGTERM handler, and resume."
        )
    else:
        advice = (
            "Look in the scheduler's log and in dmesg for a time limit, the out-of-memory killer or a node failure."
        )
    how_full = memory.clause if memory else ""
    title = f"{subject(run, worker)} was killed{at_step(worker)}{at_line(worker)}: {worker.reason}{how_full}."
    return [ending_finding(worker, title, advice, memory)]
