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

_CLEARINGS_OF_A_LOOP = 3  # of the gradients, with no update. Fewer may be trial passes
_MOST_UNUSED = 100_000  # for a model whose batches cannot be counted


class FoundTraining:
    """Without optimizers, the script updates the weights by hand, and each batch is a step."""

    def __init__(self, models: list[Any], optimizers: list[Any], passes: list[Pass], start_step: int = 0) -> None:
        self.models, self.optimizers = models, optimizers
        self.has_stepped = not optimizers
        named_models, named_optimizers = with_names(models, optimizers)
        with OWN_COLLECTORS.attaching():
            self.hook = TorchHook(FOLDER, _as_given(named_models), _as_given(named_optimizers), start_step=start_step)
        self.loop, self.steps = self.hook._loop, self.hook._training
        self._unused: list[Any] = []  # each loss since the latest update
        self._times_cleared = 0  # of the gradients, in that time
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
        self.steps.replace(self.hook._hooked, named_models, named_optimizers)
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
        if not self.optimizers:
            self.losses.take_pending()
            self.losses.add(loss, self.loop.next_step)
            self.losses.on_update()
            return
        if not self.losses.is_pending:
            self._unused, self._times_cleared = [], 0
        elif self._has_cleared_gradients():
            self.losses.take_pending()
            self._times_cleared += 1
        self.losses.add(loss, self.loop.next_step)
        self._unused.append(loss)
        if self.loop.batches_in_step >= self.steps.most_batches_in_step():
            self._count_batches_as_steps()
            self.change(self.models, [])  # an optimizer that steps after all joins again
        elif len(self._unused) > _MOST_UNUSED:
            self._unused.clear()

    def _count_batches_as_steps(self) -> None:
        """The optimizers are not seen to step, so the losses that waited for an update get a step each."""
        unused, self._unused = self._unused, []
        self.losses.take_pending()
        for step, loss in enumerate(unused, self.loop.next_step):
            self.hook.log({"loss": loss}, step)
        self.steps.count_batches_as_steps(len(unused))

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
            self.hook._guard.run(VALUES, self._finish_losses)

    def _finish_losses(self) -> None:
        self.losses.finish()
        if self._times_cleared >= _CLEARINGS_OF_A_LOOP and not self.steps.has_stepped and self.losses.is_pending:
            self._count_batches_as_steps()


def _as_given(named: dict[Any, Any]) -> Any:
    return named if len(named) > 1 else list(named.values())
