"""The mean and spread of runs that differ only in their seed or fold."""

from ...analysis.comparison.outcome import Outcome
from ...analysis.comparison.seeds import Group, repeat_noun
from ...analysis.params import FEW_PARAMS
from ...model import units
from ...model.text import abridged
from ..excerpts import TELLING, left_out_note
from ..page import Page, Section
from ..views import Table

TITLE = "Seeds"
_LONGEST_NAME = 40
_MOST_LEFT_OUT = 5  # named for one setting


def build(outcome: Outcome, page: Page) -> Section | None:
    """Left out unless some setting was run with several seeds or folds."""
    groups = outcome.groups
    if not groups:
        return None
    means, spreads = units.values(one.mean for one in groups), [units.values([one.spread])[0] for one in groups]
    rows = [
        [outcome.group_label(one, FEW_PARAMS) or "all runs", _left_out(one), mean, spread, _count(one)]
        for one, mean, spread in zip(groups, means, spreads, strict=True)
    ]
    table = Table(["Setting", "Not in the mean", f"Mean of {outcome.ranking.by}", "Spread (s.d.)", "n"], rows, 2)
    view = {
        "table": table.without_empty_columns(),
        "noun": repeat_noun(outcome.ranking),
        "note": left_out_note(FEW_PARAMS, len(groups[0].params), "parameters of each setting", TELLING, "--json has"),
    }
    return Section(view, "comparison/seeds.html", "seeds")


def _count(group: Group) -> str:
    return f"{group.n:,} of {group.size:,}" if group.left_out else f"{group.n:,}"


def _left_out(group: Group) -> str:
    named = (f"{abridged(name, _LONGEST_NAME)} ({reason})" for name, reason in group.left_out.items())
    return units.listing(named, _MOST_LEFT_OUT)
