"""A run at a glance, for its own page, its entry in a comparison and a notebook."""

import shlex
from dataclasses import dataclass
from typing import Any

from ..analysis.hardware import gpu_scope, host_scope, rank_scope
from ..analysis.layers import layer_history, trainable_share
from ..analysis.learning import Score, best_training, led_by_focus, metric_label, shown_pairs
from ..analysis.pace import Pace, pace
from ..analysis.shown_scores import shown_score
from ..analysis.summary import Summary
from ..analysis.training_summaries import best_training_number, trainings_count
from ..analysis.trainings import differing_params, training_label
from ..model import units
from ..model.run_data import RunData, flatten
from ..model.text import abridged
from .excerpts import Excerpt, excerpt
from .scores import score_table
from .views import Table, Tile

_HEADLINE_SCORES = 2
_LONGEST_LABEL = 48


@dataclass
class Overview:
    """A run's status, headline numbers and scores, as text."""

    name: str
    status: str
    facts: list[str]
    error: str | None
    reason: str | None
    tiles: list[Tile]
    scores: Table
    warnings: list[str]


def overview(run: RunData, summary: Summary) -> Overview:
    """The short form of a run's report."""
    return Overview(
        name=run.name,
        status=run.status,
        facts=header_facts(run, summary),
        error=run.error,
        reason=summary.reason,
        tiles=headline_tiles(run, summary),
        scores=score_table(run, summary.main_metrics),
        warnings=run.warnings,
    )


def header_facts(run: RunData, summary: Summary) -> list[str]:
    """When and where the run took place, and how much of the model it trained."""
    facts = [
        "" if summary.started is None else f"started {units.moment(summary.started)}",
        f"on {summary.hardware}" if summary.hardware else "",
        units.count(summary.ranks, "rank") if summary.ranks > 1 else "",
        trainings_count(run) if run.separate_trainings else "",
        units.count(summary.attempts, "attempt") if summary.attempts > max(1, len(run.separate_trainings)) else "",
        _trainable_fact(run),
    ]
    return [fact for fact in facts if fact]


def _trainable_fact(run: RunData) -> str:
    """Said only where some weights are frozen."""
    history = layer_history(best_training(run)) if any(worker.layers for worker in run.workers) else None
    share = trainable_share(history) if history else None
    if share is None or share == 1:
        return ""
    whose = f" in training {best_training_number(run)}" if run.separate_trainings else ""
    return f"{units.number(min(99.9, 100 * share))}% of the weights trainable{whose}"


def headline_tiles(run: RunData, summary: Summary) -> list[Tile]:
    """The progress, the best scores, the duration, the speed, memory and energy, as far as they are known."""
    scores = {one.metric: one for one in summary.main_metrics}
    found = pace(run)
    tiles = _progress_tiles(found)
    names = led_by_focus(run, [pair.scored[0] for pair in shown_pairs(run)[:_HEADLINE_SCORES]])
    tiles += [_score_tile(run, scores[name]) for name in names[:_HEADLINE_SCORES]]
    of_best = f"training {best_training_number(run)}" if run.separate_trainings else ""
    if summary.duration is not None:
        steps = None if found.total_steps or found.seconds_since_last_step is not None else summary.steps
        done = [units.count(n, noun) for n, noun in ((summary.epochs, "epoch"), (steps, "step")) if n]
        note = units.count(len(run.separate_trainings), "training") if of_best else ", ".join(done)
        tiles.append(Tile("Duration", units.duration(summary.duration), note))
    tiles += _speed_tiles(found, rank_scope(run) or ("all ranks" if summary.ranks > 1 else ""))
    if summary.peak_memory is not None:
        note = _note("this job", "fullest node" if len(run.nodes) > 1 else "", host_scope(run))
        tiles.append(Tile("Peak memory", units.size(summary.peak_memory), note))
    if summary.peak_gpu_memory is not None:
        tiles.append(
            Tile("Peak GPU memory", units.size(summary.peak_gpu_memory), _note("fullest card", gpu_scope(run)))
        )
    if summary.gpu_joules is not None:
        note = "" if summary.joules_per_sample is None else f"{units.energy(summary.joules_per_sample)} per sample"
        tiles.append(Tile("GPU energy", units.energy(summary.gpu_joules), _note(gpu_scope(run), note)))
    return tiles


def _progress_tiles(found: Pace) -> list[Tile]:
    whose = "" if found.training is None else f"training {found.training}"
    tiles = []
    if found.total_steps:
        done = found.steps_done or 0
        share = f"{100 * done // found.total_steps:,}%"  # rounded down, so that only the end reads 100%
        tiles.append(Tile("Steps done", f"{done:,}", _note(f"of {found.total_steps:,} ({share})", whose)))
    elif found.steps_done and found.seconds_since_last_step is not None:
        tiles.append(Tile("Steps done", f"{found.steps_done:,}", whose))
    if found.stands_still and found.seconds_since_last_step is not None:
        tiles.append(Tile("No step for", units.duration(found.seconds_since_last_step), "so no speed or time left"))
    elif found.seconds_left is not None:
        tiles.append(Tile("Time left", units.duration(found.seconds_left), _note("at the recent pace", whose)))
    return tiles


def _speed_tiles(found: Pace, ranks: str) -> list[Tile]:
    whose = "" if found.training is None else f"training {found.training}"
    scope = _note(ranks, whose)
    tiles = []
    if found.samples_per_sec is not None:
        tiles.append(Tile("Throughput", units.number(found.samples_per_sec), _note("samples/s", scope)))
    if found.tokens_per_sec is not None:
        tiles.append(Tile("Tokens", units.number(found.tokens_per_sec), _note("tokens/s", scope)))
    if found.flops_per_sec is not None:
        value, _, unit = units.flops(found.flops_per_sec).partition(" ")
        tiles.append(Tile("Arithmetic", value, _note(unit, scope)))
    if found.mfu is not None and found.peak:
        doubt = "; check flops_per_sample" if found.mfu > 1 else ""
        tiles.append(Tile("MFU", units.percent(found.mfu), f"of {found.peak.describe()}{doubt}"))
    if found.goodput is not None:
        tiles.append(Tile("Goodput", units.percent(found.goodput), _note("of the time in kept steps", whose)))
    return tiles


def _note(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _score_tile(run: RunData, one: Score) -> Tile:
    label, shown = abridged(metric_label(run, one.metric).removeprefix("epoch/"), _LONGEST_LABEL), shown_score(run, one)
    whose = "" if one.training is None else training_label(run, one.training)
    if one.best is None or (one.count == 1 and not whose):
        return Tile(f"Last {label}", shown.last, whose)
    where = f"mean of {shown.window:,} values up to {shown.where}" if shown.is_smoothed else shown.where
    note = _note(whose, where, f"last {shown.last}") if one.count > 1 else whose
    note += f"; {shown.discarded}" if shown.discarded else ""
    return Tile(f"Best {'smoothed ' if shown.is_smoothed else ''}{label}", shown.best, note)


def param_excerpt(run: RunData) -> Excerpt:
    """The parameters' names and values. Of very many, those in which its trainings differ are the first to be kept."""
    return excerpt(flatten(run.params), "parameters", "load_run(folder).params and --json have", differing_params(run))


def provenance(run: RunData) -> dict[str, Any]:
    """Names and values that say what ran: the command, versions, the model and tags."""
    recorded = {name: facts for worker in run.workers if not worker.rank for name, facts in worker.provenance.items()}
    program = dict(recorded.get("program", {}))
    if isinstance(command := program.get("command"), list):
        program["command"] = shlex.join(map(str, command))
    versions = program.pop("versions", None)
    facts = program | (versions if isinstance(versions, dict) else {}) | {"model": recorded.get("model")} | run.tags
    if run.source:
        facts["read from"] = run.source
    if run.framework == "keras":
        facts["epochs"] = "shown from 1, as Keras prints them, because the log has the shape of one of Keras's"
    return {name: value for name, value in flatten(facts).items() if value is not None}
