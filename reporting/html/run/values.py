"""The tables of the Learning section: best, last and single values."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ...analysis.curves import last_value
from ...analysis.derived import is_derived, is_derived_text
from ...analysis.learning import led_by_focus, metric_label, ranked_trainings, score
from ...analysis.media import single_texts
from ...analysis.pairs import Pair
from ...model import units
from ...model.names import is_machine_reading
from ...model.run_data import RunData
from ..excerpts import by_priority, fitting_texts, left_out_note
from ..scores import metric_text, score_table
from ..views import Table, as_text


@dataclass
class Values:
    """What templates/run/values.html shows."""

    main_metrics: Table
    all_metrics: Table
    derived_values: Table  # what only repeats or times the logged values
    derived_values_note: str
    single_values: Table
    single_values_note: str  # on what was left out
    single_metrics: list[str]  # the numbers among the single values, which the explorer offers too


def value_tables(
    run: RunData, pairs: list[Pair], series: Collection[str], drawn: Collection[str], wanted: list[str]
) -> Values:
    """`series` are all metrics that are curves, `drawn` those that the page shows, and `wanted` come first."""
    numbers = [name for name in run.traces if name not in series and (name in wanted or not _is_in_nodes(run, name))]
    derived = {name: None for name in numbers if name not in wanted and is_derived(run, name)}
    texts = [name for name in single_texts(run) if name not in run.traces]
    copies = [name for name in texts if is_derived_text(run, name)]
    texts = [name for name in texts if not is_derived_text(run, name)]
    derived_table, derived_note, _ = _single_values(run, list(derived), copies, wanted)
    return Values(
        score_table(
            run, [score(run, name) for name in led_by_focus(run, [name for one in pairs for name in one.scored])]
        ),
        score_table(
            run, [score(run, name) for name in sorted(drawn, key=lambda name: (is_derived(run, name), name.casefold()))]
        ),
        derived_table,
        derived_note,
        *_single_values(run, [name for name in numbers if name not in derived], texts, wanted),
    )


def _is_in_nodes(run: RunData, name: str) -> bool:
    """Whether a tracker sampled this about the machine, so that the section on nodes draws it."""
    return bool(run.readings) and is_machine_reading(name) and run.traces[name][0].per == "call"


def _single_values(
    run: RunData, numbers: list[str], texts: list[str], wanted: list[str]
) -> tuple[Table, str, list[str]]:
    """The table of what is no curve, its note and its metrics. Of several trainings, the best one's value is shown."""
    ranked = ranked_trainings(run)

    def owner(name: str) -> RunData:
        return next((one for one in ranked if name in (one.traces if name in run.traces else one.texts)), run)

    def text(name: str) -> str:
        is_number = name in run.traces
        return metric_text(name, last_value(owner(name), name)) if is_number else as_text(owner(name).texts[name])

    shown = fitting_texts((name, text(name)) for name in by_priority([*numbers, *texts], wanted))
    metrics = sorted((name for name in numbers if name in shown), key=str.casefold)
    alike = defaultdict(list)
    for name in metrics:
        alike[shown[name]].append(name)
    for names in (names for text, names in alike.items() if len(names) > 1 and " " not in text):  # with no unit
        shown |= zip(names, units.values(last_value(owner(name), name) for name in names), strict=True)
    rows = []
    for name in [*metrics, *(name for name in texts if name in shown)]:
        one = owner(name)
        whose = [str(one.training.number) if one.training else ""] if run.separate_trainings else []
        rows.append([metric_label(one, name) if name in run.traces else name, *whose, shown[name]])
    table = Table(["Name", "Training", "Value"], rows, 2) if run.separate_trainings else Table(["Name", "Value"], rows)
    source = "load_run(folder).metrics and .texts have"
    return table, left_out_note(len(rows), len(numbers) + len(texts), "values", "some of each prefix", source), metrics
