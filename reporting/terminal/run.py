"""One run in a few lines: its status, progress, main metrics, time and findings."""

from collections import defaultdict

from ..analysis.all_clear import all_clear
from ..analysis.breakdown import phase_seconds
from ..analysis.curves import stitched
from ..analysis.learning import led_by_focus, metric_label, score, shown_pairs
from ..analysis.pace import pace
from ..analysis.printed import printed_sentence
from ..analysis.shown_scores import ShownScore, shown_score
from ..analysis.stopping import stopping_sentences
from ..analysis.summary import finite_or_none
from ..analysis.target import Target, goal_sentence
from ..analysis.timeline import run_seconds
from ..analysis.training_summaries import best_training_sentence, training_summaries, trainings_count
from ..analysis.trainings import training_label
from ..analysis.verdict import findings, left_out_sentence
from ..model import units
from ..model.run_data import RunData
from ..model.text import abridged
from .drawing import sparkline, time_bar
from .parts import current_training, finding_lines, note_lines, or_note, progress_facts, sentences
from .profiler import profiler_lines
from .text import STYLE_OF, Layout, Line, Need, Span, readable, shortened

_TOP_METRICS = 6
_TOP_TRAININGS = 3
_LONGEST_NAME = 120
_SPARK_WIDTH = 40
_LEAST_SPARK_WIDTH = 12


def run_view(
    run: RunData, target: Target | None, notes: list[str], missing_sections: int, layout: Layout
) -> list[Line]:
    """How a run stands, its findings, and the first notes. Of several trainings, the figures are one's."""
    seconds = finite_or_none(run_seconds(run))
    took = "" if seconds is None else f", {units.duration(seconds)}"
    status = Span(run.status, STYLE_OF.get(run.status, "bold"))
    training, clear = current_training(run), all_clear(run, missing_sections)
    return [
        Line(Span(abridged(run.name, _LONGEST_NAME), "bold"), ": ", status, took, indent=0, need=Need.ESSENTIAL),
        *or_note("the trainings", lambda: _training_lines(run)),
        *or_note("the progress", lambda: _progress_lines(training)),
        *or_note("the metrics", lambda: _metric_lines(training, layout)),
        *sentences(printed_sentence(run)),
        *or_note("the early stop", lambda: sentences(*stopping_sentences(run))),
        *or_note("the time", lambda: time_bar(_seconds_by_phase(run), layout)),
        *or_note("the profiler's trace", lambda: profiler_lines(run)),
        *sentences(target.sentence if target else "", goal_sentence(run), clear.text if clear else ""),
        *finding_lines([("", finding) for finding in findings(run)]),
        *sentences(left_out_sentence([run])),
        *note_lines(notes),
    ]


def _training_lines(run: RunData) -> list[Line]:
    if not run.separate_trainings:
        return []
    summaries = training_summaries(run)
    lines = [Line(f"{trainings_count(run)}. {best_training_sentence(run)}")]
    # Of many, the first few say nothing, so those that run or broke are listed.
    notable = [one for one in summaries if one.status in ("running", "failed", "killed")]
    listed = summaries if len(summaries) <= _TOP_TRAININGS + 2 else notable[-_TOP_TRAININGS:]
    for one, text in zip(listed, units.values(one.best for one in listed), strict=True):
        best = f", best {text}" if text else ""
        lines.append(Line(f"{training_label(run, one.number)}: {one.status}{best}", indent=4, need=Need.DETAIL))
    return lines


def _progress_lines(training: RunData) -> list[Line]:
    steps, left, since = progress_facts(training)
    now = pace(training)
    facts = [
        f"{steps} {'step' if steps == '1' else 'steps'}" if steps else "",
        f"{left} left" if left else "",
        f"last step {since} ago" if since else "",
        "" if now.samples_per_sec is None else f"{units.number(now.samples_per_sec)} samples/s",
        "" if now.tokens_per_sec is None else f"{units.number(now.tokens_per_sec)} tokens/s",
    ]
    if training.training:  # this also says whose metrics follow
        facts.insert(0, f"training {training.training.number}")
    return sentences(" · ".join(filter(None, facts)), need=Need.ESSENTIAL)


def _metric_lines(training: RunData, layout: Layout) -> list[Line]:
    main = led_by_focus(training, [name for pair in shown_pairs(training) for name in (pair.train, pair.val) if name])
    names = main[:_TOP_METRICS]
    if not names:
        return []
    scores = [score(training, name) for name in names]
    labels = [shortened(metric_label(training, name), max(8, layout.width // 3)) for name in names]
    shown = [shown_score(training, one) for one in scores]
    lasts = [readable(one.last) for one in shown]
    label_width, last_width = (max(map(len, column)) for column in (labels, lasts))
    room = layout.width - (2 + label_width + 2 + last_width + 2)
    bests = [""] * len(names)
    for says_where in (True, False):  # a narrow window loses the places first, and then the best values
        texts = [_best(one, says_where) if plain.count > 1 else "" for one, plain in zip(shown, scores, strict=True)]
        if (left := room - max(map(len, texts)) - 2) >= _LEAST_SPARK_WIDTH:
            bests, room = texts, left
            break
    sparks = [sparkline(stitched(training, name).value, min(_SPARK_WIDTH, room), layout) for name in names]
    spark_width = max(map(len, sparks))
    lines = [
        Line(
            f"{label:<{label_width}}  ",
            Span(f"{last:>{last_width}}  ", "bold"),
            Span(f"{spark:<{spark_width}}", "cyan"),
            Span(f"  {best}" if best else "", "dim"),
            need=Need.USEFUL if place < 2 else Need.DETAIL,
            wraps=False,
        )
        for place, (label, last, spark, best) in enumerate(zip(labels, lasts, sparks, bests, strict=True))
    ]
    if left_out := len(main) - len(names):
        lines.append(Line(f"and {units.count(left_out, 'more main metric')}; --json has them all", need=Need.DETAIL))
    return lines


def _best(shown: ShownScore, says_where: bool) -> str:
    if not shown.best:
        return ""
    where = f" at {shown.where}" if shown.where and says_where else ""
    return f"best {'smoothed ' if shown.is_smoothed else ''}{shown.best}{where}"


def _seconds_by_phase(run: RunData) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for of_rank in phase_seconds(run).values():
        for phase, seconds in of_rank.items():
            totals[phase] += seconds
    return totals
