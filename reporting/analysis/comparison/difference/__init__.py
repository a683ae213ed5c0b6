"""What changed between two runs, or between a baseline and a candidate, and what came of it."""

from .code import code_differs
from .parts import Difference, difference_of

__all__ = ["Difference", "code_differs", "difference_of"]
