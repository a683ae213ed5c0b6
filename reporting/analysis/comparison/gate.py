"""Whether a candidate is worse than its baseline by more than it may be."""

import math
import re
import statistics
from collections.abc import Collection
from dataclasses import dataclass

from ...model import units
from ...model.errors import ReportError
from ...model.names import meaning
from ...model.run_data import RunData
from ..findings.finding import Finding
from ..learning import best_training
from ..summary import count_steps
from ..verdict import divergence
from .gate_figures import Figure, NoFigure

_NOT_ENDED_WELL = ("failed", "killed", "pruned", "running")


@dataclass
class Check:
    """One `--check`: what was asked, and once it has run, its result."""

    metric: str
    allowance: float  # a share: 0.05 for 5%
    direction: str | None = None
    baseline: float | None = None
    candidate: float | None = None
    change: float | None = None  # a share of the baseline, unless that is zero
    passed: bool = False
    reason: str = ""


def parse_check(text: str) -> Check:
    """Reads the `METRIC:PERCENT%` of a `--check`."""
    match = re.fullmatch(r"(.+):\s*(\d++\.?\d*|\.\d+)\s*%", text)
    if not match:
        raise ReportError(f"--check takes METRIC:PERCENT%, such as train/samples_per_sec:5%, not {text!r}")
    return Check(match[1], float(match[2]) / 100)


def separate(candidates: list[RunData], baselines: list[RunData]) -> tuple[list[RunData], list[RunData], str]:
    """The two sides with no run on both, and a note if one was. It stays on the side that would be empty without it.

    Where both sides hold the very same runs, no baseline is left.
    """
    places = {_place(run) for run in candidates} & {_place(run) for run in baselines}
    shared = [run.name for run in candidates if _place(run) in places]
    if not shared:
        return candidates, baselines, ""
    only_candidates = [run for run in candidates if _place(run) not in places]
    only_baselines = [run for run in baselines if _place(run) not in places]
    found = f"{units.listing(shared)} {'is' if len(shared) == 1 else 'are'} on both sides"
    if only_baselines:
        return candidates, only_baselines, f"{found}, and so left out of the baseline"
    if only_candidates:
        return only_candidates, baselines, f"{found}, and so left out of the candidates"
    return candidates, [], f"{found}, and the baseline holds no other run to compare with"


def _place(run: RunData) -> tuple[object, str]:
    return (run.path.resolve() if run.path else run), run.key


def run_check(
    wanted: Check,
    candidates: list[RunData],
    baselines: list[RunData],
    direction: str | None,
    ignored: Collection[str] = (),
) -> Check:
    """`direction` serves only where neither the metric's name nor the study says which way is better.

    `ignored` are the kinds of finding that do not count.
    """
    metric = wanted.metric
    figure = Figure(metric, [run for run in candidates + baselines if run.status not in _NOT_ENDED_WELL and run.traces])
    objectives = [run.objective[1] for run in candidates if run.objective and run.objective[0] == metric]
    check = Check(metric, wanted.allowance, objectives[0] if objectives else figure.direction or direction)
    # One crashed repeat of the baseline must not block every later change; one of the candidate must.
    usable = [run for run in baselines if not _median([run], figure, "")[1]]
    usable = [run for run in usable if not _divergence(run, ignored)] or usable or baselines
    check.baseline, no_baseline = _median(usable, figure, "baseline")
    check.candidate, no_candidate = _median(candidates, figure, "candidate")
    if check.baseline is None or check.candidate is None:
        check.reason = no_candidate or no_baseline
        return check
    if check.direction is None:
        raise ReportError(f"the name {metric!r} does not say which way is better: add --direction min or max")
    check.change, check.passed, moved = _judge(check.baseline, check.candidate, check)
    scope = " over the whole run" if figure.is_of_whole_run else ""
    check.reason = f"{' to '.join(figure.texts([check.baseline, check.candidate]))}{scope}, {moved}"
    if check.passed:
        check.reason += _outliers(check.baseline, candidates, figure, check)
    if len(usable) < len(baselines):
        check.reason += (
            f"; by {len(usable):,} of the baseline's {len(baselines):,} runs, as the others failed or lack it"
        )
    if figure.is_total:
        check.reason += _unequal_lengths(usable, candidates)
    _mind_divergence(check, candidates, ignored)
    return check


def _judge(baseline: float, candidate: float, check: Check) -> tuple[float | None, bool, str]:
    """The change as a share of the baseline, whether it is allowed, and that in words."""
    allowed = f"{100 * check.allowance:g}% worse is allowed"
    if candidate == baseline:
        return 0.0, True, f"unchanged; {allowed}"
    is_worse = (candidate > baseline) == (check.direction == "min")
    change = (candidate - baseline) / abs(baseline) if baseline else math.inf
    if math.isfinite(change):
        passed = not is_worse or abs(change) <= check.allowance + 1e-12
        return change, passed, f"{units.percent(abs(change))} {'worse' if is_worse else 'better'}; {allowed}"
    if is_worse:
        return None, False, "worse, and a percentage of a baseline of zero allows nothing"
    return None, True, "better than a baseline of zero"


def _outliers(baseline: float, candidates: list[RunData], figure: Figure, check: Check) -> str:
    """The median passes over a repeat that is far worse, which the reader should know."""
    beyond = [run.name for run in candidates if not _judge(baseline, figure.of(run), check)[1]]
    return f"; that is by the median, and {units.listing(beyond)} alone would fail" if beyond else ""


def _mind_divergence(check: Check, candidates: list[RunData], ignored: Collection[str]) -> None:
    """A candidate that diverged fails, however fast. Only a check of the very loss that grew is left to its numbers."""
    diverged = [(run, finding) for run in candidates if (finding := _divergence(run, ignored))]
    for run, finding in diverged:
        if not (finding.evidence and meaning(finding.evidence.name) == meaning(check.metric)):
            check.passed = False
            who = _who(run, candidates, "candidate")
            check.reason = f"{who} diverged: {finding.title} That aside, {check.reason}"
            return
    if diverged:
        check.reason += f"; {_who(diverged[0][0], candidates, 'candidate')} diverged"


def _divergence(run: RunData, ignored: Collection[str]) -> Finding | None:
    return None if "diverged" in ignored else divergence(best_training(run))


def _unequal_lengths(baselines: list[RunData], candidates: list[RunData]) -> str:
    """A run that does less is quicker too, which the reader should know."""
    old, new = (
        statistics.median_low(count_steps(best_training(run)) or 0 for run in runs) for runs in (baselines, candidates)
    )
    return (
        f"; the baseline did {units.count(old, 'step')} and the candidate {new:,}" if old and new and old != new else ""
    )


def _who(run: RunData, runs: list[RunData], side: str) -> str:
    return f"the {side}" + (f" {run.name}" if len(runs) > 1 else "")


def _median(runs: list[RunData], figure: Figure, side: str) -> tuple[float | None, str]:
    """The median of the runs' figures, or why there is none."""
    values = []
    for run in runs:
        if run.status in _NOT_ENDED_WELL:
            return None, f"the status of {_who(run, runs, side)} is {run.status}"
        try:
            values.append(figure.of(run))
        except NoFigure as lack:
            return None, f"{_who(run, runs, side)} {lack}"
    return statistics.median(values), ""
