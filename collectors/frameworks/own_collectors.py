"""Whether the script has made a collector of its own, which `record-run --attach` gives way to."""

import contextlib
from collections.abc import Callable, Iterator


class OwnCollectors:
    """Every collector calls `announce` as it is made, before it opens anything."""

    def __init__(self) -> None:
        self.exist = False
        self.listeners: list[Callable[[], object]] = []
        self._is_attaching = False

    def announce(self) -> None:
        """Tells the listeners of the first one."""
        if not self.exist and not self._is_attaching:
            self.exist = True
            for listener in self.listeners:
                listener()

    @contextlib.contextmanager
    def attaching(self) -> Iterator[None]:
        """A collector that is made inside is not the script's."""
        self._is_attaching = True
        try:
            yield
        finally:
            self._is_attaching = False


OWN_COLLECTORS = OwnCollectors()
