"""Puts a cause before what it led to, and makes one finding of a cause and its symptoms."""

from dataclasses import replace

from .findings.finding import ENDINGS, SEVERITIES, SPOIL_THE_RUN, Finding

MOST_OF_IT = 0.6
SAME_EVENT_STEPS = 10
SAME_EVENT_SHARE = 0.1  # of the steps until then: a loss climbs for a while before it overflows


def in_order(findings: list[Finding]) -> list[Finding]:
    """Worst first, with each cause ahead of the findings that it precedes."""
    ordered = sorted(findings, key=worst_first)
    for cause in [finding for finding in ordered if finding.precedes]:
        here = next(index for index, one in enumerate(ordered) if one is cause)
        first = next((index for index, one in enumerate(ordered[:here]) if _precedes(cause, one)), here)
        ordered.insert(first, ordered.pop(here))
    return ordered


def worst_first(finding: Finding) -> tuple[int, bool, bool, bool, float]:
    """A sort key: by severity, then the run's end, causes with their symptoms, what spoils the run, and cost."""
    return (
        SEVERITIES.index(finding.severity),
        finding.kind not in ENDINGS,
        not finding.absorbed,
        finding.kind not in SPOIL_THE_RUN,
        -(finding.seconds or 0),
    )


def absorb_symptoms(findings: list[Finding]) -> list[Finding]:
    """The findings of one training in order, with each symptom folded into its cause."""
    findings = sorted(findings, key=worst_first)
    cause_of: dict[int, int] = {}

    def root(index: int) -> int:
        return root(cause_of[index]) if index in cause_of else index

    for index, symptom in enumerate(findings):
        causes = (other for other, cause in enumerate(findings) if root(other) != index and _explains(cause, symptom))
        if (cause := next(causes, None)) is not None:
            cause_of[index] = cause
    kept = [
        _absorb(finding, [findings[other] for other in cause_of if root(other) == index])
        for index, finding in enumerate(findings)
        if index not in cause_of
    ]
    # A cause is as bad as what it led to, so that it can stand first in a list that is sorted by severity.
    return in_order(
        [replace(one, severity=_worst([one, *(other for other in kept if _precedes(one, other))])) for one in kept]
    )


def _absorb(cause: Finding, symptoms: list[Finding]) -> Finding:
    if not symptoms:
        return cause
    symptoms = sorted(symptoms, key=lambda symptom: symptom.kind == "not_learning")  # the end of every chain
    sentences = dict.fromkeys(symptom.as_symptom or symptom.title for symptom in symptoms)
    return replace(
        cause,
        title=" ".join([cause.title, *sentences]),
        severity=_worst([cause, *symptoms]),
        absorbed=tuple(dict.fromkeys(symptom.kind for symptom in symptoms)),
        precedes=tuple(dict.fromkeys(kind for one in (cause, *symptoms) for kind in one.precedes)),
    )


def _worst(findings: list[Finding]) -> str:
    return min((finding.severity for finding in findings), key=SEVERITIES.index)


def _precedes(cause: Finding, effect: Finding) -> bool:
    return cause.severity != "info" and effect.kind in cause.precedes and cause.training == effect.training


def _explains(cause: Finding, symptom: Finding) -> bool:
    if symptom.kind == "hot_spot" and cause.kind in ("straggler", "slowdown"):
        is_the_same_time = (cause.seconds or 0) > MOST_OF_IT * (symptom.seconds or 0)
        return cause.where is not None and cause.where == symptom.where and is_the_same_time
    return symptom.kind in cause.explains or (cause.kind == "diverged" and _is_same_event(cause, symptom))


def _is_same_event(diverged: Finding, other: Finding) -> bool:
    """Whether a finding on the curves describes the divergence over again."""
    is_final = diverged.severity == "critical"
    if other.kind == "not_learning":
        return is_final
    if other.kind not in ("loss_spike", "collapsed") or not (diverged.steps and other.steps):
        return False
    later = other.steps[0] - diverged.steps[0]
    if is_final:
        return later >= -SAME_EVENT_STEPS - SAME_EVENT_SHARE * diverged.steps[0]
    return abs(later) <= SAME_EVENT_STEPS and diverged.severity != "info"
