"""The user's own words on a run, which are never parameters."""

from ..store.schema import NOTES
from .arguments import Options
from .attempt import Attempt


class Notes:
    """The `notes` and `tags` of all collectors on one run."""

    def __init__(self) -> None:
        self._notes: dict[str, None] = {}
        self._tags: dict[str, None] = {}
        self._written: tuple[object, ...] = ()

    def add(self, options: Options, attempt: Attempt) -> None:
        """Takes what a collector was given, and records it unless the attempt has it already."""
        self._notes |= dict.fromkeys([options.notes] if options.notes else [])
        self._tags |= dict.fromkeys(options.tags)
        state = attempt.id, len(self._notes), len(self._tags)
        if (self._notes or self._tags) and state != self._written:
            self._written = state
            attempt.describe(NOTES, {"notes": list(self._notes), "tags": list(self._tags)})
