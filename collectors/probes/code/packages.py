"""The installed packages, from the names of their metadata folders. Reading each one's metadata takes far longer."""

import contextlib
import functools
import os
import re
import sys

_MOST_PACKAGES = 3000
_METADATA = re.compile(r"([^-]+)(?:-([^-]+).*)?\.(?:dist|egg)-info")
_VERSION = re.compile(r"^Version: (\S{1,100})", re.MULTILINE)


@functools.cache
def installed_packages() -> str:
    """As `pip freeze` prints them, but with no URLs. Of two with one name, the one that `import` finds counts."""
    versions: dict[str, str] = {}
    for folder in list(sys.path):
        with contextlib.suppress(OSError, TypeError, ValueError):
            for entry in sorted(os.listdir(folder or ".")):
                if found := _METADATA.fullmatch(entry):
                    name = re.sub(r"[_.]+", "-", found[1]).lower()
                    versions.setdefault(name, found[2] or _version_inside(os.path.join(folder, entry)))
    return "\n".join(f"{name}=={versions[name]}" for name in sorted(versions)[:_MOST_PACKAGES])


def _version_inside(folder: str) -> str:
    """That of a package that is installed for development."""
    for name in ("PKG-INFO", "METADATA"):
        with contextlib.suppress(OSError), open(os.path.join(folder, name), errors="replace") as file:
            if found := _VERSION.search(file.read(4000)):
                return found[1]
    return "unknown"
