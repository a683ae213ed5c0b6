"""Takes each update's loss from what `backward` was called on."""

from collections.abc import Callable
from typing import Any

from ...frameworks.torch.cuda import is_capturing
from ...frameworks.torch.tensors import local_part
from ...recording.loop import Loop

LATEST_TURN = 10  # an optimizer whose first step comes later begins a training of its own, unless the other goes on
_SCALE = "runfolio scale"
_NODES_ABOVE_SCALING = 8  # as in `scaler.scale(loss) / batches`


class UnseenStep:
    """An optimizer's step inside compiled code, where a hook can only set a flag."""

    was_taken = False

    def note(self) -> None:
        """The hook."""
        self.was_taken = True


UNSEEN_STEP = UnseenStep()


class Losses:
    """Sums the losses between two updates, and gives them to `log(values, step)`. A step of None is the present one.

    Where optimizers have backward passes of their own, as in a GAN, each has a `loss/<name>`.
    """

    def __init__(self, log: Callable[[dict[str, Any], int | None], None], optimizers: dict[Any, Any]) -> None:
        self.is_pending = False
        self.step = 0  # in which the latest was added
        self._log = log
        self._names = {id(optimizer): f"loss/{name}" for name, optimizer in optimizers.items()}
        self._sum: Any = None
        self._are_separate: bool | None = None if len(optimizers) > 1 else False
        self._first: tuple[str, Any, int] | None = None  # which waits for its name

    def add(self, value: Any, step: int) -> None:
        """A backward pass begins."""
        self._decide(are_separate=True)
        self._sum = self._sum + value if self.is_pending else value
        self.is_pending, self.step = True, step

    def on_update(self, optimizer: Any = None, step: int | None = None) -> None:
        """The optimizer has stepped, or else the update was skipped or could not be seen."""
        if not self.is_pending:
            if optimizer is not None and self._first and self._first[0] != self._names.get(id(optimizer)):
                self._decide(are_separate=False)
            return
        self.is_pending, name = False, self._names.get(id(optimizer))
        if self._are_separate is False:
            self._log({"loss": self._sum}, step)
        elif name and self._are_separate:
            self._log({name: self._sum}, step)
        elif name:
            self._first = name, self._sum, self.step

    def take_pending(self) -> Any:
        """Removes the sum that no update has used yet, and returns it or None."""
        pending, self.is_pending = self._sum if self.is_pending else None, False
        return pending

    def catch_up(self) -> None:
        """Logs the loss of an update that was made inside compiled code."""
        if UNSEEN_STEP.was_taken:
            UNSEEN_STEP.was_taken = False
            self.on_update(step=self.step)

    def finish(self) -> None:
        """The training is over."""
        self.catch_up()
        self._decide(are_separate=True)

    def _decide(self, are_separate: bool) -> None:
        if self._first:
            (name, value, step), self._first, self._are_separate = self._first, None, are_separate
            self._log({name if are_separate else "loss": value}, step)


class EarlyLosses:
    """Holds back the first losses while another optimizer may still join, since that changes their name."""

    def __init__(self, log: Callable[[dict[str, Any], int | None], None], loop: Loop) -> None:
        self._log = log
        self._loop = loop
        self._held: list[tuple[Any, int, int | None]] | None = None  # each with its step and epoch
        self._optimizers: dict[Any, Any] = {}
        self._first: list[Any] = []

    def hold(self) -> None:
        """The script has optimizers that the training has not used yet."""
        if self._held is None and self._loop.steps_done <= 1:
            self._held = []

    def follow(self, optimizers: dict[Any, Any]) -> None:
        """The training goes on with these, by name."""
        self._optimizers = optimizers

    def log(self, values: dict[str, Any], step: int | None) -> None:
        """As `TorchHook.log`."""
        loop = self._loop
        if self._held is not None:
            if len(self._optimizers) == 1 and loop.steps_done <= LATEST_TURN:
                self._first = self._first or list(self._optimizers.values())
                self._held.append((values["loss"], loop.step if step is None else step, loop.epoch))
                return
            names = [f"loss/{name}" for name, one in self._optimizers.items() if one in self._first]
            self.release(names[0] if names and "loss" not in values else "loss")
        self._log(values, step)

    def release(self, name: str = "loss") -> None:
        """Logs what was held."""
        loop, held, self._held, self._first = self._loop, self._held or [], None, []
        epoch = loop.epoch
        for value, step, its_epoch in held:
            loop.epoch = its_epoch
            self._log({name: value}, step)
        loop.epoch = epoch


def mark_scaled(scaled: Any, scale: Any) -> None:
    """Notes in the graph that `GradScaler` has multiplied these by `scale`."""
    for tensor in _as_sequence(scaled):
        if (node := getattr(tensor, "grad_fn", None)) is not None:
            node.metadata[_SCALE] = scale


def value_of(tensors: Any, gradients: Any, may_be_scaled: bool) -> Any:
    """The sum of the losses: a float, or a tensor on a GPU, which nobody waits for. None for what is no loss.

    Each counts times its gradient, as in a Wasserstein GAN's `score.backward(minus_one)`.
    """
    total = None
    factors = _as_sequence(gradients)
    for index, loss in enumerate(_as_sequence(tensors)):
        factor = factors[index] if index < len(factors) else None
        if not hasattr(loss, "numel") or loss.numel() != 1 or loss.is_meta or (loss.is_cuda and is_capturing()):
            return None
        scale = _scale_of(loss) if may_be_scaled else None
        if loss.is_cpu and not hasattr(loss, "placements"):
            value = loss.item() if scale is None else loss.item() / scale.item()
            value = value if factor is None else value * factor.item()
        else:  # a new tensor in either case, since the script may change its own in place
            value = _as_scalar(loss) / (1.0 if scale is None else scale.to(loss.device))
            value = value if factor is None else value * _as_scalar(factor)
        total = value if total is None else total + value
    return total


def _as_sequence(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given,)


def _as_scalar(tensor: Any) -> Any:
    return local_part(tensor.detach()).reshape(()).float()


def _scale_of(loss: Any) -> Any:
    nodes = [loss.grad_fn] if loss.grad_fn else []
    for index, node in enumerate(nodes):
        if (scale := node.metadata.get(_SCALE)) is not None or index == _NODES_ABOVE_SCALING:
            return scale
        nodes += [earlier for earlier, _ in node.next_functions if earlier is not None]
    return None
