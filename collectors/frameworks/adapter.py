"""What a framework's callback or logger keeps from one call to the next."""

import dataclasses
import os
from collections.abc import Mapping
from types import FrameType
from typing import Any, TypeVar

from ..recording.arguments import Options, check_count, check_switch
from ..recording.destination import OutputDir, as_destination
from ..recording.errors import warn_once
from ..recording.open_sessions import open_session
from ..recording.ranks import Placement, find_placement
from ..recording.session import Session
from ..store.encoding import LimitError, plain
from .asides import mark_samples, split_by_name
from .calls import Call
from .guard import START, Guard
from .media.spotting import split_media
from .opening import join_run
from .own_collectors import OWN_COLLECTORS
from .values import take_params

Kind = TypeVar("Kind", bound=Call)


class Adapter:
    """Opens the run for each call. Its arguments are checked at once."""

    _checkpoint = ""  # the name of the one whose weights have replaced those of the last step

    def __init__(
        self,
        output_dir: OutputDir,
        batch_size: int | None,
        warmup_steps: int,
        health: bool,
        run_options: dict[str, Any],
    ) -> None:
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self._warmup_steps = check_count("warmup_steps", warmup_steps)
        self.health = check_switch("health", health)
        self.given_params = take_params(run_options.pop("params", None))
        self._params = dict(self.given_params)
        self._options = Options(**run_options)
        self.destination = as_destination(output_dir)
        OWN_COLLECTORS.announce()
        self.guard = Guard()
        self.step_offset = 0  # from the framework's step numbers to the run's
        self.session: Session | None = None  # that of the latest call
        self._placement: Placement | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"session": None}  # a copy, as in a spawned rank, opens its own

    def open(
        self,
        kind: type[Kind],
        mode: str,
        frame: FrameType | None,
        *,
        step: int = 0,
        model: Any = None,
        resumed: bool = False,
        later_epoch: bool = False,
    ) -> Kind:
        """Begins a call at the framework's `step`.

        A training that has `resumed` from a checkpoint is a new attempt. That of a new `model` is a new training,
        unless it begins at a `later_epoch` than the first.
        """
        call = kind(mode, frame, self.guard, self._warmup_steps)
        session = open_session(self.destination)
        for holder in list(session.holders) if session else ():
            if isinstance(holder, Call):
                holder.abandon_if_over(call, frame)
        placement = find_placement()  # a trainer may have launched its ranks since the last call
        earlier = None if resumed or placement != self._placement else self.session
        options = dataclasses.replace(self._options, start_step=step + (0 if resumed else self._options.start_step))
        attempt = self.session.attempt if self.session else None
        self.session = join_run(
            call,
            self.destination,
            options,
            self._params,
            earlier=earlier,
            mode=mode,
            model=model,
            trains=mode == "train",
            resumed=resumed or later_epoch or options.start_step > step,
        )
        self._placement = placement
        if self.session.attempt is not attempt:  # a trainer that has done no steps itself evaluates the run's latest
            self.step_offset = 0 if step else self.session.loop.step
        if mode == "train" or self.session.attempt is not attempt:
            self._checkpoint = ""
        self.guard.report_to(self.session.report)
        call.session, call.loop = self.session, self.session.loop
        self.guard.run(START, call.on_open)
        if mode == "train":  # an evaluation's batch size is no parameter of the run
            call.loop.batch_size = self.batch_size
        return call

    def note_checkpoint(self, path: Any) -> None:
        """The model has this checkpoint's weights until it is trained again."""
        self._checkpoint = os.path.basename(str(path).rstrip("/"))

    def log(self, values: Mapping[str, Any], step: int | None) -> dict[str, Any]:
        """Logs to the run of the latest call, if there was one.

        A loaded checkpoint's numbers must not end the training's curves. They are returned, for the caller to keep.
        """
        if not self.session:
            return {}
        # The epoch is a column of every metric, not a metric.
        values = {key: value for key, value in values.items() if key != "epoch"}
        numbers: dict[str, Any] = {}
        if self._checkpoint:
            taken, others = split_by_name(values, self.session.trained_names)
            samples, numbers = mark_samples(taken, self._checkpoint)
            values = others | samples
        self.session.log(values, step)
        return numbers

    def log_as_evaluation(self, numbers: dict[str, Any]) -> None:
        """Keeps what `log` has returned, where no evaluation is under way whose summary would."""
        if numbers and self.session:
            self.session.note("metric", "test_log", plain(numbers), step=0, global_step=self.session.loop.step)
            self.session.flush()

    def log_media(self, logs: Mapping[str, Any], step: int | None = None) -> dict[str, Any]:
        """Logs the pictures, histograms and tables among a framework's logs, and returns the rest."""
        media, rest = split_media(logs)
        if media:
            self.log(media, step)
        return rest

    def log_params(self, values: Any, *, write: bool) -> None:
        """Unless written now, they go to the attempt of the next call."""
        try:
            params = {name: value for name, value in take_params(values).items() if name not in self.given_params}
            self._params |= params
            if write and self.session:
                self.session.params.add(params)
                self.session.flush()
        except LimitError as error:
            warn_once(("params", str(error)), str(error))

    def update_params(self, values: Any) -> None:
        """Gives parameters that were logged earlier their present values."""
        self.log_params({name: value for name, value in values.items() if name in self._params}, write=True)
