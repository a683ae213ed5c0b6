"""Runs every check, and says what was found, what was not, and what could not be looked for."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from types import ModuleType

import numpy as np

from ..model import units
from ..model.errors import FATAL, ReportError, describe_fault
from ..model.run_data import RunData
from .causes import absorb_symptoms, in_order, worst_first
from .findings import CHECKS, diverged
from .findings.finding import ENDINGS, Finding, NotApplicable, NotChecked
from .trainings import training_label, trainings


@dataclass
class Verdict:
    """What the checks concluded. Each check is named by what it looks for."""

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)  # and found absent
    not_checked: dict[str, str] = field(default_factory=dict)  # with the reason
    faults: dict[str, str] = field(default_factory=dict)  # checks that raised, with the exception
    ignored: list[str] = field(default_factory=list)  # the kinds that the reader asked to leave out
    left_out: list[Finding] = field(default_factory=list)  # the findings of those kinds

    def add(self, other: "Verdict") -> None:
        """Adds the results of other checks."""
        self.findings += other.findings
        self.left_out += other.left_out
        self.checked += other.checked
        self.not_checked |= other.not_checked
        self.faults |= other.faults

    def fault_notes(self) -> list[str]:
        """A sentence for each check that raised."""
        return [f"the check for {subject} stopped with an error ({fault})" for subject, fault in self.faults.items()]


def findings(run: RunData) -> list[Finding]:
    """What went wrong and what to change, worst first."""
    return list(verdict(run).findings)


def verdict(run: RunData) -> Verdict:
    """The results of all checks on a run."""
    ignored = sorted(_ignored(run))

    def compute() -> Verdict:
        result = _check_trainings(run, ignored) if run.separate_trainings else _run_checks(run, CHECKS, ignored)
        return replace(result, ignored=ignored)

    return run.memo(("verdict", *ignored), compute)


def check_kinds(kinds: Collection[str]) -> None:
    """Raises unless each of these is a kind of finding."""
    known = sorted(map(_kind, CHECKS))
    for kind in kinds:
        if kind not in known:
            raise ReportError(f"there is no kind of finding {kind!r}; the kinds are {', '.join(known)}")


def ignore(run: RunData, kinds: Collection[str]) -> None:
    """Leaves these kinds out of the run's verdict, until its focus is next set."""
    _ignored(run).update(kinds)


def ending(run: RunData) -> Finding | None:
    """The finding on the failure or the kill that ended the run."""
    attempt = run.first_failure.attempt if run.first_failure else None
    return next((one for one in verdict(run).findings if one.kind in ENDINGS and one.attempt == attempt), None)


def has_diverged(run: RunData) -> bool:
    """Whether one training's loss went NaN or exploded for good. It runs no other check."""
    return divergence(run) is not None


def divergence(run: RunData) -> Finding | None:
    """The finding that says so, if it did."""
    return next((finding for finding in _run_check(run, diverged).findings if finding.severity == "critical"), None)


def ignored_counts(runs: list[RunData]) -> dict[str, int]:
    """For each ignored kind, how many findings were left out of these runs."""
    hidden = Counter(finding.kind for run in runs for finding in verdict(run).left_out)
    return {kind: hidden[kind] for run in runs for kind in verdict(run).ignored}


def left_out_sentence(runs: list[RunData]) -> str:
    """Which kinds were left out of a report on these runs, and how many findings that hid. Empty if none were."""
    counts = ignored_counts(runs).items()
    parts = [f"{kind} ({units.count(count, 'finding') if count else 'none found'})" for kind, count in counts]
    return f"Left out with --ignore: {units.listing(parts, 99)}." if parts else ""


def _ignored(run: RunData) -> set[str]:
    return run.memo("ignored kinds", set)


def _kind(module: ModuleType) -> str:
    return module.__name__.rpartition(".")[2]


def _check_trainings(run: RunData, ignored: list[str]) -> Verdict:
    """Judges each training by itself, and their nodes once."""
    about_nodes = [module for module in CHECKS if getattr(module, "ABOUT_NODES", False)]
    others = [module for module in CHECKS if module not in about_nodes]
    result = Verdict()
    found_in_some: set[str] = set()
    skipped: dict[str, dict[int, str]] = defaultdict(dict)
    for number, training in enumerate(trainings(run)):
        own = _run_checks(training, others, ignored)
        result.findings += [_name_training(run, number, finding) for finding in own.findings]
        result.left_out += [_name_training(run, number, finding) for finding in own.left_out]
        result.checked += own.checked
        result.faults |= own.faults
        found_in_some |= {module.LOOKS_FOR for module in others if _run_check(training, module).findings}
        for subject, reason in own.not_checked.items():
            skipped[subject][number] = reason
    result.checked = [subject for subject in dict.fromkeys(result.checked) if subject not in found_in_some]
    for subject, reasons in skipped.items():
        result.not_checked[subject] = _describe_skipped(reasons, len(run.separate_trainings))
    result.add(_run_checks(run, about_nodes, ignored))
    result.findings = in_order(result.findings)
    return result


def _name_training(run: RunData, number: int, finding: Finding) -> Finding:
    label = training_label(run, number, "Training")
    if finding.title.startswith("The run "):
        title = label + finding.title.removeprefix("The run")
    else:
        title = f"{label}: {finding.title}"
    attempt = run.separate_trainings[number].attempts[-1] if finding.attempt is None else finding.attempt
    return replace(finding, title=title, attempt=attempt, training=number)


def _describe_skipped(reasons: dict[int, str], total: int) -> str:
    text = " or ".join(list(dict.fromkeys(reasons.values()))[:3])
    if len(reasons) == total:
        return text
    return f"in {'training' if len(reasons) == 1 else 'trainings'} {units.listing(reasons, 3)}, {text}"


def _run_checks(run: RunData, checks: list[ModuleType], ignored: list[str]) -> Verdict:
    result = Verdict()
    for module in checks:
        own = _run_check(run, module)
        result.add(Verdict(left_out=own.findings) if _kind(module) in ignored else own)
    # Only now, so that an ignored cause leaves its symptoms standing.
    result.findings = absorb_symptoms(result.findings)
    return result


def _run_check(run: RunData, module: ModuleType) -> Verdict:
    def compute() -> Verdict:
        subject = module.LOOKS_FOR
        try:
            with np.errstate(all="ignore"):  # diverged runs hold values that overflow
                found = list(module.check(run))
            found.sort(key=worst_first)  # an unknown severity fails here, as this check's fault
        except NotApplicable:
            return Verdict()
        except NotChecked as reason:
            return Verdict(not_checked={subject: str(reason)})
        except FATAL:
            raise
        except Exception as error:
            fault = describe_fault(error)
            return Verdict(not_checked={subject: f"the check stopped with {fault}"}, faults={subject: fault})
        if len(run.attempts) == 1:
            found = [replace(finding, attempt=run.workers[0].attempt) for finding in found]
        return Verdict(findings=found) if found else Verdict(checked=[subject])

    return run.memo(("check", module.__name__), compute)
