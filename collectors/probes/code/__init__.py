"""What ran: the script, the uncommitted changes, the packages and the settings. docs/code.md has the rules."""

from .probe import CodeProbe

__all__ = ["CodeProbe"]
