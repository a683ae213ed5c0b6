"""Opens a folder's session for a collector, with every probe and with values taken from any framework."""

from typing import Any

from ..probes import PROBES
from ..recording.arguments import Options
from ..recording.destination import Destination
from ..recording.open_sessions import hold, open_session
from ..recording.session import Holder, Session
from ..recording.trainings import training_of
from .values import take_values


def join_run(
    holder: Holder,
    destination: Destination,
    options: Options,
    params: dict[str, Any],
    *,
    earlier: Session | None = None,
    mode: str = "train",
    model: Any = None,
    trains: bool = True,
    resumed: bool = False,
    default_rank: int = 0,
) -> Session:
    """Joins the folder's open session, or else continues `earlier`, or else starts an attempt.

    What is recorded next belongs to the training of `model`. If it `trains` for the first time, and was not `resumed`
    from a checkpoint, that is a new training.
    """

    def find_session() -> Session:
        session = open_session(destination) or earlier
        # A model that is evaluated in the midst of another's training, such as its running average, is part of that.
        is_guest = not trains and session is not None and session.loop.owner is not None
        training = None if model is None or is_guest else training_of(destination, model)
        start = training.continued(options) if training and not resumed else options
        session = session or Session(destination, start, take_values, PROBES, default_rank)
        session.follow_process_group()
        if training:
            session.turn_to(training, start)
            if trains:
                session.begin_training(resumed)
        session.params.add(params)
        session.notes.add(options, session.attempt)
        if mode == "train":
            session.workload.add(options)
        return session

    return hold(holder, find_session, mode)
