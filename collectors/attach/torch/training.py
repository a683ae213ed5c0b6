"""One training that was found: its `TorchHook`, and the calls to it that the script would have made."""

import atexit
from typing import Any

from ...frameworks.guard import PARAMS, VALUES
from ...frameworks.own_collectors import OWN_COLLECTORS
from ...frameworks.torch.training import MOST_BEFORE_UPDATE
from ...store.schema import ATTACHED
from ...torch import TorchHook
from ..shared import FOLDER
from ..variables import find_settings
from .loaders import LoaderWatch, Pass
from .losses import EarlyLosses, Losses
from .models import weights_of, with_names

# How often the gradients are cleared with no update.
_CLEARINGS_OF_A_LOOP = 3  # fewer, in a script that never updates, are trial passes
_MOST_CLEARINGS_IN_STEP = 64  # an attack on each batch takes fewer


class FoundTraining:
    """Without optimizers, the script updates the weights by hand, and each batch is a step."""

    def __init__(self, models: list[Any], optimizers: list[Any], passes: list[Pass], start_step: int = 0) -> None:
        self.models, self.optimizers = models, optimizers
        self.has_stepped = not optimizers
        named_models, named_optimizers = with_names(models, optimizers)
        with OWN_COLLECTORS.attaching():
            self.hook = TorchHook(FOLDER, _as_given(named_models), _as_given(named_optimizers), start_step=start_step)
        self.loop, self.steps = self.hook._loop, self.hook._training
        self.steps.doubts_long_steps = False
        self.early_losses = EarlyLosses(self.hook.log, self.loop)
        self._before_update: list[Any] = []  # each loss, until the first update
        self._times_cleared = 0  # since the latest update
        self._take(named_optimizers)
        self.hook._guard.run(PARAMS, lambda: self.hook.log_params(find_settings()))
        self.hook._session.describe(ATTACHED, {})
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
        self.losses = Losses(self.early_losses.log, optimizers)
        self.early_losses.follow(optimizers)
        self.changed_at = self.loop.steps_done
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
            self._before_update, self._times_cleared = [], 0
        elif self._has_cleared_gradients():
            self._drop_earlier_passes()
        self.losses.add(loss, self.loop.next_step)
        if not self.steps.has_stepped:
            self._before_update.append(loss)
            if len(self._before_update) > MOST_BEFORE_UPDATE:
                self._count_batches_as_steps()
                self.change(self.models, [])  # an optimizer that steps after all joins again

    def _drop_earlier_passes(self) -> None:
        self.losses.take_pending()
        self._times_cleared += 1
        if not self.steps.has_stepped:  # they may yet turn out to be all that there is
            return
        if self._times_cleared < _MOST_CLEARINGS_IN_STEP:
            self.steps.drop_earlier_batches()
        else:  # as in a test of robustness, or a measurement of Fisher information
            self.hook._session.report("the loss of some backward passes", "no update uses their gradients")
            self.steps.abandon_step()

    def _count_batches_as_steps(self) -> None:
        """The optimizers are not seen to step, so the losses that waited for an update get a step each."""
        losses, self._before_update = self._before_update, []
        self.losses.take_pending()
        for step, loss in enumerate(losses, self.loop.next_step):
            self.hook.log({"loss": loss}, step)
        self.steps.count_batches_as_steps(len(losses))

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
        self.early_losses.release()
        if self._times_cleared >= _CLEARINGS_OF_A_LOOP and not self.steps.has_stepped and self.losses.is_pending:
            self._count_batches_as_steps()


def _as_given(named: dict[Any, Any]) -> Any:
    return named if len(named) > 1 else list(named.values())
