"""What changed between two runs, or between a baseline and a candidate."""

from collections.abc import Iterable

from ...model.run_data import RunData
from .difference_code import versions_of


def code_differs(runs: Iterable[RunData]) -> bool:
    """Whether any two of the runs are known to have run different code. Code that was not recorded does not count."""
    versions = versions_of(runs)
    return any(one.differs_from(other) for place, one in enumerate(versions) for other in versions[:place])
