"""What the user asked a report to judge by."""

from dataclasses import dataclass, field
from pathlib import Path

from ..analysis.comparison.gate import Check


@dataclass
class Options:
    """The flags of `make-report` that change what a report says."""

    metric: str | None = None
    direction: str | None = None
    target: float | None = None
    baseline: Path | None = None
    checks: list[Check] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)  # kinds of finding
    code: bool = True  # False for --no-code
