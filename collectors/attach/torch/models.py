"""Finds the modules that hold the weights being trained, and what the script calls them."""

import gc
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from ...frameworks.torch.models import unwrapped
from ..variables import names_in_script

_WRAPPERS = ("DistributedDataParallel", "DataParallel", "FullyShardedDataParallel", "OptimizedModule")
_MOST_NODES = 100_000


class Weights(torch.nn.Module):
    """Stands for the model where the tensors that are trained belong to no module."""

    def __init__(self, tensors: list[Any]) -> None:
        super().__init__()
        self._parameters.update({f"weight_{index}": tensor for index, tensor in enumerate(tensors)})


def weights_of(optimizer: Any) -> list[Any]:
    """What an optimizer updates."""
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def weights_below(loss: Any) -> list[Any]:
    """The tensors that get a gradient from a loss, those nearest to it first."""
    losses = loss if isinstance(loss, list | tuple) else [loss]
    waiting = deque(getattr(one, "grad_fn", None) for one in losses)
    seen: set[Any] = set()
    found = []
    while waiting and len(seen) < _MOST_NODES:
        if (node := waiting.popleft()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if (leaf := getattr(node, "variable", None)) is not None:
                found.append(leaf)
    return found


def find_models(weights: list[Any], called: Any = None) -> list[Any]:
    """The fewest outermost modules that hold the weights. A teacher or a running average holds none of them.

    Of two that hold as many, the one that was `called` wins, and then the one with the least beside them.
    """
    left = set(map(id, weights))
    candidates = [part for root in _roots() for part in _callable_parts(root)] + ([] if called is None else [called])
    held = [(module, set(map(id, module.parameters()))) for module in candidates]
    models: list[Any] = []
    while held := [(module, own) for module, own in held if own & left]:
        best, own = max(held, key=lambda one: (len(one[1] & left), one[0] is called, -len(one[1]), is_wrapper(one[0])))
        left -= own
        if not (models and _is_loss(best)):
            models.append(best)
    return models or [Weights(weights)]


def with_further(models: list[Any], weights: list[Any], called: Any) -> list[Any]:
    """The models, and those that hold these weights of no model so far. One may hold an earlier one too."""
    further = [one for one in find_models(weights, called) if not _is_loss(one)] if weights else []
    further = [one for one in further if not isinstance(one, Weights)]
    inside = {id(module) for one in further for module in one.modules()}
    return [model for model in models if id(model) not in inside] + further


def wrapped_since(models: list[Any]) -> list[Any]:
    """The same models, in the wrappers that they have been put in by now."""
    wrappers = [root for root in _roots() if is_wrapper(root)]
    return [next((one for one in wrappers if model in one.modules()), model) for model in models]


def is_wrapper(module: Any) -> bool:
    """Whether it only spreads or compiles the module inside."""
    return any(kind.__name__ in _WRAPPERS for kind in type(module).__mro__)


def with_names(models: list[Any], optimizers: list[Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Both by name, where there are several. An optimizer that has a model to itself goes by that model's."""
    known = names_in_script([*models, *optimizers]) if max(len(models), len(optimizers)) > 1 else {}
    by_name = _by_name(models, [known.get(id(model)) or type(unwrapped(model)).__name__ for model in models])
    owners = [_owner(optimizer, by_name) if len(models) > 1 else None for optimizer in optimizers]
    names = [
        owner if owner and owners.count(owner) == 1 else known.get(id(optimizer)) or type(optimizer).__name__
        for owner, optimizer in zip(owners, optimizers, strict=True)
    ]
    return by_name, _by_name(optimizers, names)


def _by_name(things: list[Any], names: list[str]) -> dict[Any, Any]:
    if len(things) == 1:
        return {0: things[0]}
    pairs = enumerate(zip(names, things, strict=True))
    return {name if names.count(name) == 1 else f"{name}_{index}": thing for index, (name, thing) in pairs}


def _owner(optimizer: Any, models: dict[str, Any]) -> str | None:
    weights = set(map(id, weights_of(optimizer)))
    return next((name for name, model in models.items() if weights <= set(map(id, model.parameters()))), None)


def _roots() -> list[Any]:
    # By type: `isinstance` would wake every lazy proxy in the process.
    modules = [one for one in gc.get_objects() if issubclass(type(one), torch.nn.Module) and "_modules" in vars(one)]
    children = {id(child) for module in modules for child in module.children()}
    return [module for module in modules if id(module) not in children and not isinstance(module, Weights)]


def _callable_parts(module: Any) -> Iterator[Any]:
    """The module, or the models in one that only holds them, such as a `ModuleDict` or a trainer."""
    if isinstance(module, torch.jit.ScriptModule) or type(module).forward is not torch.nn.Module.forward:
        yield module
    elif any(next(child.children(), None) is not None for child in module.children()) and not module._parameters:
        for child in module.children():
            yield from _callable_parts(child)
    else:  # bare layers, which methods other than `forward` call
        yield module


def _is_loss(module: Any) -> bool:
    return any(kind.__name__.endswith(("Loss", "Criterion")) for kind in type(module).__mro__)
