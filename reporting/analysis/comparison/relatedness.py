"""Whether the runs of a ranking are attempts at one task at all."""

from ...model import units
from ...model.names import meaning, measure
from ..pairs import main_pairs
from . import notes
from .ranking import Entry, Ranking

FEWEST_PARAMS = 3  # with fewer, their names say nothing of the program
SHARED_PARAMS = 0.2  # of the shorter list: any two programs may both have an `lr` and a `seed`
SHARE_OF_STRANGERS = 0.25  # of the others: one stray run in a sweep casts no doubt on its winner


def unrelated_sentence(ranking: Ranking) -> str:
    """That the runner-up, or many of the others, have little in common with the winner."""
    if not (winner := ranking.winner):
        return ""
    others = [entry for entry in ranking.entries if entry is not winner and main_pairs(entry.training)]
    ours = _measures(winner)
    strangers = [entry for entry in others if _is_stranger(entry, winner, ours)]
    if not strangers or (strangers[0] is not others[0] and len(strangers) < SHARE_OF_STRANGERS * len(others)):
        return ""
    verb = "has" if len(strangers) == 1 else "have"
    return (
        f"These runs may be of different tasks, whose scores cannot be compared: {units.count(len(strangers), 'run')} "
        f"({notes.run_names(strangers)}) {verb} other metrics or parameters than the first."
    )


def _is_stranger(entry: Entry, winner: Entry, ours: set[tuple[str, str]]) -> bool:
    """A run that only logged less, as when it failed before its first validation, is none."""
    if entry.metric is None:
        return not {quantity for _, quantity in _measures(entry)} <= {quantity for _, quantity in ours}
    if entry.run.is_recorded and winner.run.is_recorded:  # each adapter adds parameters of its own
        return False
    fewer = min(len(entry.params), len(winner.params))
    if fewer >= FEWEST_PARAMS:
        return len(entry.params.keys() & winner.params.keys()) < SHARED_PARAMS * fewer
    theirs = _measures(entry)
    return 2 * len(theirs & ours) < min(len(theirs), len(ours))


def _measures(entry: Entry) -> set[tuple[str, str]]:
    """What a run measured of its model, however it is spelled."""
    names = [name for pair in main_pairs(entry.training) for name in pair.names]
    return {measure(name) for name in names if meaning(name).is_quality} or set(map(measure, names))
