"""One side of a difference: a run, or repeats of it."""

from dataclasses import dataclass

from ....model.run_data import RunData
from ..ranking import Entry

_MOST_STUDIED = 16  # repeats. More would hardly move a mean, and reading their stacks and curves takes time


@dataclass
class Side:
    """Runs that stand together, with what to call them in a sentence and above a column."""

    name: str
    heading: str
    entries: list[Entry]

    @property
    def trainings(self) -> list[RunData]:
        """The training that stands for each run. One that could not be read has nothing to differ in."""
        return [entry.training for entry in self.entries if entry.run.workers or entry.run.traces or entry.params]

    @property
    def sound(self) -> list[Entry]:
        """The runs to take figures from: those that ended well, while any did."""
        return [entry for entry in self.entries if entry.is_sound] or self.entries

    @property
    def studied(self) -> list[RunData]:
        """The trainings to take curves and times from. They are chosen by name, since the best are not typical."""
        return [entry.training for entry in sorted(self.sound, key=lambda entry: entry.name)[:_MOST_STUDIED]]
