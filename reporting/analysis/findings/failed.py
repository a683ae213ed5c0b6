"""An exception or an error code ended the run."""

from collectors.store.schema import OUT_OF_MEMORY

from ...model.run_data import RunData, Worker
from . import out_of_memory
from .ending import advice_after_hang, at_line, at_step, ending_finding, how_to_resume, last_memory, subject
from .finding import Finding, NotApplicable

LOOKS_FOR = "a failure"


def check(run: RunData) -> list[Finding]:
    """Reports the exception or exit code that ended the run."""
    worker = run.first_failure
    if worker is None or worker.status != "failed":
        raise NotApplicable
    reason = (worker.reason or "no cause was recorded").rstrip(".")
    lacked_memory = bool(OUT_OF_MEMORY.search(reason))
    described = out_of_memory.describe(worker, reason) if lacked_memory else None
    memory = last_memory(run, worker, with_gpus=True, suspected=lacked_memory and not described)
    how_full = memory.clause if memory else ""
    if lacked_memory:
        reason, advice = described or (reason, out_of_memory.ADVICE)
        memory = last_memory(run, worker, with_gpus=True, suspected=True)  # the chart to link to, however full
    elif after_hang := advice_after_hang(run, worker):
        advice = after_hang
    elif worker.error:
        purpose = " to keep one report" if run.is_recorded else ""
        advice = f"Mend the cause in the traceback, then {how_to_resume(run)}{purpose}."
    else:
        advice = "No traceback reached the run, so look at the program's own output."
    title = f"{subject(run, worker)} failed{at_step(worker)}{at_line(worker)}: {reason}{how_full}."
    if left := _left_early(run, worker):
        title += f" Rank {left.rank} had already ended, as if finished{at_step(left)}."
        advice = f"Find out why rank {left.rank} left the loop early, and give every rank equally many batches."
    return [ending_finding(worker, title, advice, memory)]


def _left_early(run: RunData, worker: Worker) -> Worker | None:
    """The rank whose orderly end cost this one its connection."""
    if not worker.lost_a_peer:
        return None
    return next((one for one in run.attempts[worker.attempt] if one.status == "finished"), None)
