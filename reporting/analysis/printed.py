"""Says which curves were read from printed text, since those are only as exact as the text and our reading of it."""

from ..model import units
from ..model.run_data import RunData
from ..model.text import abridged

_LONGEST_NAME = 60


def printed_metrics(run: RunData) -> list[str]:
    """The metrics that come from text."""
    return [name for name in run.printed if name in run.traces]


def printed_sentence(run: RunData) -> str:
    """Empty where no curve comes from text."""
    names = printed_metrics(run)
    if not names:
        return ""
    if len(names) == len(run.traces):
        return "The curves come from printed text."
    listed = units.listing((abridged(name, _LONGEST_NAME) for name in names), 4)
    return f"{listed} {'comes' if len(names) == 1 else 'come'} from printed text."
