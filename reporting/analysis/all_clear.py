"""What is said of a run with no warning. It claims only what could have turned out otherwise."""

from collections import Counter
from dataclasses import dataclass

from ..model import units
from ..model.run_data import RunData
from .curves import stitched
from .directions import disagreement
from .findings import input_bound, slowdown, stall
from .headline import Standing, standing
from .learning import best_training, judged_metric
from .progress import Progress, finite_curve, loss_need_not_fall, main_losses, main_scores, progress
from .restarts import broken_attempts
from .stillness import stands_still
from .trainings import is_live, trainings
from .verdict import Verdict, verdict

SHORTEST_TIMED = 2.0  # seconds of steps: findings on time need an absolute cost, which a shorter run cannot have
FEWEST_VALIDATIONS = 3

_ABOUT_SPEED = {"input_bound", "stall", "overhead", "slowdown", "noisy_neighbour", "straggler", "communication_bound"}
_ABOUT_SPEED |= {"gpu_idle", "gpu_throttled", "hung", "hot_spot", "gc_pauses"}


@dataclass
class AllClear:
    """The sentences for a run with no warning."""

    text: str
    is_earned: bool  # the run is seen to have learned, no attempt broke off, and no data, check or section is missing


def all_clear(run: RunData, missing_sections: int = 0) -> AllClear | None:
    """What the checks vouch for, or None for a run with a warning."""
    result = verdict(run)
    if any(finding.severity != "info" for finding in result.findings):
        return None
    gaps = []
    if result.faults:
        gaps.append(f"{units.listing(result.faults)} could not be checked")
    if missing_sections:
        gaps.append(f"{units.count(missing_sections, 'section')} of the page could not be built")
    has_learned, learning = _learning(run, result)
    crashes = _earlier_crashes(run)
    opening = "No other problems found" if result.left_out or crashes else "No problems found"
    if is_live(run):
        opening += " so far"
    if not any(_judged_by(training) or loss_need_not_fall(training) for training in trainings(run)):
        opening, learning = "There is too little data for a verdict", "No loss or score was logged more than once."
    elif run.gaps:
        opening += " in the part that was logged"
    elif not has_learned:
        opening += " in what could be checked"
    if gaps:
        opening += f", but {' and '.join(gaps)} because of an error in Runfolio"
    is_earned = has_learned and not gaps and not any(one.severity == "critical" for one in result.left_out)
    unseen = f"The log {units.listing(dict.fromkeys(run.gaps))}." if run.gaps else ""
    sentences = [crashes, f"{opening}.", unseen, learning, "" if crashes or unseen else _speed(run, result)]
    return AllClear(" ".join(filter(None, sentences)), is_earned and not (crashes or unseen))


def _earlier_crashes(run: RunData) -> str:
    """The failures and kills that a later attempt got over, and that are therefore no finding."""
    last = {one.first_failure.attempt for one in trainings(run) if one.first_failure}
    broken = [one for one in broken_attempts(run) if one.number not in last]
    if not broken:
        return ""
    if len(broken) == 1:
        (one,) = broken
        verb = "failed" if one.status == "failed" else "was killed"
        return f"Attempt {one.number} {verb}" + (f": {one.reason.rstrip('.')}." if one.reason else ".")
    counts = Counter(one.status for one in broken)
    failed = f"{counts['failed']:,} failed" if counts["failed"] else ""
    killed = f"{counts['killed']:,} {'was' if counts['killed'] == 1 else 'were'} killed" if counts["killed"] else ""
    return f"Of {len(run.attempts):,} attempts, {' and '.join(filter(None, [failed, killed]))}."


def _judged_by(run: RunData) -> list[Progress]:
    """The metrics that would show learning, the most telling first."""
    losses = [] if loss_need_not_fall(run) else main_losses(run)
    headline = None if run.is_recorded else judged_metric(run)
    if headline and (not run.meaning(headline).is_quality or (run.meaning(headline).is_loss and not losses)):
        headline = None
    names = [run.focus[0], headline, *(val for _, val in losses), *main_scores(run), *(train for train, _ in losses)]
    if (judged := judged_metric(run)) and run.meaning(judged).is_quality and not run.meaning(judged).is_loss:
        names.append(judged)
    found = [progress(run, name) for name in dict.fromkeys(names) if name and name in run.traces]
    return sorted((one for one in found if one), key=lambda one: (one.metric != run.focus[0], _is_training(run, one)))


def _is_training(run: RunData, found: Progress) -> bool:
    return run.meaning(found.metric).split == "train" and standing(run, found.metric) != Standing.TASK_SCORE


def _improvement(run: RunData) -> Progress | None:
    """The most telling metric that improved. A score on the training data does not count if the loss never fell."""
    judged = _judged_by(run)
    losses = [one for one in judged if run.meaning(one.metric).is_loss]
    if losses and not any(one.ever_improved for one in losses):
        judged = [one for one in judged if not _is_training(run, one)]
    return next((one for one in judged if one.ends_improved), None)


def _learning(run: RunData, result: Verdict) -> tuple[bool, str]:
    """Whether the run is seen to have learned, and the sentence that says so or says why not."""
    best = best_training(run)
    shown = _improvement(best)
    is_stuck = any("not_learning" in (one.kind, *one.absorbed) for one in result.findings + result.left_out)
    if shown is None or is_stuck:
        if loss_need_not_fall(best) and not _judged_by(best):
            return False, "The losses of a GAN or of reinforcement learning do not show whether it learned."
        who = "every training" if run.separate_trainings else "it"
        return False, f"The curves do not show that {who} learned."
    if doubt := _doubt_of_headline(best):
        return False, f"The curves disagree: {shown.describe()}, but {doubt}."
    if run.separate_trainings:
        count, total = sum(_improvement(one) is not None for one in trainings(run)), len(run.separate_trainings)
        who = f"All {total:,}" if count == total else f"{count:,} of {total:,}"
        return count == total, f"{who} trainings learned: in the best, {shown.describe()}."
    held_out = [one for one in _judged_by(run) if not _is_training(run, one)]
    if _is_training(run, shown) and not any(one.ends_improved for one in held_out):
        for other in held_out:
            if len(finite_curve(run, other.metric).value) >= FEWEST_VALIDATIONS:
                return False, f"On the training data {shown.describe()}, but {other.metric} did not clearly improve."
    return True, f"It {'is learning' if is_live(run) else 'learned'}: {shown.describe()}."


def _doubt_of_headline(run: RunData) -> str:
    """A falling loss earns nothing while the metric that the run is judged by says otherwise."""
    name = judged_metric(run)
    if name is None or name not in run.traces:
        return ""
    if found := disagreement(run, name):
        return f"{name} {'rose' if found.by_name == 'min' else 'fell'}"
    is_score = run.meaning(name).direction == "max" and standing(run, name) == Standing.TASK_SCORE
    return f"{name} never left 0" if is_score and not stitched(run, name).value.any() else ""


def _speed(run: RunData, result: Verdict) -> str:
    """Vouches for the run's speed as far as it was timed."""
    seconds = max((float(worker.steps.duration.sum()) for worker in run.workers if worker.steps), default=0.0)
    kinds = {finding.kind for finding in result.findings} | set(result.ignored)
    passed = set(result.checked) - set(result.not_checked)
    if stands_still(run):
        return ""
    if seconds < SHORTEST_TIMED or kinds & _ABOUT_SPEED or not {stall.LOOKS_FOR, slowdown.LOOKS_FOR} <= passed:
        return ""
    return "Nothing slowed it." if input_bound.LOOKS_FOR in passed else "Its steps kept their pace."
