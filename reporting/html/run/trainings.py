"""The folds, trials or jobs that share the run's folder, side by side."""

from dataclasses import dataclass

from ...analysis.comparison.importance import by_importance
from ...analysis.learning import is_single, judged_metric, metric_label, score
from ...analysis.pairs import main_pairs
from ...analysis.params import FEW_PARAMS, short
from ...analysis.training_summaries import TrainingSummary, best_training_sentence, training_summaries
from ...analysis.trainings import differing_params, trainings
from ...analysis.verdict import findings
from ...model import units
from ...model.names import meaning
from ...model.run_data import RunData
from ..excerpts import TELLING, left_out_note
from ..page import Page, Section
from ..training_styles import training_styles
from ..views import as_text

TITLE = "Trainings"
_MOST_ROWS = 300
_MOST_TRACEBACKS = 20
_MOST_OTHER_METRICS = 3
_TRACEBACK_TAIL = 4000


@dataclass
class Row:
    """One training's line. Each cell has its text, and its full text where that was shortened."""

    summary: TrainingSummary
    color: str
    cells: list[tuple[str, str]]


@dataclass
class Trainings:
    """The table of trainings, best first, and the tracebacks that do not stand at the top of the page."""

    sentence: str
    columns: list[str]
    rows: list[Row]
    note: str
    errors: list[tuple[int, str]]
    errors_note: str


def build(run: RunData, page: Page) -> Section | None:
    """Left out unless the run holds several trainings."""
    styles = training_styles(run)
    if styles is None:
        return None
    colors = {number: color for number, _, color in styles.named}
    summaries = _telling_summaries(run, colors)
    columns = [(name, cells) for name, cells in _columns(run, summaries) if any(text for text, _ in cells)]
    rows = [
        Row(summary, colors.get(summary.number, "muted"), [cells[index] for _, cells in columns])
        for index, summary in enumerate(summaries)
    ]
    which = "the best, and those that still run, broke or have a finding"
    notes = [
        left_out_note(len(rows), len(run.separate_trainings), "trainings", which, "--json has"),
        left_out_note(FEW_PARAMS, len(differing_params(run)), "parameters that differ", TELLING, "--json has"),
    ]
    errors = [
        (training.number, training.error[-_TRACEBACK_TAIL:])
        for training in run.separate_trainings
        if training.error and training.first_failure is not run.first_failure
    ]
    view = Trainings(
        best_training_sentence(run),
        [name for name, _ in columns],
        rows,
        " ".join(filter(None, notes)),
        errors[:_MOST_TRACEBACKS],
        left_out_note(_MOST_TRACEBACKS, len(errors), "tracebacks", "the first", "--json has"),
    )
    return Section(view, "run/trainings.html", "trainings")


def _telling_summaries(run: RunData, colors: dict[int, str]) -> list[TrainingSummary]:
    """As many as fit, best first. Half of the room is for the best, however many others call for attention."""
    every = training_summaries(run)
    with_findings = {finding.training for finding in findings(run)}

    def dullness(place: int) -> tuple[bool, ...]:
        one = every[place]
        leads = place < _MOST_ROWS // 2 or one.number in colors
        return not leads, one.status not in ("running", "failed", "killed"), one.number not in with_findings

    return [every[place] for place in sorted(sorted(range(len(every)), key=dullness)[:_MOST_ROWS])]


def _columns(run: RunData, summaries: list[TrainingSummary]) -> list[tuple[str, list[tuple[str, str]]]]:
    metric = judged_metric(run)
    worst = {finding.training: finding for finding in reversed(findings(run))}
    has_names = len({one.name for one in summaries}) > 1
    before = [
        ("Name", [one.name or "" if has_names else "" for one in summaries]),
        ("Array task", [one.array_task or "" for one in summaries]),
    ]
    texts = units.values(value for one in summaries for value in (one.best, one.last))
    scores = [
        (f"Best {metric_label(run, metric)}" if metric else "", texts[::2]),
        (f"Last {metric_label(run, metric)}" if metric else "", texts[1::2]),
        *(_metric_column(run, name, summaries) for name in _other_metrics(run, metric)),
        ("Steps", ["" if one.steps is None else f"{one.steps:,}" for one in summaries]),
        ("Duration", ["" if one.duration is None else units.duration(one.duration) for one in summaries]),
        ("Restarts", [str(len(one.attempts) - 1) if len(one.attempts) > 1 else "" for one in summaries]),
    ]
    params = by_importance(differing_params(run), [(one.params, one.best) for one in training_summaries(run)])
    found = [worst.get(one.number) for one in summaries]
    return [
        *((name, [(text, "") for text in texts]) for name, texts in before),
        *((name, [_param(one, name) for one in summaries]) for name in params[:FEW_PARAMS]),
        *((name, [(text, "") for text in texts]) for name, texts in scores),
        ("Worst finding", [(one.kind.replace("_", " "), one.title) if one else ("", "") for one in found]),
    ]


def _other_metrics(run: RunData, judged: str | None) -> list[str]:
    """Results on the test set, which are what folds are run for, and the other main validation metrics."""
    tested = [name for name in run.traces if meaning(name).split == "test" and meaning(name).is_quality]
    validated = [pair.val for pair in main_pairs(run) if pair.val]
    by_meaning = {meaning(name): name for name in reversed([*tested, *validated]) if name != judged}
    return list(reversed(by_meaning.values()))[:_MOST_OTHER_METRICS]


def _metric_column(run: RunData, metric: str, summaries: list[TrainingSummary]) -> tuple[str, list[str]]:
    own = [trainings(run)[summary.number] for summary in summaries]
    scores = [score(training, metric) if metric in training.traces else None for training in own]
    if is_single(run, metric) or meaning(metric).direction is None:
        return metric_label(run, metric), units.values(one.last if one else None for one in scores)
    return f"Best {metric_label(run, metric)}", units.values(one.best if one else None for one in scores)


def _param(summary: TrainingSummary, name: str) -> tuple[str, str]:
    if name not in summary.params:
        return "", ""
    text, whole = short(summary.params[name]), as_text(summary.params[name], 300)
    return text, whole if whole != text else ""
