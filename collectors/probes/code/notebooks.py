"""A notebook's cells, never their outputs: those that the kernel has run, and the changes to a saved one."""

import difflib
import sys

import orjson

CELL_MARK = "# %%"
_MOST_LINES = 5000  # comparing takes quadratic time at worst


def cells_run() -> tuple[str, ...] | None:
    """The cells that IPython has run, with the present one last. Of repeats, the latest stays. None outside IPython."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_shell() if get_shell else None
    if shell is None:
        return None
    history = getattr(getattr(shell, "history_manager", None), "input_hist_raw", ())
    return tuple(reversed(dict.fromkeys(cell for cell in reversed(history) if cell.strip())))


def notebook_patch(path: str, old: bytes, new: bytes) -> str:
    """The changes to the cells' source in git's format, or nothing. Raises `ValueError` if it cannot be had."""
    hunks = list(difflib.unified_diff(_source_lines(old), _source_lines(new), f"a/{path}", f"b/{path}", lineterm=""))
    return "\n".join([f"diff --git a/{path} b/{path}", *hunks, ""]) if hunks else ""


def _source_lines(saved: bytes) -> list[str]:
    lines: list[str] = []
    try:
        for cell in orjson.loads(saved)["cells"] if saved else ():
            kind = "" if cell["cell_type"] == "code" else f" [{cell['cell_type']}]"
            lines += [CELL_MARK + kind, *"".join(cell["source"]).splitlines()]
    except (KeyError, TypeError, ValueError):
        raise ValueError("not a notebook that can be read") from None
    if len(lines) > _MOST_LINES:
        raise ValueError("too large")
    return lines
