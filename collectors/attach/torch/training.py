"""One training that was found: its `TorchHook`, and the calls to it that the script would have made."""

import atexit
from typing import Any

from ...frameworks.guard import PARAMS, VALUES
from ...frameworks.own_collectors import OWN_COLLECTORS
from ...torch import TorchHook
from ..shared import FOLDER
from ..variables import find_settings
from .loaders import LoaderWatch, Pass
from .losses import Losses
from .models import weights_of, with_names


class FoundTraining:
    """Without optimizers, the script updates the weights by hand, and each batch is a step."""

    def __init__(self, models: list[Any], optimizers: list[Any], passes: list[Pass], start_step: int = 0) -> None:
        self.models, self.optimizers = models, optimizers
        self.has_stepped = not optimizers
        named_models, named_optimizers = with_names(models, optimizers)
        with OWN_COLLECTORS.attaching():
            self.hook = TorchHook(FOLDER, _as_given(named_models), _as_given(named_optimizers), start_step=start_step)
        self.loop = self.hook._loop
        self._take(named_optimizers)
        self.hook._guard.run(PARAMS, lambda: self.hook.log_params(find_settings()))
        self.loaders = LoaderWatch(self.loop, self.hook._guard, models, passes)
        atexit.register(self._log_last_loss)  # which runs before the hook is closed

    def change(self, models: list[Any], optimizers: list[Any]) -> None:
        """Goes on with these."""
        self.losses.finish()
        pending = self.losses.take_pending()
        self.models = self.loaders.models = models
        self.optimizers = optimizers
        named_models, named_optimizers = with_names(models, optimizers)
        self.hook._training.replace(self.hook._hooked, named_models, named_optimizers)
        self._take(named_optimizers)
        if pending is not None:
            self.losses.add(pending, self.loop.next_step)

    def _take(self, optimizers: dict[Any, Any]) -> None:
        self.losses = Losses(self.hook.log, optimizers)
        self.weights = {id(weight) for model in self.models for weight in model.parameters()}

    def on_backward(self, loss: Any) -> None:
        """A backward pass begins. `loss` is None where it begins from something else."""
        self.loaders.on_backward()
        if loss is None:
            return
        is_a_step = not self.optimizers or self.hook._training.items_are_steps
        if self.losses.is_pending and (is_a_step or self._has_cleared_gradients()):
            self.losses.take_pending()
        self.losses.add(loss, self.loop.next_step)
        if is_a_step:
            self.losses.on_update()

    def _has_cleared_gradients(self) -> bool:
        """Then the earlier losses are part of no update, as after a trial pass or a batch that the script skipped."""
        return all(weight.grad is None for optimizer in self.optimizers for weight in weights_of(optimizer))

    def close(self, error: BaseException | None = None) -> None:
        """Ends the training: in good order, or by this exception."""
        atexit.unregister(self._log_last_loss)
        self.loaders.end_validation()
        self._log_last_loss()
        self.hook.__exit__(None, error, None)

    def _log_last_loss(self) -> None:
        if self.hook in self.hook._session.holders:  # not in a forked child
            self.hook._guard.run(VALUES, self.losses.finish)


def _as_given(named: dict[Any, Any]) -> Any:
    return named if len(named) > 1 else list(named.values())
