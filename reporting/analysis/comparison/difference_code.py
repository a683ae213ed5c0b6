"""How the code of two sides differs."""

from collections.abc import Iterable

from ...model.code import Code
from ...model.run_data import RunData


def code_of(run: RunData) -> Code:
    """What is known of a run's code. Without `code=True` that is at most its commit."""
    if run.code:
        return run.code
    programs = (worker.provenance.get("program") for worker in reversed(run.workers))
    commits = (program.get("git_commit") for program in programs if isinstance(program, dict))
    return Code(commit=next((commit for commit in commits if isinstance(commit, str)), None))


def versions_of(runs: Iterable[RunData]) -> list[Code]:
    """One for each state of the code that the runs recorded."""
    return list({_signature(code): code for code in map(code_of, runs)}.values())


def _signature(code: Code) -> tuple[object, ...]:
    return code.commit, code.dirty, code.script_digest, code.diff_digest, tuple(sorted(code.file_digests.items()))
