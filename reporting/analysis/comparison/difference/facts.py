"""Named values on two sides: parameters, the model, packages, settings and hardware."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from collectors.store.schema import MODEL_CONFIG

from ....model import units
from ....model.run_data import RunData, flatten
from ... import system
from ...params import identity
from ...timeline import latest_trained
from .sides import Side


@dataclass
class Fact:
    """The distinct values of one name among each side's runs, in order. There are none where a side lacks it."""

    name: str
    baseline: list[Any]
    candidate: list[Any]

    @property
    def differs(self) -> bool:
        """Which run has which value does not matter."""
        return set(map(identity, self.baseline)) != set(map(identity, self.candidate))


@dataclass
class Facts:
    """What differs between two sides, by kind, and what does not."""

    differing: dict[str, list[Fact]] = field(default_factory=dict)
    same: dict[str, list[Fact]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)  # the kinds that a side did not record


def facts_of(old: Side, new: Side, chosen: Collection[str]) -> Facts:
    """`chosen` are the parameters that are choices. The others that differ are names and paths."""
    found = Facts()

    def add(kind: str, facts: list[Fact]) -> None:
        for fact in facts:
            (found.differing if fact.differs else found.same).setdefault(kind, []).append(fact)

    def recorded(read: Callable[[RunData], dict[str, Any]]) -> list[Fact]:
        return _side_by_side(list(map(read, old.trainings)), list(map(read, new.trainings)))

    old_params, new_params = ([entry.params for entry in side.entries] for side in (old, new))
    if any(old_params) != any(new_params):  # as beside a log that keeps none
        found.unknown.append("params")
        old_params = new_params = []
    for fact in _side_by_side(old_params, new_params):
        is_choice = not fact.differs or fact.name in chosen or fact.name.startswith(f"{MODEL_CONFIG}/")
        add("params" if is_choice else "bookkeeping", [fact])
    packages = recorded(lambda run: run.code.packages if run.code else {})
    if not _on_both_sides(packages):
        packages = []
        found.unknown.append("packages")
    # Python and CUDA are in no list of packages. Of the others, a run names only those that it had imported.
    listed = {fact.name.lower() for fact in packages}
    add("packages", [fact for fact in _on_both_sides(recorded(_versions)) if fact.name not in listed] + packages)
    add("model", _on_both_sides(recorded(_model)))
    settings = recorded(_settings)
    for kind, facts in (("settings", _with_unset(settings, old, new)), ("hardware", recorded(_hardware))):
        facts = _on_both_sides(facts)
        add(kind, facts)
        if not facts:
            found.unknown.append(kind)
    add("bookkeeping", recorded(_bookkeeping))
    return found


def _side_by_side(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> list[Fact]:
    names = dict.fromkeys(name for values in (*old, *new) for name in values)
    return [Fact(name, _distinct(old, name), _distinct(new, name)) for name in names]


def _distinct(side: list[dict[str, Any]], name: str) -> list[Any]:
    by_identity = {identity(values[name]): values[name] for values in side if name in values}
    return [by_identity[key] for key in sorted(by_identity, key=lambda key: (isinstance(key, str), key))]


def _on_both_sides(facts: list[Fact]) -> list[Fact]:
    return [fact for fact in facts if fact.baseline and fact.candidate]


def _with_unset(settings: list[Fact], old: Side, new: Side) -> list[Fact]:
    """A variable is recorded only where it is set, so a side that read its environment and lacks one had it unset.

    A framework's setting is missing where that was not imported, or could not be asked, and so stays unknown.
    """
    old_unset, new_unset = (["not set"] if all(map(_read_environment, side.trainings)) else [] for side in (old, new))
    return [
        Fact(fact.name, fact.baseline or old_unset, fact.candidate or new_unset) if fact.name.isupper() else fact
        for fact in settings
    ]


def _read_environment(run: RunData) -> bool:
    return run.code is not None and any(worker.node for worker in run.workers)  # Tune's driver is on no trial's node


def _described(run: RunData, name: str) -> dict[str, Any]:
    recorded = (worker.provenance.get(name) for worker in reversed(run.workers) if not worker.rank)
    return next((facts for facts in recorded if isinstance(facts, dict)), {})


def _versions(run: RunData) -> dict[str, Any]:
    versions = _described(run, "program").get("versions")
    return versions if isinstance(versions, dict) else {}


def _model(run: RunData) -> dict[str, Any]:
    return flatten(_described(run, "model"), "model/")


def _settings(run: RunData) -> dict[str, Any]:
    return flatten(run.code.settings) if run.code else {}


def _hardware(run: RunData) -> dict[str, Any]:
    """Without the nodes' names: another machine of the same kind is the same hardware."""
    nodes = _nodes(run)
    if not nodes:
        return {}
    hosts = [run.nodes[node] for node in nodes]
    cards = Counter(gpu.name for node in nodes for gpu in system.job_gpus(run, node))
    brands = {str(flatten(host).get("cpu_info/brand") or "") for host in hosts}
    memory = sum(system.number_at(host, "memory", "total") or 0 for host in hosts)
    facts = {
        "nodes": len(nodes),
        "GPUs": ", ".join(f"{amount:,} × {name}" for name, amount in sorted(cards.items())) or "none",
        "GPU driver": ", ".join(sorted({str(host["driver"]) for host in hosts if host.get("driver")})),
        "CPU": ", ".join(sorted(brands - {""})),
        "CPU cores": int(sum(system.number_at(host, "num_cores") or 0 for host in hosts)),
        "CPU limit": sum(system.number_at(host, "limits", "cpus") or 0 for host in hosts),
        "RAM": memory and units.size(memory * units.MIB),
    }
    return {name: value for name, value in facts.items() if value}


def _nodes(run: RunData) -> list[str]:
    return sorted({worker.node for worker in latest_trained(run)} & run.nodes.keys() or run.nodes)


def _bookkeeping(run: RunData) -> dict[str, Any]:
    command = _described(run, "program").get("command")
    facts = {
        "status": run.status,
        "command": shlex.join(map(str, command)) if isinstance(command, list) else command,
        "ran on": units.listing(_nodes(run)),
        "job": run.code and run.code.job,
        "tags": ", ".join(run.labels),
        "notes": run.notes,
        "read from": run.source,
    }
    return {name: value for name, value in facts.items() if value} | flatten(run.tags)
